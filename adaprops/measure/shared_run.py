"""Long runs on one objective at different sizes, as the rows of one batch.

Rows that pass the batching trials may still begin to interact later, so the run probes their
independence as it goes. If a probe fails, or the run stops for any reason, it is discarded.
"""

from collections.abc import Sequence

import numpy as np

from adaprops.backends import OptimizerSpec, isolate
from adaprops.base.protocol import Array
from adaprops.cases import fingerprint
from adaprops.measure.divergence import Bounds
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.readings import Unidentified
from adaprops.measure.gamma.trace import GammaRun, GammaTrace, TraceSettings, trace_gamma
from adaprops.measure.rounding import Mask
from adaprops.measure.run import Move, Run, fresh_run
from adaprops.measure.saddles.escape import Fate, fate_of
from adaprops.measure.traits import Traits
from adaprops.measure.traits.batching import FAINTEST_GRADIENT, are_paths_equal
from adaprops.objectives import Problem

_PILOT_STEPS = 64  # of a solo run, which selects the meter and must match the first row
_TRAIL_INTERVAL = 128  # steps between stored positions
_PROBE_INTERVAL, _PROBE_STEPS = 1024, 4
_FINAL_PROBE_STEPS = 128  # for a momentum of 0.9 in the other rows to fall by a factor of 1e6


class SharedRun(GammaRun):
    """Each problem has one start. All are rescalings of the first one's objective."""

    def __init__(
        self,
        spec: OptimizerSpec,
        problems: Sequence[Problem],
        batch: Problem,
        meter: Meter,
        horizon: int,
    ) -> None:
        super().__init__(spec, batch, meter, self._compute_gradient, Bounds(batch))
        self._objective, self._horizon = batch.objective, horizon
        self._rows = {fingerprint(problem): row for row, problem in enumerate(problems)}
        ones = np.ones(batch.starts.shape)
        self._stretches = ones * [[p.objective.length / batch.objective.length] for p in problems]
        self._scales = ones * [[p.objective.scale / batch.objective.scale] for p in problems]
        self._trail: list[Array] = []

    def find_trace(self, problem: Problem, horizon: int) -> GammaTrace | None:
        """Return the trace of `problem` up to `horizon`, or None if it needs a solo run."""
        row = self._rows.get(fingerprint(problem))
        if row is None or row >= len(self.traces):
            return None
        self.advance(horizon := max(horizon, self._horizon))
        return self.traces[row] if self.step_count >= horizon else None

    def is_escaping(self, problem: Problem) -> bool:
        """Return True if the run of `problem` has left its saddle or is leaving it."""
        if (row := self._rows.get(fingerprint(problem))) is None:
            return False
        self.advance(self._horizon)
        if self.step_count < self._horizon:
            return False
        path = np.array(self._trail[: self._horizon // _TRAIL_INTERVAL])[:, row]
        return fate_of(problem.objective, path, final=False) is not Fate.STUCK

    def _compute_gradient(self, x: Array) -> Array:
        return self._objective.grad(x / self._stretches) * self._scales

    def _take_chunk(self) -> list[Move]:
        moves = super()._take_chunk()
        step, x = moves[-1].step, moves[-1].moved
        if self.stop:
            return moves
        if step == _PILOT_STEPS:
            problem = self.traces[0].problem
            solo = fresh_run(self.spec, problem.objective, self.spec.rounded(problem.starts[0]))
            self.traces[0].matches_solo_run = np.array_equal(solo.take(step)[-1].moved, x[0])
        if step % _TRAIL_INTERVAL == 0:
            self._trail.append(x)
        if step % _PROBE_INTERVAL == 0:
            self.step_count -= 1  # the chunk is incomplete unless the probe passes
            self._probe_rows(x, _PROBE_STEPS if step % self._horizon else _FINAL_PROBE_STEPS)
            self.step_count += 1
        return moves

    def _probe_rows(self, x: Array, step_count: int) -> None:
        """Raise Unidentified if a row's updates change when the other rows are near zero."""

        def run_fork(is_active: Mask) -> Array:
            def get_gradient(x: Array) -> Array:
                return np.where(is_active, self._compute_gradient(x), FAINTEST_GRADIENT)

            run = Run(self.meter.run.batch.fork().step, x * is_active, get_gradient)
            return np.array([move.moved for move in run.take(step_count)])

        together = run_fork(np.ones((len(x), 1), bool))
        for row, is_active in enumerate(np.eye(len(x), dtype=bool)):
            if not are_paths_equal(run_fork(is_active[:, None])[:, row], together[:, row], x[row]):
                raise Unidentified("its rows interact")


def start_shared_run(
    spec: OptimizerSpec, traced: Sequence[Problem], others: Sequence[Problem], horizon: int
) -> SharedRun | None:
    """Return a run that measures Γ on the `traced` problems, or None if rows cannot be batched."""
    problems = [*traced, *others]
    batch = traced[0].starting_at(np.vstack([problem.starts for problem in problems]))
    traits = Traits(spec, batch)
    # An optimizer that takes the objective would get the first row's for all rows.
    if "objective" in spec.parameters or not (traits.batched and traits.forks):
        return None
    pilot = trace_gamma(spec, traced[0], _PILOT_STEPS, TraceSettings())
    if pilot.get_stop(_PILOT_STEPS):
        return None
    with isolate(spec, batch.seed):
        run = SharedRun(spec, problems, batch, type(pilot.meter)(spec, batch), horizon)
    for row, problem in enumerate(traced):
        GammaTrace(run, problem, slice(row, row + 1))
    return run
