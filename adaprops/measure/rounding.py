"""The precision of what an optimizer hands back."""

import numpy as np
from numpy.typing import NDArray

from adaprops.base.protocol import Array

Mask = NDArray[np.bool_]

FINEST = float(np.finfo(np.float64).eps)
SINGLE = float(np.finfo(np.float32).eps)


def eps_of(*arrays: Array) -> float:
    """The machine epsilon of the coarsest of these arrays."""
    return max(FINEST, *(float(np.finfo(array.dtype).eps) for array in arrays))


def row_size(array: Array) -> Array:
    """The largest magnitude along the last axis, which is kept for broadcasting."""
    size: Array = np.abs(array).max(axis=-1, keepdims=True)
    return size
