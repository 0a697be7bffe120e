"""A rational approximation of x^−½, Σ w_k/(x + s_k).

The sum is the midpoint rule for x^−½ = (2/π)∫dt/(t² + x) after the substitution t = sc(u), with
Jacobi's elliptic function sc. It converges as fast as Zolotarev's best approximation.
"""

import math
from functools import cache

import numpy as np

from adaprops.base.protocol import Array

# With n terms on [1, width] the relative error is 4·exp(−2π²·n/ln(16·width)): here, 3e-14.
_TERMS_PER_LOG = 1.65
_MEAN_TOLERANCE = 1e-8  # convergence is quadratic, so the final average is exact to rounding
_NEGLIGIBLE_MODULUS = 1e-40  # below this, sc(u) equals sinh(u) to rounding


def get_quadrature_rule(width: float) -> tuple[Array, Array]:
    """Return the shifts s_k and weights w_k for 1 ≤ x ≤ `width`. Do not modify them."""
    return _compute_rule(math.ceil(_TERMS_PER_LOG * math.log(16 * max(width, 2))))


@cache
def _compute_rule(term_count: int) -> tuple[Array, Array]:
    width = math.exp(term_count / _TERMS_PER_LOG) / 16
    modulus = width**-0.5
    spacing = math.pi / (2 * term_count * _compute_arithmetic_geometric_mean(1, modulus))
    shifts = _compute_complementary_sc((np.arange(term_count) + 0.5) * spacing, modulus) ** 2
    return shifts, 2 / math.pi * spacing * np.sqrt((1 + shifts) * (1 + shifts / width))


def _compute_arithmetic_geometric_mean(a: float, b: float) -> float:
    while abs(a - b) > _MEAN_TOLERANCE * a:
        a, b = (a + b) / 2, math.sqrt(a * b)
    return (a + b) / 2


def _compute_complementary_sc(u: Array, modulus: float) -> Array:
    """Return sc(u) for the modulus √(1 − modulus²), by Landen's transformation down to sinh."""
    if modulus < _NEGLIGIBLE_MODULUS:
        return np.sinh(u)
    next_modulus = (modulus / (1 + math.sqrt(1 - modulus**2))) ** 2
    inner = _compute_complementary_sc(u / (1 + next_modulus), next_modulus)
    outer: Array = (1 + next_modulus) * inner / (1 - next_modulus * inner**2)
    return outer
