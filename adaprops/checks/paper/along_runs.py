"""Judging a statement along runs, on a problem that is lengthened until ‖Γ‖·L < 1."""

from collections.abc import Callable
from functools import partial

from adaprops.backends import OptimizerSpec
from adaprops.base.profiles import Profile
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult
from adaprops.checks.fitting import BLURRED, make_divergence_failure
from adaprops.checks.ladder import Ladder, ever_longer
from adaprops.checks.paper.premises import LATE, TOO_LONG, judge_plain
from adaprops.checks.problems import Pace, ProblemCase
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.meters import by_first_meter
from adaprops.measure.paper.metered_run import MeteredRun
from adaprops.objectives import Problem

_STARTS = 3  # a far one, one beside a saddle, and one beside its stable manifold
_GAMMA_L = 0.8  # ‖Γ‖·L at the first step
_GAMMA_L_BY_PACE: dict[Pace | None, float] = {Pace.ABRUPT: 0.95, Pace.SLOW: 0.02}


def judge_along_runs(
    subject: OptimizerSpec,
    case: ProblemCase,
    profile: Profile,
    inspect: Callable[[OptimizerSpec, MeteredRun], CaseResult],
) -> CaseResult:
    """Judge runs to a horizon, on a problem just long enough that ‖Γ‖·L < 1."""
    horizon = profile.steps // (1 if case.pace in LATE else 8)

    def judge(problem: Problem, kind: type[Meter]) -> tuple[CaseResult, MeteredRun]:
        run = MeteredRun(subject, problem, kind(subject, problem), horizon)
        found = inspect(subject, run)
        if found.verdict != Verdict.FAIL and run.divergence and not run.divergence.overshot:
            found = make_divergence_failure(problem, run.divergence)
        return found, run

    def attempt(problem: Problem) -> CaseResult:
        def factor(tried: int) -> float:
            if not tried:
                return _stretch(subject, problem, case.pace)
            # Ever faster: in directions that a slow run leaves unexplored, Γ grows up to lr/δ0.
            return float(max(2 * ladder.results[-1][1].gamma_l, 16**tried))

        ladder = Ladder(lambda rung: by_first_meter(subject, rung, partial(judge, rung)))
        rungs = ever_longer(problem, factor)
        ended = ladder.climb(rungs, lambda r: r[0].verdict == Verdict.FAIL or r[1].gamma_l < 1)
        if ended and ended[0].verdict == Verdict.FAIL:
            return ended[0]
        best, run = max(ladder.results, key=lambda result: result[1].judged)
        return best if run.judged else BLURRED if ended else CaseResult(Verdict.UNDEFINED, TOO_LONG)

    problem = case.problem
    return judge_plain(subject, problem.starting_at(problem.starts[:_STARTS]), attempt)


def _stretch(subject: OptimizerSpec, problem: Problem, pace: Pace | None) -> float:
    """The factor on the length that gives the first run's first step the pace's ‖Γ‖·L."""

    def at_first_step(kind: type[Meter]) -> list[float]:
        run = MeteredRun(subject, problem, kind(subject, problem), horizon=1)
        return [gamma_l for segment in run for gamma_l in segment.gamma_l[0].tolist()] or [1.0]

    gamma_ls = by_first_meter(subject, problem, at_first_step)
    stretch = gamma_ls[0] / _GAMMA_L_BY_PACE.get(pace, _GAMMA_L)
    if pace == Pace.SLOW:
        # Γ is larger beside a saddle. Take those runs in too, unless the first would stand still.
        stretch = min(max(stretch, max(gamma_ls) / _GAMMA_L), 30 * stretch)
    return max(stretch, 1 / 16)
