"""Appendix A: f falls by ½·gᵀΓ_t·g while Γ_t ≼ I/L, and that puts a floor under an AdaGrad's Γ."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.cases import show
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.fitting import PassSummary, describe_problems, describe_source, make_pass
from adaprops.checks.paper.along_runs import judge_along_runs
from adaprops.checks.problems import ProblemCase, make_problem_check
from adaprops.measure.paper.descent import DescentTracker
from adaprops.measure.paper.metered_run import MeteredRun
from adaprops.measure.paper.recursion import Recursion, recursion_of
from adaprops.measure.pictures import series

_GLANCE = 16  # steps that tell an AdaGrad, until its floor is broken

Plot = Callable[[DescentTracker, int], dict[str, Any]]


class _Statistics(NamedTuple):
    descent_steps: int
    floor_steps: int


def judge(subject: OptimizerSpec, case: ProblemCase, setup: RunConfig) -> CaseResult:
    return judge_along_runs(subject, case, setup.profile, _inspect)


def _inspect(subject: OptimizerSpec, run: MeteredRun) -> CaseResult:
    problem, meter, horizon = run.problem, run.meter, run.horizon
    eps = max(meter.eps, subject.eps)
    recursion = recursion_of(subject, problem, _GLANCE, eps)
    tracker, floors = DescentTracker(problem), 0

    def failure(i: int, row: int, plot: Plot, message: str, cause: str = "") -> CaseResult:
        tracker.show(int(segment.steps[i]), terms, i)
        # The first start sets the problem's length, so it stays.
        case = {"problem": problem.starting_at(problem.starts[sorted({0, row})])}
        message += f"\non the run from {show(problem.starts[row])}\nΓ: {meter.how}"
        return CaseResult(Verdict.FAIL, message, case, cause, evidence=partial(plot, tracker, row))

    for segment in run:
        terms = tracker.add(segment)
        for i, row in np.argwhere(terms.holds & (terms.fall < terms.owed - terms.slack))[:1]:
            return failure(
                int(i),
                int(row),
                _plot_descent,
                f"step {segment.steps[i]} broke the descent inequality: f fell by "
                f"{terms.fall[i, row]:.4g}, and ½·gᵀΓg is {terms.owed[i, row]:.4g} (rounding bound "
                f"{terms.slack[i, row]:.1g}), though λ_max(Γ)·L = {segment.gamma_l[i, row]:.3g}",
            )
        if recursion and terms.below(recursion).any():
            # A schedule may begin late. That is no AdaGrad, and owes no floor.
            recursion = recursion_of(subject, problem, horizon, eps)
        if recursion:
            for i, row in np.argwhere(terms.below(recursion))[:1]:
                floor = recursion.floor(terms.descent)[i, row]
                return failure(
                    int(i),
                    int(row),
                    partial(_plot_floor, recursion),
                    f"Γ fell through the paper's floor at step {segment.steps[i]}: λ_min is "
                    f"{floor - terms.lowest[i, row]:.2g} below lr/(δ0 + 2Δ/lr) = "
                    f"{floor:.4g}; on random gradients it is "
                    f"{recursion.kind}(delta0={recursion.delta0:.4g}, lr={recursion.lr:.4g})",
                    "an accumulator that takes in more than the squared gradient",
                )
        run.judged += int((terms.holds & (terms.slack < 0.1 * terms.owed)).sum())
        floors += int(terms.unbroken.sum())
    plot = partial(_plot_descent, tracker, 0)
    return make_pass(problem, meter, plot, _Statistics(run.judged, floors if recursion else 0))


def _plot_descent(tracker: DescentTracker, row: int) -> dict[str, Any]:
    steps, terms = tracker.history(row)
    margin = terms.fall - terms.owed
    judged = terms.holds & ((terms.slack < 0.1 * terms.owed) | (margin < -terms.slack))
    share = 1 + margin[judged] / np.abs(terms.owed[judged])
    lines = {"the fall in f": (steps[judged], share), "its bound": (steps[judged], 1 + 0 * share)}
    caption = (
        "The fall in f at a step, where ½·gᵀΓg counts as 1. It must not go below that. Steps with "
        "Γ above 1/L, or with a fall that is lost in rounding, are left out."
    )
    plot = series("Descent at each step, and its bound", "fall in f, over ½·gᵀΓg", lines, caption)
    plot["series"]["log_y"] = False  # a failure may be negative
    return plot if judged.any() else {}


def _plot_floor(recursion: Recursion, tracker: DescentTracker, row: int) -> dict[str, Any]:
    steps, terms = tracker.history(row)
    kept, floor = terms.unbroken, recursion.floor(terms.descent)
    lines = {"λ_min(Γ)": (steps[kept], terms.lowest[kept]), "its floor": (steps[kept], floor[kept])}
    caption = "An AdaGrad's smallest eigenvalue must stay above lr/(δ0 + 2Δ/lr). This one does not."
    return series("Γ, and the paper's floor under it", "eigenvalue of Γ", lines, caption)


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    judged, floors = map(sum, zip(*(summary.statistics for summary in summaries), strict=True))
    floor = (
        f"λ_min(Γ_t) ≥ lr/(δ0 + 2Δ/lr) held at {format_count(floors, 'step')}"
        if floors
        else "no floor under Γ was asserted, as it was not seen to follow AdaGrad's recursion"
    )
    return (
        f"f fell by at least ½·gᵀΓg at {format_count(judged, 'step')} with Γ_t ≼ I/L, on "
        f"{describe_problems(summaries)}\n{floor}\n{describe_source(summaries)}"
    )


CHECK = make_problem_check(
    "preconditioner_bound",
    judge,
    summarize,
    cause="a Γ that is not symmetric, or is negative in some direction",
)
