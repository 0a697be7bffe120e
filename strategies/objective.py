"""Strategies for objectives: a landscape, rotated, translated and scaled.

Every draw is an index into a short list whose first entry is the simplest. Drawn floats would
produce exact zeros, and one draw for each coordinate would be slow.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from hypothesis import strategies as st

from adaprops.base.errors import UsageError, unknown
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes, count_elements
from adaprops.objectives import Objective
from adaprops.objectives.validation import (
    MAX_DIM,
    validate_array,
    validate_integer,
    validate_number,
)
from adaprops.strategies.recipes import (
    CURVATURE_SETS,
    HIGH_STABLE_CURVATURE,
    RECIPES,
    LandscapeSpec,
)

SEEDS = st.integers(0, 2**16 - 1)
BOOLEANS = st.sampled_from((False, True))

_DIMS = (2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512)
_WELL_COUNTS = st.sampled_from((1, 1, 1, 2, 2, 3, 5, MAX_DIM))
_FLAT_COUNTS = st.sampled_from((0, 0, 0, 0, 0, 0, 1, 2))
_EDGE_CASES = st.sampled_from((None,) * 6 + ("maximum", "narrow saddle"))
_CURVATURE_SETS = st.sampled_from(CURVATURE_SETS)
# Square, wide and tall, since a matrix method often has a branch for each; and several tensors.
_LAYOUTS: tuple[Shapes, ...] = (
    ((2, 2),),
    ((2, 3),),
    ((3, 2),),
    ((2, 3), (2,)),
    ((4, 2),),
    ((3, 4),),
    ((3, 2), (2, 3)),
    ((8, 4),),
    ((4, 8), (8, 4)),
)


def objectives(
    *,
    min_dim: int = 2,
    max_dim: int = 12,
    families: Iterable[str] = ("wells", "ring", "curved"),
    scales: Iterable[float] = (1, 1e-2, 1e2, 1e-4, 1e3),
    rotated: bool | None = None,
) -> st.SearchStrategy[Objective]:
    """Return a strategy of objectives with planted strict saddles.

    Examples shrink toward the first family and scale, the smallest dimension, one double well,
    round numbers, no rotation and no offset. One in four is an edge case that random draws would
    rarely reach: an axis-aligned local maximum, at the largest dimension and the smallest scale; or
    a rotated saddle with high stable curvature, at a low dimension and the largest scale.

    Args:
        min_dim: The smallest dimension, from 1 to 1024.
        max_dim: The largest dimension, from `min_dim` to 1024.
        families: Any of "wells", "ring" and "curved".
        scales: The typical gradient norms to draw from, each above 0.
        rotated: Whether the landscape is randomly rotated. None draws both.
    """
    validate_integer("min_dim", min_dim, 1, MAX_DIM)
    validate_integer("max_dim", max_dim, min_dim, MAX_DIM)
    if rotated not in (None, False, True):
        raise UsageError(f"rotated must be True, False or None for both, not {rotated!r}")
    dims = _build_dimension_strategies(families, min_dim, max_dim)
    family_names = st.sampled_from(list(dims))
    scale_array = validate_array(
        "scales", list(scales) if isinstance(scales, Iterable) else scales, None
    )
    gradient_scales = st.sampled_from(
        [validate_number("each scale", scale) for scale in scale_array.tolist()]
    )
    rotation_flags = BOOLEANS if rotated is None else st.just(rotated)

    @st.composite
    def planted_objectives(draw: st.DrawFn) -> Objective:
        # Drawn first, so that shrinking never produces an edge case.
        edge_case = draw(_EDGE_CASES) if "wells" in dims else None
        family = draw(family_names)
        spec = LandscapeSpec(
            draw(dims[family]), draw(_WELL_COUNTS), draw(_FLAT_COUNTS), draw(_CURVATURE_SETS)
        )
        is_rotated = draw(rotation_flags)
        is_translated = draw(BOOLEANS)
        scale = draw(gradient_scales)
        rng = np.random.default_rng(draw(SEEDS))
        if edge_case == "narrow saddle" and rotated is not False:
            family, is_rotated, scale = "wells", True, float(scale_array.max())
            spec = LandscapeSpec(min(max(min_dim, 3), max_dim), 1, 0, HIGH_STABLE_CURVATURE)
        if edge_case == "maximum" and not rotated:
            family, is_rotated, scale = "wells", False, float(scale_array.min())
            spec = LandscapeSpec(max_dim, MAX_DIM, 0, spec.curvature_set)
        landscape = RECIPES[family][0](spec, rng)
        # Sampled even when unused, so that shrinking it away leaves the rotation as it was.
        offset = rng.uniform(-2, 2, spec.dim).round(2)
        rotation = sample_rotation(spec.dim, rng) if is_rotated else None
        return Objective(landscape, rotation, offset if is_translated else None, scale)

    return planted_objectives()


def matrix_objectives(*, max_dim: int = 12, biases: bool = True) -> st.SearchStrategy[Objective]:
    """Return a strategy of `objectives` on matrices with no axis of size 1, shrinking to 2×2.

    Args:
        max_dim: The largest total number of elements, from 4 to 1024.
        biases: Whether a matrix may be followed by a vector.
    """
    validate_integer("max_dim", max_dim, count_elements(_LAYOUTS[0]), MAX_DIM)

    def draw_with_shapes(shapes: Shapes) -> st.SearchStrategy[Objective]:
        flat = objectives(min_dim=count_elements(shapes), max_dim=count_elements(shapes))
        return flat.map(partial(replace, shapes=shapes))

    allowed = (shapes for shapes in _LAYOUTS if biases or len(shapes[-1]) > 1)
    fitting = (shapes for shapes in allowed if count_elements(shapes) <= max_dim)
    return st.one_of([draw_with_shapes(shapes) for shapes in fitting])


def sample_rotation(dim: int, rng: np.random.Generator) -> Array:
    """Return a uniformly random orthogonal (dim, dim) matrix."""
    q, r = np.linalg.qr(rng.standard_normal((dim, dim)))
    rotation: Array = q * np.sign(r.diagonal())
    return rotation


def _build_dimension_strategies(
    families: Iterable[str], min_dim: int, max_dim: int
) -> dict[str, st.SearchStrategy[int]]:
    """Return a strategy of dimensions for each family that fits between the bounds."""
    is_single = isinstance(families, str) or not isinstance(families, Iterable)
    dims = {}
    for name in [families] if is_single else families:
        if not isinstance(name, str) or name not in RECIPES:
            raise unknown("family", name, RECIPES)
        lowest_dim = max(min_dim, RECIPES[name][1])
        if lowest_dim <= max_dim:
            between = {dim for dim in _DIMS if lowest_dim < dim < max_dim}
            dims[name] = st.sampled_from(sorted({lowest_dim, max_dim} | between))
    if not dims:
        requirements = ", ".join(
            f"{name!r} needs {lowest_dim}" for name, (_, lowest_dim) in RECIPES.items()
        )
        raise UsageError(f"none of families={families!r} fits in max_dim={max_dim}: {requirements}")
    return dims
