"""Judging a statement at a saddle, once Γ has settled there with ‖Γ‖·L < 1."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import Undefined
from adaprops.base.profiles import Profile
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult
from adaprops.checks.fitting import BLURRED
from adaprops.checks.ladder import Ladder, ever_longer
from adaprops.checks.paper.premises import LATE, TOO_LONG, judge_plain
from adaprops.checks.problems import ProblemCase, require_saddles
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.meters import by_first_meter
from adaprops.measure.paper.saddle_run import SaddleRun
from adaprops.objectives import Problem

_GAMMA_L = 0.5


def judge_at_saddle(
    subject: OptimizerSpec,
    case: ProblemCase,
    profile: Profile,
    inspect: Callable[[SaddleRun], CaseResult],
    after_reading: Callable[[SaddleRun], None] = lambda run: None,
) -> CaseResult:
    """Judge an optimizer that is held at a saddle, with a settled Γ and ‖Γ‖·L < 1."""
    require_saddles(case.problem)

    def hold_at_saddle(problem: Problem, kind: type[Meter]) -> CaseResult | float:
        """The finding, or else the ‖Γ‖·L that calls for another length."""
        run = SaddleRun(subject, problem, meter := kind(subject, problem))
        step = profile.steps // (4 if case.pace in LATE else 32)
        step = max(step, 1 << (meter.count + 8).bit_length())
        while True:
            reading = run.read_at(step)
            # A schedule blurs a measured matrix at first, and less as it slows.
            if run.blurred() and step >= 2 * profile.steps:
                return BLURRED
            after_reading(run)
            step, last = 2 * step, step >= profile.budget // 2
            # A rate may begin at zero, so a Γ that is not positive gets all the time there is.
            if run.settled() and (reading.definite or last):
                break
            if last:
                raise Undefined(_unsettled(run))
        gamma_l = reading.size * problem.objective.smoothness
        if gamma_l >= 0.95:
            return gamma_l
        found = inspect(run)
        return replace(found, case={"problem": problem}) if found.verdict == Verdict.FAIL else found

    def attempt(problem: Problem) -> CaseResult:
        rng = np.random.default_rng(problem.seed)
        problem = problem.starting_at(problem.objective.sample_saddle(rng))

        def pilot(kind: type[Meter]) -> float:
            reading = SaddleRun(subject, problem, kind(subject, problem)).read_at(0)
            return reading.size * problem.objective.smoothness

        def factor(tried: int) -> float:
            last = ladder.results[-1] if tried else by_first_meter(subject, problem, pilot)
            return max(cast(float, last) / _GAMMA_L or 1.0, 1e-2)

        ladder = Ladder(lambda rung: by_first_meter(subject, rung, partial(hold_at_saddle, rung)))
        found = ladder.climb(ever_longer(problem, factor), lambda f: isinstance(f, CaseResult))
        return found if isinstance(found, CaseResult) else CaseResult(Verdict.UNDEFINED, TOO_LONG)

    return judge_plain(subject, case.problem, attempt)


def _unsettled(run: SaddleRun) -> str:
    before, last = run.readings[-2:] if len(run.readings) > 1 else run.readings * 2
    moved = (last.gap(before) + last.spread) / (last.size or 1.0)
    return (
        f"the premise that Γ settles does not hold: beside a saddle it still moved by {moved:.2g} "
        f"of its size between steps {before.step} and {last.step} (see positive_limit)"
    )
