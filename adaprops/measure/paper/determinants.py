"""Looking along a run for points where the step map folds space over, or flattens it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adaprops.base.protocol import Array
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.readings import on_schedule
from adaprops.measure.paper.jacobian import jacobian, slope, step_rounding


@dataclass(frozen=True)
class JacobianReading:
    """The Jacobian at one step. Each array has an entry for every run."""

    determinant: Array
    smallest: Array  # singular value
    regular: NDArray[np.bool_]
    folded: NDArray[np.bool_]  # neither is set where the map jumps, and so has no Jacobian


class DeterminantProbe:
    """A Jacobian costs 2d trial steps, so most steps get one difference along the gradient.

    The whole Jacobian is taken at steps 1, 8, 64, ..., at the last, and where that one is steep.
    """

    def __init__(self, meter: Meter, horizon: int, eps: float) -> None:
        self._meter, self._horizon, self._eps = meter, horizon, eps
        self._spare = 16  # Jacobians for steep steps, which an unstable run has without end
        self.looks: dict[int, JacobianReading] = {}

    def look(self, step: int, x: Array) -> None:
        meter = self._meter
        if not on_schedule(step, 8 if meter.run.cheap else 2):
            return
        x, length = x.astype(float), meter.objective.length
        eps = max(self._eps, meter.eps, meter.run.batch.state_eps())
        width = eps ** (1 / 3) * length
        if step != self._horizon and step.bit_count() + (step.bit_length() - 1) % 3 != 1:
            if not self._spare or not self._steep(x, width):
                return
            self._spare -= 1
        found = jacobian(meter, x, width)
        rounding = (step_rounding(x, eps) + 8 * eps * length) / width
        determinant, smallest = _sizes(found)
        regular, folded = (determinant > 0) & (smallest > rounding), np.zeros(len(x), bool)
        if not regular.all():
            # A jump or noise looks different at another width. The sign is sure if no matrix
            # between the two is singular.
            gap = np.linalg.norm(found - jacobian(meter, x, width / 4), axis=(-2, -1))
            reversed_ = (determinant < 0) & (smallest > 2 * gap + rounding)
            folded = reversed_ | ((smallest <= rounding) & (gap <= 4 * rounding))
        self.looks[step] = JacobianReading(determinant, smallest, regular, folded)
        meter.extra_probes.add(step)

    def _steep(self, x: Array, width: float) -> bool:
        """Whether ‖(I − Dφ)·v‖ ≥ 1 for the gradient's direction v, which no fixed Γ ≺ I/L gives."""
        grad = self._meter.objective.grad(x)
        size = np.linalg.norm(grad, axis=-1, keepdims=True)  # which underflows before grad does
        shift = width * np.where(size > 1e-100, grad / size, 0.0)
        return bool((np.linalg.norm(shift - slope(self._meter, x, shift), axis=-1) >= width).any())


def _sizes(matrices: Array) -> tuple[Array, Array]:
    """Determinants and smallest singular values, which are NaN for a matrix that is not finite."""
    finite = np.isfinite(np.linalg.norm(matrices, axis=(-2, -1)))
    clean = np.where(finite[:, None, None], matrices, 0.0)
    smallest = np.linalg.svd(clean, compute_uv=False)[:, -1]
    # Left to underflow, a product of many small singular values would lose its sign.
    sign, logarithm = np.linalg.slogdet(clean)
    determinant = sign * np.exp(np.maximum(logarithm, -700))
    return np.where(finite, determinant, np.nan), np.where(finite, smallest, np.nan)
