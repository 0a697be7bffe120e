"""An MLX optimizer, driven as a training loop drives it."""

import copy
import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import mlx.core as mx
import numpy as np
from mlx import nn, utils

from adaprops.backends.footprint import array_bytes
from adaprops.backends.state import leaves
from adaprops.backends.trainer import Gradients, Group, StoredTensor, Trainer
from adaprops.base.protocol import Array
from adaprops.base.scripting import opaque
from adaprops.objectives import Objective


class MlxTrainer(Trainer):
    takes_none = True
    saves_hyperparameters = True

    def __init__(
        self,
        build: Callable[..., Any],
        groups: Sequence[Group],
        dtype: str,
        *,
        base_arguments: Sequence[str] = (),  # through which a wrapper takes other optimizers
        base: Any = None,  # their class
        second_base: str | None = None,  # what a second one gets: "first parameter" or none
        filter_argument: str | None = None,  # through which the wrapper is told that
        apply_gradients: bool = False,  # in place of update()
    ) -> None:
        self.apply_gradients = apply_gradients
        self.dtype = getattr(mx, dtype)
        self.names = [f"weight{index}" for index in range(len(groups[0].values))]
        self.model: Any = nn.Module()
        self.assign(groups[0].values)
        arguments: dict[str, Any] = {}
        if base_arguments:
            count = 2 if second_base else 1
            arguments.update({name: make_bases(name, base, count) for name in base_arguments})
        if filter_argument:
            selected = self.names[:1] if second_base == "first parameter" else []
            arguments[filter_argument] = [partial(is_selected, selected)]
        self.optimizer = build(**arguments)
        self.optimizer.init(self.model.trainable_parameters())
        self.initial_lr = self.optimizer.state.get("learning_rate")

    def values(self) -> list[Array]:
        return [to_array(self.model[name]) for name in self.names]

    def assign(self, values: Sequence[Array]) -> None:
        for name, value in zip(self.names, values, strict=True):
            self.model[name] = mx.array(value, self.dtype)

    def dtypes(self) -> list[str]:
        return [str(self.model[name].dtype) for name in self.names]

    def step(self, grads: Gradients, objective: Objective | None = None) -> None:
        self.set_gradients(grads)
        self.call_update()

    def set_gradients(self, grads: Gradients) -> None:
        """As for a frozen layer, a parameter with no gradient is left out of the tree."""
        pairs = zip(self.names, grads, strict=True)
        self.given_grads = {name: grad for name, grad in pairs if grad is not None}
        self.grads = {name: mx.array(grad, self.dtype) for name, grad in self.given_grads.items()}

    def call_update(self) -> None:
        if self.apply_gradients:
            self.model.update(self.optimizer.apply_gradients(dict(self.grads), self.model))
        else:
            self.optimizer.update(self.model, dict(self.grads))
        mx.eval(self.model, self.optimizer.state)

    def lent_gradients(self) -> list[tuple[Array, Array]]:
        """`gradient += ...` changes the caller's array, in MLX as in NumPy."""
        return [
            (to_array(mx.array(given, self.dtype)), to_array(self.grads[name]))
            for name, given in self.given_grads.items()
        ]

    def overwrite_gradients(self, value: float) -> None:
        for grad in self.grads.values():
            grad[...] = value

    def scale_rate(self, factor: float) -> None:
        if self.initial_lr is None or has_schedule(self.optimizer):
            raise NotImplementedError("it has no one rate that can be set")
        self.optimizer.learning_rate = factor * float(self.initial_lr)

    def save(self) -> bytes:
        return save_state(self.optimizer.state)

    def load(self, checkpoint: bytes) -> None:
        self.optimizer.state = load_state(checkpoint)

    def export_state(self) -> Any:
        state: Any = utils.tree_flatten(self.optimizer.state)
        return {
            path: StoredTensor(str(leaf.dtype).rpartition(".")[2], to_array(leaf))
            if isinstance(leaf, mx.array)
            else leaf
            for path, leaf in state
        }

    def import_state(self, state: Any) -> None:
        items = []
        for path, leaf in state.items():
            if isinstance(leaf, StoredTensor):
                leaf = mx.array(leaf.values, getattr(mx, leaf.dtype.replace("bool", "bool_")))
            items.append((path, leaf))
        self.optimizer.state = utils.tree_unflatten(items)

    def get_parameter_state(self, index: int) -> Mapping[str, Array]:
        return read_state(self.optimizer.state, self.names[index])

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.model, twin.optimizer = nn.Module(), copy.deepcopy(self.optimizer)
        for name in self.names:
            twin.model[name] = copy.copy(self.model[name])
        return twin

    def state_bytes(self) -> int:
        return array_bytes(self.optimizer)

    def staged(self, grads: Gradients) -> Callable[[], object]:
        self.set_gradients(grads)
        return self.call_update


@opaque
def save_state(state: Any) -> bytes:
    file: Any = io.BytesIO()
    mx.save_safetensors(file, dict(utils.tree_flatten(state)))
    return bytes(file.getvalue())


@opaque
def load_state(checkpoint: bytes) -> Any:
    file: Any = io.BytesIO(checkpoint)
    file.name = "optimizer.safetensors"
    arrays: Any = mx.load(file)
    return utils.tree_unflatten(list(arrays.items()))


@opaque
def read_state(state: Any, name: str) -> dict[str, Array]:
    leaves: Any = utils.tree_flatten(state)
    return {path: to_array(mx.array(value)) for path, value in leaves if name in path.split(".")}


@opaque
def is_selected(selected: Sequence[str], path: str, value: Any) -> bool:
    return path in selected


def make_bases(argument: str, base: Any, count: int) -> Any:
    bases = [base(learning_rate=0.01) for _ in range(count)]
    return bases if argument.endswith("s") else bases[0]


@opaque
def has_schedule(optimizer: Any) -> bool:
    return any("learning_rate" in getattr(part, "_schedulers", ()) for part in leaves(optimizer))


def to_array(array: Any) -> Array:
    return np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array)
