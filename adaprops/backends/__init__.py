"""Each framework's optimizers as OptimizerSpecs. A framework is imported only when it is used."""

import operator
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from adaprops.backends.capabilities import Capability
from adaprops.backends.driver import (
    apply_schedule,
    build_batch_stepper,
    build_stepper,
    build_trainer,
    build_workload,
    draw_from_generators,
    find_last_step,
    get_constructor_options,
    get_environment,
    get_tracing_variant,
    get_trainer_options,
    list_choices,
    list_variants,
    measure_eps,
    needs_hessian,
    reads_loss,
    widen,
)
from adaprops.backends.features import Features
from adaprops.backends.framework import Ask, Framework
from adaprops.backends.isolation import isolate
from adaprops.backends.keras import KERAS
from adaprops.backends.mlx import MLX
from adaprops.backends.numpy import NUMPY
from adaprops.backends.optax import OPTAX
from adaprops.backends.plugins import registered
from adaprops.backends.pytorch import PYTORCH
from adaprops.backends.requirements import accepts_shapes, choose_shape, choose_shapes
from adaprops.backends.spec import OptimizerSpec, Variant, cache_per_spec, clear_cache
from adaprops.backends.state import EPS, dtype_name
from adaprops.backends.steppers import Stepper
from adaprops.backends.trainer import Group, Sparse, Trainer
from adaprops.base.errors import UsageError

__all__ = [
    "EPS",
    "Capability",
    "Features",
    "Framework",
    "Group",
    "OptimizerSpec",
    "Sparse",
    "Stepper",
    "Trainer",
    "Variant",
    "accepts_shapes",
    "apply_schedule",
    "build_batch_stepper",
    "build_stepper",
    "build_trainer",
    "build_workload",
    "cache_per_spec",
    "choose_shape",
    "choose_shapes",
    "clear_cache",
    "draw_from_generators",
    "find_last_step",
    "get_constructor_options",
    "get_environment",
    "get_tracing_variant",
    "get_trainer_options",
    "isolate",
    "list_choices",
    "list_variants",
    "make_spec",
    "measure_eps",
    "needs_hessian",
    "reads_loss",
    "widen",
]

# The last takes whatever is left.
FRAMEWORKS: tuple[Framework, ...] = (KERAS, MLX, PYTORCH, OPTAX, NUMPY)


def frameworks() -> tuple[Framework, ...]:
    """Those that other packages registered, and then ours."""
    return (*registered(), *FRAMEWORKS)


def make_spec(factory: Any, *, dtype: Any = None, ask: Ask = operator.call) -> OptimizerSpec:
    """The OptimizerSpec for anything that users may pass as an optimizer."""
    if isinstance(factory, OptimizerSpec):
        return factory if dtype is None else factory.with_dtype(dtype_name(dtype))
    framework = next(framework for framework in frameworks() if framework.detects(factory, ask))
    return framework.make_spec(factory, framework.dtypes[0] if dtype is None else dtype_name(dtype))


def from_torch(
    build: Callable[..., Any],
    *,
    scheduler: Callable[[Any], Any] | None = None,
    dtype: Any = None,
    device: Any = None,
) -> OptimizerSpec:
    """A PyTorch optimizer, as `build(params)` makes it.

    `scheduler(optimizer)` makes a learning-rate scheduler, which is stepped after every step.
    The parameters have this dtype (float64 by default) and live on this device (the CPU).
    """
    _require_installed("torch")
    return PYTORCH.make_spec(build, dtype_name(dtype), scheduler, device)


def from_optax(transformation: Any, *, dtype: Any = None, params: Any = None) -> OptimizerSpec:
    """An optax GradientTransformation, or a function that returns one and can take options.

    `params` is a pytree like the model's, for a mask that looks up names. Its values are not used.
    """
    _require_installed("optax")
    return OPTAX.make_spec(transformation, dtype_name(dtype), params)


def _require_installed(package: str) -> None:
    if find_spec(package) is None:
        raise UsageError(f'{package} is not installed: pip install "adaprops[{package}]"')
