"""Strategies for starts, and for objectives together with their starts."""

from itertools import cycle, islice

import numpy as np
from hypothesis import strategies as st

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.objectives import Landscape, Objective, Problem
from adaprops.objectives.landscape import ZERO_CURVATURE_RATIO
from adaprops.objectives.validation import MAX_DIM, validate_integer
from adaprops.strategies.objective import SEEDS
from adaprops.strategies.objective import objectives as planted_objectives

MAX_STARTS = 4096

# The center of each start, and its maximum random perturbation in length scales.
_START_KINDS = (
    ("far", 0.0),
    ("highest", 1e-3),
    ("stable", 1e-5),
    ("lowest", 1e-6),
    ("far", 0.0),
    ("any", 1e-1),
    ("any", 1e-2),
    ("highest", 1e-5),
)


def starts(
    objective: Objective | st.SearchStrategy[Objective] | None = None, *, count: int = 8
) -> st.SearchStrategy[Array]:
    """Return a strategy of (count, d) starts: distant, near saddles and near stable directions.

    They derive from one drawn seed, so even a shrunk start is never exactly on a stable manifold.

    Args:
        objective: An objective, a strategy of them, or None for `objectives()`. Use `problems` to
            receive the drawn objective too.
        count: The number of starts, from 1 to 4096.
    """
    return problems(objective, count=count).map(lambda problem: problem.starts)


def problems(
    objectives: Objective | st.SearchStrategy[Objective] | None = None,
    *,
    min_dim: int = 2,
    max_dim: int = 12,
    count: int = 8,
) -> st.SearchStrategy[Problem]:
    """Return a strategy of objectives together with starts, which are drawn as in `starts`.

    Args:
        objectives: An objective, a strategy of them, or None for those with planted saddles.
        min_dim: The smallest dimension, from 1 to 1024. Used only if `objectives` is None.
        max_dim: The largest dimension, from `min_dim` to 1024. Used only if `objectives` is None.
        count: The number of starts, from 1 to 4096.
    """
    validate_integer("count", count, 1, MAX_STARTS)
    if objectives is None:
        objectives = planted_objectives(min_dim=min_dim, max_dim=max_dim)
    elif not isinstance(objectives, st.SearchStrategy):
        _require_objective(objectives)
        objectives = st.just(objectives)

    def build_problem(drawn: tuple[Objective, int]) -> Problem:
        objective, seed = drawn
        _require_objective(objective)
        return Problem(objective, _sample_starts(objective, count, seed), seed)

    return st.tuples(objectives, SEEDS).map(build_problem)


def _require_objective(value: object) -> None:
    if not isinstance(value, Objective):
        raise UsageError(
            f"expected an Objective, not {value!r}: use adaprops.strategies.objectives(), "
            "or make one with adaprops.objectives.from_function(f, saddles=[...])"
        )


def _sample_starts(objective: Objective, count: int, seed: int) -> Array:
    landscape = objective.landscape
    rng = np.random.default_rng([seed, 1])  # not the stream that generated the objective
    kinds = list(islice(cycle(_START_KINDS), count))
    centers = np.array([_sample_center(landscape, kind, rng) for kind, _ in kinds])
    perturbations = rng.standard_normal(centers.shape)
    radii = rng.uniform(0.5, 1, count) * [radius for _, radius in kinds]
    perturbations *= (radii / np.linalg.norm(perturbations, axis=1))[:, None]
    return objective.from_landscape(centers + perturbations)


def _sample_center(landscape: Landscape, kind: str, rng: np.random.Generator) -> Array:
    if kind == "far" or not landscape.has_saddles:
        return landscape.sample_far(rng)
    if kind == "highest":
        return landscape.sample_highest_saddle(rng)
    saddle = landscape.sample_saddle(rng, lowest=kind != "any")
    if kind == "stable" and landscape.dim <= MAX_DIM:
        return landscape.add_step_below_ceiling(saddle, _sample_stable_step(landscape, saddle, rng))
    return saddle


def _sample_stable_step(landscape: Landscape, saddle: Array, rng: np.random.Generator) -> Array:
    """Return a random step of length 0.7 to 1 in the stable subspace, or 0 at a maximum."""
    curvatures, directions = np.linalg.eigh(landscape.hessian(saddle))
    stable = directions[:, curvatures > ZERO_CURVATURE_RATIO * landscape.smoothness]
    # A projection does not depend on which eigenvectors a platform's LAPACK picks.
    step: Array = stable @ (rng.standard_normal(landscape.dim) @ stable)
    return step * (rng.uniform(0.7, 1) / np.linalg.norm(step)) if stable.size else step
