"""Sharing one transformation and its compiled steps among a spec's trainers, and timing those."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from adaprops.backends.isolation import isolate
from adaprops.backends.jax_settings import buffer_bytes, quick_jit
from adaprops.backends.optax.detection import is_transformation
from adaprops.backends.optax.trainer import OptaxTrainer
from adaprops.backends.spec import OptimizerSpec, Requirements, cache_per_spec
from adaprops.backends.trainer import Group
from adaprops.backends.workload import StepObserver, Workload
from adaprops.base.errors import BuildError, OptimizerError, wrap_optimizer_errors


def construct_trainer(
    spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
) -> OptaxTrainer:
    options = spec.backend.get_trainer_options(spec, requirements)
    build = partial(build_transformation, spec)
    if not options.get("eager"):
        # A mask that is a tree fits only one number of parameters.
        count = len(groups[0].values) if options.get("mask_form") == "tree" else None
        shared = _get_shared(spec, requirements, count)
        build, options["jit"] = partial(_build_once, shared, build), partial(_jit_once, shared)
    try:
        return OptaxTrainer(build, groups, spec.dtype, **options)
    except OptimizerError:
        raise
    except Exception as error:
        raise OptimizerError.wrapping("init()", error) from error


def build_transformation(spec: OptimizerSpec, **arguments: Any) -> Any:
    if is_transformation(spec.factory):
        return spec.factory
    with isolate(spec, 0), wrap_optimizer_errors("building the optimizer", BuildError):
        options = spec.backend.get_constructor_options(spec, frozenset())
        transformation = spec.factory(**options | arguments)
    if not is_transformation(transformation):
        kind = type(transformation).__name__
        raise OptimizerError(f"the factory returned a {kind}, not a GradientTransformation")
    return transformation


@cache_per_spec
def _get_shared(spec: OptimizerSpec, *key: Hashable) -> dict[str, Any]:
    return {}


def _build_once(shared: dict[str, Any], build: Callable[..., Any], /, **arguments: Any) -> Any:
    if "transformation" not in shared:
        shared["transformation"] = build(**arguments)
    return shared["transformation"]


def _jit_once(shared: dict[str, Any], function: Callable[..., Any]) -> Any:
    """The first trainer's method serves all, since it reads nothing in which they differ."""
    if function.__name__ not in shared:
        shared[function.__name__] = quick_jit(function)
    return shared[function.__name__]


class OptaxWorkload(Workload):
    """On arrays that are on the device already."""

    def __init__(self, plain: Workload, dtype: str) -> None:
        super().__init__(**vars(plain))
        guarded: Any = self.build([Group([self.start])])
        self._trainer: OptaxTrainer = guarded.inner
        self._start = [jnp.asarray(self.start, dtype)]
        self._grads = [[jnp.asarray(grad, dtype)] for grad in self.grads]

    def run(self, observe: StepObserver = iter) -> None:
        if self._trainer.needs_loss:  # only the trainer can supply it
            super().run(observe)
            return
        values, state, update = self._start, self._trainer.init(self._start), self._trainer.update
        for grads in observe(self._grads):
            values, state = update(values, grads, state, None)
        values[0].block_until_ready()

    def peak_bytes(self) -> int:
        values = self._start
        arguments = (values, values, self._trainer.init(values), values[0].sum())
        if self._trainer.eager:  # its temporaries go unseen
            held = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(arguments))
            return super().peak_bytes() + held
        return super().peak_bytes() + buffer_bytes(self._trainer.update, *arguments)
