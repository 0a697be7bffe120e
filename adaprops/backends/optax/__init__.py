"""optax gradient transformations, unmodified."""

import gc
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from adaprops.backends.choices import get_choice, resolve_base
from adaprops.backends.driver import build_trainer
from adaprops.backends.framework import DEFAULT_RATE, Ask, Framework, Setting, require_factory
from adaprops.backends.isolation import isolate, isolated
from adaprops.backends.optax.detection import (
    is_transformation,
    is_wrapper_class,
    returns_transformation,
)
from adaprops.backends.requirements import choose_shapes
from adaprops.backends.signatures import LR_NAMES, get_factory_target, parameters, required
from adaprops.backends.spec import OptimizerSpec, Requirement, Requirements, Variant
from adaprops.backends.state import EPS
from adaprops.backends.steppers import FlatStepper, PaddedStepper, Stepper, pad_rows
from adaprops.backends.trainer import Group, Trainer
from adaprops.backends.workload import Workload
from adaprops.base.containment import attempted
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.protocol import Array
from adaprops.base.scripting import build_with_recipe
from adaprops.objectives import Objective

VALUE = Requirement("the loss", {"value": True})
VALUE_FN = Requirement("the loss, its gradient and the objective", {"value_fn": True})
OBJ_FN = Requirement("the objective", {"obj_fn": True})
LOOKAHEAD = Requirement("fast and slow parameters", {"lookahead": True})
EAGER = Requirement("concrete values", {"eager": True}, is_additive=False)


