"""Γ_t from `preconditioner()`, held against what the optimizer really did."""

import numpy as np
from numpy.typing import NDArray

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.cases import show
from adaprops.measure.batch import RunBatch, stack_gammas
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.pilots import reads_only_sizes
from adaprops.measure.gamma.readings import Mismatch, Readings, Unidentified, rounding_error
from adaprops.measure.gamma.spectrum import MATRIX_ROOT_ERROR, matrix_readings
from adaprops.measure.rounding import eps_of, row_size
from adaprops.objectives import Problem


class DeclaredMeter(Meter):
    """For a step of exactly −Γ_t·grad, which is confirmed at every step."""

    how = "declared"
    linear = True
    invents = False

    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        self._moves: list[tuple[Array, Array, Array]] = []
        self._gammas: list[Array] = []

    def step(self, x: Array, grad: Array) -> Array:
        self.count += 1
        moved = self.run.step_for_good(x, grad)
        self._moves.append((x, grad, moved))
        self._gammas.append(_declared(self.run.batch))
        return moved

    def _collect(self) -> Readings:
        self.eps = max(self.eps, eps_of(self._moves[-1][-1]))
        readings = self._declared_readings()
        x, grad, moved = np.array(self._moves, dtype=float).swapaxes(0, 1)
        self._moves.clear()
        expected, slack = _apply(readings, grad)
        bound = 8 * self.eps * (row_size(x) + row_size(moved)) + slack
        wrong = ~(np.abs(x - moved - expected) <= bound).all(axis=-1) & np.isfinite(moved).all(-1)
        if wrong.any():
            i, row = np.argwhere(wrong)[0]
            step = int(readings.steps[i])
            gap = np.abs(x - moved - expected)[i, row].max()
            raise Mismatch(
                f"the declared Γ is not the one that step {step} used: Γ·grad is "
                f"{show(expected[i, row])}, and the step was {show((x - moved)[i, row])} "
                f"(off by {gap:.2g}, rounding bound {bound[i, row].max():.1g})",
                step,
                int(row),
            )
        return readings

    def _declared_readings(self) -> Readings:
        steps = np.arange(self.count - len(self._gammas), self.count) + 1
        gamma = stack_gammas(self._gammas, self.objective.dim, batch_axes=1)
        self._gammas.clear()
        self.eps = max(self.eps, eps_of(gamma), self.run.batch.state_eps())
        return _with_error(steps, gamma.astype(float), self.eps)


class MomentumMeter(DeclaredMeter):
    """For a Γ_t that multiplies a momentum.

    Negating the gradient changes the step by 2·w·Γ_t·grad, where w is the gradient's weight in the
    momentum. That must hold with one w, constant or bias-corrected, in every coordinate.
    """

    how = "declared, and confirmed by negating the gradient"
    linear = False

    def _prepare(self, subject: OptimizerSpec, problem: Problem) -> None:
        super()._prepare(subject, problem)
        self._weights: list[tuple[float, float]] = []  # bounds on w at the first two steps
        self._subject, self._x_size = subject, row_size(problem.starts)

    def step(self, x: Array, grad: Array) -> Array:
        moved = Meter.step(self, x, grad)
        self._gammas.append(_declared(self.run.batch))
        return moved

    def _collect(self) -> Readings:
        return self._declared_readings()

    def _before(self, x: Array, grad: Array) -> None:
        self._negated = self.run.branch(x, -grad)

    def _after(self, x: Array, grad: Array, moved: Array) -> None:
        opposite, batch = self._negated
        gamma = _declared(self.run.batch)
        self._note_precision(gamma)
        if not np.allclose(_declared(batch), gamma, rtol=64 * self.eps, atol=0, equal_nan=True):
            raise Unidentified(
                "the declared Γ multiplies a momentum and depends on the gradient's sign, "
                "so no probe can confirm it"
            )
        reading = _with_error(np.array([self.count]), gamma[None].astype(float), self.eps)
        (expected,), (slack,) = _apply(reading, grad[None])
        response = (opposite.astype(float) - moved) / 2
        # A step that is taken from an earlier x, as in dual averaging, is rounded as that is.
        self._x_size = np.maximum(self._x_size, row_size(x))
        noise = 8 * self.eps * (self._x_size + row_size(moved) + row_size(opposite))
        if self.count <= 2:
            self._weights.append(_weight_range(response, expected, noise, slack))
        misfits = [
            ~(
                np.abs(response - weight * expected)
                <= noise + weight * slack + doubt * abs(expected)
            )
            for weight, doubt in self._possible_weights()
        ]
        if all(misfit.any() for misfit in misfits):
            if not reads_only_sizes(self._subject):
                raise Unidentified(
                    "the declared Γ multiplies a momentum that depends on x or on the gradient's "
                    "sign, as after a restart, so no probe can confirm it"
                )
            row = int(np.argmax(misfits[0].any(axis=-1)))
            weight = self._possible_weights()[0][0]
            gap = np.abs(response - weight * expected)[row].max()
            raise Mismatch(
                f"the declared Γ is not the one that step {self.count} used: Γ·grad is "
                f"{show(expected[row])}, and the gradient's part of the step was "
                f"{show(response[row])}, which no constant momentum weight explains "
                f"(off by {gap:.2g} with a weight of {weight:.4g})",
                self.count,
                row,
            )

    def _possible_weights(self) -> list[tuple[float, float]]:
        (first, first_doubt), (second, doubt) = self._weights[0], self._weights[-1]
        weights = [(max(second, 0.0), doubt)]
        if self.count > 2 and 0 < second < first < 2 * second:
            beta = first / second - 1
            corrected = first * (1 - beta) / (1 - beta**self.count)
            weights.append((corrected, 8 * (first_doubt + doubt)))
        return weights


def _declared(batch: RunBatch) -> Array:
    gamma = batch.declared()
    assert gamma is not None
    return gamma


def _with_error(steps: NDArray[np.int64], gamma: Array, eps: float) -> Readings:
    if gamma.ndim == 4:
        return matrix_readings(steps, gamma, eps, np.zeros(gamma.shape[:2]))
    return Readings(steps, gamma, rounding_error(steps, eps)[:, None, None] * np.abs(gamma), eps)


def _apply(readings: Readings, grad: Array) -> tuple[Array, Array]:
    """Γ·grad, and how far rounding may take the optimizer's own product from it."""
    gamma = readings.gamma
    underflow = float(np.finfo(np.float32).tiny)
    if not readings.full:
        slack = np.abs(gamma) * (32 * readings.eps * np.abs(grad) + underflow) + underflow
        return gamma * grad, slack
    size = np.linalg.norm(gamma, axis=(-2, -1)) * (np.linalg.norm(grad, axis=-1) + underflow)
    relative = 4 * np.clip(readings.error, MATRIX_ROOT_ERROR, 1e-2)
    return (gamma @ grad[..., None])[..., 0], (relative * size)[..., None] + underflow


def _weight_range(
    response: Array, expected: Array, noise: Array, slack: Array
) -> tuple[float, float]:
    """The w in response = w·expected, from the clearest entry, and its uncertainty."""
    weights = response / expected
    doubts = np.nan_to_num((noise + np.abs(weights) * slack) / np.abs(expected), nan=np.inf)
    best = np.unravel_index(np.argmin(doubts), doubts.shape)
    if not np.isfinite(doubts[best]):
        raise Unidentified("the declared Γ is zero at first, so its momentum weight is unknown")
    return float(weights[best]), float(doubts[best])
