"""Proposition 1 (2) and Remark 3: Σ‖g_t‖² is finite, so min ‖g_t‖² = O(1/T)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec, isolate
from adaprops.base.errors import Undefined
from adaprops.base.formatting import format_count
from adaprops.base.profiles import Profile
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.fitting import (
    PassSummary,
    describe_problems,
    evaluate_fitted,
    format_range,
    make_divergence_failure,
    make_pass,
)
from adaprops.checks.ladder import Ladder, longer
from adaprops.checks.paper.premises import require_precision
from adaprops.checks.problems import Pace, ProblemCase, make_problem_check
from adaprops.measure.doublings import persists, settles
from adaprops.measure.paper.gradient_sums import DoublingSums, GradientSums
from adaprops.measure.pictures import series
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem

_STARTS = 2  # a far one, and one beside a saddle


class _Statistics(NamedTuple):
    run_count: int
    step_count: int
    converged_count: int
    rate_constant: float
    last_share: float


def judge(subject: OptimizerSpec, case: ProblemCase, setup: RunConfig) -> CaseResult:
    least = setup.profile.steps * (4 if case.pace == Pace.LONG else 1)

    def attempt(problem: Problem) -> CaseResult:
        if Traits(subject, problem).decays:
            raise Undefined(
                "the premise that the optimizer minimizes f does not hold: weight decay pulls x "
                "off f's critical points, so check it with the decay switched off"
            )
        # Where Γ·H has an eigenvalue of just 2, even an AdaGrad swings faintly for ages. That is
        # an accident of one length.
        ladder = Ladder(follow)
        first = ladder.climb([problem], lambda f: f.verdict != Verdict.FAIL or bool(f.divergence))
        again = first or ladder.climb(longer(problem, 2), lambda f: f.verdict != Verdict.FAIL)
        return again or ladder.results[0]

    def follow(problem: Problem) -> CaseResult:
        with isolate(subject, problem.seed):
            return _follow(subject, problem, least, setup.profile)

    require_precision(subject)
    drawn = case.problem.starting_at(case.problem.starts[:_STARTS])
    return evaluate_fitted(subject, drawn, attempt, allow_decay=True)


def _follow(subject: OptimizerSpec, problem: Problem, least: int, profile: Profile) -> CaseResult:
    objective, sums = problem.objective, GradientSums(subject, problem)
    # The ‖g‖² at which a fitted step may be rounded away.
    floor = (
        Traits(subject, problem).rounding_radius * objective.length * objective.smoothness
    ) ** 2
    while sums.run.steps < profile.budget:
        if divergence := sums.double():
            return make_divergence_failure(problem, divergence)
        if sums.run.steps >= least:
            before, last = sums.windows[-2:]
            # A run at rest may be unsettled yet by a step size that is still growing, as Adam's is.
            steady = last.response <= 1.01 * before.response
            if (steady & (last.latest <= floor)).all():
                return _converged(problem, sums.windows, floor)

    early, middle, last = sums.windows[-3:]
    totals = [early.total, middle.total, last.total]
    at_rest = last.total <= floor * (last.end - middle.end)
    if (settles(totals, sudden=0.01) | at_rest).all():
        return _converged(problem, sums.windows, floor)
    # A run that is still on its way down may only be slow, and a slow step rounds away sooner.
    noise = 64 * np.finfo(float).eps * objective.dim * objective.scale * objective.length
    descending = (last.fall > 0.9 * last.travel) & (last.fall > noise + middle.fall / 2)
    stalled = (last.travel == 0) & (last.latest <= 100 * floor)
    persisting = persists(totals[1:], ratio=0.95)
    for row in np.flatnonzero(persisting & ~(at_rest | descending | stalled))[:1]:
        return _grows(problem, sums.windows, int(row), floor)
    message = (
        f"Σ‖g‖² was still growing after {sums.run.steps} steps, with no trend that tells a finite "
        "sum from none; a larger budget (--profile thorough) would decide it"
    )
    return CaseResult(Verdict.UNDECIDED, message, evidence=lambda: _plot(sums.windows, 0, floor))


def _converged(problem: Problem, windows: list[DoublingSums], floor: float) -> CaseResult:
    total = np.sum([window.total for window in windows], axis=0)
    statistics = _Statistics(
        run_count=len(total),
        step_count=windows[-1].end,
        converged_count=int((windows[-1].latest <= floor).sum()),
        rate_constant=float(total.max()) / problem.objective.scale**2,
        last_share=float((windows[-1].total / np.maximum(total, floor)).max()),
    )
    return make_pass(problem, None, lambda: _plot(windows, 0, floor), statistics)


def _grows(problem: Problem, windows: list[DoublingSums], row: int, floor: float) -> CaseResult:
    last = windows[-1]
    added = ", ".join(f"{window.total[row]:.3g}" for window in windows[-3:])
    typical = np.sqrt(last.total[row] / (last.end / 2))
    message = (
        f"Σ‖g‖² does not converge: the three doublings up to step {last.end} added {added}, "
        f"and ‖g‖ was still about {typical:.2g} (rounding bound {np.sqrt(floor):.1g})"
    )
    case = {"problem": problem.starting_at(problem.starts[row])}
    return CaseResult(Verdict.FAIL, message, case, evidence=lambda: _plot(windows, row, floor))


def _plot(windows: list[DoublingSums], row: int, floor: float) -> dict[str, Any]:
    steps = np.array([window.end for window in windows])
    added = np.array([window.total[row] for window in windows])
    rounding = floor * np.diff(steps, prepend=0)
    lines = {
        "added by each doubling": (steps, np.maximum(added, rounding)),
        "rounding level": (steps, rounding),
    }
    caption = (
        "What Σ‖g‖² gained each time that the run doubled in length. The sum converges only if "
        "the gains die away. Those that rounding explains are drawn at its level."
    )
    return series("Gains in the sum of squared gradients", "gain in Σ‖g‖²", lines, caption)


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    columns = zip(*(summary.statistics for summary in summaries), strict=True)
    run_counts, step_counts, converged_counts, constants, shares = columns
    return (
        f"Σ‖g‖² converged in {format_count(sum(run_counts), 'run')} "
        f"of {format_range(step_counts)} steps, "
        f"on {describe_problems(summaries)}\n"
        f"rate: min ‖g‖² ≤ {max(constants):.3g}·s²/T at gradient scale s; the last doubling added "
        f"at most {max(shares):.1g} of a sum, and {format_count(sum(converged_counts), 'run')} "
        "ended at rounding level"
    )


CHECK = make_problem_check(
    "summable_gradients",
    judge,
    summarize,
    cause="a moving average that lets Γ grow until the run is unstable, noise, or stopping short",
)
