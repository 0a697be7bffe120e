"""Tracing a framework's real trainer, on an optimizer that the script imports."""

import copy
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, cast
from unittest.mock import patch

from adaprops.backends import (
    Group,
    OptimizerSpec,
    guard,
    loss,
    numpy,
    pickling,
    state,
    steppers,
    trainer,
)
from adaprops.backends.capabilities import has_own
from adaprops.backends.framework import Framework
from adaprops.backends.numpy import NUMPY, stepper
from adaprops.backends.numpy.shapes import PerParameter
from adaprops.backends.signatures import parameters
from adaprops.backends.spec import Backend, Requirements
from adaprops.base.errors import OptimizerError
from adaprops.base.imports import load_object
from adaprops.base.shapes import Shapes
from adaprops.measure.traits.randomness import is_random
from adaprops.objectives import Objective
from adaprops.reproducers import objectives
from adaprops.reproducers.namespace import Namespace
from adaprops.reproducers.proxy import Proxy, unwrap
from adaprops.reproducers.tracer import Tracer, patch_globals
from adaprops.scenarios import arrays, interpreter, model
from adaprops.targets import Target
from adaprops.targets.specs import split_spec

_TRACED_MODULES = (arrays, guard, interpreter, loss, model, state, stepper, steppers, trainer)
_JAX_SETTINGS = "adaprops.backends.jax_settings"


@dataclass(frozen=True)
class Draft:
    """What the parts of one attempt at a script share."""

    namespace: Namespace
    targets: Sequence[Target]
    # Whether to do all that the checks do, where the usual script is shorter: seed the generators,
    # set JAX's compiler options, pickle local functions, and embed an adapter's trainer whole.
    is_exact: bool


