"""Parsers for the values of settings, shared by flags, keywords and pyproject.toml.

Each raises UsageError for an invalid value. `key` is the setting's name, for the message.
"""

import math
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from hypothesis import strategies as st

from adaprops.base.errors import UsageError

Shapes = tuple[tuple[int, ...], ...]
Options = Mapping[str, list[Any] | st.SearchStrategy[Any]]  # the values to try, by argument

_MAX_ELEMENT_COUNT = 2**24  # 128 MiB in float64, of which a check keeps many copies
_MAX_AXIS_COUNT = 8  # more than any common layer has
_MAX_DIGIT_COUNT = 98  # far beyond any valid size, and below the limit at which int() raises


def parse_shapes(value: Any) -> Shapes:
    """Parse a list of shapes, each written as "64x32" or (64, 32), into a sorted tuple."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or any(isinstance(item, Integral) for item in items):
        raise UsageError(f'shapes is {value!r}: give a list of shapes, as in ["64x32", [4096]]')
    return tuple(sorted({parse_shape(item) for item in items}))


def parse_options(value: Any) -> Options:
    if not isinstance(value, Mapping) or not all(
        isinstance(candidates, st.SearchStrategy) or (isinstance(candidates, list) and candidates)
        for candidates in value.values()
    ):
        raise UsageError(
            "options takes a list of values to try for each argument, as in lr = [0.1, 1], or in "
            "Python a strategy. To fix a value, put it in the target, or use st.just"
        )
    return {
        # TOML has no tuples, which constructors expect for arguments such as betas.
        name: [tuple(item) if isinstance(item, list) else item for item in candidates]
        if isinstance(candidates, list)
        else candidates
        for name, candidates in value.items()
    }


def make_strategies(options: Options) -> dict[str, st.SearchStrategy[Any]]:
    return {
        name: st.sampled_from(candidates) if isinstance(candidates, list) else candidates
        for name, candidates in options.items()
    }


def parse_integer(key: str, value: Any, minimum: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise UsageError(f"{key} is {value!r}: give an integer, {minimum} or more")
    return int(value)


def parse_seconds(key: str, value: Any) -> float:
    if type(value) not in (int, float) or not value >= 0:
        raise UsageError(f"{key} is {value!r}: give a number of seconds, or 0 for no limit")
    return float(value)


def parse_boolean(key: str, value: Any) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    raise UsageError(f"{key} is {value!r}: give true or false, with no quotes")


def parse_string(key: str, value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    raise UsageError(f"{key} is {value!r}: give one name, in quotes")


def parse_names(key: str, value: Any) -> list[str] | None:
    names = [value] if isinstance(value, str) else value
    if names is None or (
        isinstance(names, list) and names and all(isinstance(name, str) for name in names)
    ):
        return names
    raise UsageError(f"{key} is {value!r}: give a list of one or more names, in quotes")


def parse_shape(value: Any, max_elements: int = _MAX_ELEMENT_COUNT) -> tuple[int, ...]:
    """Parse "64x32" or a sequence of positive sizes, whose product is at most `max_elements`."""
    sizes = value
    if isinstance(value, str):
        parts = [part.strip() for part in re.split("[xX×]", value)]
        sizes = [
            int(part) if part.isdecimal() and len(part) <= _MAX_DIGIT_COUNT else None
            for part in parts
        ]
    if not isinstance(sizes, list | tuple) or not all(
        type(size) is int and size > 0 for size in sizes
    ):
        raise UsageError(f"{value!r} is not a shape: give sizes of 1 or more, as in 64x32")
    if math.prod(sizes) > max_elements or len(sizes) > _MAX_AXIS_COUNT:
        raise UsageError(
            f"the shape {value!r} is too large: the limit is {max_elements:,} entries, "
            f"on {_MAX_AXIS_COUNT} axes"
        )
    return tuple(sizes)
