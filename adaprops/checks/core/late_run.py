"""The three late runs of the core checks, as the rows of one shared run."""

from contextlib import suppress

from adaprops.backends import OptimizerSpec, cache_per_spec
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.profiles import Profile
from adaprops.checks.core.stretching import stretch_for_gamma, stretch_for_saddles
from adaprops.checks.problems import Pace, ProblemCase, require_saddles
from adaprops.measure.calibration import fit
from adaprops.measure.shared_run import SharedRun, start_shared_run
from adaprops.objectives import Problem


def get_late_run(spec: OptimizerSpec, case: ProblemCase, profile: Profile) -> SharedRun | None:
    """Return the shared run of a late case, or None if each late run needs its own optimizer."""
    # A counterexample has one start, and is always replayed without batching.
    if not (
        case.is_late and profile.late_steps and spec.may_batch and len(case.problem.starts) > 1
    ):
        return None
    return _start_late_run(spec, case.problem, profile.late_steps)


@cache_per_spec
def _start_late_run(spec: OptimizerSpec, problem: Problem, step_count: int) -> SharedRun | None:
    """The rows never depend on which checks are selected, and so neither do their results."""
    drawn, saddle_problems = problem.starting_at(problem.starts[0]), []
    with suppress(Undefined, OptimizerError):  # the check's own run raises it again
        fitted = fit(spec, drawn, allow_decay=True)
        with suppress(Undefined):
            require_saddles(problem)
            case = ProblemCase(problem, Pace.LATE_AND_SLOW)
            saddle_problems = [stretch_for_saddles(spec, case, fit(spec, problem), 1)[0]]
        stretched = stretch_for_gamma(drawn, Pace.LATE_AND_SLOW, fitted)
        return start_shared_run(spec, [fitted, stretched], saddle_problems, step_count)
    return None
