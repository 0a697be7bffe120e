"""An optimizer under test as data, whatever its framework."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, partial, wraps
from inspect import Parameter
from typing import Any, Concatenate, Protocol

from adaprops.backends.capabilities import Capability
from adaprops.backends.signatures import parameters, required_among
from adaprops.backends.state import EPS
from adaprops.backends.steppers import Stepper
from adaprops.backends.trainer import Group, Trainer
from adaprops.backends.workload import Workload
from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.cases import Named, fingerprint
from adaprops.objectives import Objective, Problem

CPU = "cpu"


@dataclass(frozen=True)
class Requirement:
    """Something without which an optimizer cannot step, and the trainer options that supply it."""

    description: str  # stored in baselines
    trainer_options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # It removes nothing from the input, so a different error afterwards counts as progress.
    is_additive: bool = field(default=True, compare=False)


Requirements = frozenset[Requirement]


@dataclass(frozen=True)
class Variant:
    """An equivalent way to run the same update."""

    label: str
    options: Mapping[str, Any] = field(default_factory=dict)
    trainer_options: Mapping[str, Any] = field(default_factory=dict)
    may_reject: bool = True  # if False, an explicit raise is a failure too
    same_draws: bool = False  # it consumes random numbers identically
    skips_overflow: bool = False  # a step with an infinite gradient changes nothing
    is_slow: bool = False  # for the thorough profile only


class Backend(Protocol):
    """What is asked of a spec's backend. `Framework` implements and documents each member."""

    @property
    def trainer(self) -> type[Trainer]: ...
    @property
    def dtypes(self) -> tuple[str, ...]: ...
    @property
    def has_devices(self) -> bool: ...
    @property
    def base_module(self) -> str: ...
    @property
    def base_names(self) -> tuple[str, ...]: ...
    @property
    def method_descriptions(self) -> Mapping[str, str]: ...
    @property
    def eager_options(self) -> Mapping[str, Any]: ...
    def discovers(self, name: str, member: Any, ask: Any) -> bool: ...

    def make_spec(self, factory: Any, dtype: str) -> OptimizerSpec: ...
    def get_capabilities(self, spec: OptimizerSpec) -> Capability: ...
    def accepts_shapes(self, spec: OptimizerSpec) -> bool: ...
    def find_requirements(self, spec: OptimizerSpec) -> Requirements: ...
    def infer_requirements(
        self, spec: OptimizerSpec, error: BaseException
    ) -> Iterable[Requirement]: ...
    def get_constructor_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]: ...
    def get_trainer_options(
        self, spec: OptimizerSpec, requirements: Requirements
    ) -> dict[str, Any]: ...
    def construct_trainer(
        self, spec: OptimizerSpec, groups: Sequence[Group], requirements: Requirements
    ) -> Trainer: ...
    def isolate_run(self, spec: OptimizerSpec, seed: int) -> AbstractContextManager[Any]: ...
    def build_stepper(self, spec: OptimizerSpec, start: Array, objective: Objective) -> Stepper: ...
    def build_batch_stepper(
        self, spec: OptimizerSpec, starts: Array, objective: Objective
    ) -> Stepper | None: ...
    def optimize_stepper(self, stepper: Stepper) -> Stepper: ...
    def adapt_workload(self, spec: OptimizerSpec, workload: Workload) -> Workload: ...
    def list_choices(self, spec: OptimizerSpec) -> dict[str, tuple[Any, ...]]: ...
    def get_base_options(self, spec: OptimizerSpec) -> dict[str, Any]: ...
    def list_variants(self, spec: OptimizerSpec) -> list[Variant]: ...
    def resolve_device(self, device: str) -> str: ...
    def reads_loss(self, spec: OptimizerSpec) -> bool: ...
    def needs_hessian(self, spec: OptimizerSpec) -> bool: ...
    def get_tracing_variant(self, spec: OptimizerSpec) -> OptimizerSpec: ...
    def apply_schedule(
        self, spec: OptimizerSpec, factors: tuple[float, ...]
    ) -> OptimizerSpec | None: ...
    def observe_eps(self, run: Callable[[], object]) -> float | None: ...
    def widen(self) -> AbstractContextManager[Any]: ...
    def draw_from_generators(self, spec: OptimizerSpec) -> list[float]: ...
    def get_environment(self) -> str | None: ...
    def get_dtype(self, name: str) -> Any: ...
    def describe_unsupported_dtype(self, dtype: str) -> str: ...
    def release_memory(self) -> None: ...


