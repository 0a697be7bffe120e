"""Constants in the shape of a batch. On small arrays, broadcasting costs more than arithmetic."""

import math

import numpy as np

from adaprops.base.protocol import Array

# Larger arrays amortize the cost of broadcasting, and a run uses only a few shapes.
_MAX_ELEMENTS, _MAX_CACHED_SHAPES = 2048, 4


class TiledConstants(dict[tuple[int, ...], tuple[Array, ...]]):
    """`constants[y.shape]` returns the constants, each repeated to that shape if it is small."""

    def __init__(self, *constants: Array | float) -> None:
        self._constants = tuple(map(np.asarray, constants))

    def __missing__(self, shape: tuple[int, ...]) -> tuple[Array, ...]:
        if math.prod(shape) > _MAX_ELEMENTS:
            return self._constants
        if len(self) == _MAX_CACHED_SHAPES:
            self.clear()
        tiled = self[shape] = tuple(np.full(shape, constant) for constant in self._constants)
        return tiled
