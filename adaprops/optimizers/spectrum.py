"""AdaFull's matrix G = δ0²·I + Σ g gᵀ, kept as its eigendecomposition."""

import numpy as np

from adaprops.base.protocol import Array


class Spectrum:
    """G = axesᵀ·diag(roots²)·axes for each run. A non-finite gradient makes its run's axes NaN."""

    def __init__(self, run_count: int, dim: int, delta0: float) -> None:
        self.roots: Array = np.full((run_count, dim), delta0)  # largest first
        self.axes: Array = np.eye(dim)[None].repeat(run_count, axis=0)

    def add(self, grads: Array, *, well_conditioned: bool = False) -> None:
        """Add gradients of shape (n, m, d) to G."""
        if not well_conditioned:
            self._add_by_svd(grads)
            return
        # Forming G squares the condition number, but eigh is two or three times faster.
        largest_root = self.roots[:, :1]
        factor, nonfinite_runs = self._build_factor(grads)
        factor /= largest_root[:, :, None]
        roots, axes = _decompose(factor.swapaxes(1, 2) @ factor)
        self._store(roots * largest_root, axes, nonfinite_runs)

    def replace(self, matrix: Array) -> None:
        """Replace G by `matrix`, a later value that is finite and well conditioned."""
        self._store(*_decompose(matrix), nonfinite_runs=[])

    def step(self, grad: Array) -> Array:
        """Add one gradient to G and return G^−½·grad, however ill-conditioned G is."""
        left = self._add_by_svd(grad[:, None])
        # The gradient is the last row of left·diag(roots)·axes, so the roots cancel.
        direction: Array = (left[:, -1:] @ self.axes)[:, 0]
        return direction

    def compute_inverse_root(self, factor: float) -> Array:
        """Return factor·G^−½ as a new array."""
        half = self.axes / np.sqrt(self.roots)[:, :, None]
        root: Array = factor * (half.swapaxes(1, 2) @ half)
        return root

    def _add_by_svd(self, grads: Array) -> Array:
        factor, nonfinite_runs = self._build_factor(grads)
        left, roots, axes = np.linalg.svd(factor, full_matrices=False)
        self._store(roots, axes, nonfinite_runs)
        return left

    def _build_factor(self, grads: Array) -> tuple[Array, list[int]]:
        """Return A with AᵀA = G + Σ g gᵀ, and the indices of the runs where it is not finite.

        Those runs get a multiple of the identity, since LAPACK rejects NaN.
        """
        factor = np.concatenate((self.roots[:, :, None] * self.axes, grads), axis=1)
        finite = np.isfinite(factor)
        if np.count_nonzero(finite) == finite.size:
            return factor, []
        nonfinite_runs = np.flatnonzero(~finite.all(axis=(1, 2)))
        factor[nonfinite_runs] = (
            np.eye(len(factor[0]), self.roots.shape[1]) * self.roots[nonfinite_runs, :1, None]
        )
        return factor, nonfinite_runs.tolist()

    def _store(self, roots: Array, axes: Array, nonfinite_runs: list[int]) -> None:
        # Exact eigenvalues never decrease, but rounding could reduce one, even to zero.
        self.roots = np.maximum(roots, self.roots)
        self.axes = axes
        if nonfinite_runs:
            axes[nonfinite_runs] = np.nan


def apply_matrices(matrices: Array, vectors: Array) -> Array:
    """Multiply each matrix of (n, d, d) by its vector of (n, d)."""
    products: Array = (matrices @ vectors[:, :, None])[:, :, 0]
    return products


def _decompose(matrix: Array) -> tuple[Array, Array]:
    """Return the square roots of the eigenvalues, descending, and the eigenvectors as rows."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return np.sqrt(eigenvalues[:, ::-1]), vectors.swapaxes(1, 2)[:, ::-1].copy()
