"""How far f fell at each step of a run, beside how far the descent lemma says that it must."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from adaprops.base.protocol import Array
from adaprops.measure.gamma.readings import on_schedule
from adaprops.measure.paper.jacobian import step_rounding
from adaprops.measure.paper.metered_run import Segment
from adaprops.measure.paper.recursion import Recursion
from adaprops.measure.rounding import FINEST
from adaprops.objectives import Problem


@dataclass(frozen=True)
class DescentTerms:
    """Each array is (m, n), for the steps and runs of a segment."""

    fall: Array  # f(x_t) − f(x_t+1)
    owed: Array  # ½·gᵀΓ_t·g
    slack: Array  # how far rounding, and the error in Γ_t, may take one from the other
    holds: NDArray[np.bool_]  # the premises: Γ_t ≼ I/L, and f is L-smooth along the step
    unbroken: NDArray[np.bool_]  # they have held at every reading so far
    descent: Array  # at least f(x_0) − f(x_t+1)
    lowest: Array  # at least λ_min(Γ_t)

    def below(self, recursion: Recursion) -> NDArray[np.bool_]:
        floor = recursion.floor(self.descent) * (1 - recursion.error)
        return self.unbroken & (self.lowest < floor)


class DescentTracker:
    def __init__(self, problem: Problem) -> None:
        self._objective = problem.objective
        self._top: Array | None = None
        self._unbroken = np.ones(len(problem.starts), bool)
        self.shown: dict[int, dict[str, Array]] = {}  # the terms, at a few steps

    def add(self, segment: Segment) -> DescentTerms:
        objective, grad, move = self._objective, segment.grad, segment.x - segment.moved
        smoothness = objective.smoothness
        before, after = (
            objective.value(x.reshape(-1, objective.dim)).reshape(x.shape[:2])
            for x in (segment.x, segment.moved)
        )
        self._top = before[0] if self._top is None else self._top
        fall, steepness = before - after, np.linalg.norm(grad, axis=-1)
        owed = (segment.pull() * grad).sum(axis=-1) / 2

        # f is a sum of terms that may cancel, each of about the size scale·length.
        terms = np.abs(before) + np.abs(after) + objective.dim * objective.scale * objective.length
        noise = 32 * FINEST * terms
        unexplained = np.where(segment.hidden, move, 4 * segment.error * np.abs(grad))
        stray = np.linalg.norm(unexplained, axis=-1) + step_rounding(segment.x, segment.eps)
        slack = noise + 2 * stray * (steepness + smoothness * stray)

        # An estimated L, or one that holds on a sublevel set, may be no bound along this step.
        smooth = fall >= ((grad - smoothness / 2 * move) * move).sum(axis=-1) - noise
        holds = smooth & (segment.gamma_l <= 1)
        unbroken = np.logical_and.accumulate(holds) & self._unbroken
        self._unbroken = unbroken[-1]

        raised = np.where(segment.hidden, 1 / smoothness, segment.error)
        lowest = segment.eigenvalues(raised).min(axis=-1)
        descent = np.maximum(self._top - after, 0) + segment.steps[:, None] * slack
        found = DescentTerms(fall, owed, slack, holds, unbroken, descent, lowest)
        for i, step in enumerate(segment.steps.tolist()):
            if on_schedule(step, 8):
                self.show(step, found, i)
        return found

    def show(self, step: int, terms: DescentTerms, i: int) -> None:
        self.shown[step] = {name: values[i].copy() for name, values in vars(terms).items()}

    def history(self, row: int) -> tuple[NDArray[np.int64], DescentTerms]:
        """The steps that are shown, and one run's terms at them."""
        steps = sorted(self.shown)
        names = (term.name for term in fields(DescentTerms))
        columns = (np.array([self.shown[step][name][row] for step in steps]) for name in names)
        return np.array(steps), DescentTerms(*columns)
