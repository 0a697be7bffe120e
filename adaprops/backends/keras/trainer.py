"""A Keras optimizer, stepped as `fit` does it: by `apply`, or by `stateless_apply` under jit."""

import copy
import inspect
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from adaprops.backends.footprint import array_bytes
from adaprops.backends.keras.library import KerasVariable, keras
from adaprops.backends.state import leaves
from adaprops.backends.trainer import Gradients, Group, Trainer
from adaprops.base.protocol import Array
from adaprops.base.scripting import opaque
from adaprops.objectives import Objective


class KerasTrainer(Trainer):
    """Under jit the state is in `arrays` and `slots`, and in the variables only when synced."""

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
        arguments: Mapping[str, Any] | None = None,  # further ones for `build`
        unwrap: bool = False,  # `build` returns a LossScaleOptimizer, which is removed
        attributes: Mapping[str, Any] | None = None,  # set after construction
        scaling: tuple[float, int] | None = None,  # for a LossScaleOptimizer around it
        stateless: bool = False,  # step by an eager `stateless_apply`
        omit_variables: bool = False,  # step by apply(grads)
        apply_gradients: bool = False,  # step by apply_gradients(pairs)
        lazy_build: bool = False,  # the first step builds the optimizer
        jitted: bool = False,  # on JAX
        traced: bool = False,  # with `jitted`: the first step is traced, and none updates anything
        jit: Callable[..., Any] | None = None,  # in place of jax.jit
    ) -> None:
        self.build = build
        self.dtype = dtype
        self.base_arguments = base_arguments
        self.base = base
        self.second_base = second_base
        self.arguments = arguments
        self.unwrap = unwrap
        self.attributes = attributes
        self.scaling = scaling
        self.stateless = stateless
        self.omit_variables = omit_variables
        self.apply_gradients = apply_gradients
        self.jitted = jitted
        self.traced = traced
        self.context: Callable[[], Any] = nullcontext
        if keras.backend.backend() == "torch":
            import torch

            self.context = torch.no_grad
        if keras.backend.backend() == "jax":
            import jax

            self.context = jax.disable_jit  # or lax.cond would be compiled anew at each step
            self.jit = jit or jax.jit
        self.make_optimizer(groups[0].values)
        if not lazy_build:
            self.optimizer.build(self.weights)
        self.initial_lr = read_lr(self.optimizer)
        if jitted:
            self.read_variables()
            self.is_first_step = True
            self.compiled_step = self.jit(partial(apply_stateless, self.optimizer))

    def make_optimizer(self, values: Sequence[Array]) -> None:
        self.weights = [
            keras.Variable(self.to_tensor(value), dtype=self.dtype, name=f"weight{index}")
            for index, value in enumerate(values)
        ]
        arguments: dict[str, Any] = {}
        if self.base_arguments:
            arguments.update(make_bases(self.base_arguments, self.base, self.second_base))
        if self.arguments:
            arguments.update(self.arguments)
        self.optimizer = self.build(**arguments)
        if self.unwrap:
            self.optimizer = self.optimizer.inner_optimizer
        if self.attributes:
            for name, value in self.attributes.items():
                setattr(self.optimizer, name, value)
        if self.scaling:
            self.optimizer = keras.optimizers.LossScaleOptimizer(self.optimizer, *self.scaling)

    def to_tensor(self, array: Array) -> Any:
        return keras.ops.convert_to_tensor(array.copy(), self.dtype)

    def read_variables(self) -> None:
        if self.jitted:
            self.arrays = [np.asarray(variable.value) for variable in self.weights]
            self.slots = read_values(self.optimizer.variables)

    def write_variables(self) -> None:
        if self.jitted:
            assign_values(self.weights, self.arrays)
            assign_values(self.optimizer.variables, self.slots)

    def values(self) -> list[Array]:
        if self.jitted:
            values = [np.asarray(array) for array in self.arrays]
        else:
            values = [to_array(variable.value) for variable in self.weights]
        return values

    def assign(self, values: Sequence[Array]) -> None:
        if self.jitted:
            self.arrays = [value.astype(self.dtype) for value in values]
        else:
            for variable, value in zip(self.weights, values, strict=True):
                variable.assign(value)

    def step(self, grads: Gradients, objective: Objective | None = None) -> None:
        if self.traced:
            self.trace_first_step()
        elif self.jitted:
            grads = [None if grad is None else grad.astype(self.dtype) for grad in grads]
            arrays, self.slots = self.compiled_step(self.slots, grads, self.arrays)
            self.arrays = [np.asarray(array) for array in arrays]
        else:
            with self.context():
                self.set_gradients(grads)
                self.call_apply()

    def trace_first_step(self) -> None:
        import jax

        if self.is_first_step:
            step = partial(apply_stateless, self.optimizer)
            jax.eval_shape(step, self.slots, self.arrays, self.arrays)
        self.is_first_step = False

    def set_gradients(self, grads: Gradients) -> None:
        scale = self.loss_scale()
        self.given_grads = [None if grad is None else np.asarray(scale * grad) for grad in grads]
        self.grads = [None if grad is None else self.to_tensor(grad) for grad in self.given_grads]

    def call_apply(self) -> None:
        if self.stateless:  # as on JAX, an assignment leaves the old value to whoever holds it
            values, slots = self.optimizer.stateless_apply(
                read_values(self.optimizer.variables), list(self.grads), read_values(self.weights)
            )
            assign_values(self.weights, values)
            assign_values(self.optimizer.variables, slots)
        elif self.omit_variables:
            self.optimizer.apply(list(self.grads))
        elif self.apply_gradients:
            self.optimizer.apply_gradients(zip(self.grads, self.weights, strict=True))
        else:
            self.optimizer.apply(list(self.grads), self.weights)

    def loss_scale(self) -> float:
        self.write_variables()
        return float(self.optimizer.scale_loss(1.0))

    def scale_rate(self, factor: float) -> None:
        if self.initial_lr is None:
            raise NotImplementedError("it has no one rate that can be set")
        self.write_variables()
        self.optimizer.learning_rate = factor * self.initial_lr
        self.read_variables()

    def finish(self) -> None:
        self.write_variables()
        self.optimizer.finalize_variable_values(self.weights)
        self.read_variables()

    def save(self) -> Any:
        """What `model.save` keeps: the config as JSON, and a file of weights."""
        if not self.optimizer.built:
            self.optimizer.build(self.weights)
        self.write_variables()
        config = json.dumps(keras.optimizers.serialize(self.optimizer))
        with TemporaryDirectory() as directory:
            path = Path(directory, "optimizer.weights.h5")
            make_model(self.optimizer).save_weights(path)
            weights = path.read_bytes()
        return config, weights, find_custom_objects(self.optimizer, config)

    def load(self, checkpoint: Any) -> None:
        config, weights, custom_objects = checkpoint
        self.write_variables()
        self.optimizer = keras.saving.deserialize_keras_object(
            json.loads(config), custom_objects, safe_mode=False
        )
        self.optimizer.build(self.weights)
        with TemporaryDirectory() as directory:
            path = Path(directory, "optimizer.weights.h5")
            path.write_bytes(weights)
            make_model(self.optimizer).load_weights(path)
        if self.jitted:
            self.read_variables()
            self.compiled_step = self.jit(partial(apply_stateless, self.optimizer, config=config))

    def export_state(self) -> Any:
        """What a file of weights holds for the optimizer."""
        self.write_variables()
        store: dict[str, Any] = {}
        self.optimizer.save_own_variables(store)
        return {
            key: np.array(value, "float32" if value.dtype.name == "bfloat16" else None)
            for key, value in store.items()
        }

    def import_state(self, state: Any) -> None:
        self.optimizer.load_own_variables({key: value.copy() for key, value in state.items()})
        if self.jitted:
            self.read_variables()

    def lent_gradients(self) -> list[tuple[Array, Array]]:
        return [
            (to_array(self.to_tensor(given)), to_array(grad))
            for given, grad in zip(self.given_grads, self.grads, strict=True)
            if given is not None
        ]

    def overwrite_gradients(self, value: float) -> None:
        for grad in self.grads:
            if grad is not None:
                grad.fill_(value)

    def get_parameter_state(self, index: int) -> Mapping[str, Array]:
        self.write_variables()
        return read_state(self.optimizer, f"weight{index}_")

    def fork(self) -> Self:
        twin = copy.copy(self)
        if not self.jitted:
            twin.make_optimizer(self.values())
            if self.optimizer.built:
                twin.optimizer.build(twin.weights)
            assign_values(twin.optimizer.variables, read_values(self.optimizer.variables))
        return twin

    def state(self) -> Iterable[Any]:
        return leaves(self.optimizer, depth=3)

    def state_bytes(self) -> int:
        return array_bytes([variable.value for variable in self.optimizer.variables])

    def staged(self, grads: Gradients) -> Callable[[], object]:
        if not self.jitted:
            self.set_gradients(grads)
            return self.call_apply_in_context
        from adaprops.backends.jax_settings import on_device, training_jit, wait_for

        if isinstance(self.arrays[0], np.ndarray):
            self.arrays, self.slots = on_device((self.arrays, self.slots))
        compiled_step, grads = training_jit(self.compiled_step, 0, 2), on_device(list(grads))

        def step() -> None:
            self.arrays, self.slots = wait_for(compiled_step(self.slots, grads, self.arrays))

        return step

    def call_apply_in_context(self) -> None:
        with self.context():
            self.call_apply()


