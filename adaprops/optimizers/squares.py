"""The root of a running sum of squares."""

import numpy as np

from adaprops.base.protocol import Array
from adaprops.optimizers.base import MAX_MAGNITUDE

_MAX_SQUARED_NORM = MAX_MAGNITUDE**2
_NEGLIGIBLE_FRACTION = 2.0**-55  # adding less than this fraction of a float64 leaves it unchanged


class SumOfSquares:
    """√(δ0² + Σ g²) for each element of a batch or, with `by_row`, for each row."""

    def __init__(self, run_count: int, dim: int, delta0: float, *, by_row: bool) -> None:
        self.root: Array = np.full((run_count, 1 if by_row else dim), delta0)
        self._sum: Array | None = self.root**2
        self._negligible_squared_norm = _NEGLIGIBLE_FRACTION * delta0**2
        # A product with ones sums short rows several times faster than sum() or einsum.
        self._ones = np.ones((dim, 1)) if by_row else None

    def add(self, grad: Array) -> Array:
        """Add the gradient's squares, and return `root`."""
        squared_norm = np.vdot(grad, grad)  # vdot never warns of overflow
        if squared_norm < self._negligible_squared_norm:
            return self.root
        if self._sum is not None and squared_norm < _MAX_SQUARED_NORM:
            if self._ones is None:
                self._sum += np.square(grad, self.root)
            else:
                self._sum += np.square(grad).dot(self._ones)
            return np.sqrt(self._sum, self.root)
        # The squares might overflow from now on. hypot cannot, but is several times slower.
        self._sum = None
        magnitude = grad if self._ones is None else np.hypot.reduce(grad, axis=1, keepdims=True)
        return np.hypot(self.root, magnitude, self.root)
