"""What is known about an optimizer before any check judges it."""

from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.rounding import eps_of
from adaprops.measure.run import responses
from adaprops.measure.traits import batching, forking, precision
from adaprops.objectives import Objective, Problem, bowl


@dataclass(frozen=True)
class Traits:
    """An optimizer's traits at one problem's size. Each is measured when it is asked for."""

    subject: OptimizerSpec
    problem: Problem

    @property
    def working_eps(self) -> float:
        """The epsilon of its arithmetic, where no dtype gives that away."""
        objective = self.problem.objective
        return precision.working_eps(self.subject, objective.layout, objective.scale)

    @property
    def rounding_radius(self) -> float:
        """The distance from a saddle, in lengths, inside which a fitted step may be rounded away.

        It comes from the dtype of x. Taking it from observed stalling would excuse a dead zone.
        """
        objective, x = self.problem.objective, self.problem.starts[0]
        moved = self._last(objective, x, objective.grad(x)[None])
        if np.array_equal(single := moved.astype(np.float32), moved) and (moved != x).any():
            moved = single  # float32, whatever array it came back in
        offset = 0.0 if objective.offset is None else float(np.abs(objective.offset).max())
        return 3000 * max(eps_of(moved), self.subject.eps) * (offset + 2)

    @property
    def decays(self) -> bool:
        """Whether weight decay pulls x in from minima either side of the origin. Noise cannot."""
        objective = self.problem.objective
        dim, scale, length = objective.dim, objective.scale, objective.length
        far = 1.5 * 2.0 ** np.ceil(np.log2(4 * length))  # exact, and rounded alike on both sides
        right, left = (
            self._unpushed(bowl(objective.layout, scale, length, x / length), np.full(dim, x))
            for x in (far, -far)
        )
        slack = 1e-5 * np.abs(right)
        return bool((right < left - slack).any() and not (right > left + slack).any())

    @property
    def drifts(self) -> bool:
        """Whether x moves when the gradient is zero, for whatever reason."""
        move = self._unpushed(self.problem.objective, self.problem.starts[0])
        return bool((np.abs(move) > 0).any())

    @property
    def momentum(self) -> bool:
        """Whether a step depends on the signs of earlier gradients."""
        objective, x = self.problem.objective, self.problem.starts[0]
        grads = objective.scale * np.random.default_rng(0).normal(size=(4, objective.dim))
        plain, flipped = (self._last(objective, x, grads * np.c_[[s, s, s, 1]]) for s in (1, -1))
        return bool(np.abs(plain - flipped).max() > 1e-4 * np.abs(plain - x).max())

    @property
    def batches(self) -> bool:
        """Whether several starts may share one optimizer."""
        layout = self.problem.objective.layout
        return self.subject.may_batch and batching.rows_are_independent(self.subject, layout)

    @property
    def batched(self) -> bool:
        """Whether this problem's starts do."""
        return len(self.problem.starts) > 1 and self.batches

    @property
    def forks(self) -> bool:
        """Whether a quick copy of it goes on exactly as it does."""
        return forking.forks_exactly(self.subject, self.problem.objective.layout, self.batched)

    def _last(self, objective: Objective, x: Array, gradients: Array) -> Array:
        return np.asarray(responses(self.subject, objective, x, gradients, self.problem.seed)[-1])

    def _unpushed(self, objective: Objective, x: Array) -> Array:
        x = x.astype(np.float32).astype(float)  # so that rounding it cannot pass for a move
        try:
            return self._last(objective, x, np.zeros((4, len(x)))) - x
        except OptimizerError:
            return 0 * x  # like a NaN, this is for `stays_finite` to judge