@opaque
def apply_stateless(
    optimizer: Any, slots: list[Any], grads: list[Any], values: list[Any], config: str = ""
) -> Any:
    """One step as a pure function. `config` tells a restored optimizer from a new one."""
    with keras.StatelessScope(list(zip(optimizer.variables, slots, strict=True))):
        scale = optimizer.scale_loss(keras.ops.ones((), "float32"))
    scaled = [None if grad is None else (scale * grad).astype(grad.dtype) for grad in grads]
    return optimizer.stateless_apply(slots, scaled, values)


@opaque
def read_values(variables: Sequence[Any]) -> list[Any]:
    return [variable.value for variable in variables]


@opaque
def assign_values(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


@opaque
def read_state(optimizer: Any, prefix: str) -> dict[str, Array]:
    return {
        f"{position}/{variable.name}": to_array(variable.value)
        for position, variable in enumerate(optimizer.variables)
        if variable.name.startswith(prefix)
    }


def make_bases(
    base_arguments: Sequence[str], base: Any, second_base: str | None = None
) -> dict[str, Any]:
    bases: dict[str, Any] = {}
    for name in base_arguments:
        bases[name] = base(learning_rate=0.01)
        if name.endswith("map"):
            pattern = "weight0" if second_base == "first parameter" else "no_such_weight"
            others = {pattern: base(learning_rate=0.01)} if second_base else None
            bases[name] = keras.optimizers.OptimizerMap(bases[name], others)
        elif name.endswith("s"):
            bases[name] = [base(learning_rate=0.01) for _ in range(2 if second_base else 1)]
    return bases


@opaque
def make_model(optimizer: Any) -> Any:
    model = keras.Model()
    model.optimizer, model.built = optimizer, True
    return model


@opaque
def find_custom_objects(optimizer: Any, config: str) -> dict[str, Any]:
    """The classes and functions that a user would load `config` with."""
    parts = (part if inspect.isfunction(part) else type(part) for part in leaves(optimizer))
    return {part.__name__: part for part in parts if f'"{part.__name__}"' in config}


def read_lr(optimizer: Any) -> float | None:
    """None unless it is a variable, which can be set."""
    lr: Any = getattr(optimizer, "learning_rate", None)
    return float(lr.value) if isinstance(lr, KerasVariable) else None


def to_array(tensor: Any) -> Array:
    array: Array = keras.ops.convert_to_numpy(tensor)
    return np.array(array, np.float32 if array.dtype.name == "bfloat16" else None)
