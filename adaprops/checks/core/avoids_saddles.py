"""Theorem 2: runs from random starts leave every strict saddle, and stay away."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import Undefined
from adaprops.base.formatting import format_count
from adaprops.base.protocol import Array
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.core.escapes import FOLLOWED_STARTS, EscapeChecker, NotEscapedError
from adaprops.checks.core.late_run import get_late_run
from adaprops.checks.core.search import make_core_check
from adaprops.checks.core.stretching import drop_starts_within, stretch_for_saddles
from adaprops.checks.fitting import PassSummary, describe_problems, evaluate_fitted, make_pass
from adaprops.checks.problems import Pace, ProblemCase, require_saddles
from adaprops.measure import pictures
from adaprops.measure.saddles.edge import narrow, segment_across
from adaprops.measure.saddles.escape import NEAR
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem

_EDGE_WIDTH = 3e-9  # in lengths
_BATCHED_CUTS = 14  # with the two ends, an edge's first batch has 16 rows
_MAX_PLOTTED_STEPS = 512


class _Statistics(NamedTuple):
    start_count: int = 0
    edge_width: float | None = None  # in lengths, if the edge search found a stable manifold
    late_steps: int = 0


def evaluate_case(spec: OptimizerSpec, case: ProblemCase, config: RunConfig) -> CaseResult:
    def evaluate(problem: Problem) -> CaseResult:
        if Traits(spec, problem).rounding_radius > NEAR / 3:
            raise Undefined(
                "x is too coarse to move in the small steps that leave a saddle: use a finer "
                "dtype, or an objective whose saddles are nearer the origin"
            )
        search = _search_late_trap if case.pace == Pace.LATE_AND_SLOW else _search_traps
        try:
            return search(spec, problem, case, config)
        except NotEscapedError as error:
            return error.result

    require_saddles(case.problem)
    return evaluate_fitted(spec, case.problem, evaluate, can_pass=config.can_pass)


def _search_late_trap(
    spec: OptimizerSpec, problem: Problem, case: ProblemCase, config: RunConfig
) -> CaseResult:
    profile = config.profile
    stretched, radius = stretch_for_saddles(spec, case, problem, 1)
    shared_run = get_late_run(spec, case, profile)
    if not (shared_run and shared_run.is_escaping(stretched)):
        checker = EscapeChecker(spec, profile, radius)
        checker.require_late_progress(stretched, profile.late_steps or profile.budget)
    return make_pass(problem, None, dict, _Statistics(late_steps=profile.late_steps))


def _search_traps(
    spec: OptimizerSpec, problem: Problem, case: ProblemCase, config: RunConfig
) -> CaseResult:
    profile, objective, traits = config.profile, problem.objective, Traits(spec, problem)
    radius, can_batch = traits.rounding_radius, traits.batches
    drawn, checker = drop_starts_within(problem, radius), EscapeChecker(spec, profile, radius)
    min_steps = np.full(len(drawn.starts), profile.steps // 8)
    if case.pace == Pace.LONG:
        min_steps[: FOLLOWED_STARTS[can_batch]] = profile.steps
    escape_steps = checker.require_escape(drawn, min_steps.tolist()).steps
    if case.pace == Pace.SLOW:
        start_count = FOLLOWED_STARTS[True] if can_batch else 1
        stretched, stretched_radius = stretch_for_saddles(spec, case, problem, start_count)
        EscapeChecker(spec, profile, stretched_radius).require_progress(stretched)
    rng = np.random.default_rng(problem.seed)
    saddle = objective.sample_saddle(rng, lowest=True)

    def run_starts(starts: Array) -> Array:
        return checker.require_escape(problem.starting_at(starts)).trail

    segment = segment_across(objective, saddle, rng)
    width = max(_EDGE_WIDTH, 10 * radius) * objective.length
    cuts = _BATCHED_CUTS if can_batch else 1
    edge = narrow(segment, saddle, run_starts, width=width, cuts=cuts, rng=rng)

    def make_evidence() -> dict[str, Any]:
        starts = np.vstack([drawn.starts[:1], *((edge.low, edge.high) if edge else ())])
        step_count = min(2 * escape_steps, _MAX_PLOTTED_STEPS)
        paths = pictures.paths_from(spec, problem.starting_at(starts), step_count)
        return {
            "trajectories": pictures.trajectories(objective, saddle, paths, stuck=False),
            "escape": pictures.escape_times(spec, problem, saddle, step_count),
        }

    edge_width = edge.width / objective.length if edge and edge is not segment else None
    return make_pass(problem, None, make_evidence, _Statistics(checker.escape_count, edge_width))


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    start_counts, widths, late_steps = zip(*(one.statistics for one in summaries), strict=True)
    starts = "the one start" if sum(start_counts) == 1 else f"all {sum(start_counts)} starts"
    parts = [f"{starts} left the saddles, on {describe_problems(summaries)}"]
    if found := [width for width in widths if width]:
        searches = format_count(len(found), "edge search", "edge searches")
        parts.append(f"{searches} closed in on a stable manifold, to {max(found):.0e} lengths")
    else:
        parts.append("no edge search found a stable manifold")
    if any(late_steps):
        parts.append(f"a slow run met no trap in {max(late_steps)} steps")
    return "; ".join(parts)


CHECK = make_core_check(
    "avoids_saddles",
    evaluate_case,
    summarize,
    cause="stopping or rounding on a small gradient, a Newton step, or a rate with a finite sum",
    after=[Pace.LATE_AND_SLOW],
    has_long_failures=True,
)
