"""A two-layer linear network with weight decay."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.base.errors import UsageError
from adaprops.objectives.low_rank import LowRank
from adaprops.objectives.objective import Objective
from adaprops.objectives.validation import (
    MAX_DIM,
    validate_integer,
    validate_number,
    validate_spectrum,
)


class LinearNetwork(LowRank):
    """F = (½‖W₂W₁ − diag(spectrum)‖² + ½·decay·(‖W₁‖² + ‖W₂‖²)) / spectrum[0].

    Without decay the sublevel sets would be unbounded, and no L would hold even on those.
    """

    family = "linear_network"

    def __init__(self, spectrum: ArrayLike, width: int, decay: float) -> None:
        decay = validate_number("decay", decay)
        values = self._spectrum = validate_spectrum(spectrum, decay)
        size, learned = len(values), values[values > decay]
        if 2 * size > MAX_DIM:
            raise UsageError(f"spectrum has {size} values: a network takes {MAX_DIM // 2} at most")
        swap = 1 - np.eye(2)
        super().__init__(
            mask=np.kron(swap, np.ones((size, size))),
            target=np.kron(swap, np.diag(values)),
            decay=decay,
            modes=np.tile(np.eye(len(learned), size), 2) / math.sqrt(2),
            amplitudes=np.sqrt(2 * (learned - decay)),
            rank=validate_integer("width", width, 1, len(learned)),
        )
        self.shapes = ((size, self._rank),) * 2
        # The Hessian is at most ‖W‖² + decay + e, where e = ‖W₂W₁ − target‖. Under the ceiling,
        # decay·‖W‖² + e² is bounded, and the sum is largest at e = decay/2.
        self.smoothness = 2 * self.ceiling / decay + 1.25 * decay * self._weight

    def describe(self) -> str:
        size = len(self._spectrum)
        return f"a linear network with layers of {size}, {self._rank} and {size}"

    def parameters(self) -> dict[str, Any]:
        return {"spectrum": self._spectrum.tolist(), "width": self._rank, "decay": self._decay}


def linear_network(spectrum: ArrayLike = (3, 2), width: int = 1, decay: float = 1.0) -> Objective:
    """Return f = ½‖W₂W₁ − diag(spectrum)‖² + ½·decay·(‖W₁‖² + ‖W₂‖²).

    That is the squared loss on whitened inputs. x is W₂ and then W₁ᵀ, each flattened row by row.
    `smoothness` holds where f is at most `ceiling`, slightly above f(0).

    Args:
        spectrum: Up to 512 descending values of at least 0. Those above `decay` must be distinct.
        width: The number of hidden units, from 1 to the number of values above `decay`.
        decay: The weight decay, above 0 and below spectrum[0].
    """
    decay = validate_number("decay", decay)
    values = validate_spectrum(spectrum, decay)
    smallest_learned = values[validate_integer("width", width, 1, int((values > decay).sum())) - 1]
    squared_length = 2 * (smallest_learned - decay)  # of the smallest learned mode
    landscape = LinearNetwork(values / squared_length, width, decay / squared_length)
    length = math.sqrt(squared_length)
    return Objective(landscape, None, None, values[0] * length, length, landscape.shapes)
