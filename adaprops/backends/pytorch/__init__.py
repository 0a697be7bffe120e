"""PyTorch optimizers, unmodified. Importing this does not import torch."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from importlib import import_module
from typing import Any

from adaprops.backends.capabilities import Capability
from adaprops.backends.choices import get_choice
from adaprops.backends.framework import Ask, Framework, Generator, Setting, require_factory
from adaprops.backends.signatures import get_factory_target, is_base_argument, parameters, required
from adaprops.backends.spec import (
    CPU,
    OptimizerSpec,
    Requirement,
    Requirements,
    Variant,
    cache_per_spec,
)
from adaprops.backends.state import EPS
from adaprops.backends.steppers import Stepper
from adaprops.backends.trainer import Group, Trainer
from adaprops.backends.workload import Workload
from adaprops.base.errors import OptimizerError, unknown
from adaprops.base.protocol import Array
from adaprops.objectives import Objective

CLOSURE = Requirement("a closure", {"closure": True})
GRAPH = Requirement("gradients with a graph", {"create_graph": True})
METRIC = Requirement("a metric for its scheduler", {"metric": True})
GROUPED = Requirement("its parameters in a group", {"grouped": True})
FLOAT32_DEFAULT = Requirement("float32 as the default dtype", {"float32_default": True})
NAMED = Requirement("parameters with names", {"named": True})
PROCESS_GROUP = Requirement("a process group", {"process_group": True})
SPARSE = Requirement("sparse gradients", {"sparse": True}, is_additive=False)
DETACHED = Requirement("parameters that require no gradient", {"detached": True}, is_additive=False)

ITERATOR = Variant(
    "parameters as an iterator", {}, {"iterator": True}, may_reject=False, same_draws=True
)
NAMED_PAIRS = Variant("parameters as named pairs", {}, {"named": True}, same_draws=True)
REUSED_GRADIENTS = Variant(
    "zero_grad(set_to_none=False)", {}, {"reuse_gradients": True}, same_draws=True
)
GRAD_SCALER = Variant(
    "a GradScaler", {}, {"grad_scaler": True}, same_draws=True, skips_overflow=True
)
INSULATED_BASE = Variant(
    "a base whose own group keys the wrapper cannot change",
    trainer_options={"insulated_base": True},
    same_draws=True,
)
COMPILED = Variant("torch.compile", {}, {"compiled": True}, is_slow=True)

# Requirements that could hide a bug are tried only when the error message has this word.
_HINTS = {
    "sparse": SPARSE,
    "leaf": DETACHED,
    "metric": METRIC,
    "dtype": FLOAT32_DEFAULT,
    "param_names": NAMED,
    "process group": PROCESS_GROUP,
}


class PyTorch(Framework):
    dtypes = tuple(EPS)
    base_module = "torch.optim"
    base_names = ("SGD", "Adam")
    has_devices = True
    kernel_options = ("foreach", "fused", "capturable")
    eager_options = {"compiled": False}  # noqa: RUF012
    library_modules = ("torch.",)
    optimizer_modules = ("torch.optim.",)
    compiler_modules = ("torch._dynamo.convert_frame", "torch._inductor.compile_fx")
    generators = (
        *Framework.generators,
        Generator("torch:manual_seed", "torch:get_rng_state", "torch:set_rng_state"),
    )
    method_descriptions = {  # noqa: RUF012
        "step_by_closure": "step()",
        "save": "saving state_dict()",
        "load": "load_state_dict()",
        "import_state": "load_state_dict()",
        "save_and_read": "torch.save and torch.load of optimizer.state_dict()",
        "add_group": "add_param_group()",
        "fork": "copying the optimizer",
    }

    @cached_property
    def trainer(self) -> type[Trainer]:  # type: ignore[override]
        from adaprops.backends.pytorch.trainer import TorchTrainer

        return TorchTrainer

    def detects(self, factory: Any, ask: Ask) -> bool:
        takes_params = "torch" in sys.modules and required(factory)[:1] == ["params"]
        return takes_params or _is_class(get_factory_target(factory))

    def discovers(self, name: str, member: Any, ask: Ask) -> bool:
        if not _is_class(member) or inspect.isabstract(member) or "defaults" in required(member):
            return False
        bases = (base for base in member.__mro__ if base.__module__ != "torch.optim.optimizer")
        return any("step" in vars(base) for base in bases)

    def make_spec(
        self,
        factory: Any,
        dtype: str,
        scheduler: Callable[[Any], Any] | None = None,
        device: Any = None,
    ) -> OptimizerSpec:
        import_module(f"{__name__}.host")
        example = "lambda params: SGD(params, lr=0.1)"
        require_factory(factory, f"its class, or a function such as {example}")
        options: dict[str, Any] = {}
        if device is not None and (name := self.resolve_device(device)) != CPU:
            options["device"] = name
        if scheduler is not None:
            require_factory(scheduler, "a function such as lambda optimizer: StepLR(optimizer, 10)")
            options["scheduler"] = scheduler
        return OptimizerSpec(self, self.completed(factory), dtype, trainer_options=options)

    def resolve_device(self, device: Any) -> str:
        from adaprops.backends.pytorch.host import validate_device

        return validate_device(device)

    def supplied(self, factory: Any) -> list[str]:
        known = parameters(factory)
        return ["params", "model", *list(known)[:1], *_list_parameter_arguments(known)]

    def base_optimizer(self) -> Any:
        return sys.modules["torch.optim"].SGD

    def completed(self, factory: Any, skipped: int = 0) -> Any:
        """A class's positional arguments are taken to follow `params`."""
        return super().completed(factory, skipped=int(_is_class(get_factory_target(factory))))

    def before_fork(self) -> None:
        if f"{__name__}.host" in sys.modules:
            import_module("torch._dynamo")  # it takes a second, at the first optimizer

    def get_capabilities(self, spec: OptimizerSpec) -> Capability:
        capabilities = super().get_capabilities(spec) | Capability.LAYOUTS
        if "model" in spec.required and "params" not in spec.required:
            capabilities &= ~(Capability.GROUPS | Capability.GAPS)
        if "scheduler" in spec.trainer_options:
            capabilities &= ~(Capability.RATE | Capability.HYPERPARAMETERS)
        return capabilities

    def infer_requirements(self, spec: OptimizerSpec, error: BaseException) -> list[Requirement]:
        text = str(error)
        keys = [make_key_requirement(key) for key in _infer_group_keys(spec, error)]
        hinted = [requirement for word, requirement in _HINTS.items() if word in text.lower()]
        return [*hinted, *keys, CLOSURE, GRAPH, GROUPED]

    def get_constructor_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        keys = _list_group_keys(requirements)
        options = super().get_constructor_options(spec, requirements)
        return {k: v for k, v in options.items() if k in spec.parameters or k not in keys}

    def get_trainer_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        options = super().get_trainer_options(spec, requirements)
        if keys := _list_group_keys(requirements):
            chosen = {k: v for k, v in spec.options.items() if k not in spec.parameters}
            options["group_keys"] = {key: chosen.get(key, True) for key in keys}
        return options | _get_construction_options(spec)

    def construct_trainer(
        self, spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
    ) -> Trainer:
        from adaprops.backends.pytorch.cloning import clone_arguments

        factory = partial(spec.factory, **self.get_constructor_options(spec, requirements))

        def build(*args: Any, **kwargs: Any) -> Any:
            optimizer = factory(*args, **(clone_arguments(factory.keywords) | kwargs))
            if not callable(getattr(optimizer, "step", None)):
                kind = type(optimizer).__name__
                raise OptimizerError(f"the factory returned a {kind}, which has no step()")
            return optimizer

        trainer_class: Callable[..., Trainer] = self.trainer
        options = self.get_trainer_options(spec, requirements)
        return trainer_class(build, groups, spec.dtype, **options)

    def isolate_run(self, spec: OptimizerSpec, seed: int) -> AbstractContextManager[Any]:
        from adaprops.backends.pytorch.host import isolate_torch

        options = spec.trainer_options
        return isolate_torch(
            seed,
            cuda=spec.device.startswith("cuda"),
            float64=spec.dtype == "float64",
            # Code that compiles itself would do so for every shape, and hide its lines.
            stance="default" if options.get("compiled") else "force_eager",
        )

    def list_global_settings(self, spec: OptimizerSpec) -> list[Setting]:
        if spec.dtype != "float64":
            return []
        return [Setting("torch:set_default_dtype", (self.get_dtype("float64"),))]

    def build_batch_stepper(
        self, spec: OptimizerSpec, starts: Array, objective: Objective
    ) -> Stepper | None:
        if METRIC in spec.requirements:
            return None
        return super().build_batch_stepper(spec, starts, objective)

    def optimize_stepper(self, stepper: Stepper) -> Stepper:
        from adaprops.backends.pytorch.stepper import optimize_stepper

        return optimize_stepper(stepper)

    def adapt_workload(self, spec: OptimizerSpec, workload: Workload) -> Workload:
        from adaprops.backends.pytorch.host import TensorWorkload

        return TensorWorkload(**vars(workload))

    def list_choices(self, spec: OptimizerSpec) -> dict[str, tuple[Any, ...]]:
        keys = _list_group_keys(spec.requirements)
        found = super().list_choices(spec)
        if len(names := _list_parameter_arguments(spec.parameters)) > 1:
            found["parameter_list"] = (*names, "split")
        return found | {key: (True, False) for key in keys if key not in spec.parameters}

    def list_variants(self, spec: OptimizerSpec) -> list[Variant]:
        kernels: list[str] = [name for name in ("foreach", "fused") if name in spec.arguments]
        loop = dict.fromkeys(kernels, False)
        variants = [Variant(f"{name}=True", loop | {name: True}) for name in kernels]
        if kernels:
            variants.append(Variant(", ".join(f"{name}=False" for name in kernels), loop))
        variants += super().list_variants(spec)
        options, requirements = self.get_trainer_options(spec, spec.requirements), spec.requirements
        if options.get("takes_params", True):
            variants.append(ITERATOR)
            if NAMED not in requirements and "parameter_lists" not in options:
                variants.append(NAMED_PAIRS)
        if not requirements & {GRAPH, SPARSE}:
            variants.append(REUSED_GRADIENTS)
        if not requirements & {CLOSURE, GRAPH, SPARSE} and spec.dtype in ("float64", "float32"):
            variants.append(GRAD_SCALER)
        if self.list_base_arguments(spec):
            variants.append(INSULATED_BASE)
        return [*variants, COMPILED]

    def reads_loss(self, spec: OptimizerSpec) -> bool:
        return bool(spec.requirements & {CLOSURE, GRAPH})

    def observe_eps(self, run: Callable[[], object]) -> float:
        from adaprops.backends.pytorch.precision import Observed

        with Observed() as observed:
            run()
        return float(observed.eps)

    def widen(self) -> AbstractContextManager[Any]:
        from adaprops.backends.pytorch.precision import Widened

        return Widened()

    def draw_from_generators(self, spec: OptimizerSpec) -> list[float]:
        devices = CPU, spec.device
        draws = (float(sys.modules["torch"].rand((), device=device)) for device in devices)
        return [*super().draw_from_generators(spec), *draws]

    def get_dtype(self, name: str) -> Any:
        return getattr(sys.modules["torch"], name)


