"""A NumPy optimizer, driven as a training loop drives it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from adaprops.backends.footprint import array_bytes
from adaprops.backends.numpy.shapes import PerParameter
from adaprops.backends.pickling import dumps, loads
from adaprops.backends.state import leaves
from adaprops.backends.trainer import Gradients, Group, Trainer
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes
from adaprops.objectives import Objective


class NumpyTrainer(Trainer):
    converts_arrays = True

    def __init__(
        self,
        build: Callable[[], Any],
        groups: Sequence[Group],
        dtype: str,
        *,
        negate_gradients: bool = False,
        shapes: Shapes | None = None,  # of the parameters that its one vector holds
    ) -> None:
        self.dtype = dtype
        self.negate_gradients = negate_gradients
        self.optimizer = build() if shapes is None else PerParameter(build, shapes)
        self.x: Array = groups[0].values[0].astype(dtype)

    def values(self) -> list[Array]:
        return [self.x.copy()]

    def assign(self, values: Sequence[Array]) -> None:
        self.x = values[0].astype(self.dtype)

    def step(self, grads: Gradients, objective: Objective | None = None) -> None:
        self.given_grad = grads[0]
        if self.negate_gradients:
            self.given_grad = -self.given_grad
        self.grad = self.given_grad.astype(self.dtype)
        self.x = np.array(self.optimizer.step(self.x.astype(self.dtype), self.grad))

    def save(self) -> Any:
        return dumps(self.optimizer)

    def load(self, checkpoint: Any) -> None:
        self.optimizer = loads(checkpoint)

    def lent_gradients(self) -> list[tuple[Array, Array]]:
        return [(self.given_grad.astype(self.dtype), self.grad)]

    def overwrite_gradients(self, value: float) -> None:
        self.grad.fill(value)

    def state(self) -> Iterable[Any]:
        return leaves(self.optimizer)

    def state_bytes(self) -> int:
        return array_bytes(self.optimizer)

    def staged(self, grads: Gradients) -> Callable[[], object]:
        grad = grads[0].astype(self.dtype)
        return lambda: setattr(self, "x", self.optimizer.step(self.x, grad))
