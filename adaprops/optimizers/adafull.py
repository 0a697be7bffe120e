"""AdaGrad with a full matrix."""

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.formatting import format_count
from adaprops.base.protocol import Array
from adaprops.optimizers.base import AdaGrad
from adaprops.optimizers.direct import DirectWindow
from adaprops.optimizers.spectrum import Spectrum, apply_matrices
from adaprops.optimizers.window import Window

# If gᵀG^−1·g is below this, G + g gᵀ rounds to G: it is about 1/200 of float64's epsilon.
_NEGLIGIBLE_SQUARED_NORM = 1e-18
# Up to this many matrix elements, eigh costs less than the NumPy calls that would avoid it.
_MAX_DIRECT_ELEMENTS = 150
_MAX_ELEMENTS = 2**26  # half a gigabyte for each of the several copies of G that a step needs


class AdaFull(AdaGrad):
    """Γ_t = lr·(δ0²·I + Σ g_s g_sᵀ)^−½, a symmetric matrix.

    A step uses the cheapest of three methods that is accurate: it reuses Γ if the gradient is too
    small to change G, updates a window of resolvents, or recomputes G's decomposition. The method
    is chosen per batch, so a row matches an unbatched run up to rounding, not bit for bit.
    """

    def _initialize_state(self, run_count: int, dim: int) -> None:
        if run_count * dim**2 > _MAX_ELEMENTS:
            raise UsageError(
                f"AdaFull keeps a {dim}×{dim} matrix for {format_count(run_count, 'run')}, "
                "and its limit is "
                f"{_MAX_ELEMENTS:,} entries in all: use fewer runs at once, or AdaDiag"
            )
        self._spectrum = Spectrum(run_count, dim, self.delta0)
        self._window: Window | DirectWindow | None = (
            DirectWindow(self._spectrum, self.delta0)
            if run_count * dim**2 <= _MAX_DIRECT_ELEMENTS
            else None
        )
        self._cached_inverse_root: Array | None = None

    def _compute_direction(self, grad: Array) -> Array:
        if self._cached_inverse_root is not None:
            direction = apply_matrices(self._cached_inverse_root, grad)
            if np.vdot(direction, direction) <= _NEGLIGIBLE_SQUARED_NORM:
                return direction
            self._cached_inverse_root = None
        direction = self._accumulate_gradient(grad)
        if np.vdot(direction, direction) <= _NEGLIGIBLE_SQUARED_NORM:
            self._cached_inverse_root = (self._window or self._spectrum).compute_inverse_root(1.0)
        return direction

    def _compute_gamma(self) -> Array:
        if self._cached_inverse_root is not None:
            return self.lr * self._cached_inverse_root
        return (self._window or self._spectrum).compute_inverse_root(self.lr)

    def _accumulate_gradient(self, grad: Array) -> Array:
        """Add the gradient to G and return G^−½·grad."""
        if self._window is not None:
            if (direction := self._window.step(grad)) is not None:
                return direction
            self._window.close()
        self._window = Window.try_open(self._spectrum, grad)
        if self._window is not None and (direction := self._window.step(grad)) is not None:
            return direction
        return self._spectrum.step(grad)