def make_key_requirement(key: str) -> Requirement:
    """Every parameter group must set `key`."""
    return Requirement(key, {"group_keys": {key: True}})


@cache_per_spec
def _get_construction_options(spec: OptimizerSpec) -> dict[str, Any]:
    """The trainer options that say through which arguments the constructor takes what."""
    first = next(iter(spec.parameters), "params")
    is_class = isinstance(get_factory_target(spec.factory), type)
    options = spec.backend.get_base_options(spec)
    if is_class and is_base_argument(first):
        base = options.get("base", spec.arguments.get(first))  # the user may have named a class
        options |= {"wraps_instance": True, "base_arguments": (first,), "base": base}
    elif shares := _share_parameters(spec):
        options["parameter_lists"] = shares
    elif is_class and "model" in spec.required:
        options |= {"takes_model": True, "takes_params": "params" in spec.required}
    return options


def _infer_group_keys(spec: OptimizerSpec, error: BaseException) -> list[str]:
    """The boolean key that `error` may be demanding of every group."""
    line = traceback.extract_tb(error.__traceback__)[-1].line or "" if error.__traceback__ else ""
    keys: list[str] = re.findall(r"`(\w+)`", str(error))
    if isinstance(error, AssertionError):
        keys += re.findall(r"""["'](\w+)["'] in \w""", line)
    elif isinstance(error, ValueError) and "group" in str(error):
        keys += re.findall(r"""["'](\w+)["']""", str(error))
    elif isinstance(error, KeyError) and len(error.args) == 1:
        # A missing number is a bug, and so is an argument that never reached the defaults.
        key = str(error.args[0])
        is_tested = re.search(
            rf"""(if|not) \w+\[["']{re.escape(key)}["']\](:| else| and| or)""", line
        )
        is_flag = is_tested or re.match("(use|is|has|with)_", key)
        keys += [key] if is_flag and key not in spec.parameters else []
    return keys[:1]


