"""Telling a run that overshoots from one that breaks."""

from dataclasses import dataclass

import numpy as np

from adaprops.measure.run import Move
from adaprops.objectives import Problem

LOST = 1e9  # lengths from the starts
_FAR_OUT = 1e3  # lengths; a NaN met beyond this comes of overshooting


@dataclass(frozen=True)
class Divergence:
    step: int
    row: int
    overshot: bool  # it went far out with finite numbers, as a step that is too long does

    def __str__(self) -> str:
        what = "the run diverged" if self.overshot else "x stopped being finite"
        return f"{what} at step {self.step}"


class Bounds:
    """An observer that stops a run outside a ball so large that it is lost."""

    def __init__(self, problem: Problem, lengths: float = LOST) -> None:
        extent, length = float(np.linalg.norm(problem.starts)), problem.objective.length
        self._radius, self._far_out = extent + lengths * length, extent + _FAR_OUT * length
        self.divergence: Divergence | None = None

    def __call__(self, move: Move) -> Divergence | None:
        x = move.moved
        if float(np.vdot(x, x)) < self._radius**2:
            return None
        sizes = np.linalg.norm(x.astype(float), axis=-1)
        row = int(np.argmax(sizes))  # a NaN counts as the largest
        if np.linalg.norm(sizes) < self._radius:  # the square overflowed in x's own dtype
            return None
        was_far = np.linalg.norm(move.x[row].astype(float)) > self._far_out
        self.divergence = Divergence(move.step, row, bool(was_far or np.isfinite(x[row]).all()))
        return self.divergence
