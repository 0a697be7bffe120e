"""All that the rest of adaprops may ask about a framework. Asking never imports the framework."""

import inspect
import random
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, ClassVar

import numpy as np

from adaprops.backends import choices
from adaprops.backends.capabilities import METHODS, Capability, has_own, offered_by
from adaprops.backends.driver import build_trainer, verify_assignment
from adaprops.backends.isolation import isolate
from adaprops.backends.requirements import MATRIX, choose_shapes, search_requirements
from adaprops.backends.returns import is_subclass, returns
from adaprops.backends.signatures import (
    LR_NAMES,
    by_keyword,
    get_factory_target,
    is_base_argument,
    parameters,
    required,
)
from adaprops.backends.spec import CPU, OptimizerSpec, Requirement, Requirements, Variant
from adaprops.backends.state import EPS, dtype_name
from adaprops.backends.steppers import (
    ComplexStepper,
    FlatStepper,
    PaddedStepper,
    Stepper,
    make_phases,
    pad_rows,
)
from adaprops.backends.trainer import Group, Trainer
from adaprops.backends.workload import Workload
from adaprops.base.containment import attempted
from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.base.shapes import split_vector
from adaprops.objectives import Objective

DEFAULT_RATE = 0.01

# A question about a factory that only running its code can answer.
Question = Callable[[Any], bool]
# Puts a question to a factory, in this process or another. None means that it hung or crashed.
Ask = Callable[[Question, Any], bool | None]


_PARAMETERS = ("params", "parameters", "weights", "variables", "model")


@dataclass(frozen=True)
class Generator:
    """The functions of a global random generator, each as "module:name"."""

    seed: str
    get_state: str = ""
    set_state: str = ""


@dataclass(frozen=True)
class Setting:
    """A call of the function "module:name" that changes global state."""

    function: str
    arguments: tuple[Any, ...]


