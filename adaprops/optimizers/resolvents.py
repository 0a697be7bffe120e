"""G^−½ as Σ w_k·(G + s_k)^−1, where each resolvent is updated by Sherman–Morrison.

With R = (G + s)^−1, u = R·g and q = 1 + g·u, adding g gᵀ to G changes R to R − u uᵀ/q, and the
new R·g is u/q. The classes work in G's eigenbasis at the time they are built, and differ only in
how they store R.
"""

from abc import ABC, abstractmethod

import numpy as np

from adaprops.base.protocol import Array
from adaprops.optimizers.inverse_root import get_quadrature_rule

MAX_DENSE_DIM = 16  # up to this dimension, dense resolvents are faster than factored ones
_CPU_CACHE_ELEMENTS = 80_000  # 640 kB of float64, which fits in a typical L2 cache


class Resolvents(ABC):
    @abstractmethod
    def step(self, z: Array) -> Array:
        """Add z zᵀ to G and return G^−½·z, for z of shape (n, d)."""

    @abstractmethod
    def compute_inverse_root(self, axes: Array, factors: Array) -> Array:
        """Return factors·axesᵀ·G^−½·axes as a new array. `axes` must be the same in every call."""


class DenseResolvents(Resolvents):
    """Dense matrices, for small d. Runs and terms share the last axis, for vectorization."""

    def __init__(self, eigenvalues: Array, shifts: Array, weights: Array) -> None:
        run_count, dim = eigenvalues.shape
        self._weights = weights
        matrices = np.zeros((dim * dim, run_count, len(shifts)))
        matrices[:: dim + 1] = 1 / (eigenvalues.T[:, :, None] + shifts)
        self._matrices = matrices.reshape(dim, dim, -1)

    def step(self, z: Array) -> Array:
        repeated_z = z.T.repeat(len(self._weights), axis=1)
        u = np.einsum("abk,bk->ak", self._matrices, repeated_z)
        solved = u / np.add.reduce(u * repeated_z, initial=1.0)
        self._matrices -= u[:, None] * solved
        return self._sum_weighted_terms(solved).reshape(-1, len(z)).T

    def compute_inverse_root(self, axes: Array, factors: Array) -> Array:
        inner = self._sum_weighted_terms(self._matrices).reshape(axes.shape[::-1]).T
        half: Array = axes.swapaxes(1, 2) @ inner @ axes * (factors / 2)
        return half + half.swapaxes(1, 2)

    def _sum_weighted_terms(self, terms: Array) -> Array:
        total: Array = terms.reshape(-1, len(self._weights)).dot(self._weights)
        return total


class SplitResolvents(Resolvents):
    """Dense resolvents for many runs, in groups that each fit in the processor's cache."""

    def __init__(self, eigenvalues: Array, shifts: Array, weights: Array, group_count: int) -> None:
        run_count = len(eigenvalues)
        self._row_slices = [
            slice(i * run_count // group_count, (i + 1) * run_count // group_count)
            for i in range(group_count)
        ]
        self._groups = [
            DenseResolvents(eigenvalues[rows], shifts, weights) for rows in self._row_slices
        ]

    def step(self, z: Array) -> Array:
        pairs = zip(self._groups, self._row_slices, strict=True)
        return np.concatenate([group.step(z[rows]) for group, rows in pairs])

    def compute_inverse_root(self, axes: Array, factors: Array) -> Array:
        pairs = zip(self._groups, self._row_slices, strict=True)
        return np.concatenate(
            [group.compute_inverse_root(axes[rows], factors[rows]) for group, rows in pairs]
        )


class FactoredResolvents(Resolvents):
    """A diagonal matrix minus one rank-one term for each step, for large d."""

    def __init__(self, eigenvalues: Array, shifts: Array, weights: Array, max_steps: int) -> None:
        run_count, dim = eigenvalues.shape
        self._eigenvalues = eigenvalues
        self._weights = weights
        self._diagonals = 1 / (eigenvalues[:, None, :] + shifts[:, None])
        self._factors = np.zeros((run_count, len(shifts), max_steps, dim))
        self._step_count = 0
        self._inverse_root: Array | None = None
        self._steps_in_inverse_root = 0

    def step(self, z: Array) -> Array:
        previous_factors = self._factors[:, :, : self._step_count]
        overlaps = previous_factors @ z[:, None, :, None]
        u = self._diagonals * z[:, None]
        u -= (overlaps.swapaxes(2, 3) @ previous_factors)[:, :, 0]
        q = 1 + u @ z[:, :, None]
        np.multiply(u, 1 / np.sqrt(q), out=self._factors[:, :, self._step_count])
        self._step_count += 1
        direction: Array = ((self._weights / q.swapaxes(1, 2)) @ u)[:, 0]
        return direction

    def compute_inverse_root(self, axes: Array, factors: Array) -> Array:
        if self._inverse_root is None:
            self._inverse_root = _compute_gram_matrix(axes * self._eigenvalues[:, :, None] ** -0.25)
        for step in range(self._steps_in_inverse_root, self._step_count):
            weighted = self._factors[:, :, step] * np.sqrt(self._weights)[:, None]
            self._inverse_root -= _compute_gram_matrix(weighted @ axes)
        self._steps_in_inverse_root = self._step_count
        return factors * self._inverse_root


def build_resolvents(eigenvalues: Array, width: float, max_steps: int) -> Resolvents:
    """Return the fastest representation for `max_steps` steps with eigenvalues in [1, `width`]."""
    run_count, dim = eigenvalues.shape
    shifts, weights = get_quadrature_rule(width)
    if dim > MAX_DENSE_DIM:
        return FactoredResolvents(eigenvalues, shifts, weights, max_steps)
    if (group_count := run_count * dim**2 * len(shifts) // _CPU_CACHE_ELEMENTS) > 1:
        return SplitResolvents(eigenvalues, shifts, weights, group_count)
    return DenseResolvents(eigenvalues, shifts, weights)


def _compute_gram_matrix(rows: Array) -> Array:
    # Given one array twice, NumPy mirrors a triangle, which takes far longer than the product.
    gram: Array = rows.swapaxes(1, 2) @ rows.copy()
    return gram
