"""Wells with one coordinate replaced by the radius in a plane, so that saddles form circles."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.objectives.landscape import Landscape
from adaprops.objectives.tiles import TiledConstants
from adaprops.objectives.validation import validate_integer
from adaprops.objectives.wells import Wells


class Ring(Landscape):
    """`Wells(curvatures, depths)`, with its double well `axis` used as a radius.

    The radius is that of coordinates `axis` and `axis + 1`, so there is one dimension more than
    there are curvatures. The ring with another well at its maximum is a circle of saddles, and
    the ring's centre adds 2 to the index.
    """

    family = "ring"

    def __init__(self, curvatures: ArrayLike, depths: ArrayLike, axis: int = 0) -> None:
        wells = self._wells = Wells(curvatures, depths)
        self._axis = validate_integer("axis", axis, 0, wells.dim - 1)
        if axis not in wells.double or len(wells.double) < 2:
            raise UsageError("a ring needs a depth above 1 at its axis and at one more coordinate")
        self.dim = wells.dim + 1
        self.smoothness, self.infimum = wells.smoothness, wells.infimum
        self.saddle_floor = wells.saddle_floor
        self._well_indices = np.arange(self.dim) - (
            np.arange(self.dim) > axis
        )  # coordinate in `wells`
        self._folded_indices = np.flatnonzero(np.arange(self.dim) != axis + 1)
        self._same_well = (self._well_indices[:, None] == self._well_indices).astype(np.float64)
        self._curvatures = wells.curvatures[self._well_indices]
        self._depth_weights = self._curvatures * wells.depths[self._well_indices]
        self._constants = TiledConstants(self._curvatures, self._depth_weights, 1.0)

    def value(self, y: Array) -> Array:
        return self._wells.value(self._fold(y))

    def grad(self, y: Array) -> Array:
        curvatures, depth_weights, one = self._constants[y.shape]
        gradient: Array = (curvatures - depth_weights / self._compute_root(y, one)) * y
        return gradient

    def hessian(self, y: Array) -> Array:
        root = self._compute_root(y)
        radial = self._same_well * np.outer(self._depth_weights * y / root**3, y)
        hessian: Array = np.diag(self._curvatures - self._depth_weights / root) + radial
        return hessian

    def nearest_saddle(self, y: Array) -> Array:
        angle = np.arctan2(y[..., self._axis + 1], y[..., self._axis])
        return self._unfold(self._wells.nearest_saddle(self._fold(y)), angle)

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        if lowest:
            others = np.flatnonzero(self._wells.double != self._axis)
            folded = self._wells.sample_critical_point(rng, others[rng.integers(len(others))])
        else:
            folded = self._wells.sample_saddle(rng)
        return self._unfold(folded, rng.uniform(0, 2 * np.pi))

    def sample_highest_saddle(self, rng: np.random.Generator) -> Array:
        return self._wells.sample_highest_saddle(rng)[self._well_indices]

    def describe(self) -> str:
        return f"{self._wells.describe()}, one well spun into a ring"

    def parameters(self) -> dict[str, Any]:
        return self._wells.parameters() | {"axis": self._axis}

    def _compute_root(self, y: Array, one: Array | float = 1.0) -> Array:
        """Return √(1 + y²) for each coordinate, with the radius for both of the plane's."""
        root: Array = np.sqrt((y * y).dot(self._same_well) + one)
        return root

    def _fold(self, y: Array) -> Array:
        """Map points to the coordinates of the wells, by replacing the plane with its radius."""
        folded = y[..., self._folded_indices]
        folded[..., self._axis] = np.hypot(y[..., self._axis], y[..., self._axis + 1])
        return folded

    def _unfold(self, folded: Array, angle: Array | float) -> Array:
        """Invert `_fold`, at `angle` radians in the plane."""
        y = folded[..., self._well_indices]
        y[..., self._axis] *= np.cos(angle)
        y[..., self._axis + 1] *= np.sin(angle)
        return y
