"""Readings of Γ_t with their error, and the ways in which taking them can fail."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from adaprops.base.protocol import Array


@dataclass(frozen=True)
class Readings:
    """Γ of n runs at m steps, counted from 1."""

    steps: NDArray[np.int64]
    gamma: Array  # (m, n, 1) for scalars, (m, n, d) for diagonals, (m, n, d, d) for matrices
    # Absolute, of gamma's shape; or for matrices (m, n), relative to Γ in the Löwner order.
    error: Array
    eps: float
    # For matrices, (m, n): the part of the error that does not grow with the condition number.
    floor: Array = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def full(self) -> bool:
        return self.gamma.ndim == 4

    def before(self, step: int) -> Readings:
        kept = self.steps < step
        return Readings(self.steps[kept], self.gamma[kept], self.error[kept], self.eps)

    def select_rows(self, rows: slice) -> Readings:
        gamma, error, floor = (part[:, rows] for part in (self.gamma, self.error, self.floor))
        return Readings(self.steps, gamma, error, self.eps, floor)


class Unidentified(Exception):
    """This way of obtaining Γ_t does not fit the optimizer. The message says why."""


class Mismatch(Exception):
    """The declared Γ_t is not the one that the optimizer used."""

    def __init__(self, message: str, step: int, row: int) -> None:
        super().__init__(message)
        self.step, self.row = step, row


def on_schedule(step: int, per_octave: int) -> bool:
    """Every early step, then a fixed number in each doubling: odd and even, and each power of 2."""
    spacing = (1 << (step - 1).bit_length()) // (2 * per_octave)
    return spacing <= 1 or step % (2 * spacing) in (0, spacing - 1)


def rounding_error(steps: NDArray[np.int64], eps: float, terms: int = 1) -> Array:
    """The relative error of a sum of `terms` that has been updated at each of these steps."""
    error: Array = eps * (16 * terms + steps / 8)
    return error
