"""A sequence of AdaFull's steps that shares one eigendecomposition."""

import math

import numpy as np

from adaprops.base.protocol import Array
from adaprops.optimizers.resolvents import MAX_DENSE_DIM, build_resolvents
from adaprops.optimizers.spectrum import Spectrum, apply_matrices

_MAX_DENSE_STEPS = 128  # bounds the accumulated rounding error and the stored gradients
_MAX_CONDITION_NUMBER = 1e24  # above this, the quadrature rule has too many terms to beat an SVD
_MAX_EIGH_CONDITION_NUMBER = 1e6  # above this, `close` uses the slower but more accurate SVD
# Cancellation in Sherman–Morrison amplifies rounding errors by up to gᵀG^−1·g. The first factor is
# always accepted, and up to the second where eigh would be equally inaccurate.
_BASE_ERROR_GROWTH = 256.0
_MAX_ERROR_GROWTH = 1e10
# Below 1, so that a new window accepts its first gradient despite rounding.
_MAX_INITIAL_BUDGET = 0.9


class Window:
    """Accumulates gradients on top of a spectrum for as long as the result stays accurate.

    Internally, each run is scaled so that the smallest eigenvalue of its G starts at 1.
    """

    def __init__(self, spectrum: Spectrum, eigenvalues: Array, costs: Array, width: float) -> None:
        run_count, dim = eigenvalues.shape
        self._spectrum = spectrum
        self._smallest_root = spectrum.roots[:, -1:].copy()
        self._costs = costs
        self._used_budget = np.zeros(run_count)
        self._well_conditioned = width <= _MAX_EIGH_CONDITION_NUMBER
        self._grads = np.zeros((_choose_window_length(dim), run_count, dim))
        self._step_count = 0
        self._resolvents = build_resolvents(eigenvalues, width, _choose_window_length(dim))

    @classmethod
    @np.errstate(all="ignore")
    def try_open(cls, spectrum: Spectrum, grad: Array) -> Window | None:
        """Return a window sized for gradients like `grad`, or None if none would be accurate."""
        dim = grad.shape[1]
        max_steps = _choose_window_length(dim)
        smallest_root = spectrum.roots[:, -1:]
        squares = (apply_matrices(spectrum.axes, grad) / smallest_root) ** 2
        eigenvalues = (spectrum.roots / smallest_root) ** 2
        squared_norm, max_eigenvalue = squares.sum(axis=1, keepdims=True), eigenvalues[:, :1]
        # The increase in Σ‖g‖², and so in the largest eigenvalue, that the quadrature rule covers.
        max_increase = 3 * max_eigenvalue + 1.25 * min(max_steps, dim) * squared_norm
        error_growth: float | Array = _BASE_ERROR_GROWTH
        if max_steps < dim:
            # The smallest eigenvalue cannot rise past this one, so eigh would lose as much.
            condition = (
                np.maximum(max_eigenvalue, squared_norm) / eigenvalues[:, -1 - max_steps, None]
            )
            error_growth += np.minimum(max_steps * condition, _MAX_ERROR_GROWTH)
        # A run's used budget, Σ costs·z², stays below 1 only while both limits hold.
        costs = 1 / max_increase + 1 / (error_growth * eigenvalues)
        width = np.fmax.reduce(max_eigenvalue + max_increase, axis=None)
        if (
            width <= _MAX_CONDITION_NUMBER
            and np.fmax.reduce((costs * squares).sum(axis=1)) < _MAX_INITIAL_BUDGET
        ):
            return cls(spectrum, eigenvalues, costs, float(width))
        return None

    def step(self, grad: Array) -> Array | None:
        """Add `grad` to G and return G^−½·grad, or None if the window is full or inaccurate."""
        if self._step_count == len(self._grads):
            return None
        axes = self._spectrum.axes
        z = apply_matrices(axes, grad) / self._smallest_root
        self._used_budget += np.einsum("nd,nd,nd->n", self._costs, z, z)
        if np.fmax.reduce(self._used_budget) > 1:  # fmax ignores a run that is NaN
            return None
        self._grads[self._step_count] = grad
        self._step_count += 1
        direction: Array = (self._resolvents.step(z)[:, None] @ axes)[:, 0]
        return direction

    def compute_inverse_root(self, factor: float) -> Array:
        return self._resolvents.compute_inverse_root(
            self._spectrum.axes, factor / self._smallest_root[:, :, None]
        )

    def close(self) -> None:
        """Add the window's gradients to the spectrum."""
        grads = self._grads[: self._step_count].swapaxes(0, 1)
        self._spectrum.add(grads, well_conditioned=self._well_conditioned)


def _choose_window_length(dim: int) -> int:
    """Return the steps per window. A factored step's cost grows with the steps before it."""
    return _MAX_DENSE_STEPS if dim <= MAX_DENSE_DIM else round(5 * math.sqrt(dim))
