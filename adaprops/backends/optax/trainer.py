"""An optax transformation, driven as a training loop drives it."""

import copy
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from adaprops.backends.footprint import array_bytes
from adaprops.backends.jax_settings import call_back, on_device, training_jit, wait_for
from adaprops.backends.loss import Loss
from adaprops.backends.pickling import dumps, loads
from adaprops.backends.state import EPS
from adaprops.backends.trainer import Gradients, Group, Trainer
from adaprops.base.containment import attempted
from adaprops.base.protocol import Array
from adaprops.base.scripting import opaque
from adaprops.objectives import Objective

_NARROW = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


@opaque
class CurrentStep:
    """Compiled code, which trainers share, calls back into the loss of the step in progress."""

    loss: Any = None


@opaque
@dataclass(frozen=True)
class StepSchedule:
    """`learning_rate` times each factor in turn, and then the last for good."""

    learning_rate: float
    factors: tuple[float, ...]

    def __call__(self, count: Any) -> Any:
        index = jnp.minimum(count, len(self.factors) - 1)
        return self.learning_rate * jnp.asarray(self.factors)[index]


class OptaxTrainer(Trainer):
    converts_arrays = True

    def __init__(
        self,
        build: Callable[..., Any],
        groups: Sequence[Group],
        dtype: str,
        *,
        negate_gradients: bool = False,
        value: bool = False,  # update() takes `value`
        value_fn: bool = False,  # update() takes `value`, `grad` and `value_fn`
        obj_fn: bool = False,  # update() takes `obj_fn`
        python_loss: bool = False,  # `value` is a Python float
        lookahead: bool = False,  # parameters are LookaheadParams
        labels: Any = None,  # a tree, whose other leaves are constant and get zero gradients
        leaf_index: int = 0,  # of the parameters in that tree
        nested: bool = False,  # the parameters lie in a dict, a list and tuples
        mask_form: str | None = None,  # "prefix", "tree" or "callable": a mask that selects all
        mask_arguments: Sequence[str] = (),  # that get it
        eager: bool = False,
        vmap: bool = False,  # the leading axis holds independent runs
        traced: bool = False,  # the first step is traced, and no step updates anything
        jit: Callable[..., Any] = jax.jit,
    ) -> None:
        self.dtype = jnp.dtype(dtype)
        self.negate_gradients = negate_gradients
        self.value = value
        self.value_fn = value_fn
        self.obj_fn = obj_fn
        self.needs_loss = value or value_fn or obj_fn
        self.python_loss = python_loss
        self.lookahead = lookahead
        self.labels = labels
        self.leaf_index = leaf_index
        self.eager = eager
        self.nested = nested
        self.assign(groups[0].values)
        if mask_form == "prefix":
            self.transformation = build(**dict.fromkeys(mask_arguments, True))
        elif mask_form == "tree":
            mask = select_all(self.make_tree(self.params, 1.0))
            self.transformation = build(**dict.fromkeys(mask_arguments, mask))
        elif mask_form == "callable":
            self.transformation = build(**dict.fromkeys(mask_arguments, select_all))
        else:
            self.transformation = build()
        self.init: Callable[..., Any]
        self.update: Callable[..., Any]
        if traced:
            self.init = self.trace_first_step
            self.update = lambda values, *rest: (values, None)
        elif eager:  # without disable_jit, lax.cond would be compiled anew at each step
            self.init = jax.disable_jit()(self.init_state)
            self.update = jax.disable_jit()(self.apply_update)
        elif vmap:
            self.init = jit(jax.vmap(self.init_state))
            self.update = jit(jax.vmap(self.apply_update))
        else:
            self.init = jit(self.init_state)
            self.update = jit(self.apply_update)
        self.opt_state = self.init(self.convert_arrays(self.params))

    def convert_arrays(self, arrays: Sequence[Any]) -> list[Any]:
        """jit converts its arguments itself, and more quickly."""
        return [jnp.asarray(array) if self.eager else array for array in arrays]

    def make_tree(self, arrays: list[Any], fill_value: float) -> Any:
        tree: Any = arrays[0]
        if len(arrays) > 1:
            width = len(str(len(arrays) - 1))  # JAX sorts the keys, and p10 would come before p2
            tree = {f"p{index:0{width}}": x for index, x in enumerate(arrays)}
        if self.nested:
            tree = {"layers": [({"weight": x},) for x in arrays]}
        if self.labels is not None:
            leaves, structure = jax.tree.flatten(self.labels)
            leaves = [jnp.full_like(arrays[0], fill_value)] * len(leaves)
            leaves[self.leaf_index] = tree
            tree = jax.tree.unflatten(structure, leaves)
        return tree

    def extract_arrays(self, tree: Any, count: int) -> list[Any]:
        return jax.tree.leaves(tree)[self.leaf_index : self.leaf_index + count]

    def init_state(self, values: list[Any]) -> Any:
        params = self.make_tree(values, 1.0)
        if self.lookahead:  # the slow copy is kept with the state
            state = params, self.transformation.init(optax.LookaheadParams(params, params))
        else:
            state = self.transformation.init(params)
        return state

    def apply_update(self, values: list[Any], grads: list[Any], state: Any, value: Any) -> Any:
        params = self.make_tree(values, 1.0)
        grad = self.make_tree(grads, 0.0)
        extra_args: dict[str, Any] = {}
        if self.value:
            extra_args.update(value=value)
        if self.value_fn:
            extra_args.update(value=value, grad=grad, value_fn=self.make_loss_fn(len(values)))
        if self.obj_fn:
            extra_args.update(obj_fn=self.make_loss_fn(len(values)))
        if self.lookahead:
            params, state = optax.LookaheadParams(params, state[0]), state[1]
        updates, state = self.transformation.update(grad, state, params, **extra_args)
        params = optax.apply_updates(params, updates)
        if self.lookahead:
            params, state = params.fast, (params.slow, state)
        return self.extract_arrays(params, len(values)), state

    def make_loss_fn(self, count: int) -> Callable[[Any], Any]:
        value = make_jax_loss()
        return lambda params: value(
            jnp.concatenate([x.ravel() for x in self.extract_arrays(params, count)])
        )

    def trace_first_step(self, values: list[Any]) -> None:
        def take_first_step(values: list[Any], value: Any) -> Any:
            return self.apply_update(values, values, self.init_state(values), value)

        with jax.disable_jit():  # or a jitted helper would run its lines only once in a process
            jax.eval_shape(take_first_step, values, np.zeros((), values[0].real.dtype))

    def values(self) -> list[Array]:
        dtype = np.float32 if self.dtype == jnp.bfloat16 else self.dtype
        return [np.array(param, dtype) for param in self.params]

    def assign(self, values: Sequence[Array]) -> None:
        self.params = [np.array(value, self.dtype) for value in values]

    def step(self, grads: Gradients, objective: Objective | None = None) -> None:
        value: Any = None
        if self.needs_loss:
            loss = Loss(self.values(), grads, objective)
            CurrentStep.loss = loss.loss_function
            value = loss.value(loss.start)
            if not self.python_loss:
                value = np.asarray(value, self.dtype).real
        grads = [np.array(grad, self.dtype) for grad in grads]
        if self.negate_gradients:
            grads = [-grad for grad in grads]
        params, grads = self.convert_arrays(self.params), self.convert_arrays(grads)
        params, self.opt_state = self.update(params, grads, self.opt_state, value)
        self.params = [np.asarray(param) for param in params]
        if self.needs_loss:  # the callbacks must be over before the loss is replaced
            wait_for(self.opt_state)

    def save(self) -> Any:
        return dumps(self.opt_state)

    def load(self, checkpoint: Any) -> None:
        self.opt_state = loads(checkpoint)

    def export_state(self) -> Any:
        """Each leaf by its path, as Orbax and Flax store it."""
        pairs = jax.tree.leaves_with_path(self.opt_state)
        return {jax.tree_util.keystr(path): export_leaf(leaf) for path, leaf in pairs}

    def import_state(self, state: Any) -> None:
        self.opt_state = jax.tree.map_with_path(
            lambda path, leaf: import_leaf(state[jax.tree_util.keystr(path)], leaf), self.opt_state
        )

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.opt_state = jax.tree.map(copy_if_mutable, self.opt_state)
        return twin

    def state(self) -> list[Any]:
        return jax.tree.leaves(self.opt_state)

    def working_eps(self) -> float:
        """The trace of a step shows the narrow floats that it computes arrays in."""
        params, names = self.params, []
        with attempted():  # one that branches on values has no trace
            trace = jax.make_jaxpr(self.apply_update)
            text = str(trace(params, params, self.opt_state, params[0].real.sum()))
            names = re.findall(r":(b?f16|f32)\[\d", text)
        return max([self.state_eps(), *(EPS[_NARROW[name]] for name in names)])

    def state_bytes(self) -> int:
        return array_bytes(self.state())

    def staged(self, grads: Gradients) -> Callable[[], object]:
        if self.needs_loss or self.eager:
            return super().staged(grads)
        if isinstance(self.params[0], np.ndarray):
            self.params, self.opt_state = on_device((self.params, self.opt_state))
        update, grads = training_jit(self.update, 0, 2), on_device(list(grads))

        def step() -> None:
            self.params, self.opt_state = wait_for(update(self.params, grads, self.opt_state, None))

        return step