@dataclass(frozen=True, eq=False)
class OptimizerSpec:
    """How to build fresh optimizers. Build and step them only inside `isolate`.

    Each `with_*` method returns the same object for the same arguments, so that whatever was
    measured or compiled for it is reused.
    """

    backend: Backend
    factory: Any
    dtype: str  # of the parameters
    options: Mapping[str, Any] = field(default_factory=dict)  # constructor arguments and choices
    trainer_options: Mapping[str, Any] = field(default_factory=dict)
    may_batch: bool = True
    algorithm: str | None = None  # the published one that the settings say it implements
    _inherited_requirements: Requirements | None = field(default=None, repr=False)
    _cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.dtype not in self.dtypes:
            raise UsageError(self.backend.describe_unsupported_dtype(self.dtype))

    @property
    def eps(self) -> float:
        """The parameters' machine epsilon. NumPy does not know bfloat16's."""
        return EPS[self.dtype]

    @property
    def is_complex(self) -> bool:
        return self.dtype == "complex64"

    @property
    def device(self) -> str:
        return str(self.trainer_options.get("device", CPU))

    @property
    def dtypes(self) -> tuple[str, ...]:
        """Those that its framework has, the default first."""
        return self.backend.dtypes

    @cached_property
    def capabilities(self) -> Capability:
        return self.backend.get_capabilities(self)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        """The constructor's."""
        return parameters(self.factory)

    @cached_property
    def required(self) -> list[str]:
        return required_among(self.parameters)

    @cached_property
    def arguments(self) -> Mapping[str, Any]:
        """The constructor's named arguments that have a value, with the options applied."""
        given = {name: p.default for name, p in self.parameters.items()}
        return {k: v for k, v in given.items() if v is not Parameter.empty} | dict(self.options)

    @cached_property
    def sign(self) -> float:
        """-1 if the options invert `maximize`. The optimizer then gets −∇f, to undo that."""
        if "maximize" not in self.options:
            return 1.0
        default = getattr(self.parameters.get("maximize"), "default", False) is True
        return 1.0 if bool(self.options["maximize"]) == default else -1.0

    @property
    def requirements(self) -> Requirements:
        """Found by trial, unless they were inherited."""
        if self._inherited_requirements is not None:
            return self._inherited_requirements
        if "requirements" not in self._cache:
            self._cache["requirements"] = self.backend.find_requirements(self)
        found: Requirements = self._cache["requirements"]
        return found

    def rounded(self, x: Array) -> Array:
        """x in the parameters' dtype, or as near as NumPy comes to it."""
        return x.astype("float32" if self.dtype in ("bfloat16", "complex64") else self.dtype)

    def with_options(self, options: Mapping[str, Any]) -> OptimizerSpec:
        if not options:
            return self
        unnamed = options.keys() - self.parameters.keys()
        if unnamed and unnamed & self.backend.list_choices(self).keys():
            return self._with_known_requirements(options, self.dtype)  # they define the choices
        return self._derive(fingerprint(dict(options)), options=self._merge_options(options))

    def with_arguments(self, arguments: Mapping[str, Any]) -> OptimizerSpec:
        """As if the factory had named these. Unlike an option, `maximize` is not compensated."""
        rest = {name: value for name, value in self.options.items() if name not in arguments}
        key, factory = f"arguments {arguments!r}", partial(self.factory, **arguments)
        return self._derive(key, factory=factory, options=rest)

    def with_algorithm(self, name: str | None) -> OptimizerSpec:
        return self if name is None else self._derive(f"algorithm {name}", algorithm=name)

    def with_dtype(self, dtype: str) -> OptimizerSpec:
        return self if dtype == self.dtype else self._derive(dtype, dtype=dtype)

    def with_device(self, device: str) -> OptimizerSpec:
        """The requirements are searched anew, since they may differ on `device`."""
        options = {**self.trainer_options, "device": device}
        return self._derive(f"device {device}", trainer_options=options)

    def with_trainer_options(self, trainer_options: Mapping[str, Any]) -> OptimizerSpec:
        """These override what the requirements supply. There is no new search for those."""
        if not trainer_options:
            return self
        return self._derive(
            f"trainer {trainer_options!r}",
            trainer_options={**self.trainer_options, **trainer_options},
            _inherited_requirements=self.requirements,
        )

    def varied(self, options: Mapping[str, Any], dtype: str | None = None) -> OptimizerSpec:
        """With these options and this dtype, and with no new search for requirements."""
        if not (options or dtype) or options.keys() & self.required:
            return self.with_options(options).with_dtype(dtype or self.dtype)
        return self._with_known_requirements(options, dtype or self.dtype)

    def make_twin(self) -> OptimizerSpec:
        """The same optimizer, sharing nothing that was built or compiled for this one."""
        return self._derive("twin", _inherited_requirements=self.requirements)

    def unbatched(self) -> OptimizerSpec:
        """The same, but each start gets an optimizer of its own, as confirming a failure needs."""
        if "unbatched" not in self._cache:
            self._cache["unbatched"] = replace(self, may_batch=False)
        unbatched: OptimizerSpec = self._cache["unbatched"]
        return unbatched

    def _with_known_requirements(self, options: Mapping[str, Any], dtype: str) -> OptimizerSpec:
        return self._derive(
            f"varied {dtype} {fingerprint(dict(options))}",
            options=self._merge_options(options),
            dtype=dtype,
            _inherited_requirements=self.requirements,
        )

    def _merge_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        resolved = {name: self._resolve_name(name, value) for name, value in options.items()}
        return {**self.options, **resolved}

    def _resolve_name(self, option: str, value: Any) -> Any:
        if not isinstance(value, Named):
            return value
        if isinstance(default := self.arguments.get(option), Enum):
            return type(default).__members__.get(value.name, value.name)
        return self.backend.get_dtype(value.name) if value.name in EPS else value.name

    def _derive(self, key: str, **changes: Any) -> OptimizerSpec:
        if key not in self._cache:
            self._cache[key] = replace(self, may_batch=True, _cache={}, **changes)
            if "factory" not in changes:  # reading a signature takes as long as a short run
                vars(self._cache[key]).update(parameters=self.parameters, required=self.required)
        derived: OptimizerSpec = self._cache[key]
        return derived


def cache_per_spec[**P, T](
    function: Callable[Concatenate[OptimizerSpec, P], T],
) -> Callable[Concatenate[OptimizerSpec, P], T]:
    """Like functools.cache, but each spec keeps its own results. Problems compare by value."""

    @wraps(function)
    def cached(spec: OptimizerSpec, /, *args: P.args, **kwargs: P.kwargs) -> T:
        values = (fingerprint(arg) if isinstance(arg, Problem) else arg for arg in args)
        key = (function, *values, *kwargs.items())
        if key not in spec._cache:
            spec._cache[key] = function(spec, *args, **kwargs)
        result: T = spec._cache[key]
        return result

    return cached


def clear_cache(spec: OptimizerSpec) -> None:
    """Release all that was measured or compiled for `spec`."""
    spec._cache.clear()
    spec.backend.release_memory()
