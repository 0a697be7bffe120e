"""Builders of landscapes with planted saddles, from a few drawn choices and a random generator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from adaprops.base.protocol import Array
from adaprops.objectives import Curved, Landscape, Ring, Wells

Coordinate = tuple[float, float]  # a coordinate's curvature and depth


@dataclass(frozen=True)
class CurvatureSet:
    """Coordinate profiles for one landscape. No curvature is below a fifth of the largest."""

    wells: Sequence[Coordinate]
    convex_curvatures: Sequence[float]


HIGH_STABLE_CURVATURE = CurvatureSet(wells=[(1, 1.5), (1, 1.75)], convex_curvatures=[1.75, 2, 2.25])
CURVATURE_SETS = (
    CurvatureSet(wells=[(1, 2)], convex_curvatures=[1]),
    CurvatureSet(
        wells=[(1, 2), (1, 1.5), (1, 2.5), (1.5, 1.75)], convex_curvatures=[0.5, 0.75, 1, 1.5]
    ),
    # The stable curvature is several times the unstable one, and then the reverse.
    HIGH_STABLE_CURVATURE,
    CurvatureSet(wells=[(1, 2.5), (1.2, 2.5)], convex_curvatures=[0.4, 0.5]),
)
_MAX_SHEARED_CURVATURE = 1.5  # the shear adds curvature of its own


@dataclass(frozen=True)
class LandscapeSpec:
    """The requested landscape. Counts that exceed the dimension are reduced to fit."""

    dim: int
    well_count: int
    flat_count: int
    curvature_set: CurvatureSet


def build_wells(spec: LandscapeSpec, rng: np.random.Generator) -> Landscape:
    well_count = min(spec.well_count, spec.dim)
    return Wells(*_sample_profiles(spec.dim, well_count, spec.flat_count, spec.curvature_set, rng))


def build_ring(spec: LandscapeSpec, rng: np.random.Generator) -> Landscape:
    size = spec.dim - 1
    well_count = min(spec.well_count + 1, size)
    curvatures, depths = _sample_profiles(
        size, well_count, spec.flat_count, spec.curvature_set, rng
    )
    return Ring(curvatures, depths, _choose_well(depths, rng))


def build_curved(spec: LandscapeSpec, rng: np.random.Generator) -> Landscape:
    well_count, flat_count = min(spec.well_count, spec.dim), min(spec.flat_count, spec.dim - 2)
    curvatures, depths = _sample_profiles(spec.dim, well_count, flat_count, spec.curvature_set, rng)
    curvatures = np.minimum(curvatures, _MAX_SHEARED_CURVATURE)
    axis = _choose_well(depths, rng)
    # This keeps L near 2, and the minima within 2.5 of the ridge.
    curvatures[axis], depths[axis] = 1, min(depths[axis], 2)
    wave = rng.standard_normal(spec.dim) * (curvatures > 0)
    wave[axis] = 0
    wave *= 0.6 / np.linalg.norm(wave)
    return Curved(curvatures, depths, axis, wave, bend=0.75, cap=2 * depths[axis])


# Each family's builder and its smallest dimension, simplest first.
RECIPES: dict[str, tuple[Callable[[LandscapeSpec, np.random.Generator], Landscape], int]] = {
    "wells": (build_wells, 1),
    "ring": (build_ring, 3),
    "curved": (build_curved, 2),
}


def _sample_profiles(
    size: int,
    well_count: int,
    flat_count: int,
    curvature_set: CurvatureSet,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return shuffled curvatures and depths: double wells, flat directions and convex terms."""
    choices = rng.integers(
        len(curvature_set.wells) * len(curvature_set.convex_curvatures), size=size
    ).tolist()
    rows = [
        curvature_set.wells[choice % len(curvature_set.wells)] for choice in choices[:well_count]
    ]
    rows += [(0, 0) for _ in choices[well_count : well_count + flat_count]]
    rows += [
        (curvature_set.convex_curvatures[choice % len(curvature_set.convex_curvatures)], 0)
        for choice in choices[well_count + flat_count :]
    ]
    curvatures, depths = np.array(rows, dtype=np.float64)[rng.permutation(size)].T
    return curvatures, depths


def _choose_well(depths: Array, rng: np.random.Generator) -> int:
    well_indices = np.flatnonzero(depths)
    return int(well_indices[rng.integers(len(well_indices))])
