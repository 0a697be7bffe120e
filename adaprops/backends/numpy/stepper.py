"""A NumPy optimizer, as a Stepper."""

import copy
from typing import Any

import numpy as np

from adaprops.backends.numpy.shapes import PerParameter
from adaprops.backends.state import coarsest_eps, leaves
from adaprops.backends.steppers import Stepper
from adaprops.base.errors import OptimizerError, wrap_optimizer_errors
from adaprops.base.progress import send_heartbeat
from adaprops.base.protocol import Array


class NumpyStepper(Stepper):
    def __init__(self, optimizer: Any, dtype: str, sign: float) -> None:
        self.optimizer = optimizer
        self._dtype, self._sign = np.dtype(dtype), sign
        self._preconditioner = getattr(optimizer, "preconditioner", None)

    def step(self, x: Array, grad: Array) -> Array:
        send_heartbeat()
        grad = (grad if self._sign > 0 else -grad).astype(self._dtype)
        try:
            moved = self.optimizer.step(x.astype(self._dtype), grad)
            result: Array = np.array(moved)
        except Exception as error:
            raise OptimizerError.wrapping("step()", error) from error
        if result.shape != x.shape or result.dtype.kind != "f":
            got = "None" if moved is None else f"{result.dtype} of shape {result.shape}"
            raise OptimizerError(
                f"step() returned {got}: it must return the next x, floats of shape {x.shape}"
            )
        return result

    def declared(self) -> Array | None:
        if self._preconditioner is None:
            return None
        try:
            returned = self._preconditioner()
            gamma: Array = np.array(returned)
        except Exception as error:
            raise OptimizerError.wrapping("preconditioner()", error) from error
        if returned is None and isinstance(self.optimizer, PerParameter):
            return None
        if gamma.dtype.kind not in "fiu":
            raise OptimizerError(f"preconditioner() returned {returned!r}: it must return numbers")
        return gamma if gamma.dtype.kind == "f" else gamma.astype(float)

    def fork(self) -> NumpyStepper:
        with wrap_optimizer_errors("copying the optimizer"):
            return NumpyStepper(copy.deepcopy(self.optimizer), self._dtype.name, self._sign)

    def state_eps(self) -> float:
        return coarsest_eps(leaves(self.optimizer))
