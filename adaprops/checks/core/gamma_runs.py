"""What the checks on Γ share: their runs, and the failures that end a run early."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.results import DECLARATION, Verdict
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.core import experiments
from adaprops.checks.core.late_run import get_late_run
from adaprops.checks.core.stretching import GAMMA_STRETCHES, stretch_for_gamma
from adaprops.checks.fitting import evaluate_fitted, make_divergence_failure
from adaprops.checks.problems import Pace, ProblemCase
from adaprops.measure import pictures
from adaprops.measure.divergence import LOST, Divergence
from adaprops.measure.gamma.readings import Mismatch
from adaprops.measure.gamma.trace import GammaTrace, TraceSettings, trace_gamma
from adaprops.objectives import Problem

_START_COUNT = 4
_MAX_ABRUPT_DISTANCE = 1e3  # in lengths; an overshot run ends there, before it overflows


@dataclass(frozen=True)
class GammaRuns:
    """The runs of one case."""

    spec: OptimizerSpec
    case: ProblemCase
    config: RunConfig

    def trace(
        self, problem: Problem, horizon: int, settings: TraceSettings, *, until_breach: bool = False
    ) -> GammaTrace:
        if settings == TraceSettings():
            shared_run = get_late_run(self.spec, self.case, self.config.profile)
            if shared_run and (trace := shared_run.find_trace(problem, horizon)):
                return trace
        return trace_gamma(self.spec, problem, horizon, settings, until_breach=until_breach)

    def evaluate(
        self,
        evaluate_run: Callable[[Problem, int], CaseResult],
        find_failure: Callable[[Problem, int, TraceSettings], CaseResult | None],
    ) -> CaseResult:
        """Call `evaluate_run` on the fitted run, and `find_failure` on that of the case's pace."""
        case, pace, profile = self.case, self.case.pace, self.config.profile
        drawn = case.problem.starting_at(case.problem.starts[: 1 if case.is_late else _START_COUNT])
        late_steps = profile.late_steps or profile.budget
        horizons: dict[Pace | None, int] = {Pace.LONG: profile.long_steps, Pace.LATE: late_steps}
        horizon = horizons.get(pace, profile.steps)

        def evaluate_problem(problem: Problem) -> CaseResult:
            if pace not in GAMMA_STRETCHES:
                return evaluate_run(problem, horizon)
            stretched = stretch_for_gamma(drawn, pace, problem)
            if pace == Pace.LATE_AND_SLOW:
                result = evaluate_run(stretched, late_steps)
                # Updates this small may not resolve Γ, and then they show no bug either.
                is_undecided = result.verdict == Verdict.UNDECIDED
                return evaluate_run(problem, horizon) if is_undecided else result
            result = evaluate_run(problem, horizon)
            if result.verdict == Verdict.FAIL:
                return replace(result, case=(result.case or {}) | {"pace": None})
            if pace == Pace.SLOW:
                return find_failure(stretched, profile.slow_steps, TraceSettings(LOST)) or result
            try:
                found = find_failure(stretched, horizon // 4, TraceSettings(_MAX_ABRUPT_DISTANCE))
            except OptimizerError, Undefined:
                return result
            # The step is too long for this problem on purpose, so divergence is no failure.
            if found and found.verdict == Verdict.FAIL and not found.divergence:
                return found
            return result

        return evaluate_fitted(
            self.spec, drawn, evaluate_problem, allow_decay=True, can_pass=self.config.can_pass
        )


def find_early_stop(trace: GammaTrace, horizon: int) -> CaseResult | None:
    """Return the failure that ended the run before `horizon`, or raise the optimizer's error."""
    stop = trace.get_stop(horizon)
    if isinstance(stop, OptimizerError):
        raise stop
    if isinstance(stop, Divergence):
        return make_divergence_failure(trace.problem, stop)
    if isinstance(stop, Mismatch):
        plot = partial(pictures.spectrum, trace, stop.row, stop.step, stop.step)
        return replace(
            make_failure(trace, stop.row, stop.step, str(stop), plot, what="misdeclared"),
            cause="preconditioner() lags or leads the step, or leaves out a factor or a term of it",
            kind=DECLARATION,
            experiments=[experiments.reproduce_mismatch(trace, stop)],
        )
    return None


def make_failure(
    trace: GammaTrace,
    row: int,
    step: int,
    message: str,
    plot: Callable[[], dict[str, Any]],
    **details: Any,
) -> CaseResult:
    """Return the failure of one run at `step`. `details` go into `evidence["failure"]`."""
    problem = trace.problem
    return CaseResult(
        Verdict.FAIL,
        f"{message}\nΓ: {trace.meter.source}",
        case={"problem": problem.starting_at(problem.starts[row])},
        step=step,
        evidence=lambda: plot() | {"failure": {"step": step, **details}},
    )


def format_factor(factor: float) -> str:
    return f"by {100 * (factor - 1):.2g}%" if factor < 1.99 else f"{factor:.3g}-fold"
