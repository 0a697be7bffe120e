"""Measuring a scalar or diagonal Γ_t where there is no momentum."""

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.measure.gamma.diagonal import DiagonalMeter, Estimate
from adaprops.measure.gamma.pilots import searches_along_its_gradient
from adaprops.measure.gamma.readings import Readings, Unidentified
from adaprops.measure.rounding import row_size
from adaprops.measure.traits.randomness import is_random
from adaprops.objectives import Problem


class RatioMeter(DiagonalMeter):
    """For an optimizer that leaves x_i alone when g_i is zero. Each step then shows its Γ."""

    how = "measured as step/gradient, at every step"
    linear = True
    probes_per_octave = 4

    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        super()._prepare(subject, problem)
        self._subject = subject
        self._moves: list[tuple[Array, Array, Array]] = []

    def certifies(self, step: int) -> bool:
        return step in self.extra_probes

    def _plain_step(self, x: Array, grad: Array) -> Array:
        moved = self.run.step(x, grad)
        self._moves.append((x, grad, moved))
        return moved

    def _respond(self, x: Array, grad: Array, x_size: Array) -> Estimate:
        moved, batch = self.run.branch(x, grad)
        self._note_precision(moved, batch=batch)
        return self._quotient(x - moved.astype(float), x_size + np.abs(moved), grad)

    def _certify(self, x: Array, grad: Array, x_size: Array, found: Estimate) -> None:
        masks = [self._half(x.shape)]
        if self.count in self.extra_probes:
            # Silencing half of them can itself switch off whatever mixes the coordinates.
            lanes = np.broadcast_to(np.arange(x.shape[-1]) % 16, x.shape)
            masks += [lanes == lane for lane in np.unique(lanes)]
        for silent in masks:
            moved = self.run.trial(x, np.where(silent, 0.0, grad))
            if (moved != x.astype(moved.dtype))[silent].any():
                raise Unidentified("a coordinate moves when its gradient is zero")

    def _allow_search(self) -> None:
        size = self.objective.dim, self.objective.scale, self.objective.length
        if not searches_along_its_gradient(self._subject, *size):
            raise Unidentified("it steps along a gradient that it takes for itself")

    def _collect(self) -> Readings:
        x, grad, moved = np.array(self._moves, dtype=float).swapaxes(0, 1)
        steps = np.arange(self.count - len(self._moves), self.count) + 1
        self._moves.clear()
        # A step that rounds to nothing may have underflowed, and says nothing about Γ.
        faint = np.abs(grad) < self.eps**2 * self._scale
        gamma, error = self._quotient(x - moved, row_size(x) + row_size(moved), grad)
        gamma[faint], error[faint] = 0.0, np.inf
        if steps[0] > 1 and not self.run.cheap and is_random(self._subject):
            error[:] = np.inf  # the run has been seeded anew, so its Γ is no longer its replays'
        for step, (probed, probe_error) in self._probed.items():
            i = step - steps[0]
            better = probe_error < error[i]
            gamma[i][better], error[i][better] = probed[better], probe_error[better]
        return self._readings(steps, gamma, error)
