"""The base function of an objective, before it is rotated, translated and scaled."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes

ZERO_CURVATURE_RATIO = 1e-7  # a curvature below this fraction of L counts as 0


class Landscape(ABC):
    """A smooth function whose strict saddles are known.

    Its features have unit size: no minimum is much closer than 1 to a saddle. Methods that take
    `y` accept one point (d,) or a batch (n, d), except for `hessian`.
    """

    family: ClassVar[str]  # its name in saved files
    dim: int
    shapes: Shapes | None = None  # of its variables, if they are matrices
    smoothness: float  # an upper bound on the gradient's Lipschitz constant
    ceiling: float = np.inf  # `smoothness` holds where the value is at most this
    infimum: float  # -inf where it is not known
    saddle_floor: float  # the lowest value at any strict saddle

    @property
    def has_saddles(self) -> bool:
        return self.saddle_floor < np.inf

    @abstractmethod
    def value(self, y: Array) -> Array: ...

    @abstractmethod
    def grad(self, y: Array) -> Array: ...

    @abstractmethod
    def hessian(self, y: Array) -> Array: ...

    @abstractmethod
    def nearest_saddle(self, y: Array) -> Array:
        """Return a strict saddle for each point: the nearest one if the point is close to any."""

    @abstractmethod
    def sample_saddle(self, rng: np.random.Generator, *, lowest: bool = False) -> Array:
        """Return a random strict saddle or, with `lowest`, one of the smallest index."""

    def sample_highest_saddle(self, rng: np.random.Generator) -> Array:
        """Return a saddle of the largest index that `sample_saddle` can return."""
        return self.sample_saddle(rng)

    def sample_far(self, rng: np.random.Generator) -> Array:
        """Return a generic starting point, from which `smoothness` holds for a descending run."""
        return rng.uniform(-3, 3, self.dim)

    def add_step_below_ceiling(self, origin: Array, step: Array) -> Array:
        """Return origin + step, with `step` shortened until the value is at most `ceiling`."""
        while self.ceiling < np.inf and self.value(origin + step) > self.ceiling:
            step = 0.8 * step
        return origin + step

    @abstractmethod
    def describe(self) -> str:
        """Return a phrase for a failure message, such as "2 double wells and a flat direction"."""

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """Return the JSON from which `from_parameters` rebuilds this landscape."""

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> Self:
        return cls(**parameters)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.parameters().items())
        return f"{type(self).__name__}({arguments})"