def _list_parameter_arguments(known: Mapping[str, inspect.Parameter]) -> list[str]:
    """The arguments that take a list of parameters: the required ones first, and `params` first."""
    names = [
        name
        for name, parameter in known.items()
        if re.fullmatch(r"(\w+_)?(params|parameters)", name)
        and not re.match("(n|num|max|min|total|hyper|named)_", name)
        and (parameter.default is None or parameter.default is parameter.empty)
        and not re.search(r"\b(bool|int|float)\b", str(parameter.annotation).partition("[")[0])
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    return sorted(names, key=lambda name: (known[name].default is None, name != "params"))


def _share_parameters(spec: OptimizerSpec) -> dict[str, slice] | None:
    """Each list's share of the parameters, or None if they all go to the first argument alone."""
    names = _list_parameter_arguments(spec.parameters)
    if len(names) < 2:
        return None
    chosen = get_choice(spec, "parameter_list") or names[0]
    shares = {name: slice(0) for name in names if name in spec.required or name == "params"}
    if chosen == "split":
        return shares | {names[0]: slice(1, None), names[1]: slice(1)}
    if chosen not in names:
        raise unknown("parameter_list", chosen, [*names, "split"])
    shares[chosen] = slice(None)
    is_plain = len(shares) == 1 and chosen == next(iter(spec.parameters))
    return None if is_plain else shares


def _list_group_keys(requirements: Requirements) -> list[str]:
    keys = (key for each in requirements for key in each.trainer_options.get("group_keys", ()))
    return sorted(keys, reverse=True)


def _is_class(thing: Any) -> bool:
    optim = sys.modules.get("torch.optim")
    return optim is not None and isinstance(thing, type) and issubclass(thing, optim.Optimizer)


PYTORCH = PyTorch()
