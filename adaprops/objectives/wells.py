"""A separable sum of double wells, convex terms and flat directions, one per coordinate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.objectives.landscape import Landscape
from adaprops.objectives.tiles import TiledConstants
from adaprops.objectives.validation import validate_array


class Wells(Landscape):
    """F(y) = Σ a_i (½y_i² − r_i √(1 + y_i²)), with curvatures a and depths r.

    A coordinate with r > 1 is a double well, with a maximum at 0 and minima at ±√(r² − 1). A
    smaller r gives a convex term, and a = 0 a flat direction. The strict saddles are the critical
    points with at least one double well at its maximum.
    """

    family = "wells"

    def __init__(self, curvatures: ArrayLike, depths: ArrayLike) -> None:
        a = self.curvatures = validate_array("curvatures", curvatures, None, limit=np.inf)
        r = self.depths = validate_array("depths", depths, len(a))
        if a.min() < 0 or r.min() < 0 or not a.any():
            raise UsageError("curvatures and depths must be 0 or more, and some curvature above 0")
        self.dim = len(a)
        self.flat = a == 0
        self.double = np.flatnonzero((r > 1) & ~self.flat)
        self._depth_weights = a * r
        self._constants = TiledConstants(a, self._depth_weights, 1.0)
        self._is_quadratic = not r.any()
        excess = np.maximum(r - 1, 0)
        self._minima = np.sqrt(excess * (r + 1))[self.double]
        self.barriers = a * excess**2 / 2  # from each coordinate's minimum up to its value at 0
        self.smoothness = float((a * np.maximum(1, excess)).max())
        self.infimum = -float((self._depth_weights + self.barriers).sum())
        self.saddle_floor = self.infimum + float(self.barriers[self.double].min(initial=np.inf))

    def value(self, y: Array) -> Array:
        total: Array = (y * y).dot(self.curvatures) / 2 - np.hypot(1.0, y).dot(self._depth_weights)
        return total

    def grad(self, y: Array) -> Array:
        curvatures, depth_weights, one = self._constants[y.shape]
        if self._is_quadratic:
            return y * curvatures
        gradient: Array = (curvatures - depth_weights / np.hypot(one, y)) * y
        return gradient

    def hessian(self, y: Array) -> Array:
        return np.diag(self.curvatures - self._depth_weights / np.hypot(1.0, y) ** 3)

    def nearest_saddle(self, y: Array) -> Array:
        self._require_saddle()
        well_coordinates = y[..., self.double]
        # How much farther, in squared distance, each well's maximum is than its nearer minimum.
        extra_distance = self._minima * (2 * np.abs(well_coordinates) - self._minima)
        at_maximum = (extra_distance < 0) | (
            extra_distance.argmin(-1)[..., None] == np.arange(len(self.double))
        )
        saddle = np.where(self.flat, y, 0.0)
        saddle[..., self.double] = np.where(
            at_maximum, 0.0, np.copysign(self._minima, well_coordinates)
        )
        return saddle

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        self._require_saddle()
        count = len(self.double)
        index = 1 if lowest else rng.integers(count) + 1
        return self.sample_critical_point(rng, rng.permutation(count)[:index])

    def sample_highest_saddle(self, rng: np.random.Generator) -> Array:
        self._require_saddle()
        return self.sample_critical_point(rng, np.arange(len(self.double)))

    def sample_critical_point(self, rng: np.random.Generator, at_maximum: ArrayLike) -> Array:
        """Put the wells `self.double[at_maximum]` at their maxima and the rest at random minima."""
        uniform = rng.uniform(-1, 1, self.dim)
        well_coordinates = np.copysign(self._minima, uniform[self.double])
        well_coordinates[np.asarray(at_maximum)] = 0
        point = np.where(self.flat, uniform, 0.0)
        point[self.double] = well_coordinates
        return point

    def describe(self) -> str:
        well_count, flat_count = len(self.double), int(self.flat.sum())
        counts = {
            "double well": well_count,
            "bowl": self.dim - well_count - flat_count,
            "flat direction": flat_count,
        }
        parts = [f"{n} {name}s" if n > 1 else f"a {name}" for name, n in counts.items() if n]
        return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))

    def parameters(self) -> dict[str, Any]:
        return {"curvatures": self.curvatures.tolist(), "depths": self.depths.tolist()}

    def _require_saddle(self) -> None:
        if not len(self.double):
            raise UsageError("these wells have no saddle: give some coordinate a depth above 1")