@opaque
def select_all(params: Any) -> Any:
    return jax.tree.map(lambda param: True, params)


@opaque
def make_jax_loss() -> Callable[[Any], Any]:
    """The NumPy loss as a function that JAX can differentiate twice."""
    value = jax.custom_jvp(lambda x: call_loss("value", x, 0))
    grad = jax.custom_jvp(lambda x: call_loss("grad", x, 1))
    value.defjvps(lambda tangent, _, x: grad(x) @ tangent)
    grad.defjvps(lambda tangent, _, x: call_loss("hessian", x, 2) @ tangent)
    return value


def call_loss(method: str, x: Any, rank: int) -> Any:
    """That method of the current loss, whose result has `rank` axes, from compiled code."""

    def evaluate(point: Any) -> Any:
        result = np.asarray(getattr(CurrentStep.loss, method)(np.asarray(point, float)), x.dtype)
        return result * np.eye(len(point), dtype=x.dtype) if result.ndim < rank else result

    return call_back(evaluate, x, x.shape * rank)


def is_random_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def export_leaf(leaf: Any) -> Any:
    if is_random_key(leaf):
        return np.array(jax.random.key_data(leaf))
    if isinstance(leaf, jax.Array):
        return np.array(leaf, np.float32 if leaf.dtype == jnp.bfloat16 else None)
    return leaf


def import_leaf(stored: Any, template: Any) -> Any:
    if is_random_key(template):
        return jax.random.wrap_key_data(stored)
    if isinstance(template, jax.Array):  # `full_like` keeps a weak type, so nothing is recompiled
        return jnp.full_like(template, stored, shape=np.shape(stored))
    return copy_if_mutable(stored)


@opaque
def copy_if_mutable(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
