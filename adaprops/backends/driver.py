"""Building and querying the optimizer that a spec describes, through its framework."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

import numpy as np

from adaprops.backends.guard import GuardedTrainer
from adaprops.backends.isolation import isolate
from adaprops.backends.requirements import choose_shape
from adaprops.backends.spec import OptimizerSpec, Variant, cache_per_spec
from adaprops.backends.steppers import Stepper
from adaprops.backends.trainer import Group, Trainer
from adaprops.backends.workload import Workload
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.objectives import Objective


def build_trainer(spec: OptimizerSpec, groups: Sequence[Group]) -> Trainer:
    """A fresh optimizer. One vector suits all; SHAPES and GROUPS allow more."""
    return GuardedTrainer(spec, groups, spec.requirements)


def build_stepper(spec: OptimizerSpec, start: Array, objective: Objective) -> Stepper:
    """A fresh optimizer for one start of shape (d,)."""
    return spec.backend.build_stepper(spec, start, objective)


def build_batch_stepper(spec: OptimizerSpec, starts: Array, objective: Objective) -> Stepper | None:
    """A fresh optimizer for starts of shape (n, d), if the rows might be independent.

    Callers compare it with separate runs before use.
    """
    return spec.backend.build_batch_stepper(spec, starts, objective)


def build_workload(
    spec: OptimizerSpec, objective: Objective, start: Array, grads: list[Array]
) -> Workload:
    """These steps, for the benchmarks to time."""
    shape = choose_shape(spec, len(start))
    start, grads = start.reshape(shape), [grad.reshape(shape) for grad in grads]
    workload = Workload(partial(build_trainer, spec), objective, start, grads)
    return spec.backend.adapt_workload(spec, workload)


def get_constructor_options(spec: OptimizerSpec) -> dict[str, Any]:
    """The keywords that `build` binds to `spec.factory`: its options, with choices resolved."""
    return spec.backend.get_constructor_options(spec, spec.requirements)


def get_trainer_options(spec: OptimizerSpec) -> dict[str, Any]:
    """The keywords in `spec.backend.trainer(build, groups, spec.dtype, **keywords)`."""
    return spec.backend.get_trainer_options(spec, spec.requirements)


@cache_per_spec
def list_choices(spec: OptimizerSpec) -> dict[str, tuple[Any, ...]]:
    """Options that the backend consumes itself, each with its values and the default first."""
    return spec.backend.list_choices(spec)


@cache_per_spec
def list_variants(spec: OptimizerSpec) -> list[Variant]:
    """Equivalent ways to run the same update."""
    return spec.backend.list_variants(spec)


def reads_loss(spec: OptimizerSpec) -> bool:
    """Whether a step evaluates the loss elsewhere, which scripted gradients do not determine."""
    return spec.backend.reads_loss(spec)


def needs_hessian(spec: OptimizerSpec) -> bool:
    """Whether a step forms a matrix with a row for each element, whatever its state holds."""
    return spec.backend.needs_hessian(spec)


def get_tracing_variant(spec: OptimizerSpec) -> OptimizerSpec:
    """A spec for measuring coverage. For a JIT-compiled optimizer it traces and updates nothing."""
    return spec.backend.get_tracing_variant(spec)


@cache_per_spec
def apply_schedule(spec: OptimizerSpec, factors: tuple[float, ...]) -> OptimizerSpec | None:
    """With its learning rate times each factor in turn, if its constructor takes a schedule."""
    return spec.backend.apply_schedule(spec, factors)


def measure_eps(spec: OptimizerSpec, run: Callable[[], object]) -> float:
    """The epsilon of the coarsest precision in which `run` is observed to compute."""
    return max(spec.eps, spec.backend.observe_eps(run) or 0.0)


def widen(spec: OptimizerSpec) -> AbstractContextManager[Any]:
    """Inside, casts to a narrower float give float64, where the framework allows that."""
    return spec.backend.widen()


def draw_from_generators(spec: OptimizerSpec) -> list[float]:
    """A number from each global generator, which shows whether anything else drew from it."""
    return spec.backend.draw_from_generators(spec)


def get_environment(spec: OptimizerSpec) -> str | None:
    """The setting that chose its framework's own backend, under which alone its results hold."""
    return spec.backend.get_environment()


@cache_per_spec
def find_last_step(spec: OptimizerSpec, max_steps: int) -> int | None:
    """The step after which its scheduler's schedule ends, if that is within `max_steps`."""
    if "scheduler" not in spec.trainer_options:
        return None
    zero = np.zeros(choose_shape(spec, 4))
    with isolate(spec, 0), suppress(OptimizerError):
        trainer = build_trainer(spec, [Group([zero + 1])])
        for step in range(1, max_steps + 1):
            trainer.step([zero])
            if trainer.ended:
                return step
    return None


@cache_per_spec
def verify_assignment(spec: OptimizerSpec) -> None:
    """The core checks set x before each step. If that were lost, they would blame the optimizer."""
    shape = choose_shape(spec, 2)
    with isolate(spec, 0):
        trainer = build_trainer(spec, [Group([np.ones(shape)])])
        trainer.assign([expected := np.reshape([0.5, -2.0], shape)])
        if not np.array_equal(actual := trainer.values()[0], expected):
            raise OptimizerError(
                f"the adapter is at fault: after {spec.backend.trainer.__name__}.assign() of "
                f"{expected.tolist()}, its values() gives {actual.tolist()}"
            )