class Optax(Framework):
    dtypes = tuple(EPS)
    compiles = True
    base_module = "optax"
    base_names = ("sgd", "adam")
    has_devices = True
    eager_options = {"eager": True}  # noqa: RUF012
    library_modules = ("jax.",)
    compiler_modules = ("jax._src.compiler", "jax._src.interpreters.mlir")
    method_descriptions = {  # noqa: RUF012
        "step": "update()",
        "save": "pickling the state",
        "load": "unpickling the state",
    }

    @cached_property
    def trainer(self) -> type[Trainer]:  # type: ignore[override]
        from adaprops.backends.optax.trainer import OptaxTrainer

        return OptaxTrainer

    def detects(self, factory: Any, ask: Ask) -> bool:
        target = get_factory_target(factory)
        if is_transformation(factory) or returns_transformation(target) or is_wrapper_class(target):
            return True
        names = getattr(getattr(target, "__code__", None), "co_names", ())
        function = callable(factory) and not isinstance(target, type)
        may_give = function and ("optax" in sys.modules or "optax" in names)
        return (
            may_give
            and set(required(factory)) <= set(LR_NAMES)
            and bool(ask(_returns_optimizer, factory))
        )

    def discovers(self, name: str, member: Any, ask: Ask) -> bool:
        if not is_transformation(member):
            # By optax's convention, scale_by_* is a part of an optimizer even if it takes a rate.
            if not returns_transformation(member) or name.startswith("scale_by_"):
                return False
            if any(arg.endswith((*LR_NAMES, "optimizer")) for arg in parameters(member)):
                return True
        # One that hangs is kept, for the verdict `error`.
        return not required(member) and ask(_descends, member) is not False

    def make_spec(self, factory: Any, dtype: str, params: Any = None) -> OptimizerSpec:
        from adaprops.backends.optax.trees import make_labels

        if not is_transformation(factory):
            require_factory(factory, "a GradientTransformation, or a function that returns one")
        options = {} if (labels := make_labels(params)) is None else {"labels": labels}
        return OptimizerSpec(self, self.completed(factory), dtype, trainer_options=options)

    def base_optimizer(self) -> Any:
        return _get_default_base()

    def before_timing(self) -> None:
        if jax := sys.modules.get("jax"):
            # Handing each step to another thread costs more than the step, far more under load.
            jax.config.update("jax_cpu_enable_async_dispatch", False)

    def infer_requirements(self, spec: OptimizerSpec, error: BaseException) -> list[Requirement]:
        from adaprops.backends.optax.trees import LAYER, infer_trees

        lookahead = [LOOKAHEAD] if re.search(r"attribute '?(fast|slow)", str(error)) else []
        return [*lookahead, *infer_trees(error), VALUE, VALUE_FN, OBJ_FN, LAYER, EAGER]

    def get_constructor_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        options = super().get_constructor_options(spec, requirements)
        if get_choice(spec, "base"):
            base = build_with_recipe(resolve_base(spec), learning_rate=DEFAULT_RATE)
            options |= dict.fromkeys(self.list_base_arguments(spec), base)
        return options

    def get_trainer_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        from adaprops.backends.optax.trees import get_tree_options

        options = super().get_trainer_options(spec, requirements)
        if "mask_form" in options:
            options["mask_arguments"] = _list_mask_arguments(spec)
        return options | get_tree_options(spec, requirements)

    def construct_trainer(
        self, spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
    ) -> Trainer:
        from adaprops.backends.optax.compilation import construct_trainer

        if spec.is_complex and requirements & {VALUE_FN, OBJ_FN}:
            raise Undefined("it differentiates the objective, and ours take only real parameters")
        return construct_trainer(spec, groups, requirements)

    def isolate_run(self, spec: OptimizerSpec, seed: int) -> AbstractContextManager[Any]:
        from adaprops.backends.jax_settings import x64

        return x64(spec.dtype == "float64", spec.device)

    def resolve_device(self, device: str) -> str:
        from adaprops.backends.jax_settings import find_device

        find_device(device)
        return device

    def list_global_settings(self, spec: OptimizerSpec) -> list[Setting]:
        if spec.dtype != "float64":
            return []
        return [Setting("jax:config.update", ("jax_enable_x64", True))]

    def build_batch_stepper(
        self, spec: OptimizerSpec, starts: Array, objective: Objective
    ) -> Stepper | None:
        if spec.is_complex or spec.requirements & {VALUE, VALUE_FN, OBJ_FN, EAGER}:
            return None
        rows, shapes = (
            pad_rows(len(starts)),
            choose_shapes(spec, objective.shapes or starts.shape[1]),
        )
        if len(shapes) > 1:
            return None
        shape = (len(rows), *shapes[0])
        batched = spec.with_trainer_options({"vmap": True})
        try:
            trainer = build_trainer(batched, [Group([starts[rows].reshape(shape)])])
        except OptimizerError:
            return None
        return PaddedStepper(FlatStepper(trainer, (shape,), objective), rows)

    def adapt_workload(self, spec: OptimizerSpec, workload: Workload) -> Workload:
        from adaprops.backends.optax.compilation import OptaxWorkload

        return OptaxWorkload(workload, spec.dtype)

    def list_choices(self, spec: OptimizerSpec) -> dict[str, tuple[Any, ...]]:
        from adaprops.backends.optax.trees import list_leaf_kinds

        kinds = list_leaf_kinds(spec, spec.requirements)
        return super().list_choices(spec) | ({"leaf": kinds} if kinds else {})

    def list_variants(self, spec: OptimizerSpec) -> list[Variant]:
        if EAGER in spec.requirements:
            other = Variant("jitted", trainer_options={"eager": False})
        else:  # outside jit, a loop often has `float(loss)` at hand
            other = Variant("eager", trainer_options={"eager": True, "python_loss": True})
        forms: dict[str, dict[str, Any]] = {}
        if "labels" not in self.get_trainer_options(spec, spec.requirements):
            forms["a nested parameter tree"] = {"nested": True}
            for form in ("prefix", "tree", "callable") if _list_mask_arguments(spec) else ():
                forms[f"a {form} mask that selects all"] = {"nested": True, "mask_form": form}
        others = (  # each would otherwise be compiled anew for every set of options
            Variant(f"{label}, without jit", {}, form | {"eager": True}, may_reject=False)
            for label, form in forms.items()
        )
        return [other, *others, *super().list_variants(spec)]

    def reads_loss(self, spec: OptimizerSpec) -> bool:
        return bool(spec.requirements & {VALUE_FN, OBJ_FN})

    def needs_hessian(self, spec: OptimizerSpec) -> bool:
        return OBJ_FN in spec.requirements

    def get_tracing_variant(self, spec: OptimizerSpec) -> OptimizerSpec:
        return spec if EAGER in spec.requirements else spec.with_trainer_options({"traced": True})

    def apply_schedule(
        self, spec: OptimizerSpec, factors: tuple[float, ...]
    ) -> OptimizerSpec | None:
        from adaprops.backends.optax.trainer import StepSchedule

        lr, parameter = spec.arguments.get("learning_rate"), spec.parameters.get("learning_rate")
        if not isinstance(lr, float) or not re.search("Schedule|Callable", str(parameter)):
            return None
        return spec.with_arguments({"learning_rate": StepSchedule(lr, factors)})

    def get_dtype(self, name: str) -> Any:
        return getattr(sys.modules["jax"].numpy, name)

    def release_memory(self) -> None:
        gc.collect()  # compiled code lies in cycles, and the collector cannot see how large it is


OPTAX = Optax()


def _get_default_base() -> Any:
    """One object, so that it can be told from a base that the user gave."""
    return build_with_recipe(import_module("optax").sgd, learning_rate=DEFAULT_RATE)


def _list_mask_arguments(spec: OptimizerSpec) -> tuple[str, ...]:
    """The masks that select every leaf now. An argument annotated `bool` is a flag."""
    return tuple(
        name
        for name, parameter in spec.parameters.items()
        if name.endswith("mask") and not re.search("fr[eo]+z|exclu|skip", name)
        if parameter.annotation not in (bool, "bool")
        if spec.arguments.get(name, False) is None or spec.arguments.get(name) is True
    )


def _returns_optimizer(factory: Any) -> bool:
    # A factory that raises gets the verdict `error` later, with its traceback.
    with isolated(0), attempted():
        return is_transformation(OPTAX.completed(factory)())
    return False


def _descends(factory: Any) -> bool:
    """An optimizer turns the gradient round. A plain transformation, such as a clip, does not."""
    spec = OPTAX.make_spec(factory, "float64")
    with isolate(spec, 0), attempted():
        trainer = build_trainer(spec, [Group([np.ones(2)])])
        for _ in range(3):
            trainer.step([np.ones(2)])
        return bool((trainer.values()[0] < 1).all())
    # One that raises is kept for the verdict `error`, unless it only lacked parts, as chain() does.
    return not any(p.kind is p.VAR_POSITIONAL for p in parameters(factory).values())
