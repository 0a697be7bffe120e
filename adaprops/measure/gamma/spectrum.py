"""The eigenvalues of a full Γ, and how exactly rounding lets them be known."""

import numpy as np
from numpy.typing import NDArray

from adaprops.base.protocol import Array
from adaprops.measure.gamma.readings import Readings, rounding_error

# A matrix root is often iterated to a tolerance, and so is less exact than rounding allows.
MATRIX_ROOT_ERROR = 1e-11


def symmetric_part(matrices: Array) -> Array:
    """With zeros for any entries that are not finite."""
    half = matrices * 0.5
    part = half + half.swapaxes(-1, -2)
    part[~np.isfinite(part)] = 0.0
    return part


def symmetric_spectrum(gamma: Array) -> Array:
    values: Array = np.linalg.eigvalsh(symmetric_part(gamma))
    return values


def eigenvalues(gamma: Array, eps: float) -> Array:
    """Those of the symmetric part, ascending. Any within rounding of zero is exactly zero."""
    values = symmetric_spectrum(gamma)
    noise = 4 * gamma.shape[-1] * eps * np.abs(values).max(axis=-1, keepdims=True)
    return np.where(np.abs(values) <= noise, 0.0, values)


def spread(values: Array) -> Array:
    """Each eigenvalue's size over the smallest nonzero one."""
    sizes = np.abs(values)
    ratios: Array = sizes / np.where(sizes > 0, sizes, np.inf).min(axis=-1, keepdims=True)
    return ratios


def matrix_readings(steps: NDArray[np.int64], gamma: Array, eps: float, probing: Array) -> Readings:
    """Readings of Γ = G^−½ with their relative error, given the (m, n) error of any `probing`.

    Rounding moves G by eps·‖G‖, which is at most eps·cond(G)·G in the Löwner order, and a root
    keeps that order. So Γ is known to within a factor of 1 ± eps·cond(Γ)².
    """
    # The condition changes fast only in the first steps, while G fills its directions.
    taken = (steps <= 32) | (steps % 16 == 0) | (np.diff(steps, append=-1) != 1)
    condition = spread(eigenvalues(gamma[taken], eps)).max(axis=-1)
    after = np.searchsorted(steps[taken], steps)
    condition = np.maximum(condition[after], condition[np.maximum(after - 1, 0)])
    rounding = rounding_error(steps, eps, terms=(gamma.shape[-1] + 1) // 2)
    floor = MATRIX_ROOT_ERROR + probing
    return Readings(steps, gamma, floor + rounding[:, None] * condition**2, eps, floor)
