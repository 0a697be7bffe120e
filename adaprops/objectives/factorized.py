"""Low-rank factorization of a symmetric matrix, which is PCA by gradient descent."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.objectives.low_rank import LowRank
from adaprops.objectives.objective import Objective
from adaprops.objectives.validation import validate_integer, validate_spectrum


class Factorization(LowRank):
    """F(U) = ¼‖UUᵀ − diag(spectrum)‖² / spectrum[0]."""

    family = "factorization"

    def __init__(self, spectrum: ArrayLike, rank: int) -> None:
        values = self._spectrum = validate_spectrum(spectrum, 0.0)
        size, mode_count = len(values), int(np.count_nonzero(values))
        super().__init__(
            mask=np.ones((size, size)),
            target=np.diag(values),
            decay=0.0,
            modes=np.eye(mode_count, size),
            amplitudes=np.sqrt(values[:mode_count]),
            rank=validate_integer("rank", rank, 1, mode_count),
        )
        self.shapes = (self._shape,)
        # The Hessian is at most ‖UUᵀ − M‖ + 2‖UUᵀ‖, and the ceiling bounds the first term.
        max_residual = 2 * math.sqrt(self.ceiling / self._weight)
        self.smoothness = float(2 * values[0] + 3 * max_residual) * self._weight

    def describe(self) -> str:
        return f"a rank-{self._rank} factorization of a matrix of size {len(self._spectrum)}"

    def parameters(self) -> dict[str, Any]:
        return {"spectrum": self._spectrum.tolist(), "rank": self._rank}


def factorization(spectrum: ArrayLike = (3, 2, 1), rank: int = 2) -> Objective:
    """Return f(U) = ¼‖UUᵀ − diag(spectrum)‖², with U flattened row by row.

    `smoothness` holds where f is at most `ceiling`, slightly above f(0).

    Args:
        spectrum: Descending values of at least 0. The positive ones must be distinct.
        rank: The number of columns of U, from 1 to the number of positive values.
    """
    values = validate_spectrum(spectrum, 0.0)
    smallest_fitted = values[validate_integer("rank", rank, 1, int(np.count_nonzero(values))) - 1]
    landscape, length = Factorization(values / smallest_fitted, rank), math.sqrt(smallest_fitted)
    return Objective(landscape, None, None, values[0] * length, length, landscape.shapes)
