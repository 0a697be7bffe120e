"""Requires runs to leave the saddles, and builds the result when they do not."""

from collections.abc import Iterable, Iterator
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import Undefined
from adaprops.base.profiles import Profile
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult
from adaprops.checks.core import experiments
from adaprops.checks.fitting import UNSTABLE, make_divergence_failure
from adaprops.measure import pictures
from adaprops.measure.calibration import outrun
from adaprops.measure.saddles.escape import Fate, saddle_distance, unstable_distance
from adaprops.measure.saddles.escape_run import EscapeRun, Escapes
from adaprops.measure.saddles.traps import Trap, TrapCriteria, late_trap, try_trap
from adaprops.measure.traits import Traits
from adaprops.objectives import Objective, Problem

FOLLOWED_STARTS = {True: 4, False: 2}  # in a long run, by whether starts can share a batch
_MAX_TRAP_CANDIDATES = 2
_MAX_PLOTTED_STEPS = 2048


class NotEscapedError(Exception):
    def __init__(self, result: CaseResult) -> None:
        self.result = result


class EscapeChecker:
    """For one objective. Rounding may stop a run within `radius` lengths of a saddle."""

    def __init__(self, spec: OptimizerSpec, profile: Profile, radius: float) -> None:
        self._spec, self._profile, self._radius = spec, profile, radius
        self.escape_count = 0  # of the runs that were followed until they had escaped
        # A stuck run is tested for a trap at once. After a false alarm, only at the full budget.
        self._had_false_alarm = False

    def require_escape(self, problem: Problem, min_steps: int | list[int] = 0) -> Escapes:
        """Run the starts until all have escaped, or raise NotEscapedError."""
        run = EscapeRun(self._spec, problem, least=min_steps)
        self.escape_count += len(problem.starts)
        for horizon in self._profile.horizons:
            escapes = _require_finite(problem, run.to(horizon))
            if all(fate is Fate.ESCAPED for fate in escapes.fates):
                return escapes
            is_due = not self._had_false_alarm or horizon == self._profile.budget
            if is_due and Fate.STUCK in escapes.fates:
                criteria = TrapCriteria(tuple(self._profile.horizons), horizon, self._radius)
                for candidate, trap in self._find_traps(problem, escapes, criteria):
                    if self._is_caused_by_decay(candidate, trap):
                        raise Undefined(
                            "weight decay outweighs the gradient beside a saddle, so the optimizer "
                            "minimizes another objective: check it with the decay switched off"
                        )
                    if outrun(self._spec, problem.objective):
                        raise NotEscapedError(UNSTABLE)
                    raise NotEscapedError(_make_trap_failure(self._spec, candidate, trap))
                self._had_false_alarm = True
            if not Traits(self._spec, problem).batched:
                self._keep_slowest_runs(run, problem, escapes)
        raise NotEscapedError(_make_undecided(problem.objective, escapes))

    def require_progress(self, problem: Problem) -> None:
        """On a problem too long to leave in time, require that runs still move away at the end."""
        step_count, horizons = self._profile.slow_steps, tuple(self._profile.horizons)
        escapes = _require_finite(problem, EscapeRun(self._spec, problem).to(step_count))
        criteria = TrapCriteria(horizons, step_count, self._radius, may_creep=True)
        self._require_no_trap(self._find_traps(problem, escapes, criteria))

    def require_late_progress(self, problem: Problem, step_count: int) -> None:
        """Like `require_progress`, for one start and `step_count` steps."""
        # A bug that began in the last window takes one more to show as a trap.
        horizons = tuple(sorted({*self._profile.horizons, 2 * step_count}))
        criteria = TrapCriteria(horizons, step_count, self._radius, may_creep=True, may_jitter=True)
        escapes, trap = late_trap(self._spec.unbatched(), problem, criteria)
        _require_finite(problem, escapes)
        self._require_no_trap([(problem, trap)] if trap else [])

    def _require_no_trap(self, traps: Iterable[tuple[Problem, Trap]]) -> None:
        for candidate, trap in traps:
            if not self._is_caused_by_decay(candidate, trap):
                raise NotEscapedError(_make_trap_failure(self._spec, candidate, trap))

    def _keep_slowest_runs(self, run: EscapeRun, problem: Problem, escapes: Escapes) -> None:
        """Of the runs that are leaving, continue those nearest the stable manifold."""
        rows = escapes.rows(Fate.LEAVING)
        rows.sort(key=lambda row: unstable_distance(problem.objective, escapes.trail[-1:, row])[0])
        run.excuse(stopped_rows := rows[FOLLOWED_STARTS[False] :])
        self.escape_count -= len(stopped_rows)

    def _is_caused_by_decay(self, candidate: Problem, trap: Trap) -> bool:
        """A learning rate that depends on the start can leave decay stronger than when fitted."""
        return trap.dragged and Traits(self._spec, candidate).decays

    def _find_traps(
        self, problem: Problem, escapes: Escapes, criteria: TrapCriteria
    ) -> Iterator[tuple[Problem, Trap]]:
        for row in escapes.rows(Fate.STUCK)[:_MAX_TRAP_CANDIDATES]:
            candidate = problem.starting_at(problem.starts[row])
            if trap := try_trap(self._spec, candidate, criteria):
                yield candidate, trap


def _require_finite(problem: Problem, escapes: Escapes) -> Escapes:
    if escapes.divergence:
        raise NotEscapedError(make_divergence_failure(problem, escapes.divergence))
    return escapes


def _make_trap_failure(spec: OptimizerSpec, problem: Problem, trap: Trap) -> CaseResult:
    objective = problem.objective
    message = (
        f"a run was trapped {trap.distance:.2g} lengths from a strict saddle of index {trap.index} "
        f"after {trap.steps} steps ({trap.motion}), and so were {trap.neighbours} random "
        f"neighbours {trap.radius:.1g} lengths from its start"
        + (f", followed for {trap.neighbour_steps}" if trap.neighbour_steps < trap.steps else "")
    )

    def make_evidence() -> dict[str, Any]:
        paths = pictures.paths_from(spec, problem, min(trap.steps, _MAX_PLOTTED_STEPS))
        failure = {"what": "trapped", "step": trap.steps, "motion": trap.motion}
        return {
            "trajectories": pictures.trajectories(objective, trap.saddle, paths, stuck=True),
            "failure": failure | {"distance": pictures.numbers(trap.distance)},
        }

    return CaseResult(
        Verdict.FAIL,
        message,
        {"problem": problem},
        evidence=make_evidence,
        experiments=[experiments.reproduce_trap(problem, trap)],
    )


def _make_undecided(objective: Objective, escapes: Escapes) -> CaseResult:
    stuck = escapes.trail[len(escapes.trail) // 2 :, escapes.rows(Fate.STUCK)]
    unchanged = stuck[-1][(stuck[0] == stuck[-1]).all(axis=-1)]
    if len(unchanged) and (saddle_distance(objective, unchanged) > 1e-6).any():
        message = (
            "a run stopped dead beside a saddle, but its neighbours did not, and one start proves "
            "nothing; more problems (--profile thorough) may find a wider trap"
        )
        return CaseResult(Verdict.UNDECIDED, message, frozen=True)
    message = (
        f"a run was still beside a saddle after {escapes.steps} steps, though not trapped there; "
        "a larger budget (--profile thorough) or a rate that decays more slowly would decide it"
    )
    return CaseResult(Verdict.UNDECIDED, message)
