"""The problems of the comparison. A seed draws them, and they are the same for every optimizer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from adaprops.base.protocol import Array
from adaprops.cases.drawing import draw_cases
from adaprops.objectives import (
    Curved,
    Landscape,
    Objective,
    Ring,
    Wells,
    factorization,
    linear_network,
    saddle_chain,
)
from adaprops.strategies import problems
from adaprops.strategies.objective import sample_rotation


@dataclass(frozen=True)
class ProblemKind:
    family: str
    dim: int
    condition: int | None  # the ratio of its largest curvature to its smallest, where that is set
    rotated: bool | None  # None for a user's own


@dataclass(frozen=True, eq=False)
class Instance:
    kind: ProblemKind
    stratum: int  # instances of one stratum differ only by chance
    objective: Objective
    seed: tuple[int, ...]

    def to_json(self) -> dict[str, Any]:
        return vars(self.kind) | {"description": self.objective.describe()}


# Few distinct dimensions, since some frameworks compile for each. They are perfect squares, for
# optimizers that need matrices.
_BASIC_KINDS = (
    ProblemKind("quadratic", 16, 100, False),
    ProblemKind("quadratic", 16, 1000, True),
    ProblemKind("wells", 4, 10, True),
    ProblemKind("ring", 16, 100, True),
    ProblemKind("curved", 4, 10, False),
    ProblemKind("factorization", 16, None, False),
)
_EXTRA_KINDS = (
    ProblemKind("quadratic", 4, 100, True),
    ProblemKind("quadratic", 64, 10, True),
    ProblemKind("quadratic", 64, 1000, False),
    ProblemKind("wells", 16, 1000, False),
    ProblemKind("wells", 16, 1000, True),
    ProblemKind("wells", 64, 100, True),
    ProblemKind("ring", 4, 10, False),
    ProblemKind("curved", 16, 100, True),
    ProblemKind("curved", 64, 100, False),
    ProblemKind("factorization", 64, None, True),
    ProblemKind("linear network", 16, None, False),
    ProblemKind("chain", 4, None, False),
)
_REPEATS = {"quick": 2, "default": 3, "thorough": 12}
_USER_INSTANCE_COUNTS = {"quick": 4, "default": 12, "thorough": 48}


def build_instances(
    profile: str,
    seed: int,
    user_objectives: Objective | SearchStrategy[Objective] | None,
    *,
    noisy: bool,
) -> list[Instance]:
    """Return the problems for `profile` and `seed`, drawn from `user_objectives` if given.

    There are fewer if `noisy`, since each noise level is tuned separately.
    """
    if user_objectives is not None:
        return _build_user_instances(
            user_objectives, _USER_INSTANCE_COUNTS[profile] // (2 if noisy else 1), seed
        )
    kinds = _BASIC_KINDS if noisy or profile == "quick" else _BASIC_KINDS + _EXTRA_KINDS
    return [
        Instance(
            kind, stratum, _build_objective(kind, (seed, stratum, repeat)), (seed, stratum, repeat)
        )
        for stratum, kind in enumerate(kinds)
        for repeat in range(_REPEATS[profile])
    ]


def _build_user_instances(
    user_objectives: Objective | SearchStrategy[Objective], count: int, seed: int
) -> list[Instance]:
    """Objectives are not rescaled, so that a learning rate applies to the user's own code."""
    cases = problems(user_objectives, count=1).map(lambda problem: {"problem": problem})
    drawn = [
        draw.case["problem"].objective for draw in draw_cases(cases, _get_no_features, count, seed)
    ]
    return [
        Instance(
            ProblemKind(objective.landscape.describe(), objective.dim, None, None),
            0,
            objective,
            (seed, 0, repeat),
        )
        for repeat, objective in enumerate((drawn * count)[:count])
    ]


def _get_no_features(case: object) -> tuple[()]:
    return ()


def _build_objective(kind: ProblemKind, seed: tuple[int, ...]) -> Objective:
    """Length and gradient scales are random, so that the tuning grid favours no optimizer."""
    rng = np.random.default_rng(seed)
    landscape = _FAMILIES[kind.family](kind, rng)
    scale, length = 10 ** rng.uniform(0.5, 1.5), 10 ** rng.uniform(-0.5, 0.5)
    rotation = sample_rotation(kind.dim, rng) if kind.rotated else None
    # Weight decay would favour the origin. Rounding would trap a run on a translated chain.
    offset = None if kind.family == "chain" else rng.uniform(-2, 2, kind.dim)
    return Objective(
        landscape, rotation, offset, scale / landscape.smoothness, length, landscape.shapes
    )


def _sample_profiles(
    kind: ProblemKind, size: int, well_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return shuffled curvatures and depths. Double wells get some of the higher curvatures."""
    assert kind.condition is not None
    depths, order = np.zeros(size), rng.permutation(size)
    depths[[(size + 1) // 4, 0][:well_count]] = 2
    return np.geomspace(1, 1 / kind.condition, size)[order], depths[order]


def _build_wells(kind: ProblemKind, rng: np.random.Generator, count: int) -> Landscape:
    return Wells(*_sample_profiles(kind, kind.dim, count, rng))


def _build_ring(kind: ProblemKind, rng: np.random.Generator) -> Landscape:
    curvatures, depths = _sample_profiles(kind, kind.dim - 1, 2, rng)
    return Ring(curvatures, depths, int(curvatures.argmax()))


def _build_curved(kind: ProblemKind, rng: np.random.Generator) -> Landscape:
    curvatures, depths = _sample_profiles(kind, kind.dim, 1, rng)
    wave = rng.standard_normal(kind.dim) * (depths == 0)
    return Curved(curvatures, depths, int(depths.argmax()), 0.6 * wave / np.linalg.norm(wave), 0.75)


def _build_factorization(kind: ProblemKind, rng: np.random.Generator) -> Landscape:
    rank = round(kind.dim**0.5) // 2
    spectrum = np.concatenate([np.geomspace(8, 1, rank), np.linspace(0.5, 0, 3 * rank)])
    return factorization(spectrum, rank).landscape


_FAMILIES: dict[str, Callable[[ProblemKind, np.random.Generator], Landscape]] = {
    "quadratic": partial(_build_wells, count=0),
    "wells": partial(_build_wells, count=1),
    "ring": _build_ring,
    "curved": _build_curved,
    "factorization": _build_factorization,
    "linear network": lambda kind, rng: linear_network((4, 2, 1, 0), kind.dim // 8, 0.5).landscape,
    "chain": lambda kind, rng: saddle_chain(kind.dim).landscape,
}
