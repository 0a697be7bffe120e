"""Optimizers that follow the protocol themselves, on NumPy arrays."""

import inspect
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from adaprops.backends.capabilities import Capability
from adaprops.backends.framework import Ask, Framework, require_factory
from adaprops.backends.isolation import isolate
from adaprops.backends.numpy.shapes import PerParameter, is_written_for_matrices, runs_on
from adaprops.backends.numpy.stepper import NumpyStepper
from adaprops.backends.numpy.trainer import NumpyTrainer
from adaprops.backends.requirements import MATRIX, choose_shapes
from adaprops.backends.signatures import get_factory_target, required
from adaprops.backends.spec import OptimizerSpec, Requirements
from adaprops.backends.trainer import Group, Trainer
from adaprops.backends.workload import StepObserver, Workload
from adaprops.base.errors import BuildError, OptimizerError, wrap_optimizer_errors
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes
from adaprops.objectives import Objective, bowl


class Numpy(Framework):
    trainer = NumpyTrainer
    dtypes = ("float64", "float32", "float16")
    compiler_modules = ("numba.core.compiler",)
    library_modules = ("numpy.", "scipy.", "adaprops.")
    optimizer_modules = ("adaprops.optimizers.",)
    method_descriptions = {"save": "pickling the optimizer", "load": "unpickling the optimizer"}  # noqa: RUF012

    def detects(self, factory: Any, ask: Ask) -> bool:
        return True

    def discovers(self, name: str, member: Any, ask: Ask) -> bool:
        if not inspect.isclass(member) or getattr(member, "_is_protocol", False):
            return False
        step = getattr(member, "step", None)
        fits = inspect.isfunction(step) and len(required(step)) == 3
        return fits and not inspect.isabstract(member)

    def make_spec(self, factory: Any, dtype: str) -> OptimizerSpec:
        require_factory(factory, "its class, or a function that returns a fresh one")
        return OptimizerSpec(self, self.completed(factory), dtype)

    def supplied(self, factory: Any) -> list[str]:
        return ["objective"]

    def get_capabilities(self, spec: OptimizerSpec) -> Capability:
        capabilities = super().get_capabilities(spec) & ~Capability.SHAPES
        if getattr(get_factory_target(spec.factory), "batched", False) is True:
            capabilities |= Capability.BATCHES | Capability.IMPLEMENTATIONS
        return capabilities

    def find_requirements(self, spec: OptimizerSpec) -> Requirements:
        """MATRIX, if it rejects a vector and takes a matrix."""
        build = partial(_build_optimizer, spec, None)
        with isolate(spec, 0):
            is_flat = _get_declaration(spec) is False or runs_on(build, (2,))
            return frozenset([] if is_flat or not runs_on(build, (2, 3)) else [MATRIX])

    def accepts_shapes(self, spec: OptimizerSpec) -> bool:
        if (declared := _get_declaration(spec)) is not None:
            return declared
        with isolate(spec, 0):
            build = partial(_build_optimizer, spec, None)
            return MATRIX in spec.requirements or is_written_for_matrices(build)

    def construct_trainer(
        self, spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
    ) -> Trainer:
        objective = bowl(groups[0].values[0].shape[-1]) if "objective" in spec.parameters else None
        build = partial(_build_optimizer, spec, objective)
        options = self.get_trainer_options(spec, requirements)
        return NumpyTrainer(build, groups, spec.dtype, **options)

    def build_stepper(
        self, spec: OptimizerSpec, start: Array, objective: Objective
    ) -> NumpyStepper:
        shapes = choose_shapes(spec, objective.shapes or start.shape[-1])
        if shapes == (start.shape[-1:],):
            return NumpyStepper(_build_optimizer(spec, objective), spec.dtype, spec.sign)
        return NumpyStepper(_build_per_parameter(spec, shapes), spec.dtype, spec.sign)

    def build_batch_stepper(
        self, spec: OptimizerSpec, starts: Array, objective: Objective
    ) -> NumpyStepper | None:
        stepper = self.build_stepper(spec, starts, objective)
        return stepper if getattr(stepper.optimizer, "batched", False) is True else None

    def adapt_workload(self, spec: OptimizerSpec, workload: Workload) -> Workload:
        return _Workload(**vars(workload), spec=spec)

    def describe_unsupported_dtype(self, dtype: str) -> str:
        if dtype == "bfloat16":
            return "NumPy has no bfloat16: use float16 for a NumPy optimizer"
        return f"step(x, grad) takes real arrays: {dtype} is for PyTorch and optax"


NUMPY = Numpy()


def describe_missing_argument(spec: OptimizerSpec, options: Collection[str]) -> str:
    """Advice for a NumPy optimizer with a required argument that `options` does not name."""
    missing = [name for name in spec.required if name not in ("objective", *options)]
    if spec.backend is not NUMPY or not missing:
        return ""
    return (
        f"nothing fills in {missing[0]}: give it a value or, if it stands for PyTorch's "
        "parameters, pass adaprops.from_torch(factory)"
    )


def _get_declaration(spec: OptimizerSpec) -> bool | None:
    """Whether it takes shapes, if its class or its signature says so."""
    target = get_factory_target(spec.factory)
    if getattr(target, "batched", False) is True or "objective" in spec.parameters:
        return False  # a batch's rows and an objective's points are flat vectors
    declared = getattr(target, "takes_shapes", None)
    return declared if isinstance(declared, bool) else None


def _build_per_parameter(spec: OptimizerSpec, shapes: Shapes) -> PerParameter:
    return PerParameter(partial(_build_optimizer, spec, None), shapes)


def _build_optimizer(spec: OptimizerSpec, objective: Objective | None) -> Any:
    extra = {"objective": objective} if "objective" in spec.parameters else {}
    with wrap_optimizer_errors("building the optimizer", BuildError):
        optimizer = spec.factory(**extra, **NUMPY.get_constructor_options(spec, frozenset()))
    if not callable(getattr(optimizer, "step", None)):
        kind = type(optimizer).__name__
        raise OptimizerError(f"the factory returned a {kind}, which has no step(x, grad)")
    return optimizer


@dataclass
class _Workload(Workload):
    spec: OptimizerSpec

    def run(self, observe: StepObserver = iter) -> None:
        dtype = np.dtype(self.spec.dtype)
        step, x = _build_optimizer(self.spec, self.objective).step, self.start.astype(dtype)
        with wrap_optimizer_errors("step()"):
            for grad in observe(self.grads):
                x = step(x, grad.astype(dtype))
