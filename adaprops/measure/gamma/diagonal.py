"""Measuring a scalar or diagonal Γ_t from outside, on discarded copies of the optimizer."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.readings import Readings, Unidentified, rounding_error
from adaprops.measure.rounding import Mask, row_size
from adaprops.objectives import Problem

Estimate = tuple[Array, Array]  # a diagonal for each row, and its absolute error


class DiagonalMeter(Meter):
    """Γ_ii is a change in x_i over g_i, so a g_i too small to show in x is raised to a floor.

    Only the discarded probe sees the floor: in the history it would make Σg² grow for ever.
    """

    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        self._scale = problem.objective.scale
        self._rng = np.random.default_rng(problem.seed)
        self._probed: dict[int, Estimate] = {}
        self._x_size = row_size(problem.starts)
        self._stood_still = False  # in the last probe, which may be x's rounding
        # Until the first reading, calibration says roughly how large Γ is.
        self._guess = np.full(problem.starts.shape, 0.05 / problem.objective.smoothness)

    @abstractmethod
    def _respond(self, x: Array, grad: Array, x_size: Array) -> Estimate:
        """Γ on this gradient. `x_size` is x's, as far as it matters to rounding."""

    def _certify(self, x: Array, grad: Array, x_size: Array, found: Estimate) -> None:
        """Raise Unidentified unless what `_respond` found is a diagonal preconditioner."""

    def _before(self, x: Array, grad: Array) -> None:
        x_size = self._x_size = np.maximum(self._x_size, row_size(x))
        if self.real:
            self._probed[self.count] = self._as_it_is(x, grad, x_size)
        else:
            self._probed[self.count] = self._with_floor(x, grad, x_size)
        gamma, error = self._probed[self.count]
        self._stood_still = not gamma.all()
        self._guess = np.where(gamma > 2 * error, gamma, self._guess)

    def _as_it_is(self, x: Array, grad: Array, x_size: Array) -> Estimate:
        underflows = np.abs(grad) < self.eps**2 * self._scale
        probe = np.where(underflows, self.eps**2 * self._scale, grad)
        gamma, error = self._certified(x, probe, x_size)
        return gamma, np.where(underflows, np.inf, error)

    def _certified(self, x: Array, grad: Array, x_size: Array) -> Estimate:
        found = self._respond(x, grad, x_size)
        if not np.isfinite(found[0]).all():
            raise Unidentified(f"a probe at step {self.count} was not finite")
        self._certify(x, grad, x_size, found)
        return found

    def _with_floor(self, x: Array, grad: Array, x_size: Array) -> Estimate:
        floor = self._floor(x_size)
        raised = np.copysign(np.maximum(np.abs(grad), floor), grad)
        if (self._stood_still or (raised != grad).any()) and self._ignores_position(x, raised):
            # At the origin nothing but momentum rounds a faint step away.
            x, x_size = np.zeros_like(x), np.zeros_like(x_size)
            floor = self._floor(0 if self.linear else np.abs(self.run.trial(x, grad)))
        # A gradient not far below the floor still shows Γ better than a changed one would.
        faint = np.abs(grad) < 1e-3 * floor
        probe = np.where(faint, np.copysign(floor, grad), grad)
        gamma, error = self._certified(x, probe, x_size)
        if faint.any():
            # The floor enters the accumulators too, and a lower one shows by how much.
            lower, lower_error = self._respond(x, np.where(faint, probe / 4, grad), x_size)
            effect = np.abs(gamma - lower)
            swamped = ~(effect <= 0.1 * np.abs(gamma) + lower_error)
            error = np.where(swamped, np.inf, error + 2 * (effect + lower_error))
        underflows = np.abs(grad) < self.eps**2 * self._scale
        if (faint & ~underflows).any():
            # Both floors may lie above a threshold that the real gradient is under.
            real, real_error = self._respond(x, np.where(underflows, probe, grad), x_size)
            error = np.fmax(error, 2 * (np.abs(gamma - real) - real_error))
        return gamma, error

    def _floor(self, noise: Array | float) -> Array:
        floor: Array = self.eps ** (1 / 3) * noise / self._guess
        return floor.clip(self.eps**2 * self._scale, 1e-2 * self._scale)

    def _ignores_position(self, x: Array, grad: Array) -> bool:
        here, at_origin = self.run.trial(x, grad), self.run.trial(np.zeros_like(x), grad)
        self._note_precision(here)
        bound = 8 * self.eps * (row_size(x) + row_size(here))
        return bool((np.abs(here - x - at_origin) <= bound).all())

    def _quotient(self, change: Array, size: Array, grad: Array) -> Estimate:
        gamma = change / grad
        return gamma, 8 * self.eps * size / np.abs(grad)

    def _half(self, shape: tuple[int, ...]) -> Mask:
        """A random half of the coordinates in each row."""
        return self._rng.permuted(np.broadcast_to(np.arange(shape[-1]) % 2 == 0, shape), axis=-1)

    def _collect(self) -> Readings:
        steps = np.array(list(self._probed), dtype=np.int64)
        found = np.reshape(list(self._probed.values()), (-1, 2, *self._guess.shape))
        return self._readings(steps, found[:, 0], found[:, 1])

    def _readings(self, steps: NDArray[np.int64], gamma: Array, error: Array) -> Readings:
        self._probed.clear()
        rounding = rounding_error(steps, self.eps)[:, None, None] * np.abs(gamma)
        return Readings(steps, gamma, error + rounding, self.eps)
