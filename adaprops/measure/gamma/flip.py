"""Measuring a scalar or diagonal Γ_t that multiplies a momentum."""

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.measure.branching import Branching
from adaprops.measure.gamma.diagonal import DiagonalMeter, Estimate
from adaprops.measure.gamma.readings import Unidentified, rounding_error
from adaprops.objectives import Problem

_LOCK_STEP, _LEAD = 256, 8


class FlipMeter(DiagonalMeter):
    """For momentum and decoupled decay, which cancel between a gradient and its negative.

    Both branches see the same g², so what is left is Γ_t times the weight of g_t in the momentum.
    A twin, fed the same history with random signs, must show the same Γ_t.
    """

    how = "measured by flipping the gradient's sign, and certified against a twin"

    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        super()._prepare(subject, problem)
        self._twin = Branching(subject, problem)
        self._signs = self._rng.choice([-1.0, 1.0], (61, *problem.starts.shape))
        self._twin_until = 0

    def _plain_step(self, x: Array, grad: Array) -> Array:
        self._attempt(self._step_twin, x, grad)
        return self.run.step(x, grad)

    def _step_twin(self, x: Array, grad: Array) -> None:
        """Later in a run, a twin that parts from it just before each probe halves the cost."""
        if self.count >= _LOCK_STEP and self.run.cheap and not self.extra_probes:
            if self._due(self.count + _LEAD):
                self._twin, self._twin_until = self.run.fork(), self.count + _LEAD
            if self.count >= self._twin_until:
                return
        self._twin.step(x, grad * self._signs[self.count % len(self._signs)])

    def _respond(self, x: Array, grad: Array, x_size: Array) -> Estimate:
        (moved, batch), opposite = self.run.branch(x, grad), self.run.trial(x, -grad)
        self._note_precision(moved, batch=batch)
        return self._halved(moved, opposite, grad, x_size)

    def _certify(self, x: Array, grad: Array, x_size: Array, found: Estimate) -> None:
        half = self._half(x.shape)
        moved, first, second = (
            self._twin.trial(x, np.where(flipped, -grad, grad)) for flipped in (False, half, ~half)
        )
        gamma, error = self._halved(moved, np.where(half, first, second), grad, x_size)
        stray, stray_error = self._halved(moved, np.where(half, second, first), grad, x_size)
        slack = rounding_error(np.array(self.count), self.eps) * np.abs(gamma)
        if not (np.abs(stray) <= stray_error + slack).all():
            raise Unidentified("one coordinate's gradient moves another")
        if not (np.abs(gamma - found[0]) <= error + found[1] + slack).all():
            raise Unidentified("the response to a gradient depends on the signs of earlier ones")

    def _halved(self, moved: Array, opposite: Array, grad: Array, x_size: Array) -> Estimate:
        size = x_size + np.abs(moved) + np.abs(opposite)
        return self._quotient((opposite.astype(float) - moved) / 2, size, grad)
