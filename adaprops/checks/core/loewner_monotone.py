"""Lemmas A.1 and A.2: Γ_t is symmetric, positive semidefinite, and never grows in any direction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

from adaprops.backends import OptimizerSpec
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.core import experiments
from adaprops.checks.core.gamma_runs import GammaRuns, find_early_stop, format_factor, make_failure
from adaprops.checks.core.search import make_core_check
from adaprops.checks.fitting import (
    BLURRED,
    PassSummary,
    describe_problems,
    describe_source,
    format_range,
    make_pass,
)
from adaprops.checks.problems import Pace, ProblemCase
from adaprops.measure import pictures
from adaprops.measure.gamma.order import Breach
from adaprops.measure.gamma.trace import GammaTrace, TraceSettings
from adaprops.objectives import Problem

_SMALL_RISE = 1e-3  # a smaller relative rise of a matrix may be a rounding error
_PERTURBATION_ULPS = 16
_RECURRENCE_TOLERANCE = 0.05  # relative, on the size of a rise
_MALFORMED_CAUSE = "a step that goes uphill, or a factor of G in place of its symmetric root"


class _Statistics(NamedTuple):
    step_count: int
    run_count: int


def evaluate_case(spec: OptimizerSpec, case: ProblemCase, config: RunConfig) -> CaseResult:
    runs = GammaRuns(spec, case, config)

    def evaluate_run(problem: Problem, horizon: int) -> CaseResult:
        trace, result = _search_run(runs, problem, horizon, TraceSettings())
        return result or _evaluate_monotone_run(trace, horizon)

    return runs.evaluate(evaluate_run, lambda *run: _search_run(runs, *run)[1])


def _search_run(
    runs: GammaRuns, problem: Problem, horizon: int, settings: TraceSettings
) -> tuple[GammaTrace, CaseResult | None]:
    """Return the trace, and a result unless Γ is monotone up to `horizon`."""
    run = partial(runs.trace, problem, horizon, until_breach=True)
    breach = (trace := run(settings)).get_breach(horizon)
    is_suspect = breach or (not trace.get_stop(horizon) and trace.settling.blurred(horizon))
    if is_suspect and not trace.is_realistic(breach.step if breach else horizon):
        settings = replace(settings, real=True)
        breach = (trace := run(settings)).get_breach(horizon)
    if breach and not all(map(trace.meter.certifies, (breach.since, breach.step))):
        # Probes certify the steps near these two. A failure needs probes at the steps themselves.
        settings = replace(settings, extra_probes=(breach.since, breach.step))
        breach = (trace := run(settings)).get_breach(horizon)
    if breach is None:
        return trace, find_early_stop(trace, horizon)
    if breach.size < _SMALL_RISE and not _recurs(runs, trace, breach, horizon, settings):
        return trace, BLURRED
    # Only a narrowed failure is reported, so only that run continues, to measure the rise.
    is_narrowed = len(problem.starts) == 1 or not runs.spec.may_batch
    horizon = horizon if is_narrowed else breach.step
    failure = _make_breach_failure(trace, breach, horizon)
    reproducers = list(experiments.reproduce_breach(trace, breach, horizon))
    return trace, replace(failure, experiments=reproducers)


def _recurs(
    runs: GammaRuns, trace: GammaTrace, breach: Breach, horizon: int, settings: TraceSettings
) -> bool:
    """Return True if `breach` recurs when every gradient is rounded differently.

    The bound on a matrix's rounding is derived for a square root. Other roots can exceed it.
    """
    scale = trace.problem.objective.scale
    for ulps in (_PERTURBATION_ULPS, -_PERTURBATION_ULPS):
        perturbed = trace.problem.rescaled(scale=scale * (1 + ulps * trace.meter.eps))
        other = runs.trace(perturbed, horizon, settings, until_breach=True).get_breach(horizon)
        if other is None or abs(other.size / breach.size - 1) > _RECURRENCE_TOLERANCE:
            return False
    return True


def _make_breach_failure(trace: GammaTrace, breach: Breach, horizon: int) -> CaseResult:
    def plot() -> dict[str, Any]:
        plotted_steps = max(horizon, 64 * max(breach.step // 32 + 1, 4))
        trace.run.advance(plotted_steps)
        return pictures.spectrum(trace, breach.row, plotted_steps, breach.step)

    fail = partial(make_failure, trace, breach.row, breach.step, plot=plot, what=breach.what)
    if breach.what != "rises":
        return replace(fail(breach.message), cause=_MALFORMED_CAUSE)
    trace.run.advance(horizon)
    assert trace.rise is not None
    step, factor = trace.rise.greatest(horizon)
    size = f"had risen {format_factor(factor)} by step {step}" if factor < inf else "rose from 0"
    return fail(
        f"{breach.message}\nsize: it {size}", factor=pictures.numbers(factor, 16), peak=step
    )


def _evaluate_monotone_run(trace: GammaTrace, horizon: int) -> CaseResult:
    settling = trace.settling
    if not (settling.between(0, horizon).surely_above != 0).any():
        return CaseResult(Verdict.UNDEFINED, "Γ is zero throughout: the optimizer never moved")
    # Real updates stop resolving Γ when a run converges. The slow runs cover the later steps.
    if not settling.in_sight(0, horizon) if trace.meter.real else settling.blurred(horizon):
        return BLURRED
    plot = partial(pictures.spectrum, trace, 0, horizon)
    statistics = _Statistics(horizon, len(trace.problem.starts))
    return make_pass(trace.problem, trace.meter, plot, statistics)


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    step_counts, run_counts = zip(*(summary.statistics for summary in summaries), strict=True)
    return (
        f"Γ never grew in {format_count(sum(run_counts), 'run')} "
        f"of {format_range(step_counts)} steps, on "
        f"{describe_problems(summaries)}\n{describe_source(summaries)}"
    )


CHECK = make_core_check(
    "loewner_monotone",
    evaluate_case,
    summarize,
    cause="an accumulator that decays, resets or is averaged, or a rate that rises",
    after=[Pace.LATE, Pace.LATE_AND_SLOW],
)
