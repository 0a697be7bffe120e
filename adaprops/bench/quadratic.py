"""The landscape of the timed steps, which allows far more dimensions than the checks use."""

from typing import Any

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.objectives import Landscape


class IllConditionedQuadratic(Landscape):
    """Curvatures span three decades, so that gradients do not vanish during a run."""

    family = "slow bowl"
    smoothness, infimum, saddle_floor = 1.0, 0.0, np.inf

    def __init__(self, dim: int) -> None:
        self.dim = dim
        self._curvatures: Array = np.geomspace(1, 1e-3, dim)

    def value(self, y: Array) -> Array:
        total: Array = (y * y).dot(self._curvatures) / 2
        return total

    def grad(self, y: Array) -> Array:
        return y * self._curvatures

    def hessian(self, y: Array) -> Array:
        return np.diag(self._curvatures)

    def nearest_saddle(self, y: Array) -> Array:
        raise UsageError("a quadratic has no saddle")

    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        raise UsageError("a quadratic has no saddle")

    def describe(self) -> str:
        return "an ill-conditioned quadratic"

    def parameters(self) -> dict[str, Any]:
        return {"dim": self.dim}
