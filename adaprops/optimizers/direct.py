"""Direct evaluation of AdaFull's formula, which is fastest for a few small matrices."""

import numpy as np

from adaprops.base.protocol import Array
from adaprops.optimizers.spectrum import Spectrum, apply_matrices

# The error of eigh grows with cond(G) ≤ 1 + Σ‖g‖²/δ0². This limit keeps half of the digits.
_MAX_CONDITION_NUMBER = 1e8


class DirectWindow:
    """Decomposes G at every step, from the initial spectrum until G may be ill-conditioned."""

    def __init__(self, spectrum: Spectrum, delta0: float) -> None:
        self._spectrum = spectrum
        self._matrix = spectrum.axes * delta0**2
        self._inverse_root: Array = spectrum.axes / delta0
        self._squared_norm_budget = _MAX_CONDITION_NUMBER * delta0**2

    def step(self, grad: Array) -> Array | None:
        """Add `grad` to G and return G^−½·grad, or None if cond(G) may exceed the limit."""
        self._squared_norm_budget -= float(np.vdot(grad, grad))
        if not self._squared_norm_budget > 0:  # a NaN ends the window too
            return None
        self._matrix += grad[:, :, None] * grad[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(self._matrix)
        eigenvectors *= eigenvalues[:, None] ** -0.25
        self._inverse_root = eigenvectors @ eigenvectors.swapaxes(1, 2)
        return apply_matrices(self._inverse_root, grad)

    def compute_inverse_root(self, factor: float) -> Array:
        return factor * self._inverse_root

    def close(self) -> None:
        """Store the accumulated G in the spectrum."""
        self._spectrum.replace(self._matrix)