class Framework:
    """An adapter: it tells a framework's optimizers, and names the Trainer that drives them.

    `base` and `trainer` are enough. docs/adapters.md is the guide.
    """

    base: ClassVar[str] = ""  # the class that its optimizers share, as "package.module:Name"
    trainer: type[Trainer]
    dtypes: ClassVar[tuple[str, ...]] = ("float32",)  # the first is used unless another is named
    compiles: ClassVar[bool] = False  # each new shape is costly
    has_devices: ClassVar[bool] = False  # `isolate_run` or the trainer applies `spec.device`
    kernel_options: ClassVar[tuple[str, ...]] = ()  # boolean arguments that only select a kernel
    eager_options: ClassVar[Mapping[str, Any]] = {}  # trainer options that turn compilation off

    # A `raise` in the library is never an optimizer's own refusal, except among its optimizers.
    library_modules: ClassVar[tuple[str, ...]] = ()
    optimizer_modules: ClassVar[tuple[str, ...]] = ()
    # Time spent under one of these is a compilation, and no hang.
    compiler_modules: ClassVar[tuple[str, ...]] = ()

    # Where its SGD and its Adam are, for a wrapper that must be given an optimizer.
    base_module: ClassVar[str] = ""
    base_names: ClassVar[tuple[str, ...]] = ()

    # Those that `isolate` seeds, for a script to seed too.
    generators: ClassVar[tuple[Generator, ...]] = (
        Generator("random:seed", "random:getstate", "random:setstate"),
        Generator("numpy:random.seed", "numpy:random.get_state", "numpy:random.set_state"),
    )

    # What an error message calls a method of the trainer, where its name would mislead.
    method_descriptions: ClassVar[Mapping[str, str]] = {}

    # Registered or not, since `adapt` needs no entry point.
    defined: ClassVar[list[type[Framework]]] = []

    def __init_subclass__(cls) -> None:
        if module := cls.base.partition(":")[0]:
            cls.library_modules = cls.library_modules or (f"{module.partition('.')[0]}.",)
            cls.optimizer_modules = cls.optimizer_modules or (f"{module}.",)
        Framework.defined.append(cls)

    @classmethod
    def adapt(cls, factory: Any, *, dtype: Any = None) -> OptimizerSpec:
        """One of its optimizers, ready for `adaprops.check` or to be named as a TARGET."""
        return cls().make_spec(factory, cls.dtypes[0] if dtype is None else dtype_name(dtype))

    def detects(self, factory: Any, ask: Ask) -> bool:
        """Whether what a user passed is one of its optimizers."""
        target, bases = get_factory_target(factory), self._bases()
        if is_subclass(target, bases) or isinstance(target, bases) or returns(target, bases):
            return True
        if isinstance(target, type) or not callable(target) or not self.base:
            return False
        # A function may import the framework when it is called.
        names = getattr(getattr(target, "__code__", None), "co_names", ())
        in_use = bases or any(f"{name}.".startswith(self.library_modules) for name in names)
        can_build = set(required(self.completed(factory))) <= set(self.supplied(factory))
        return bool(in_use and can_build and ask(self._returns_optimizer, factory))

    def discovers(self, name: str, member: Any, ask: Ask) -> bool:
        """Whether a member of a bare module is a whole optimizer, and not a base or a part."""
        bases = self._bases()
        if is_subclass(member, bases):
            return member not in bases and not inspect.isabstract(member)
        return returns(member, bases)

    def make_spec(self, factory: Any, dtype: str) -> OptimizerSpec:
        validate_adapter(type(self).__name__, getattr(self, "trainer", None), self.dtypes)
        self.require_factory(factory)
        skipped = int(_takes_parameters(factory))
        return OptimizerSpec(self, self.completed(factory, skipped), dtype)

    def isolated(self, seed: int) -> AbstractContextManager[Any]:
        """Seed the framework's own global generator for a run, and put it back afterwards."""
        return nullcontext()

    def importing(self) -> AbstractContextManager[Any]:
        """Entered while any target is imported."""
        return nullcontext()

    def supplied(self, factory: Any) -> list[str]:
        """The arguments that the adapter gives it."""
        return (
            list(parameters(get_factory_target(factory)))[:1] if _takes_parameters(factory) else []
        )

    def base_optimizer(self) -> Any:
        """Plain gradient descent, for a wrapper that must be given an optimizer."""
        return None

    def completed(self, factory: Any, skipped: int = 0) -> Any:
        """The factory with a required learning rate or base optimizer filled in."""
        factory, fills = by_keyword(factory, skipped), {}
        for name in required(factory):
            if name in LR_NAMES:
                fills[name] = DEFAULT_RATE
            elif (name == "opt" or name.endswith("optimizer")) and (base := self.base_optimizer()):
                fills[name] = base
        return partial(factory, **fills) if fills else factory

    def require_factory(self, factory: Any) -> None:
        wanted = "its class, a functools.partial of that, or a function that returns a fresh one"
        require_factory(factory, wanted, self._bases())

    def before_fork(self) -> None:
        """Load what every worker would otherwise load for itself."""

    def before_timing(self) -> None:
        """Set up a process that is about to run benchmarks, and does nothing else."""

    def overrides(self, member: Any, methods: tuple[str, ...]) -> bool:
        """Whether a class has one of these in place of the base's. A function passes."""
        [base] = self._bases()
        own = (getattr(member, name, None) is not getattr(base, name, None) for name in methods)
        return not isinstance(member, type) or any(own)

    # The functions of the same names in driver.py document the methods from here on.

    def get_capabilities(self, spec: OptimizerSpec) -> Capability:
        capabilities = Capability.SHAPES | offered_by(self.trainer)
        if self.compiles:
            capabilities |= Capability.COMPILES
        # Calling list_variants may run the optimizer, which collecting the checks must not do.
        has_own_variants = type(self).list_variants is not Framework.list_variants
        if has_own_variants or "maximize" in spec.arguments or spec.device != CPU:
            capabilities |= Capability.IMPLEMENTATIONS
        return capabilities

    def accepts_shapes(self, spec: OptimizerSpec) -> bool:
        return True

    def find_requirements(self, spec: OptimizerSpec) -> Requirements:
        return search_requirements(spec)

    def infer_requirements(
        self, spec: OptimizerSpec, error: BaseException
    ) -> Iterable[Requirement]:
        """Candidates that might get the optimizer past `error`, the likeliest first."""
        return ()

    def get_constructor_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        consumed = choices.CHOICE_NAMES - spec.parameters.keys()
        options = {name: value for name, value in spec.options.items() if name not in consumed}
        return choices.apply_field_choices(spec, options)

    def get_trainer_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]:
        options = {k: v for each in requirements for k, v in each.trainer_options.items()}
        if spec.sign < 0 and self.trainer.converts_arrays:
            options["negate_gradients"] = True
        options |= spec.trainer_options
        if "device" in options and "device" not in parameters(self.trainer):
            del options["device"]  # `isolate_run` makes it the framework's default device
        return options

    def construct_trainer(
        self, spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
    ) -> Trainer:
        """The trainer without its guard."""
        build = partial(spec.factory, **self.get_constructor_options(spec, requirements))
        trainer_class: Callable[..., Trainer] = self.trainer
        options = self.get_trainer_options(spec, requirements)
        return trainer_class(build, groups, spec.dtype, **options)

    def isolate_run(self, spec: OptimizerSpec, seed: int) -> AbstractContextManager[Any]:
        return self.isolated(seed)

    def list_global_settings(self, spec: OptimizerSpec) -> list[Setting]:
        """What `isolate_run` changes from the defaults, for a script to change too."""
        return []

    def build_stepper(self, spec: OptimizerSpec, start: Array, objective: Objective) -> Stepper:
        if not self.trainer.converts_arrays:
            verify_assignment(spec)
        shapes = choose_shapes(spec, objective.shapes or len(start))
        values = split_vector(
            start * make_phases(start.shape) if spec.is_complex else start, shapes
        )
        stepper_class = ComplexStepper if spec.is_complex else FlatStepper
        return stepper_class(build_trainer(spec, [Group(values)]), shapes, objective)

    def build_batch_stepper(
        self, spec: OptimizerSpec, starts: Array, objective: Objective
    ) -> Stepper | None:
        if spec.is_complex or self.reads_loss(spec) or MATRIX in spec.requirements:
            return None
        rows = pad_rows(len(starts)) if self.compiles else np.arange(len(starts))
        flat = starts[rows].ravel()
        stepper = FlatStepper(build_trainer(spec, [Group([flat])]), (flat.shape,), objective)
        return PaddedStepper(stepper, rows) if self.compiles else stepper

    def optimize_stepper(self, stepper: Stepper) -> Stepper:
        """An equivalent of a new `stepper` for long runs. Scripts are never traced from it."""
        return stepper

    def adapt_workload(self, spec: OptimizerSpec, workload: Workload) -> Workload:
        return workload

    def list_choices(self, spec: OptimizerSpec) -> dict[str, tuple[Any, ...]]:
        found, arguments = choices.list_field_choices(spec), self.list_base_arguments(spec)
        if arguments:
            found["base"] = choices.list_bases(spec)
        if any(name.endswith(("s", "map")) for name in arguments):
            found["second_base"] = choices.SECOND_BASES
        return {name: values for name, values in found.items() if name not in spec.parameters}

    def list_base_arguments(self, spec: OptimizerSpec) -> list[str]:
        """Those through which a wrapper takes optimizers that the user did not give."""
        default = self.base_optimizer()
        return [
            name
            for name in spec.parameters
            if self.base_names and is_base_argument(name) and name not in spec.options
            if name in spec.required or (default and spec.arguments.get(name) is default)
        ]

    def get_base_options(self, spec: OptimizerSpec) -> dict[str, Any]:
        """The trainer options with which a wrapper gets its optimizers."""
        if not (arguments := self.list_base_arguments(spec)):
            return {}
        options = {"base_arguments": tuple(arguments), "base": choices.resolve_base(spec)}
        if (second_base := choices.get_choice(spec, "second_base")) not in (None, "absent"):
            options["second_base"] = second_base
        return options

    def list_variants(self, spec: OptimizerSpec) -> list[Variant]:
        variants = []
        if "maximize" in spec.arguments:
            inverted = not spec.arguments["maximize"]
            label = f"maximize={inverted} on −f"
            variants.append(Variant(label, {"maximize": inverted}, same_draws=True))
        if spec.device != CPU:
            plain = {name: False for name in self.kernel_options if name in spec.arguments}
            variants.append(Variant("the CPU's plain path", plain, {"device": CPU}))
        return variants

    def resolve_device(self, device: str) -> str:
        """Return the framework's name for `device`, or raise UsageError if it cannot use it."""
        return device

    def reads_loss(self, spec: OptimizerSpec) -> bool:
        return self.trainer.reads_loss

    def needs_hessian(self, spec: OptimizerSpec) -> bool:
        return False

    def get_tracing_variant(self, spec: OptimizerSpec) -> OptimizerSpec:
        return spec

    def apply_schedule(
        self, spec: OptimizerSpec, factors: tuple[float, ...]
    ) -> OptimizerSpec | None:
        return None

    def observe_eps(self, run: Callable[[], object]) -> float | None:
        """The coarsest epsilon of the tensor operations in `run`, if observable."""
        return None

    def widen(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def draw_from_generators(self, spec: OptimizerSpec) -> list[float]:
        return [random.random(), np.random.random()]

    def get_environment(self) -> str | None:
        return None

    def get_dtype(self, name: str) -> Any:
        return getattr(np, name, name)

    def describe_unsupported_dtype(self, dtype: str) -> str:
        return (
            f"its framework is not checked in {dtype}: leave the dtype out, or choose "
            f"from {', '.join(self.dtypes)}"
        )

    def release_memory(self) -> None:
        """Called after a spec's cache was cleared."""

    def _bases(self) -> tuple[type, ...]:
        """None until something else has imported the framework."""
        module, _, name = self.base.partition(":")
        return (base,) if (base := getattr(sys.modules.get(module), name, None)) else ()

    def _returns_optimizer(self, factory: Any) -> bool:
        made, whole = [], self.completed(factory)

        @wraps(whole)
        def spy(*args: Any, **kwargs: Any) -> Any:
            made.append(whole(*args, **kwargs))
            return made[-1]

        # A factory that raises gets the verdict `error` later, with its traceback.
        with attempted():
            spec = self.make_spec(spy, self.dtypes[0])
            with isolate(spec, 0):
                build_trainer(spec, [Group([np.ones((2, 2))])])
        return any(isinstance(one, self._bases()) for one in made)


def _takes_parameters(factory: Any) -> bool:
    return next(iter(parameters(get_factory_target(factory))), None) in _PARAMETERS


def require_factory(thing: Any, wanted: str, bases: tuple[type, ...] = ()) -> None:
    steps = not isinstance(thing, type) and callable(getattr(thing, "step", None))
    if steps or isinstance(thing, bases):
        kind = type(thing).__name__
        raise UsageError(f"got an instance of {kind}, but every run needs a new one: pass {wanted}")
    if not callable(thing):
        raise UsageError(f"got the {type(thing).__name__} {thing!r:.60}: pass {wanted}")


def validate_adapter(name: str, trainer: Any, dtypes: Any) -> None:
    """A bug in an adapter would otherwise pass for the optimizer's, or drop a check unseen."""
    if not is_subclass(trainer, (Trainer,)):
        raise UsageError(f"{name}.trainer must be a subclass of adaprops.Trainer")
    missing = set(trainer.__abstractmethods__)
    for methods in METHODS.values():
        if any(has_own(trainer, method) for method in methods):
            missing |= {method for method in methods if not has_own(trainer, method)}
    if missing:
        raise UsageError(f"{trainer.__name__} needs the methods {', '.join(sorted(missing))} too")
    if not isinstance(dtypes, tuple | list) or not {"float32"} <= set(dtypes) <= EPS.keys():
        others = ", ".join(dtype for dtype in EPS if dtype != "float32")
        raise UsageError(f"{name}.dtypes must be a tuple of names: float32, and any of {others}")
