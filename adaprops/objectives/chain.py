"""A chain of saddles on which gradient descent is slow, in the manner of Du et al. (2017)."""

from typing import Any

import numpy as np

from adaprops.base.protocol import Array
from adaprops.objectives.landscape import Landscape
from adaprops.objectives.objective import Objective
from adaprops.objectives.validation import validate_integer, validate_number

MAX_LINKS = 16  # the last saddle takes (1 + c)^15 times as many steps to escape as the first
_SPACING = np.pi / 2  # between adjacent critical points
_EPSILON = 1e-100  # prevents 0/0 where a product is divided by one of its factors
# Far below the rounding error of F. Without it a contracting coordinate underflows to 0, which is
# on the next saddle's stable manifold.
_GRADIENT_BIAS = 1e-30


class Chain(Landscape):
    """F(y) = ½(c Σ s_j − (c + 1) Σ s_1⋯s_j), where s_j = sin² y_j and c is `contraction`.

    Coordinate j contracts at rate c until those before it have reached ±π/2, and then grows at
    rate 1. So each saddle is approached more closely, and takes 1 + c times as long to
    escape, until runs pass within 1e-30. The critical points are the multiples of π/2: minima where
    every s_j is 1, and strict saddles otherwise.

    Starts are drawn only where each coordinate contracts toward 0. One that contracted toward π
    would be rounded onto a stable manifold, and a correct optimizer would stay there.
    """

    family = "chain"

    def __init__(self, links: int, contraction: float) -> None:
        self.dim = validate_integer("links", links, 1, MAX_LINKS)
        c = self._contraction = validate_number("contraction", contraction)
        self._suffix_weights = (c + 1) * np.tri(self.dim)
        # No product of squared sines has a second derivative above 2, in any direction.
        self.smoothness = max(c, 1) + (c + 1) * (self.dim - 1)
        self.infimum = -self.dim / 2
        self.saddle_floor = self.infimum + 0.5

    def value(self, y: Array) -> Array:
        s, c = np.sin(y) ** 2, self._contraction
        total: Array = (c * s - (c + 1) * s.cumprod(-1)).sum(-1) / 2
        return total

    def grad(self, y: Array) -> Array:
        sine = np.sin(y)
        s = sine * sine + _EPSILON
        gradient: Array = (
            (self._contraction - s.cumprod(-1).dot(self._suffix_weights) / s) * sine * np.cos(y)
        )
        return gradient + _GRADIENT_BIAS

    def hessian(self, y: Array) -> Array:
        s, order = np.sin(y) ** 2 + _EPSILON, np.arange(self.dim)
        suffix_sums, log_derivative = s.cumprod().dot(self._suffix_weights), np.sin(2 * y) / s
        hessian: Array = (
            -np.outer(log_derivative, log_derivative)
            * suffix_sums[np.maximum.outer(order, order)]
            / 2
        )
        np.fill_diagonal(hessian, np.cos(2 * y) * (self._contraction - suffix_sums / s))
        return hessian

    def nearest_saddle(self, y: Array) -> Array:
        multiples = np.round(y / _SPACING)
        remainder = y / _SPACING - multiples
        at_minimum = (multiples % 2 == 1).all(-1)[..., None]
        farthest = np.abs(remainder).argmax(-1)[..., None] == np.arange(self.dim)
        saddle: Array = (multiples + (at_minimum & farthest) * np.copysign(1, remainder)) * _SPACING
        return saddle

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        """Return a saddle on the path from 0 to a minimum. All of these have index 1."""
        passed = np.arange(self.dim) < rng.integers(self.dim)
        saddle: Array = passed * rng.choice([-_SPACING, _SPACING], self.dim)
        return saddle

    def sample_far(self, rng: np.random.Generator) -> Array:
        return rng.uniform(-_SPACING, _SPACING, self.dim)

    def describe(self) -> str:
        return f"a chain of {self.dim} saddles" if self.dim > 1 else "a chain of one saddle"

    def parameters(self) -> dict[str, Any]:
        return {"links": self.dim, "contraction": self._contraction}


def saddle_chain(links: int = 3, contraction: float = 0.5) -> Objective:
    """Return an objective on which a run from near 0 passes a sequence of saddles.

    Do not rotate or translate it: a run comes so close to the later saddles that rounding would put
    it on their stable manifolds.

    Args:
        links: The number of saddles, which is also the dimension, from 1 to 16.
        contraction: Above 0. Each saddle takes 1 + `contraction` times as long to escape as the
            previous one.
    """
    return Objective(Chain(links, contraction))
