"""Evaluates a problem at the size that suits the optimizer, and describes what was tested."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from adaprops.base.formatting import format_count
from adaprops.base.results import DIVERGENCE, Verdict
from adaprops.checks.base import CaseResult, crashed
from adaprops.checks.experiments import reproduce_divergence
from adaprops.checks.ladder import Ladder, easier, longer
from adaprops.measure.calibration import fit
from adaprops.measure.divergence import Divergence
from adaprops.measure.gamma.meter import Meter
from adaprops.objectives import Objective, Problem

BLURRED = CaseResult(
    Verdict.UNDECIDED,
    "rounding hides too much of Γ to judge it; float64 state, a larger δ0 or a preconditioner() "
    "method would decide it",
)
UNSTABLE = CaseResult(
    Verdict.UNDECIDED,
    "its rate for small gradients is unstable on the problem that was fitted to its clipped steps; "
    "an objective with smaller gradients would decide it",
)

# A learning rate with a slow warm-up outgrows the length that its first steps suggested.
_WARM_UP_STRETCHES = (30, 1000)


@dataclass(frozen=True)
class PassSummary[T]:
    """What a passing case tested, for the message of its check."""

    objective: Objective
    gamma_source: str | None
    statistics: T
    is_late: bool = False  # a late run, on an objective that another case counts
    is_rescaled: bool = False  # it was undecided at the fitted size
    note: str = ""


def evaluate_fitted(
    spec: OptimizerSpec,
    problem: Problem,
    evaluate: Callable[[Problem], CaseResult],
    *,
    allow_decay: bool = False,
    can_pass: bool = True,
) -> CaseResult:
    """Evaluate the fitted problem, and rescaled ones if it overshoots or is undecided."""
    fitted = fit(spec, problem, allow_decay=allow_decay)
    ladder = Ladder(partial(_catch_crash, evaluate))
    stretched = [fitted, *longer(fitted, *_WARM_UP_STRETCHES)]
    result = ladder.climb(stretched, lambda result: not result.overshot) or ladder.results[0]
    if result.verdict != Verdict.UNDECIDED or result.frozen:
        return result
    # The first has smaller gradients, which may show a failure. The others only lead to a pass.
    decided = ladder.climb(
        islice(easier(spec, fitted, allow_decay), None if can_pass else 1),
        lambda result: result.verdict != Verdict.UNDECIDED and not result.divergence,
    )
    return update_summary(decided, is_rescaled=True) if decided else result


def _catch_crash(evaluate: Callable[[Problem], CaseResult], problem: Problem) -> CaseResult:
    """Make the counterexample of an exception the problem as it was run."""
    try:
        return evaluate(problem)
    except UnsupportedInputError:
        raise
    except OptimizerError as error:
        return crashed(error, {"problem": problem})


def make_divergence_failure(problem: Problem, divergence: Divergence) -> CaseResult:
    narrowed = problem.starting_at(problem.starts[divergence.row])
    what = "diverges" if divergence.overshot else "not finite"
    return CaseResult(
        Verdict.FAIL,
        str(divergence),
        case={"problem": narrowed},
        experiments=[reproduce_divergence(narrowed, divergence.step)],
        cause="a step that is too long or goes uphill"
        if divergence.overshot
        else "a division by zero, or the root of a negative number",
        step=divergence.step,
        divergence=divergence,
        kind=DIVERGENCE,
        evidence=lambda: {"failure": {"what": what, "step": divergence.step}},
    )


def make_pass(
    problem: Problem, meter: Meter | None, evidence: Callable[[], dict[str, Any]], statistics: Any
) -> CaseResult:
    summary = PassSummary(problem.objective, meter.source if meter else None, statistics)
    return CaseResult(Verdict.PASS, summary=summary, evidence=evidence)


def update_summary(result: CaseResult, **changes: Any) -> CaseResult:
    return replace(result, summary=result.summary and replace(result.summary, **changes))


def describe_source(summaries: Sequence[PassSummary[Any]]) -> str:
    return "Γ: " + "; or ".join(dict.fromkeys(str(summary.gamma_source) for summary in summaries))


def describe_problems(summaries: Sequence[PassSummary[Any]]) -> str:
    summaries = [summary for summary in summaries if not summary.is_late] or summaries
    dims = format_range([summary.objective.dim for summary in summaries])
    scales = format_range([summary.objective.scale for summary in summaries])
    rescaled_count = sum(summary.is_rescaled for summary in summaries)
    return (
        f"{format_count(len(summaries), 'problem')} in {dims} "
        f"{'dimension' if dims == '1' else 'dimensions'}, at gradient scales of {scales}"
        + (f" ({rescaled_count} eased to reach a decision)" if rescaled_count else "")
    )


def format_range(values: Sequence[float]) -> str:
    low, high = f"{min(values):.5g}", f"{max(values):.5g}"
    return low if low == high else f"{low} to {high}"
