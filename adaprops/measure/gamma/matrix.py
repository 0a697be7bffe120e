"""Measuring a full-matrix Γ_t from outside, on discarded copies of the optimizer."""

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.readings import Readings, Unidentified
from adaprops.measure.gamma.spectrum import eigenvalues, matrix_readings, spread
from adaprops.measure.rounding import row_size
from adaprops.objectives import Problem
from adaprops.objectives.validation import MAX_DIM

_LINEAR = 1e-3  # the largest change in the response when the probe shrinks
_REPRODUCES = 0.05  # the largest misfit to the real step; it is carried as error
_UNKNOWN = 1e6  # a relative error


class MatrixMeter(Meter):
    """After a step, a faint gradient leaves the accumulator alone, so its response is Γ_t's.

    A schedule or a leak has moved on by one step then. The real step gives that factor back, and
    must be reproduced.
    """

    how = "measured on faint gradients, and certified against the real step"
    probes_per_octave = 4

    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        if problem.objective.dim > MAX_DIM:
            raise Unidentified(f"a dense Γ is limited to {MAX_DIM:,} dimensions")
        self._rng = np.random.default_rng(problem.seed)
        self._shape = problem.starts.shape
        self._probed: dict[int, tuple[Array, Array]] = {}
        self._memoryless = True
        # Each row's last Γ in sight. Before that, any that is too large for a rise will do.
        self._seen: Array = np.tile(np.eye(self._shape[1]), (self._shape[0], 1, 1))
        self._seen *= _UNKNOWN / problem.objective.smoothness

    def _before(self, x: Array, grad: Array) -> None:
        self._look_for_memory(x)
        self._opposite = None if self._memoryless else self.run.trial(x, -grad)

    def _after(self, x: Array, grad: Array, moved: Array) -> None:
        far = x if self._opposite is None else self._opposite
        real = (far - moved.astype(float)) / (1 if self._opposite is None else 2)
        noise = 8 * self.eps * np.linalg.norm(np.abs(x) + np.abs(moved) + np.abs(far), axis=-1)
        self._look_for_memory(x)
        gamma, error = self._jacobian(self._base(x))
        foreseen = (gamma @ grad[..., None])[..., 0]
        largest = np.linalg.norm(gamma, 2, axis=(-2, -1)) * np.linalg.norm(grad, axis=-1)
        noise += error * largest
        size = np.linalg.norm(real, axis=-1)
        differs = np.linalg.norm(real - foreseen, axis=-1) > noise
        factor = np.where(differs, np.sum(real * foreseen, -1) / np.sum(foreseen**2, -1), 1.0)
        residual = np.linalg.norm(real - factor[:, None] * foreseen, axis=-1)
        # The factor is known only along the gradient, so it counts as error in other directions.
        misfit = np.where(differs, (residual + noise) / size + np.abs(factor - 1), 0.0)
        if not ((residual <= _REPRODUCES * size + noise) & (np.abs(factor - 1) <= 0.5)).all():
            raise Unidentified("no matrix that it applies to faint gradients gives the real step")
        # Probes bound the error against ‖Γ‖, and the Löwner order needs it against λ_min.
        error = error * spread(eigenvalues(gamma, self.eps)).max(axis=-1) + 2 * misfit
        gamma = factor[:, None, None] * gamma
        if self.real:
            # A faint gradient may not leave its state alone, so only the real step vouches for Γ.
            if not self._memoryless or (misfit > _LINEAR).any():
                raise Unidentified("it reads more than the sizes of faint gradients")
            hidden, error = ~(noise <= _LINEAR * size), error + 4 * _LINEAR
            gamma[hidden], error[hidden] = self._seen[hidden], _UNKNOWN
        self._seen, self._probed[self.count] = gamma, (gamma, error)

    def _look_for_memory(self, x: Array) -> None:
        still = self.run.trial(x, np.zeros_like(x))
        self._memoryless &= np.array_equal(still, x.astype(still.dtype))

    def _base(self, x: Array) -> Array:
        """The origin, where faint steps are not rounded away, if position makes no difference."""
        origin, grad = np.zeros_like(x), self.objective.scale * self._rng.normal(size=x.shape)
        here = self.run.trial(x, grad)
        bound = 8 * self.eps * (row_size(x) + row_size(here))
        return origin if (np.abs(here - x - self.run.trial(origin, grad)) <= bound).all() else x

    def _jacobian(self, x: Array) -> tuple[Array, Array]:
        """The response to faint gradients, and its error relative to its norm."""
        direction = self._rng.normal(size=x.shape)
        size, along, change = self._faint_size(x, direction)
        axes = np.eye(x.shape[-1])[:, None, :] * np.ones_like(x)
        gamma = np.stack([self._response(x, axis, size) for axis in axes], axis=-1)
        if not np.isfinite(gamma).all():
            raise Unidentified(f"a probe at step {self.count} was not finite")
        norm = np.linalg.norm(gamma, 2, axis=(-2, -1)) * np.linalg.norm(direction, axis=-1)
        gap = np.linalg.norm((gamma @ direction[..., None])[..., 0] - along, axis=-1)
        error = np.where(norm > 0, 8 * (gap + change) / norm, 0.0) + 8 * x.shape[-1] * self.eps
        if not (error <= 8 * _LINEAR).all():
            raise Unidentified("its response to faint gradients is not linear")
        return gamma, error

    def _faint_size(self, x: Array, direction: Array) -> tuple[Array, Array, Array]:
        """For each row: the probe size whose response changes least, that response, the change.

        A probe must be far below the root of G's smallest eigenvalue, and far above rounding.
        """
        exact = self._memoryless and not x.any()
        decades = np.log10(self.eps) * (np.array([1.2, 1.3]) if exact else np.arange(1, 9) / 8)
        sizes = self.objective.scale * 10**decades
        found = np.array([self._response(x, direction, np.full((len(x), 1), s)) for s in sizes])
        if not np.isfinite(found).all():
            raise Unidentified(f"a probe at step {self.count} was not finite")
        # Responses that agree only because both were rounded away do not count.
        rounding = 0 if exact else self.eps * row_size(self.run.trial(x, 0 * x)).T / sizes[1:, None]
        changes = np.linalg.norm(np.diff(found, axis=0), axis=-1) + rounding
        best, rows = changes.argmin(axis=0), np.arange(len(x))
        return sizes[best + 1][:, None], found[best + 1, rows], changes[best, rows]

    def _response(self, x: Array, direction: Array, size: Array) -> Array:
        moved = self.run.trial(x, size * direction).astype(float)
        exact = self._memoryless and not x.any()
        opposite = -moved if exact else self.run.trial(x, -size * direction)
        response: Array = (opposite - moved) / (2 * size)
        return response

    def _collect(self) -> Readings:
        steps = np.array(list(self._probed), dtype=np.int64)
        rows, dim = self._shape
        gamma = np.reshape([found for found, _ in self._probed.values()], (-1, rows, dim, dim))
        error = np.reshape([found for _, found in self._probed.values()], (-1, rows))
        self._probed.clear()
        return matrix_readings(steps, gamma, self.eps, error)
