"""Validation of arguments that come from a user or from a saved file."""

import math
import operator
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.formatting import format_count
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes, count_elements

MAX_DIM = 1024  # Hessians and rotations are dense


def validate_array(name: str, values: object, *shape: int | None, limit: float = MAX_DIM) -> Array:
    """Return `values` as a finite, read-only float64 copy, or raise UsageError.

    Args:
        name: The argument's name, for the error message.
        values: Anything that converts to an array.
        shape: The expected shape. None accepts any size from 1 to `limit`.
    """
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim != len(shape) or not all(
        1 <= size <= limit if expected is None else size == expected
        for size, expected in zip(array.shape, shape, strict=True)
    ):
        sizes = ", ".join(f"1 to {limit}" if size is None else str(size) for size in shape)
        raise UsageError(f"{name} must have shape ({sizes}), not {array.shape}")
    if not np.isfinite(array).all():
        raise UsageError(f"{name} must be finite, with no NaN")
    array.flags.writeable = False
    return array


def validate_shapes(shapes: Any, dim: int) -> Shapes:
    """Return `shapes` as tuples, or raise UsageError unless they have `dim` elements in total."""
    try:
        result = tuple(tuple(map(operator.index, shape)) for shape in shapes)
    except TypeError:
        raise UsageError(f"shapes must be a list of tuples of integers, not {shapes!r}") from None
    if count_elements(result) != dim or any(size < 1 for shape in result for size in shape):
        raise UsageError(
            f"shapes {result} must be positive, and hold {format_count(dim, 'element')} in all"
        )
    return result


def flatten_point(name: str, point: Any) -> tuple[Array, Shapes | None]:
    """Return `point` as a vector, with the shapes of its arrays if it is a list of arrays."""
    shapes = None
    with suppress(TypeError, ValueError, RuntimeError):  # `validate_array` reports these
        arrays = [np.asarray(part) for part in point] if isinstance(point, list | tuple) else []
        if any(array.ndim for array in arrays):
            point, shapes = np.concatenate(arrays, axis=None), tuple(a.shape for a in arrays)
    if isinstance(point, np.ndarray) and point.ndim > 1:
        raise UsageError(f"{name} has shape {point.shape}: give a vector, or a list of arrays")
    return validate_array(name, point, None, limit=math.inf), shapes


def validate_number(name: str, value: object, bound: float = 0.0) -> float:
    """Return `value` as a float, or raise UsageError unless it is finite and above `bound`."""
    if not isinstance(value, Real) or not bound < float(value) < math.inf:
        raise UsageError(f"{name} must be a finite number above {bound:g}, not {value!r}")
    return float(value)


def validate_integer(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int, or raise UsageError unless `low` ≤ `value` ≤ `high`."""
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


def validate_spectrum(spectrum: object, threshold: float) -> Array:
    """Return `spectrum` as a descending array whose values above `threshold` are distinct."""
    values = validate_array("spectrum", spectrum, None)
    gaps = -np.diff(values)
    if values[0] <= threshold or values[-1] < 0 or (gaps < 0).any():
        raise UsageError(f"spectrum must start above {threshold:g}, fall, and end at 0 or more")
    if not gaps[values[1:] > threshold].all():
        raise UsageError("spectrum repeats a value, which merges orbits of saddles: make it differ")
    return values
