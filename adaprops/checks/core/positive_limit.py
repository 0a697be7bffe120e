"""Proposition 1: Γ_t converges, and its limit is positive definite."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.core import experiments
from adaprops.checks.core.gamma_runs import GammaRuns, find_early_stop, format_factor, make_failure
from adaprops.checks.core.search import make_core_check
from adaprops.checks.fitting import (
    BLURRED,
    UNSTABLE,
    PassSummary,
    describe_problems,
    describe_source,
    format_range,
    make_pass,
)
from adaprops.checks.ladder import longer
from adaprops.checks.problems import Pace, ProblemCase
from adaprops.measure import pictures
from adaprops.measure.calibration import outrun
from adaprops.measure.gamma.trace import GammaTrace, TraceSettings
from adaprops.measure.gamma.trend import Trend
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem

_REAL_UPDATES = TraceSettings(real=True)
_NONCONVERGING_STRETCHES = (3e2, 3e4, 3e6)
_UNOBSERVABLE = CaseResult(
    Verdict.UNDECIDED,
    "its step depends on x or on the signs of its gradients, so only real steps can show that Γ "
    "has no limit, and those vanish as a run converges; a preconditioner() method would decide it",
    frozen=True,
)


class _Statistics(NamedTuple):
    step_count: int
    smallest_eigenvalue: float


def evaluate_case(spec: OptimizerSpec, case: ProblemCase, config: RunConfig) -> CaseResult:
    runs = GammaRuns(spec, case, config)

    def find_failure(problem: Problem, horizon: int, settings: TraceSettings) -> CaseResult | None:
        if not config.can_pass:  # avoids_saddles too reports a slow run that breaks down
            return None
        return find_early_stop(runs.trace(problem, horizon, settings), horizon)

    def evaluate_run(problem: Problem, horizon: int) -> CaseResult:
        extend = partial(_extend_until_decided, runs, problem, horizon)
        return extend(real=False) or extend(real=True) or _UNOBSERVABLE

    return runs.evaluate(evaluate_run, find_failure)


def _extend_until_decided(
    runs: GammaRuns, problem: Problem, min_horizon: int, *, real: bool
) -> CaseResult | None:
    """Double the horizon up to the budget. Return None if only `real` updates can decide."""
    horizon, budget = min_horizon, max(min_horizon, runs.config.profile.budget)
    while True:
        trace = runs.trace(problem, horizon, TraceSettings(real=real))
        if failure := find_early_stop(trace, horizon):
            return failure
        is_blurred = trace.settling.blurred(horizon)
        if is_blurred and real:
            return _evaluate_nonconverging_run(runs, problem, min_horizon)
        if is_blurred and not trace.is_realistic(horizon):
            return None
        trend, is_final = Trend(trace.settling, horizon), horizon >= budget
        is_converging = trend.is_converging(is_last_window=horizon > budget)
        if (is_converging if is_final else trend.has_converged()).all():
            return BLURRED if is_blurred else _make_pass(trace, trend, horizon)
        if outrun(runs.spec, problem.objective):
            return UNSTABLE
        if horizon >= min(4 * min_horizon, budget) and not trace.is_realistic(horizon):
            return None
        # A learning rate may drop once, or fall to a floor, so nothing fails before the budget.
        if horizon > budget or (is_final and not trend.needs_another_window()):
            return _evaluate_unconverged(trace, trend, horizon)
        is_sequential = len(problem.starts) > 1 and not Traits(runs.spec, problem).batched
        if is_sequential and horizon > min_horizon:
            # Each start has its own optimizer, so only the least converged one continues.
            row = np.where(trend.has_converged(), -1.0, trend.last.range).max(axis=1).argmax()
            narrowed = problem.starting_at(problem.starts[row])
            return _extend_until_decided(runs, narrowed, min_horizon, real=real)
        horizon *= 2


def _evaluate_nonconverging_run(runs: GammaRuns, problem: Problem, horizon: int) -> CaseResult:
    """Real updates resolve Γ only until x converges, so use a problem too long for that."""
    profile = runs.config.profile
    if not runs.config.can_pass:  # these runs cannot fail
        return _UNOBSERVABLE
    for stretched in longer(problem.starting_at(problem.starts[0]), *_NONCONVERGING_STRETCHES):
        for step_count in (*(early for early in profile.horizons if early < horizon), horizon):
            trace = runs.trace(stretched, step_count, _REAL_UPDATES)
            if trace.get_stop(step_count) or trace.settling.blurred(step_count):
                break
            trend = Trend(trace.settling, step_count)
            if step_count >= 4 * profile.steps and not trend.is_slowing().all():
                return _UNOBSERVABLE
        else:
            has_converged = trend.has_converged().all()
            return _make_pass(trace, trend, horizon) if has_converged else _UNOBSERVABLE
    return _UNOBSERVABLE


def _make_pass(trace: GammaTrace, trend: Trend, horizon: int) -> CaseResult:
    plot = partial(pictures.spectrum, trace, 0, horizon)
    return make_pass(trace.problem, trace.meter, plot, _Statistics(horizon, trend.get_minimum()))


def _evaluate_unconverged(trace: GammaTrace, trend: Trend, horizon: int) -> CaseResult:
    for is_failing in (trend.last.vanished, trend.is_oscillating(), trend.is_drifting()):
        for row, gauge in np.argwhere(is_failing)[:1]:
            return _make_trend_failure(trace, trend, (int(row), int(gauge)), horizon)
    message = (
        f"Γ was still moving after {horizon} steps, with no trend that tells a limit from none; "
        "a larger budget (--profile thorough) would decide it, if the gradients die away"
    )
    return CaseResult(
        Verdict.UNDECIDED, message, evidence=lambda: pictures.spectrum(trace, 0, horizon)
    )


def _make_trend_failure(
    trace: GammaTrace, trend: Trend, index: tuple[int, int], horizon: int
) -> CaseResult:
    row, has_vanished = index[0], bool(trend.last.vanished[index])
    factor = float(np.exp(trend.last.range[index]))
    ranges = ", ".join(f"{window.range[index]:.3g}" for window in trend.windows)
    change = f"log Γ moved by {ranges} in the three doublings up to step {horizon}"
    if has_vanished:
        what = "reaches zero"
        cause = "a rate that runs out, a frozen coordinate, or a matrix that has lost rank"
        message = (
            f"Γ is not positive definite at step {horizon}: in one direction it has reached "
            f"{trend.last.surely_below[index]:.3g}"
        )
    elif not (trend.is_drifting() & trend.is_monotone())[index]:
        what, cause = "swings", "a moving average, which lets Γ grow until the run is unstable"
        message = f"Γ has no limit, it keeps swinging: {change}"
    elif trend.last.drift[index] > 0:
        what, cause = "grows", "an accumulator that decays or is averaged"
        message = f"Γ keeps growing, with no limit in sight: {change}"
    else:
        what, message = "falls", f"Γ tends to zero: {change}, which the gradients do not explain"
        cause = (
            "a decaying rate, or an eps added at every step (a schedule that is slower than this "
            "horizon looks the same)"
        )
    if not has_vanished:
        message += f"\nsize: it {what} {format_factor(factor)} in the last doubling"
    plot = partial(pictures.unsettled, trace, row, horizon, vanished=has_vanished)
    details = {"what": what, "factor": pictures.numbers(factor, 16)}
    return replace(
        make_failure(trace, row, horizon, message, plot, **details),
        cause=cause,
        experiments=list(experiments.reproduce_no_limit(trace, index, horizon, trend.last.range)),
        is_confirmed=trace.matches_solo_run,
    )


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    step_counts, eigenvalues = zip(*(summary.statistics for summary in summaries), strict=True)
    limits = format_range([float(f"{eigenvalue:.2g}") for eigenvalue in eigenvalues])
    return (
        f"Γ settled within {format_range(step_counts)} steps, with a smallest eigenvalue of "
        f"{limits}, on {describe_problems(summaries)}; a decay that begins later would not show\n"
        + describe_source(summaries)
    )


CHECK = make_core_check(
    "positive_limit",
    evaluate_case,
    summarize,
    cause="a decaying rate, or an accumulator that grows without gradients",
    before=[Pace.LATE],  # most failures need a run that long, and this one has a single start
    has_long_failures=True,
)
