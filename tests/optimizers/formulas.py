"""The paper's formulas, transcribed for one run without optimization."""

import numpy as np

from adaprops import AdaDiag, AdaFull, AdaNorm


def compute_norm_gamma(grads, delta0):
    return (delta0**2 + sum(g @ g for g in grads)) ** -0.5


def compute_diag_gamma(grads, delta0):
    return (delta0**2 + sum(g * g for g in grads)) ** -0.5


def compute_full_gamma(grads, delta0):
    values, vectors = np.linalg.eigh(delta0**2 * np.eye(grads.shape[1]) + grads.T @ grads)
    return vectors @ np.diag(values**-0.5) @ vectors.T


def compute_accurate_full_gamma(grads, delta0):
    """Return Γ without forming G, so that the error grows with cond(Γ) and not its square."""
    factor = np.vstack([grads, delta0 * np.eye(grads.shape[1])])
    _, roots, axes = np.linalg.svd(factor, full_matrices=False)
    return axes.T @ np.diag(1 / roots) @ axes


def apply_gamma(gamma, grad):
    return gamma @ grad if np.ndim(gamma) == 2 else gamma * grad


GAMMAS = {AdaNorm: compute_norm_gamma, AdaDiag: compute_diag_gamma, AdaFull: compute_full_gamma}
