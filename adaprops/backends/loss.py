"""What closures, line searches and Hessian-vector products see during one step."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from adaprops.backends.trainer import Gradients, Sparse
from adaprops.base.protocol import Array
from adaprops.base.scripting import opaque
from adaprops.objectives import Objective

_FIRST_LOOK = 2.0  # the farthest from the start that it is taken to be


class Loss:
    """A positive function of the flattened parameters, whose gradient at the start is as given.

    It is the objective less its infimum, tilted where a probe gives another gradient than the true
    one. With no objective it is a round bowl whose bottom is about one unit away, so that the whole
    loss scales with the gradient. The bowl follows an optimizer that takes its first look far
    away, so that this meets no gradient much larger than the one that it was given.
    """

    def __init__(
        self, values: Sequence[Array], grads: Gradients, objective: Objective | None
    ) -> None:
        self.start = flatten(values)
        pairs = zip(values, grads, strict=True)
        slope = flatten([np.zeros_like(x) if g is None else dense(g) for x, g in pairs])
        self.loss_function = (
            BowlLoss(self.start, slope)
            if objective is None
            else TiltedLoss(self.start, slope, objective)
        )

    def value(self, x: Array) -> float:
        return self.loss_function.value(x)

    def grad(self, x: Array) -> Array:
        return self.loss_function.grad(x)

    def hessian(self, x: Array) -> Array:
        """A number stands for that multiple of the identity, which may be too large to form."""
        return self.loss_function.hessian(x)


@opaque
class BowlLoss:
    """A round bowl with this `slope` at `start`, or near the first point that is evaluated."""

    def __init__(self, start: Array, slope: Array) -> None:
        self.start, self.slope, self.curvature = start, slope, float(np.abs(slope).max()) or 1.0
        self.origin: Array | None = None

    def value(self, x: Array) -> float:
        above = self.find_offset(x) + self.slope / self.curvature
        return self.curvature * (1 + float(np.vdot(above, above).real) / 2)

    def grad(self, x: Array) -> Array:
        return self.slope + self.curvature * self.find_offset(x)

    def hessian(self, x: Array) -> Array:
        return np.asarray(self.curvature)

    def find_offset(self, x: Array) -> Array:
        if self.origin is None:
            away = x - self.start
            self.origin = self.start + away * (1 - 1 / np.maximum(1, np.abs(away) / _FIRST_LOOK))
        return x - self.origin


@opaque
class TiltedLoss:
    """The objective less its infimum, tilted so that it has this `slope` at `start`."""

    def __init__(self, start: Array, slope: Array, objective: Objective) -> None:
        self.start, self.slope, self.objective = start, slope, objective

    @cached_property
    def tilt(self) -> Array:
        return self.slope - self.objective.grad(self.start)

    def value(self, x: Array) -> float:
        floor = self.objective.infimum
        height = float(self.objective.value(x)) - (floor if np.isfinite(floor) else 0.0)
        if np.array_equal(x, self.start):
            return height
        return height + float(self.tilt @ (x - self.start))

    def grad(self, x: Array) -> Array:
        if np.array_equal(x, self.start):
            return self.slope.copy()
        return self.objective.grad(x) + self.tilt

    def hessian(self, x: Array) -> Array:
        return self.objective.hessian(x)


def flatten(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=np.result_type(np.float64, arrays[0]))


def dense(grad: Array | Sparse) -> Array:
    return grad.dense() if isinstance(grad, Sparse) else grad
