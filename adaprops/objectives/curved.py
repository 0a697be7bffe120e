"""Wells with one coordinate sheared by a sine, so that stable manifolds bend."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.objectives.landscape import Landscape
from adaprops.objectives.tiles import TiledConstants
from adaprops.objectives.validation import validate_array, validate_integer, validate_number
from adaprops.objectives.wells import Wells

_UNCAPPED = 1e100  # m/√(m² + z²) rounds to 1


class Curved(Landscape):
    """`Wells(curvatures, depths)`, with the double well `axis` sheared to z = y_axis + κ sin(w·y).

    κ is `bend` and w is `wave`. That well's profile is a(m√(m² + z²) − m² − r√(1 + z²)) with m =
    `cap`. Its derivative is bounded, since otherwise the shear would make L infinite.
    """

    family = "curved"

    def __init__(
        self,
        curvatures: ArrayLike,
        depths: ArrayLike,
        axis: int,
        wave: ArrayLike,
        bend: float = 1.0,
        cap: float = 4.0,
    ) -> None:
        wells = self._wells = Wells(curvatures, depths)
        self.dim = wells.dim
        self._axis = validate_integer("axis", axis, 0, self.dim - 1)
        self._wave = validate_array("wave", wave, self.dim)
        if axis not in wells.double:
            raise UsageError(
                "the sheared coordinate must be a double well: give it a depth above 1"
            )
        if self._wave[axis] or self._wave[wells.flat].any() or not self._wave.any():
            raise UsageError("wave must be 0 at the axis and at flat directions, but not all 0")
        a, r = float(wells.curvatures[axis]), float(wells.depths[axis])
        self._bend = validate_number("bend", bend)
        m = self._cap = validate_number("cap", cap, r)

        on_axis = np.arange(self.dim) == axis
        self._shift = self._bend * on_axis
        self._shift_row, self._wave_row = self._shift[None], self._wave[None]
        self._shear_outer = np.outer(self._shift, self._wave)
        self._caps = np.where(on_axis, m, _UNCAPPED)
        self._cap_weights = wells.curvatures * self._caps
        self._depth_weights = wells.curvatures * wells.depths
        self._constants = TiledConstants(self._cap_weights, self._caps, self._depth_weights, 1.0)

        # Before the shear, the critical points are those of plain wells with another depth.
        root = r * math.sqrt((m * m - 1) / (m * m - r * r))  # √(1 + z²) at the minima
        self._unsheared_wells = Wells(wells.curvatures, np.where(on_axis, root, wells.depths))
        barrier = a * (m * m - r - root * (m * m - r * r) / r)
        barriers = np.where(on_axis, barrier, wells.barriers)
        self.infimum = -float((self._depth_weights + barriers).sum())
        self.saddle_floor = self.infimum + float(barriers[wells.double].min())
        self.smoothness = self._bound_curvature(a, r)

    def value(self, y: Array) -> Array:
        z = y + self._compute_shear(y)
        excess = (
            z * z / (np.hypot(self._caps, z) + self._caps)
        )  # √(m² + z²) − m, without cancellation
        total: Array = excess.dot(self._cap_weights) - np.hypot(1.0, z).dot(self._depth_weights)
        return total

    def grad(self, y: Array) -> Array:
        phase = y.dot(self._wave_row.T)
        # Outer products, which dot forms faster than broadcasting does.
        profile_gradient = self._compute_profile_gradient(y + np.sin(phase).dot(self._shift_row))
        total: Array = profile_gradient + (
            np.cos(phase) * profile_gradient.dot(self._shift_row.T)
        ).dot(self._wave_row)
        return total

    def hessian(self, y: Array) -> Array:
        phase, z = y @ self._wave, y + self._compute_shear(y)
        outer = self._wells.curvatures * (self._caps / np.hypot(self._caps, z)) ** 3
        profile = outer - self._depth_weights / np.hypot(1.0, z) ** 3
        jacobian = np.eye(self.dim) + np.cos(phase) * self._shear_outer
        shear_curvature = np.sin(phase) * (self._compute_profile_gradient(z) @ self._shift)
        hessian: Array = (jacobian.T * profile) @ jacobian
        hessian -= shear_curvature * np.outer(self._wave, self._wave)
        return hessian

    def nearest_saddle(self, y: Array) -> Array:
        return self._invert_shear(self._unsheared_wells.nearest_saddle(y + self._compute_shear(y)))

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        return self._invert_shear(self._unsheared_wells.sample_saddle(rng, lowest=lowest))

    def sample_highest_saddle(self, rng: np.random.Generator) -> Array:
        return self._invert_shear(self._unsheared_wells.sample_highest_saddle(rng))

    def describe(self) -> str:
        return f"{self._wells.describe()}, with a curved ridge"

    def parameters(self) -> dict[str, Any]:
        shear = {"axis": self._axis, "wave": self._wave.tolist(), "bend": self._bend}
        return self._wells.parameters() | shear | {"cap": self._cap}

    def _compute_shear(self, y: Array) -> Array:
        shear: Array = np.sin(y.dot(self._wave_row.T)) * self._shift
        return shear

    def _invert_shear(self, z: Array) -> Array:
        return z - self._compute_shear(z)

    def _compute_profile_gradient(self, z: Array) -> Array:
        cap_weights, caps, depth_weights, one = self._constants[z.shape]
        profile_gradient: Array = (
            cap_weights / np.hypot(caps, z) - depth_weights / np.hypot(one, z)
        ) * z
        return profile_gradient

    def _bound_curvature(self, a: float, r: float) -> float:
        """Bound the Hessian, from above and below, by a 2×2 matrix on the axis and the wave."""
        in_wave = self._wave != 0
        wave_squared = float(self._wave @ self._wave)
        shear_slope = self._bend * math.sqrt(wave_squared)
        shear_curvature = a * max(self._cap - r, r - 1) * self._bend * wave_squared
        highest = self._wells.curvatures[in_wave].max()
        lowest = (self._wells.curvatures - self._depth_weights)[in_wave].min()
        bounds = [self._wells.smoothness]
        for axis_curvature, wave_curvature in (a, highest), (a * (r - 1), -lowest):
            wave_bound = axis_curvature * shear_slope**2 + shear_curvature + wave_curvature
            bounds.append(
                float(axis_curvature + wave_bound) / 2
                + math.hypot((axis_curvature - wave_bound) / 2, axis_curvature * shear_slope)
            )
        return float(max(bounds))
