"""Other values for a numeric argument, judged from its name and its default."""

import math
import re
import zlib
from typing import Any

_COUNT = re.compile(
    r"steps?\b|period|freq|interval|warmup|epoch|iter|offset|dims?\b|size|rank|bits|num |\bt\b"
    r"|seed|\bkey|eval|length|gap"
)
_RATE = re.compile(r"\blr\b(?! (decay|power|coef))|learning rate")
_DECAY = re.compile(r"momentum\d?$|beta\d?$|^b\d$|\bb\d$")
_OPTIONAL = re.compile(r"momentum$|weight decay$|^beta1?$|^b1$|clip|max.*norm|warmup")


def moved(name: str, default: Any, annotation: str) -> list[Any]:
    """The first value makes the argument matter within a few steps. Others may open other code."""
    words = name.replace("_", " ").lower()
    # Two arguments with one default get different values, or using one for the other would hide.
    own = 1 + zlib.crc32(name.encode()) % 8 / 20
    if isinstance(default, tuple):
        return _moved_tuple(words, default)
    if _is_count(words, default, annotation):
        values: list[Any] = _counts(default or 0, own)
    else:
        values = [_short(value) for value in _amounts(words, default or 0.0, own)]
    if default and _OPTIONAL.search(words):
        values.append(type(default)(0))
    return [value for value in values if value != default]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_amount(value: Any) -> bool:
    """Return True for a number or a tuple, and False for a value that chooses between paths."""
    return is_number(value) or isinstance(value, tuple)


def _is_count(words: str, default: Any, annotation: str) -> bool:
    if isinstance(default, float):
        return False
    if "jax" in annotation:  # whose scalars are all annotated alike
        return bool(_COUNT.search(words) or (default or 0) > 1)
    if "float" in annotation:
        return False
    return bool(default or re.search(r"\bint\b", annotation) or _COUNT.search(words))


def _counts(default: int, own: float) -> list[int]:
    small = [3, 2] if own > 1.17 else [2, 3]
    return [*(n for n in small if n != default), 1, 5]


def _amounts(words: str, default: float, own: float) -> list[float]:
    size = abs(default)
    if math.isinf(default):
        return [1.05]
    if _RATE.search(words) and default >= 0:
        return [0.03 * own if size < 0.02 else 0.6 * default]
    if "eps" in words and size < 1e-4:
        return [1e-3 * own]
    if default == 0 and "dampening" in words:  # 1 would shut out every gradient
        return [0.1 * own]
    if default == 0:
        return [0.95 / own] if _DECAY.search(words) else [0.1 * own, 1.0]
    if size < 0.02:
        return [math.copysign(max(1e-3, min(0.05, 100 * size)) * own, default)]
    if 0.5 < default < 1:
        return [1 - (0.04 + 1.5 * (1 - default)) * own if default > 0.8 else 0.7 * default]
    if 1 < default < 2:
        return [1 + (default - 1) * 1.3 * own]
    larger = min(4 * default, (1 + default) / 2) if 0 < default < 1 else 4 * default  # a fraction
    return [3.0] if size > 500 else [0.55 * own * default, larger, default / 10]


def _moved_tuple(words: str, default: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    if not default or not all(map(is_number, default)):
        return []
    if max(map(abs, default)) > 2 and min(default) < 0:  # a polynomial, which takes little change
        return [tuple(_short(0.97 * part) for part in default)]
    parts = [moved(f"{words} {i}", part, "")[0] for i, part in enumerate(default)]
    without_momentum = [(0.0, *parts[1:])] if words.endswith("betas") else []
    return [tuple(parts), *without_momentum]


def _short(value: float) -> float:
    return float(f"{value:.2g}") if not 0.9 < value < 1.1 else round(value, 3)