class BackendTracer:
    def __init__(self, draft: Draft, spec: OptimizerSpec) -> None:
        self._draft, self._backend, self._namespace = (
            draft,
            cast(Framework, spec.backend),
            draft.namespace,
        )
        classes = [*spec.backend.trainer.__mro__, *type(spec.backend).__mro__]
        own = {c.__module__ for c in classes if c.__module__.partition(".")[0] != "adaprops"}
        own -= sys.stdlib_module_names
        self._namespace.adapter_modules |= own
        self._embeds_trainer = draft.is_exact and spec.backend.trainer.__module__ in own
        names = {*own, spec.backend.trainer.__module__, _JAX_SETTINGS} & sys.modules.keys()
        self.tracer = Tracer(
            self._namespace, [*_TRACED_MODULES, *map(sys.modules.__getitem__, names)]
        )
        self.is_seeded = True
        with suppress(OptimizerError):
            self.is_seeded = draft.is_exact or is_random(spec)
        self._cleanup = ExitStack()

    @contextmanager
    def install(self) -> Iterator[Tracer]:
        backend, tracer = self._backend, self.tracer
        construct = partial(self._construct_trainer, backend.construct_trainer)
        with ExitStack() as stack:
            stack.enter_context(self._cleanup)
            stack.enter_context(patch.object(backend, "construct_trainer", construct))
            build = partial(self._build_numpy_optimizer, numpy._build_optimizer)
            stack.enter_context(patch_globals(numpy, _build_optimizer=build))
            build = partial(self._build_per_parameter, numpy._build_per_parameter)
            stack.enter_context(patch_globals(numpy, _build_per_parameter=build))
            stack.enter_context(tracer.install())
            if not self._draft.is_exact:
                stack.enter_context(self._use_plain_pickle())
            if self._embeds_trainer:
                stack.enter_context(
                    patch.object(backend, "trainer", Proxy(tracer, backend.trainer))
                )
                stack.enter_context(
                    patch_globals(guard, has_own=lambda kind, name: has_own(unwrap(kind), name))
                )
            yield tracer

    def emit_settings(self, spec: OptimizerSpec) -> None:
        for setting in self._backend.list_global_settings(spec):
            self._emit_call(setting.function, *setting.arguments)

    def emit_seeding(self, seed: int | Proxy) -> None:
        if not self.is_seeded:
            return
        for generator in self._backend.generators:
            self._emit_call(generator.seed, seed)
        if type(self._backend).isolated.__module__ in self._namespace.adapter_modules:
            self._cleanup.enter_context(self._backend.isolated(seed))  # type: ignore[arg-type]

    @contextmanager
    def preserve_generators(self) -> Iterator[None]:
        generators = [g for g in self._backend.generators if self.is_seeded and g.get_state]
        states = [self._find_function(generator.get_state)() for generator in generators]
        self.tracer.variables.hints |= {saved._source: "rng_state" for saved in states}
        yield
        for generator, saved in zip(generators, states, strict=True):
            self._emit_call(generator.set_state, saved)

    def refer_to_objective(self, objective: Objective) -> Proxy:
        with self.tracer.set_active(False):
            return Proxy(
                self.tracer, objective, objectives.define_objective(self._namespace, objective)
            )

    def _use_plain_pickle(self) -> AbstractContextManager[None]:
        """Write our `dumps` and `loads` as those of `pickle`, which they extend."""
        module, alias = sys.modules[self._backend.trainer.__module__], self._namespace.refer(pickle)
        proxies = {
            name: Proxy(self.tracer, unwrap(value), f"{alias}.{name}")
            for name, value in vars(module).items()
            if unwrap(value) is pickling.dumps or unwrap(value) is pickling.loads
        }
        return patch_globals(module, **proxies)

    def _bind_factory(self, spec: OptimizerSpec, requirements: Requirements) -> Any:
        """Return the `build` argument of a trainer."""
        with self.tracer.set_active(False):
            options = spec.backend.get_constructor_options(spec, requirements)
        # A scheduler writes to a learning rate that is a tensor.
        options = {k: copy.deepcopy(v) if hasattr(v, "tolist") else v for k, v in options.items()}
        factory = self._refer_to_factory(spec.factory)
        if not callable(spec.factory):  # an optax transformation
            return lambda: factory.func
        function = factory.func
        if spec.trainer_options.get("subclassed"):
            template = 'type("Subclass", ({},), {{}})'
            function = self.tracer.evaluate(
                lambda c: type("Subclass", (c,), {}), template, function
            )
        return partial(function, *factory.args, **factory.keywords | options)

    def _construct_trainer(
        self,
        construct_untraced: Callable[..., Any],
        spec: OptimizerSpec,
        groups: Sequence[Group],
        requirements: Requirements,
    ) -> Any:
        if not self.tracer.is_active or spec.backend is NUMPY:
            return construct_untraced(spec, groups, requirements)
        with self.tracer.set_active(False):
            options = spec.backend.get_trainer_options(spec, requirements)
        options = {k: self._refer_to_factory(v) if callable(v) else v for k, v in options.items()}
        if _JAX_SETTINGS in sys.modules and "jit" in parameters(unwrap(spec.backend.trainer)):
            settings = sys.modules[_JAX_SETTINGS]
            options["jit"] = settings.quick_jit if self._draft.is_exact else settings.jax.jit
        options = {k: _simplify_partial(value) for k, value in options.items()}
        build = self._bind_factory(spec, requirements)
        trainer_class: Callable[..., Any] = spec.backend.trainer
        return trainer_class(build, groups, spec.dtype, **options)

    def _build_numpy_optimizer(
        self, build_untraced: Callable[..., Any], spec: OptimizerSpec, objective: Any
    ) -> Any:
        if not self.tracer.is_active:
            return build_untraced(spec, objective)
        build = self._bind_factory(spec, spec.requirements)
        if "objective" not in spec.parameters:
            return build()
        self._namespace.kept_members |= {*objectives.METHODS, *objectives.ATTRIBUTES}
        return build(objective=self.refer_to_objective(unwrap(objective)))

    def _build_per_parameter(
        self, build_untraced: Callable[..., Any], spec: OptimizerSpec, shapes: Shapes
    ) -> Any:
        if not self.tracer.is_active:
            return build_untraced(spec, shapes)
        bound = self._bind_factory(spec, spec.requirements)
        build = Proxy(self.tracer, partial)(bound.func, *bound.args, **bound.keywords)
        return Proxy(self.tracer, PerParameter)(build, shapes)

    def _refer_to_factory(self, factory: Any) -> partial[Any]:
        """Call it by the target's own name if possible, since the fix may be in its arguments."""
        function, arguments = factory, ()
        keywords: dict[str, Any] = {}
        while isinstance(function, partial):
            arguments, keywords = function.args + arguments, function.keywords | keywords
            function = function.func
        for target in self._draft.targets:
            named = target.address and load_object(
                *split_spec(target.address.spec), target.address.root
            )
            if isinstance(named, partial) and named.func is function and named.args == arguments:
                held = named.keywords
                keywords = {k: v for k, v in keywords.items() if k not in held or held[k] is not v}
                function, arguments = named, ()
        return partial(Proxy(self.tracer, function), *arguments, **keywords)

    def _find_function(self, address: str) -> Proxy:
        module, _, name = address.partition(":")
        alias, *attributes = ("np" if module == "numpy" else module), *name.split(".")
        found = Proxy(self.tracer, import_module(module), hint=alias)
        for attribute in attributes:
            found = getattr(found, attribute)
        return found

    def _emit_call(self, address: str, *arguments: Any) -> None:
        template = f"{{}}({', '.join(['{}'] * len(arguments))})"
        self.tracer.emit(template, self._find_function(address), *arguments)


def _simplify_partial(value: Any) -> Any:
    is_empty = type(value) is partial and not value.args and not value.keywords
    return value.func if is_empty else value


def list_environment(backends: Sequence[Backend]) -> dict[str, str]:
    settings = filter(None, (backend.get_environment() for backend in backends))
    return dict(setting.split("=", 1) for setting in settings)
