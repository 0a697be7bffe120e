"""The check that runs on objectives: which problems it draws, and which it makes sure to meet."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, lru_cache
from typing import Any

import numpy as np
from hypothesis import strategies as st

from adaprops.backends import OptimizerSpec, find_last_step
from adaprops.backends.requirements import MATRIX
from adaprops.base.errors import Undefined, UnsupportedInputError
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.cases import Case
from adaprops.checks.base import CaseResult, RunConfig, SampledCheck
from adaprops.checks.fallback import note_fallback
from adaprops.checks.fitting import PassSummary
from adaprops.measure.traits.shapes import is_matrix_method
from adaprops.objectives import Objective, Problem, Wells
from adaprops.objectives.validation import MAX_DIM
from adaprops.strategies import matrix_objectives, problems

_matrix_objectives = cache(matrix_objectives)  # cases are drawn once for each strategy object


class Pace(StrEnum):
    """What a case may ask for besides the fitted run."""

    SLOW = "slow"  # a much longer problem, whose gradients last until a late fault can act on them
    ABRUPT = "abrupt"  # a much shorter one, overshot so that its gradients change sign
    LONG = "long"  # the fitted run, for longer
    # These are not drawn. They follow one start for as long as a late fault may take to begin.
    LATE = "late"
    LATE_AND_SLOW = "late and slow"


@dataclass(frozen=True)
class ProblemCase:
    """The typed form of a case. Its fields are the keys of the stored counterexample."""

    problem: Problem
    pace: Pace | None

    @property
    def is_late(self) -> bool:
        return self.pace in (Pace.LATE, Pace.LATE_AND_SLOW)


type Evaluate = Callable[[OptimizerSpec, ProblemCase, RunConfig], CaseResult]
type Summarize = Callable[[Sequence[PassSummary[Any]]], str]


def make_problem_check(
    name: str, evaluate: Evaluate, summarize: Summarize, cause: str
) -> SampledCheck:
    def evaluate_within_schedule(spec: OptimizerSpec, data: Case, config: RunConfig) -> CaseResult:
        case = ProblemCase(data["problem"], data["pace"] and Pace(data["pace"]))
        result = evaluate(spec, case, config)
        max_steps = max(config.profile.budget, config.profile.late_steps)
        last_step = result.verdict != Verdict.PASS and find_last_step(spec, max_steps)
        if last_step and not result.site and (result.step is None or result.step > last_step):
            if case.is_late:
                raise UnsupportedInputError("its schedule has ended by then")
            steps = format_count(last_step, "step")
            raise Undefined(f"its schedule ends after {steps}, too soon to decide this")
        return result

    return SampledCheck(
        name,
        cause,
        cases=problem_cases,
        evaluate=evaluate_within_schedule,
        summary=lambda results: summarize([result.summary for result in results]),
        examples=lambda profile: profile.problems,
        features=problem_features,
        qualify=note_fallback,
    )


def require_saddles(problem: Problem) -> None:
    if not problem.objective.landscape.has_saddles:
        raise Undefined(
            "this check needs a strict saddle, and the objective names none: give from_function "
            "its saddles, or make one with plant_saddle"
        )
    require_hessian(problem)


def require_hessian(problem: Problem) -> None:
    if (dim := problem.objective.dim) > MAX_DIM:
        raise Undefined(
            f"this check needs a dense Hessian, which is limited to {MAX_DIM:,} dimensions, and "
            f"the objective has {dim:,}"
        )


def problem_cases(spec: OptimizerSpec, config: RunConfig) -> st.SearchStrategy[Case]:
    objectives, max_dim = config.objectives, config.profile.max_dim
    if objectives is None and config.shaped_objectives and is_matrix_method(spec):
        objectives = _matrix_objectives(max_dim=max_dim, biases=MATRIX not in spec.requirements)
    return _cases(objectives, max_dim, config.shaped_objectives)


@lru_cache(maxsize=16)
def _cases(
    objectives: Objective | st.SearchStrategy[Objective] | None, max_dim: int, keep_shapes: bool
) -> st.SearchStrategy[Case]:
    drawn = problems(max_dim=max_dim) if objectives is None else problems(objectives)
    if not keep_shapes:
        drawn = drawn.map(lambda one: replace(one, objective=replace(one.objective, shapes=None)))
    paces = st.sampled_from((None, Pace.SLOW, Pace.ABRUPT, Pace.LONG))
    return st.builds(lambda problem, pace: {"problem": problem, "pace": pace}, drawn, paces)


def problem_features(case: Case) -> Sequence[Hashable]:
    objective, pace = case["problem"].objective, case["pace"]
    dim, scale, landscape = objective.dim, objective.scale, objective.landscape
    turned, large, slow = objective.rotation is not None, dim >= 8, pace == Pace.SLOW
    peak = isinstance(landscape, Wells) and len(landscape.double) == dim
    hard_problems = (
        # An adaptive rate lets a run close in on a saddle only where the coordinates are mixed.
        turned and dim == 3 and scale > 1e2 and _approached_closely(case["problem"]),
        # A fault in one coordinate can hold a run only where that coordinate leads off a saddle.
        large and peak and not turned and scale < 1e-2,
        # A fault may need many coordinates and also many steps, or also large gradients.
        large and slow,
        large and scale > 1,
        # A late fault may wait for a sum to pass a threshold, or for gradients to be under one.
        slow and scale > 1,
        slow and scale < 1,
    )
    size = objective.shapes or (dim if large else (dim == 2, dim % 2))
    return (size, scale, landscape.family, pace, (large, turned), *hard_problems)


def _approached_closely(problem: Problem) -> bool:
    """Whether the saddle of the edge search draws runs in twice as fast as it pushes them out."""
    objective = problem.objective
    if not objective.landscape.has_saddles:
        return False
    saddle = objective.sample_saddle(np.random.default_rng(problem.seed), lowest=True)
    curvatures = np.linalg.eigvalsh(objective.hessian(saddle)) / objective.smoothness
    stable = curvatures[curvatures > 1e-6]
    return bool(stable.size and stable[0] >= -2 * curvatures[0])
