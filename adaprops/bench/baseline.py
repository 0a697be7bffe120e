"""Reads and writes the speed baseline file."""

import math
import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adaprops.base.errors import UsageError
from adaprops.base.files import get_file_size, make_damaged_file_error, read_json, write_json
from adaprops.bench.problems import GOALS, ProblemScale
from adaprops.bench.ratios import MIN_ROUNDS, Timing
from adaprops.bench.suite import DIMS
from adaprops.bench.workloads import MAX_LONG_RUN_STEPS, TIMED_STEPS

_SCHEMA = 1
_KIND = "speed baseline"


@dataclass(frozen=True)
class LongRun:
    """The timing of a run that is long enough to include periodic work."""

    dim: int
    steps: int
    timing: Timing


@dataclass(frozen=True)
class SpeedEntry:
    """One optimizer's step counts and timings."""

    size: ProblemScale
    steps: dict[str, int | None]  # by goal
    timings: dict[int, Timing]  # by dimension
    # Release 0.1.0 wrote neither field. Its entries are still measured by that release's method.
    counts_waits: bool = False
    long_run: LongRun | None = None


def read_baseline(path: Path) -> dict[str, SpeedEntry]:
    """Return the entries by optimizer name. Raise UsageError if `path` is missing or invalid."""
    if get_file_size(path) is None:
        raise UsageError(f"there is no {_KIND} {path}: write it with --update")
    data = read_json(path, _KIND, _SCHEMA)
    if data.get("kind") != _KIND:
        raise UsageError(f"{path} is not a {_KIND}: `adaprops bench` needs a file of its own")
    encoded = data.get("optimizers")
    if not isinstance(encoded, dict) or not encoded:
        raise make_damaged_file_error(path, _KIND, "it holds no optimizers")
    entries = {}
    for name, entry in encoded.items():
        try:
            entries[name] = _decode_entry(entry)
        except AttributeError, KeyError, OverflowError, TypeError, ValueError:
            raise make_damaged_file_error(
                path, _KIND, f"the entry for {name!r} is incomplete or wrong"
            ) from None
    return entries


def write_baseline(path: Path, entries: dict[str, SpeedEntry], provenance: dict[str, Any]) -> None:
    encoded = {name: _encode_entry(entry) for name, entry in sorted(entries.items())}
    write_json(
        path, {"schema": _SCHEMA, "kind": _KIND, "provenance": provenance, "optimizers": encoded}
    )


def _encode_entry(entry: SpeedEntry) -> dict[str, Any]:
    timings, long_run = entry.timings.items(), entry.long_run
    return {
        "scale": entry.size.scale,
        "length": entry.size.length,
        "steps": entry.steps,
        # A line for each dimension, so that the file stays short and diffs well.
        "time_ratios": {dim: _format_ratios(timing.ratios) for dim, timing in timings},
        "reference_seconds": {dim: timing.reference_seconds for dim, timing in timings},
        "counts_waits": entry.counts_waits,
        "long_run": long_run
        and {
            "dim": long_run.dim,
            "steps": long_run.steps,
            "ratios": _format_ratios(long_run.timing.ratios),
            "reference_seconds": long_run.timing.reference_seconds,
        },
    }


def _decode_entry(entry: Any) -> SpeedEntry:
    size = ProblemScale(_parse_positive(entry["scale"]), _parse_positive(entry["length"]))
    steps = {goal: entry["steps"][goal] for goal in GOALS}
    lines, seconds = entry["time_ratios"].items(), entry.get("reference_seconds", {})
    timings = {int(dim): _decode_timing(line, seconds.get(dim, 0)) for dim, line in lines}
    counts_waits, long_run = entry.get("counts_waits", False), entry.get("long_run")
    if (
        not all(count is None or (type(count) is int and count > 0) for count in steps.values())
        or tuple(sorted(timings)) != DIMS[: max(1, len(timings))]
        or not isinstance(counts_waits, bool)
    ):
        raise ValueError
    return SpeedEntry(
        size, steps, timings, counts_waits, None if long_run is None else _decode_long_run(long_run)
    )


def _decode_long_run(entry: Any) -> LongRun:
    dim, steps = operator.index(entry["dim"]), operator.index(entry["steps"])
    if dim not in DIMS or not TIMED_STEPS < steps <= MAX_LONG_RUN_STEPS:
        raise ValueError
    return LongRun(dim, steps, _decode_timing(entry["ratios"], entry.get("reference_seconds", 0)))


def _format_ratios(ratios: list[float]) -> str:
    return " ".join(map(str, ratios))


def _decode_timing(line: str, reference_seconds: Any) -> Timing:
    if len(ratios := [_parse_positive(token) for token in line.split()]) < MIN_ROUNDS:
        raise ValueError
    return Timing(ratios, 0.0 if reference_seconds == 0 else _parse_positive(reference_seconds))


def _parse_positive(value: Any) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError
    return float(value)
