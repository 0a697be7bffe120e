"""An optimizer of any framework as `step(x, grad)` on flat vectors."""

import copy
import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adaprops.backends.trainer import Trainer
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes, split_vector
from adaprops.objectives import Objective

_MIN_ROWS = 16  # smaller batches share one compilation


class Stepper(ABC):
    """One run, or one batch of runs. Whatever the optimizer raises becomes an OptimizerError."""

    @abstractmethod
    def step(self, x: Array, grad: Array) -> Array:
        """Step from `x`, which need not be the last result.

        The arguments are not modified. The result is a new array of x's shape, in the dtype that
        the optimizer gave it.
        """

    def declared(self) -> Array | None:
        """What `preconditioner()` returns now, or None if there is no such method."""
        return None

    @abstractmethod
    def fork(self) -> Stepper:
        """A quick copy. It may be wrong, so callers compare it with a replay before use."""

    @abstractmethod
    def state_eps(self) -> float:
        """The machine epsilon of the coarsest floating-point array in the optimizer's state."""


class FlatStepper(Stepper):
    """A trainer whose parameters, of these shapes, are the consecutive parts of x."""

    def __init__(self, trainer: Trainer, shapes: Shapes, objective: Objective):
        self.trainer, self.shapes, self.objective = trainer, shapes, objective
        self._last_result = b""  # a run that continues from it needs no assignment

    def step(self, x: Array, grad: Array) -> Array:
        trainer = self.trainer
        last_result, self._last_result = self._last_result, b""
        if x.tobytes() != last_result:
            trainer.assign(self._split(x))
        trainer.step(self._split(grad), self.objective)
        result = self._read_values().reshape(x.shape)
        self._last_result = result.tobytes()
        return result

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.trainer = self.trainer.fork()
        return twin

    def state_eps(self) -> float:
        return self.trainer.state_eps()

    def _split(self, x: Array) -> list[Array]:
        if len(self.shapes) == 1:  # the usual case, in the innermost loop
            return [x.reshape(self.shapes[0])]
        return split_vector(x, self.shapes)

    def _read_values(self) -> Array:
        values = self.trainer.values()
        return values[0] if len(values) == 1 else np.concatenate(values, axis=None)


class ComplexStepper(FlatStepper):
    """For a complex parameter: each real element lies along a direction of its own."""

    def step(self, x: Array, grad: Array) -> Array:
        phases = make_phases(x.shape)
        self.trainer.assign(self._split(x * phases))
        before = self._read_values()
        self.trainer.step(self._split(grad * phases))
        update = ((self._read_values() - before).reshape(x.shape) / phases).real
        return np.asarray(x + update, np.float32)


class PaddedStepper(Stepper):
    """A batch whose spare rows repeat its last."""

    def __init__(self, stepper: Stepper, rows: Any) -> None:
        self._stepper, self._rows = stepper, rows

    def step(self, x: Array, grad: Array) -> Array:
        return self._stepper.step(x.take(self._rows, 0), grad.take(self._rows, 0))[: len(x)]

    def fork(self) -> Self:
        return type(self)(self._stepper.fork(), self._rows)

    def state_eps(self) -> float:
        return self._stepper.state_eps()


def pad_rows(count: int) -> Any:
    """Row indices up to a power of two, since each new shape is compiled anew."""
    return np.arange(max(_MIN_ROWS, 1 << (count - 1).bit_length())).clip(max=count - 1)


def make_phases(shape: tuple[int, ...], first: float = 1.0) -> NDArray[Any]:
    """Distinct complex numbers of modulus 1."""
    return np.exp(1j * (first + 2.0 * np.arange(math.prod(shape)))).reshape(shape)
