"""Low-rank matrix fitting: the base class of factorizations and linear networks."""

import math

import numpy as np

from adaprops.base.protocol import Array
from adaprops.objectives.landscape import Landscape

_CEILING_FACTOR = 1.1  # times the value at 0, the highest saddle, so that nearby starts are covered


class LowRank(Landscape):
    """F(Z) = weight·(¼‖mask∘ZZᵀ − target‖² + ½·decay·‖Z‖²), for Z with `rank` columns, flattened.

    The rows of `modes` are orthonormal, with descending `amplitudes`. The critical points are
    Σ amplitude_i · mode_i r_iᵀ, over any `rank` modes or fewer and any orthonormal r_i. Those on
    the first `rank` modes are the minima, and all others are strict saddles.
    """

    def __init__(
        self,
        *,
        mask: Array,
        target: Array,
        decay: float,
        modes: Array,
        amplitudes: Array,
        rank: int,
    ) -> None:
        self._mask, self._target, self._decay, self._rank = mask, target, decay, rank
        self._modes, self._amplitudes = modes, amplitudes
        self._shape = (len(target), rank)
        self._shifted = target - decay * np.eye(len(target))
        self._weight = 1 / float(target.max())  # so that gradients have unit size
        self.dim = len(target) * rank
        self.infimum = self._evaluate_critical_point(list(range(rank)))
        self._lowest_saddle_modes = [i for i in range(min(rank + 1, len(modes))) if i != rank - 1]
        self.saddle_floor = self._evaluate_critical_point(self._lowest_saddle_modes)
        self.ceiling = _CEILING_FACTOR * self._evaluate_critical_point([])

    def value(self, y: Array) -> Array:
        z = self._to_matrix(y)
        residual = self._mask * (z @ z.swapaxes(-1, -2)) - self._target
        total: Array = (residual * residual).sum((-1, -2)) / 4 + (y * y).sum(-1) * (self._decay / 2)
        return total * self._weight

    def grad(self, y: Array) -> Array:
        z = self._to_matrix(y)
        gradient: Array = (self._mask * (z @ z.swapaxes(-1, -2)) - self._shifted) @ z
        return gradient.reshape(y.shape) * self._weight

    def hessian(self, y: Array) -> Array:
        z, basis = self._to_matrix(y), self._to_matrix(np.eye(self.dim))
        change = basis @ z.T
        rows: Array = (self._mask * (z @ z.T) - self._shifted) @ basis
        rows += (self._mask * (change + change.swapaxes(-1, -2))) @ z
        return rows.reshape(self.dim, self.dim) * self._weight

    def nearest_saddle(self, y: Array) -> Array:
        # The SVD rejects the NaN of a run that has diverged.
        coefficients = self._modes @ self._to_matrix(np.nan_to_num(y).clip(-1e100, 1e100))
        # How much nearer, in squared distance, a mode at its full amplitude is than one at 0.
        gains = self._amplitudes * (2 * np.linalg.norm(coefficients, axis=-1) - self._amplitudes)
        best = np.argsort(-gains, axis=-1)[..., : self._rank]
        used = np.take_along_axis(gains, best, -1) > 0
        used[..., -1] &= best.max(-1) >= self._rank  # or else it would be a minimum
        amplitudes = (self._amplitudes[best] * used)[..., None]
        left, _, right = np.linalg.svd(
            amplitudes * np.take_along_axis(coefficients, best[..., None], -2)
        )
        saddle: Array = self._modes[best].swapaxes(-1, -2) @ (amplitudes * (left @ right))
        return saddle.reshape(y.shape)

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        mode_indices = self._lowest_saddle_modes
        if not lowest:
            mode_indices = rng.permutation(len(self._modes))[
                : rng.integers(self._rank) + 1
            ].tolist()
            if set(mode_indices) == set(range(self._rank)):
                mode_indices.pop()
        rotation, _ = np.linalg.qr(rng.standard_normal((self._rank, self._rank)))
        return self._build_critical_point(mode_indices, rotation * rng.choice([-1, 1], self._rank))

    def sample_highest_saddle(self, rng: np.random.Generator) -> Array:
        return np.zeros(self.dim)

    def sample_far(self, rng: np.random.Generator) -> Array:
        size = np.linalg.norm(self._amplitudes[: self._rank]) / math.sqrt(self.dim)
        return self.add_step_below_ceiling(np.zeros(self.dim), rng.normal(0, size, self.dim))

    def _to_matrix(self, y: Array) -> Array:
        return y.reshape(y.shape[:-1] + self._shape)

    def _build_critical_point(self, mode_indices: list[int], rotation: Array) -> Array:
        z: Array = (self._modes[mode_indices].T * self._amplitudes[mode_indices]) @ rotation[
            : len(mode_indices)
        ]
        return z.ravel()

    def _evaluate_critical_point(self, mode_indices: list[int]) -> float:
        return float(self.value(self._build_critical_point(mode_indices, np.eye(self._rank))))
