"""Measuring a diagonal Γ_t that depends on the gradients' signs, or on x."""

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.measure.gamma.diagonal import DiagonalMeter, Estimate
from adaprops.measure.gamma.null_gradient import (
    descent_from,
    null_gradient,
    pilot_tolerance,
    why_not_linear,
)
from adaprops.measure.gamma.readings import Unidentified
from adaprops.measure.rounding import row_size
from adaprops.objectives import Problem


class NullMeter(DiagonalMeter):
    """For accumulators of differences, coupled decay and trust ratios.

    Probes only locate the null gradient. Γ_t is the real step over the gradient's excess on it.
    """

    how = "measured as the step over its momentum, which is the gradient that would cancel it"
    probes_per_octave = 4

    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        super()._prepare(subject, problem)
        objective = problem.objective
        if not self.run.cheap:  # a reading takes dozens of probes, each of which would be a replay
            raise Unidentified("no copy of it goes on exactly as it does")
        if reason := why_not_linear(subject, objective.dim, objective.scale, objective.length):
            raise Unidentified(reason)
        self._null: Array = np.zeros(problem.starts.shape)
        self._doubt: Array = np.zeros(problem.starts.shape)

    def _before(self, x: Array, grad: Array) -> None:
        noise = 4 * self.eps * np.maximum(self._x_size, row_size(x))
        reach = 2 * (np.abs(self._null) + np.abs(grad)) + 1e3 * noise / self._guess
        descent, half = descent_from(self.run, x), self._half(x.shape)
        self._null, self._doubt = null_gradient(descent, grad, reach, noise, half)
        super()._before(x, grad - self._null)

    def _allow_search(self) -> None:
        """The pilot ran where the Hessian mixes the coordinates, so a second gradient showed."""

    def _ignores_position(self, x: Array, grad: Array) -> bool:
        return False  # the null gradient is known only to the rounding of x

    def _respond(self, x: Array, grad: Array, x_size: Array) -> Estimate:
        moved, batch = self.run.branch(x, self._null + grad)
        self._note_precision(moved, batch=batch)
        gamma, error = self._quotient(x - moved.astype(float), 8 * (x_size + np.abs(moved)), grad)
        # The pilot allowed the null gradient to be this far from linear.
        relative = 10 * pilot_tolerance(self.eps) + 4 * self._doubt / np.abs(grad)
        return gamma, np.where(relative < 0.5, error + relative * np.abs(gamma), np.inf)
