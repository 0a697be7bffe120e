"""From a spec to its trainer's options, with the features that a check asks for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from adaprops.backends.features import Features
from adaprops.backends.isolation import isolate
from adaprops.backends.keras.library import KerasVariable, keras
from adaprops.backends.keras.trainer import make_bases, read_lr
from adaprops.backends.signatures import get_factory_target, takes
from adaprops.backends.spec import OptimizerSpec, cache_per_spec
from adaprops.backends.state import leaves
from adaprops.base.errors import OptimizerError, UnsupportedInputError

_INITIAL_SCALE = 64.0  # small enough that float16 overflows only where a check means it to


def bind_factory(spec: OptimizerSpec) -> Callable[..., Any]:
    factory = partial(spec.factory, **spec.backend.get_constructor_options(spec, frozenset()))
    if spec.trainer_options.get("subclassed"):
        subclass = type("Subclass", (get_factory_target(factory),), {})
        factory = partial(subclass, *factory.args, **factory.keywords)

    def build(**arguments: Any) -> Any:
        if not isinstance(optimizer := factory(**arguments), keras.Optimizer):
            kind = type(optimizer).__name__
            raise OptimizerError(f"the factory returned a {kind}, not a Keras optimizer")
        return optimizer

    return build


@cache_per_spec
def get_build_options(spec: OptimizerSpec) -> dict[str, Any]:
    """A class gets features as arguments, so that its bugs show. A function hides its class."""
    options = spec.backend.get_base_options(spec)
    if (features := spec.trainer_options.get("features")) is not None:
        with isolate(spec, 0):  # so that the first run draws the same numbers as the next
            plain = bind_factory(spec)(**(make_bases(**options) if options else {}))
        options |= _get_feature_options(spec.factory, plain, features)
    return {name: value for name, value in options.items() if value}


def _get_feature_options(factory: Any, plain: Any, features: Features) -> dict[str, Any]:
    unwrap = isinstance(plain, keras.optimizers.LossScaleOptimizer)
    plain = plain.inner_optimizer if unwrap else plain
    changes = {k: v for k, v in _to_arguments(features).items() if v or getattr(plain, k, None)}
    is_class = isinstance(get_factory_target(factory), type) and not unwrap
    arguments = {k: v for k, v in changes.items() if is_class and takes(factory, k)}
    attributes = {name: value for name, value in changes.items() if name not in arguments}
    is_wrapper = any(isinstance(part, keras.Optimizer) for part in leaves(vars(plain), depth=3))
    for name in (name for name, value in attributes.items() if value):
        if is_wrapper or not takes(type(plain), name):
            raise UnsupportedInputError(f"it takes no {name}")
    if features.accumulation and read_lr(plain) is None:
        raise UnsupportedInputError("its schedule counts every gradient, and not every update")
    scaling = (_INITIAL_SCALE, features.growth_steps) if features.growth_steps else None
    return {"arguments": arguments, "unwrap": unwrap, "attributes": attributes, "scaling": scaling}


def _to_arguments(features: Features) -> dict[str, Any]:
    return {
        "gradient_accumulation_steps": features.accumulation,
        "loss_scale_factor": features.loss_scale,
        "clipvalue": features.clip_value,
        "clipnorm": features.clip_norm,
        "global_clipnorm": features.global_clip_norm,
        "use_ema": features.ema is not None,
        "ema_overwrite_frequency": features.ema_period,
    } | ({} if features.ema is None else {"ema_momentum": features.ema})


@cache_per_spec
def get_shared_jit(spec: OptimizerSpec, shapes: tuple[Any, ...]) -> Callable[..., Any]:
    """Optimizers that were built alike share a compiled step, unless it holds their arrays.

    Tracing may change a Python attribute, such as a counter, so those must be equal too.
    """
    import jax

    from adaprops.backends.jax_settings import quick_jit

    compiled: dict[Any, tuple[Any, Any]] = {}  # the function, and the optimizer that it traces

    def get_numbers(optimizer: Any) -> dict[str, float]:
        return {name: one for name, one in vars(optimizer).items() if type(one) in (int, float)}

    def jit(step: partial[Any]) -> Any:
        optimizer, key = step.args[0], step.keywords.get("config")
        if key in compiled and get_numbers(compiled[key][1]) == get_numbers(optimizer):
            return compiled[key][0]
        function, parts = quick_jit(step), list(leaves(optimizer))
        variables = {id(part.value) for part in parts if isinstance(part, KerasVariable)}
        if not any(isinstance(p, jax.Array | np.ndarray) and id(p) not in variables for p in parts):
            compiled[key] = function, optimizer
        return function

    return jit
