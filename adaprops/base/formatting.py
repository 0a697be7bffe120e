"""Formats numbers and lists for messages and tables."""

from collections.abc import Sequence

_MIN_WHOLE_STEPS = 99.95  # from here, three significant digits leave no fraction


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return "1 step" or "1,200 steps". `plural` defaults to `noun` followed by "s"."""
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def format_list(items: Sequence[str], max_items: int = 5) -> str:
    """Return "a, b and c". Items beyond `max_items` are replaced by their number."""
    if len(items) > max_items:
        items = [*items[:max_items], f"{len(items) - max_items:,} more"]
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last


def format_steps(mean_steps: float) -> str:
    return f"{mean_steps:,.0f}" if mean_steps >= _MIN_WHOLE_STEPS else f"{mean_steps:.3g}"


def format_duration(seconds: float) -> str:
    return _format_with_unit(seconds * 1e9, ("ns", "µs", "ms", "s"))


def format_bytes(byte_count: float) -> str:
    return _format_with_unit(byte_count, ("B", "kB", "MB", "GB"))


def _format_with_unit(value: float, units: tuple[str, ...]) -> str:
    """`value` is in `units[0]`, and each unit is 1,000 times the previous one."""
    value = float(f"{value:.3g}")
    power = sum(value >= 1000**exponent for exponent in range(1, len(units)))
    return f"{value / 1000**power:g} {units[power]}"
