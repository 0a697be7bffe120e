"""The protocol that a NumPy optimizer implements."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]


class Optimizer(Protocol):
    """One run of an update rule. Implementing it needs no base class and no import.

    Two members are optional. `preconditioner()` returns the Γ_t that the last step used, in
    x_{t+1} = x_t − Γ_t·grad: a scalar, a diagonal (d,) or a matrix (d, d). `batched = True` says
    that `step` also takes (n, d) arrays, each row an independent run; Γ_t then has that leading
    axis too.
    """

    def step(self, x: Array, grad: Array, /) -> Array:
        """Return x_{t+1}, given x_t and ∇f(x_t)."""
        ...
