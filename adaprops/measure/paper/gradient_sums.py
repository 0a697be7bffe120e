"""Σ‖g‖² along runs, in doubling windows."""

from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.branching import Branching
from adaprops.measure.divergence import Bounds, Divergence
from adaprops.measure.run import Run
from adaprops.objectives import Problem

_CHUNK = 32
_PROBE = 1e-6  # of the gradient scale


@dataclass(frozen=True)
class DoublingSums:
    """The steps since the window before, up to `end`. Each array has an entry for every run."""

    end: int
    total: Array  # Σ‖g‖²
    least: Array  # min ‖g‖²
    latest: Array  # the largest ‖g‖² in the last eighth, or wherever it rose
    fall: Array  # how far f fell
    travel: Array  # how far f moved, up and down, between looks
    response: Array  # the length of the step that a small gradient would cause at the end


class GradientSums:
    """Build and extend it inside `subject.isolated`."""

    def __init__(self, subject: OptimizerSpec, problem: Problem) -> None:
        self._objective, self._branching = problem.objective, Branching(subject, problem)
        self._bounds, start = Bounds(problem), subject.rounded(problem.starts)
        self.run = Run(self._branching.step, start, problem.objective.grad, self._bounds)
        self._peak = np.zeros(len(start))
        self.windows: list[DoublingSums] = []

    def double(self) -> Divergence | None:
        """Add a window, unless the run diverges in it."""
        objective, end = self._objective, max(2 * self.run.steps, _CHUNK)
        total, latest = np.zeros((2, len(self.run.x)))
        least, travel = np.full_like(total, np.inf), np.zeros_like(total)
        first = value = objective.value(self.run.x)
        while self.run.steps < end:
            gradients = [move.grad for move in self.run.take(_CHUNK)]
            if self._bounds.divergence:
                return self._bounds.divergence
            squares = np.square(gradients).sum(axis=-1)
            total, least = total + squares.sum(axis=0), np.minimum(least, squares.min(axis=0))
            earlier, self._peak = self._peak, squares.max(axis=0)
            counts = (self._peak > earlier) | (self.run.steps > end - end // 16)
            latest = np.maximum(latest, self._peak * counts)
            before, value = value, objective.value(self.run.x)
            travel += np.abs(value - before)
        self.windows.append(
            DoublingSums(end, total, least, latest, first - value, travel, self._response())
        )
        return None

    def _response(self) -> Array:
        probe = np.full(self.run.x.shape, _PROBE * self._objective.scale)
        origin = np.zeros_like(probe)  # where a short step is not rounded away
        try:
            ahead, back = (self._branching.trial(origin, grad) for grad in (probe, -probe))
            gap = ahead.astype(float) - back
        except OptimizerError:
            gap = np.full_like(probe, np.nan)
        size: Array = np.linalg.norm(gap, axis=-1)
        return size
