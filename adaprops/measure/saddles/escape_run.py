"""Following runs until each has left the saddles, or shows whether it ever will."""

from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec, isolate
from adaprops.base.protocol import Array
from adaprops.measure.batch import RunBatch
from adaprops.measure.divergence import Bounds, Divergence
from adaprops.measure.run import Run, positions
from adaprops.measure.saddles.escape import NEAR, Fate, clear, fate_of, saddle_distance
from adaprops.objectives import Problem

_STRIDE = 16  # steps between looks
_TRAIL = 128  # positions kept, however long the run


@dataclass(frozen=True)
class Escapes:
    fates: list[Fate]
    steps: int
    trail: Array  # (m, n, d): positions at m even intervals, the last at `steps`
    divergence: Divergence | None = None

    def rows(self, fate: Fate) -> list[int]:
        return [row for row, found in enumerate(self.fates) if found is fate]


class EscapeRun:
    """Runs that go on until all have escaped, each for `least` steps or more."""

    def __init__(
        self, subject: OptimizerSpec, problem: Problem, *, least: int | list[int] = 0
    ) -> None:
        self._subject, self._problem = subject, problem
        self._excused = np.zeros(len(problem.starts), bool)
        self._least = np.array(least)
        with isolate(subject, problem.seed):
            self._batch, self._bounds = RunBatch(subject, problem), Bounds(problem)
        start = subject.rounded(problem.starts)
        self._run = Run(self._batch.step, start, problem.objective.grad, self._bounds)
        self._trail: list[Array] = []
        self._spacing = _STRIDE
        self._last_away = np.zeros(len(problem.starts), int)  # a step, once STUCK is a conclusion

    def excuse(self, rows: list[int]) -> None:
        """These are followed no further, and count as escaped."""
        self._excused[rows] = True
        self._batch.release(rows)

    def to(self, horizon: int, *, final: bool = False) -> Escapes:
        """Go on to this step. It may be called again while some run has not escaped.

        If it is `final`, STUCK is a conclusion and not a suspicion.
        """
        objective, run, was_clear = self._problem.objective, self._run, np.array(False)
        with isolate(self._subject, self._problem.seed + run.steps):
            while run.steps < horizon:
                step, before, _, x = (moves := run.take(_STRIDE))[-1]
                if divergence := self._bounds.divergence:
                    return Escapes([], step, np.array([*self._trail, before]), divergence)
                self._mark(step, x)
                if final:
                    away = saddle_distance(objective, positions(moves).reshape(-1, objective.dim))
                    self._last_away[(away > NEAR).reshape(len(moves), -1).any(axis=0)] = step
                due = step + _STRIDE >= self._least
                is_clear = due & clear(objective, x) if due.any() else due
                if (left := (is_clear & was_clear) | self._excused).all():
                    return Escapes([Fate.ESCAPED] * len(x), step, np.array([*self._trail[:-1], x]))
                # One that is merely far from the saddles may yet come to one, and goes on.
                self._batch.release(np.flatnonzero(left).tolist())
                was_clear = is_clear
            trail = np.array(self._trail)
            fates = [
                Fate.ESCAPED if excused else fate_of(objective, path, final)
                for path, excused in zip(trail.swapaxes(0, 1), self._excused, strict=True)
            ]
        # The trail may miss brief trips away, and a run that keeps making them is not held.
        for row in np.flatnonzero(self._last_away > run.steps // 2):
            fates[row] = Fate.LEAVING if fates[row] is Fate.STUCK else fates[row]
        return Escapes(fates, run.steps, trail)

    def next_moves(self) -> Array:
        """The first run's next few steps."""
        with isolate(self._subject, self._problem.seed):
            moves = self._run.take(4 * _STRIDE)
        return np.array([move.moved[0] - move.x[0] for move in moves], float)

    def response(self) -> Array:
        """What the gradient, as against its negative, adds to the next step. It ends the runs."""
        x, grad = self._run.x, self._problem.objective.grad(self._run.x)
        with isolate(self._subject, self._problem.seed):
            return self._batch.step(x, grad) - self._batch.step(x, -grad)

    def _mark(self, step: int, x: Array) -> None:
        if step % self._spacing == 0:
            self._trail.append(x)
            if len(self._trail) > _TRAIL and len(self._trail) % 2 == 0:
                self._trail, self._spacing = self._trail[1::2], 2 * self._spacing
