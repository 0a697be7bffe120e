"""Running our real code, and recording what it asks of NumPy, the framework and the optimizer.

While a tracer is installed, the libraries that the traced modules import are proxies, and so is
all that comes from them. Our own control flow runs as usual and leaves no statement.
"""

import builtins
import copy
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import fields, is_dataclass, replace
from functools import partial
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from adaprops.base.scripting import OPAQUE
from adaprops.reproducers import frames
from adaprops.reproducers.literals import format_literal
from adaprops.reproducers.namespace import Namespace, format_call
from adaprops.reproducers.program import (
    DEFINITION,
    WITH,
    Block,
    Statement,
    Variables,
    find_variables,
)
from adaprops.reproducers.proxy import Proxy, unwrap
from adaprops.reproducers.state import StateTracker

# The parts of the standard library that hold or copy an optimizer's data. The rest is not traced.
_TRACED_STANDARD_MODULES = {"copy", "io", "json", "pathlib", "pickle", "random", "tempfile"}
_COPYING_FUNCTIONS = {"array", "asarray", "astype", "copy"}
_SUPPRESSED = "try:\n    {source}\nexcept Exception:\n    pass"


class Tracer:
    def __init__(self, namespace: Namespace, modules: Iterable[ModuleType]) -> None:
        self.namespace, self.variables = namespace, Variables()
        self.modules = {module.__name__: module for module in modules}
        self.block: Block = []  # where statements go now
        self.state = StateTracker(self)
        # Their values are constants.
        self.static_attributes = {"shape", "shapes", "ndim", "size", "kind"}
        self.last_condition: Proxy | None = None
        self._outer_blocks: list[Block] = []
        self._raised: list[tuple[Statement, BaseException]] = []
        self._uncalled: list[Callable[[], object]] = []
        self._thread: int | None = None  # the one that is being traced

    @property
    def is_active(self) -> bool:
        return self._thread == threading.get_ident()

    @contextmanager
    def install(self) -> Iterator[None]:
        with ExitStack() as stack:
            for module in self.modules.values():
                self.namespace.scopes[module.__name__] = scope = dict(vars(module))
                shadowed = {"float": float, "str": str} | scope
                proxies = {
                    name: Proxy(self, value, hint=name)
                    for name, value in shadowed.items()
                    if name not in scope or self._is_external(value)
                }
                stack.enter_context(patch_globals(module, callable=_is_callable, **proxies))
            stack.enter_context(
                patch_globals(builtins, __import__=partial(self._import, __import__))
            )
            with self.set_active(True):
                yield

    @contextmanager
    def suspend_for(self, manager: AbstractContextManager[Any]) -> Iterator[None]:
        """Enter and exit `manager` without tracing its own code."""
        with self.set_active(False), manager, self.set_active(True):
            yield

    @contextmanager
    def set_active(self, is_active: bool) -> Iterator[None]:
        """While a tracer is not active, its proxies give plain values and record nothing."""
        before, self._thread = self._thread, threading.get_ident() if is_active else None
        try:
            yield
        finally:
            self._thread = before

    @contextmanager
    def write_to(self, block: Block) -> Iterator[Block]:
        before, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = before

    def create_variable(self, value: Any, hint: str = "") -> Proxy:
        return Proxy(self, value, self.variables.create(hint))

    def emit(self, template: str, *operands: Any) -> None:
        """Add a statement without running it."""
        sources = (self._convert(operand)[1] for operand in operands)
        self.block.append(Statement("", template.format(*sources), has_effect=True))

    def settle_errors(self, error: BaseException | None) -> bool:
        """Return whether a statement raised `error`. Those that raised another are guarded."""
        causes = []
        while error is not None:
            causes.append(error)
            error = error.__cause__ or error.__context__
        for statement, raised in self._raised:
            if raised in causes:
                statement.has_effect = True
            else:
                statement.syntax = _SUPPRESSED
        return any(raised in causes for _, raised in self._raised)

    def get_attribute(self, owner: Proxy, name: str) -> Any:
        if not self.is_active or name.startswith("__"):
            return getattr(owner._value, name)
        is_library = isinstance(owner._value, ModuleType | type)
        if is_library or inspect.isroutine(getattr(type(owner._value), name, None)):
            with self.set_active(False):
                value = getattr(owner._value, name)
            if _is_constant(value) or _must_be_real(value):
                return value
            return Proxy(self, value, f"{self._convert(owner)[1]}.{name}")
        result = self.evaluate(lambda value: getattr(value, name), f"{{}}.{name}", owner)
        if type(result) is Proxy and name not in self.static_attributes:
            self.variables.hints[result._source] = self.variables.hints[result._source] or name
            return result
        return unwrap(result)

    def evaluate(self, function: Callable[..., Any], template: str, *operands: Any) -> Any:
        if not self.is_active:
            return function(*map(unwrap, operands))
        values, sources = zip(*map(self._convert, operands), strict=True)
        sources = tuple(f"({source})" if source[0] == "-" else source for source in sources)
        statement = Statement("", template.format(*sources))
        result = self._run(statement, lambda: function(*values))
        if template == "({} * {})" and "1.0" in sources:
            statement.copied = sources[sources[0] == "1.0"]
        statement.is_fresh &= template.startswith("(")
        return result

    def mutate(self, function: Callable[..., Any], template: str, *operands: Any) -> None:
        self.evaluate(function, template, *operands)
        if self.is_active:
            self.block[-1].has_effect = True

    def call(self, callee: Proxy, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        function = callee._value
        if not self.is_active or (function is copy.copy and self.is_traced(*arguments)):
            return function(*arguments, **keywords)
        source = self._convert(callee)[1]
        given = [self._convert(argument) for argument in arguments]
        named = {key: self._convert(value) for key, value in keywords.items()}
        statement = Statement("", format_call(source, given, named, itemgetter(1)))
        values = {key: value for key, (value, _) in named.items()}
        is_static = bool(given) and not find_variables(statement.source)
        compute = partial(function, *map(itemgetter(0), given), **values)
        if find_variables(source):  # a method, or a function that a library returned
            receiver = getattr(function, "__self__", None)
            is_data = hasattr(type(receiver), "shape") or isinstance(receiver, str | dict)
            statement.has_effect = not is_data
            given.insert(0, (receiver, source.rpartition(".")[0]))
        elif given and self.namespace.is_embedded(type(given[0][0])):  # Class.method(instance)
            statement.has_effect = bool(find_variables(given[0][1]))
        statement.has_effect |= frames.is_result_discarded()
        result = self._run(statement, compute)
        self._trace_uncalled()
        if statement.has_effect:
            statement.is_fresh = False
        elif result is None:
            statement.has_effect = not find_variables(source)
        elif isinstance(result._value, np.dtype) or (is_static and _is_constant(result._value)):
            return result._value
        elif given and _is_alias(result._value, given[0][0]):
            statement.source, statement.copied, statement.is_fresh = given[0][1], given[0][1], False
        elif getattr(function, "__name__", "") in _COPYING_FUNCTIONS and given:
            statement.copied = given[0][1] if _is_copy(result._value, given[0][0]) else None
        return result

    def unpack(self, iterable: Proxy) -> list[Any]:
        value, source = self._convert(iterable) if self.is_active else (iterable._value, "")
        if not source:
            return list(value)
        if isinstance(value, list):
            return [iterable[index] for index in range(len(value))]
        with self.set_active(False):
            hints = chain(frames.list_assigned_names(), repeat(""))
            items = list(map(self.create_variable, value, hints, strict=False))
        targets = ", ".join(item._source for item in items)
        self.block.append(Statement(targets if len(items) > 1 else f"[{targets}]", source))
        return [None if item._value is None else item for item in items]

    def enter_context(self, manager: Proxy) -> Any:
        if not self.is_active:
            return manager._value.__enter__()
        self.state.commit()
        statement = Statement("", self._convert(manager)[1], syntax=WITH)
        result = self._run(statement, manager._value.__enter__)
        self._outer_blocks.append(self.block)
        self.block = statement.body
        return result

    def exit_context(self, manager: Proxy, exception: tuple[Any, ...]) -> Any:
        if self.is_active:
            self.block = self._outer_blocks.pop()
        with self.set_active(False):
            return manager._value.__exit__(*exception)

    def is_traced(self, value: object) -> bool:
        """Return whether `value` is a function or an instance whose code is traced."""
        definition = value if inspect.isfunction(value) else type(value)
        return definition.__module__ in self.modules and definition not in OPAQUE

    def _import(
        self, import_untraced: Callable[..., Any], name: str, /, *rest: Any, **keywords: Any
    ) -> Any:
        """Give a proxy to an import statement inside a traced function."""
        if not (self.is_active and sys._getframe(1).f_globals.get("__name__") in self.modules):
            return import_untraced(name, *rest, **keywords)
        with self.set_active(False):
            module = import_untraced(name, *rest, **keywords)
        return Proxy(self, module) if self._is_external(module) else module

    def _is_external(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            module = value.__name__
        elif callable(value) and hasattr(value, "__name__") and not _must_be_real(value):
            module = getattr(value, "__module__", None) or ""
            if value in OPAQUE:
                return True
        else:
            return False
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names:
            return package in _TRACED_STANDARD_MODULES
        return package != "adaprops" and module not in self.modules

    def _run(self, statement: Statement, compute: Callable[[], Any]) -> Any:
        try:
            with self.set_active(False):
                value = compute()
        except Exception as error:
            self._raised.append((statement, error))
            raise
        finally:
            self.block.append(statement)
        if value is None and not statement.has_effect:  # a fixed optimizer may return something
            return None
        result = self.create_variable(value, *frames.list_assigned_names()[:1])
        statement.target = result._source
        statement.is_fresh = isinstance(value, np.ndarray | np.generic) and value.base is None
        return result

    def _convert(self, operand: Any) -> tuple[Any, str]:
        """Return the operand without proxies, and its expression."""
        if type(operand) is Proxy:
            if not operand._source:
                source = self.namespace.refer(operand._value, operand._hint)
                object.__setattr__(operand, "_source", source)
            if self.variables.hints.get(operand._source) == "":
                self.variables.hints[operand._source] = frames.find_name(operand)
            return operand._value, operand._source
        target = getattr(operand, "func", getattr(operand, "__func__", operand))
        if type(target) is FunctionType and self.is_traced(target):
            return self._define_callback(operand, target.__name__)
        if type(operand) is partial and type(operand.func) is Proxy:
            [(function, _), (arguments, _), (keywords, _)] = map(
                self._convert, (operand.func, operand.args, operand.keywords)
            )
            source = self.namespace.refer_to_object(
                operand, lambda part: self._convert(part)[1], ""
            )
            return partial(function, *arguments, **keywords), source
        if isinstance(operand, Iterator):
            values, source = self._convert(list(operand))
            return iter(values), f"iter({source})"
        parts: list[tuple[Any, str]] = []

        def convert_part(part: Any) -> str:
            parts.append(self._convert(part))
            return parts[-1][1]

        if type(operand) in (list, dict, tuple):
            items = operand.items() if isinstance(operand, dict) else enumerate(operand)
            converted = {key: self._convert(item) for key, item in items}
            values = {key: value for key, (value, _) in converted.items()}
            sources = {key: _Source(source) for key, (_, source) in converted.items()}
            if isinstance(operand, dict):
                return values, format_literal(sources, str)
            kind = type(operand)
            return kind(values.values()), format_literal(kind(sources.values()), str)
        if is_dataclass(operand) and self.namespace.is_embedded(type(operand)):
            source = self.namespace.refer_to_object(operand, convert_part, "")
            names = [part.name for part in fields(operand) if part.init]
            values = {name: value for name, (value, _) in zip(names, parts[1:], strict=True)}
            return replace(operand, **values), source  # type: ignore[type-var]
        hint = frames.find_name(operand) if isinstance(operand, np.ndarray) else ""
        return operand, self.namespace.refer(operand, hint or "constant")

    def _define_callback(self, function: Callable[..., Any], name: str) -> tuple[Any, str]:
        """Define a function for the library to call. Its first call gives its body."""
        hint = "function" if name == "<lambda>" else name
        definition = Statement(self.variables.create(hint), "*_", syntax=DEFINITION)
        self.block.append(definition)
        signature = inspect.signature(function)

        def callback(*arguments: Any, **keywords: Any) -> Any:
            names = [*signature.parameters, *["argument"] * len(arguments)]
            given = [self.create_variable(*pair) for pair in zip(arguments, names, strict=False)]
            if not (is_traced := bool(definition.body)):
                definition.source = ", ".join([*(proxy._source for proxy in given), *keywords])
            named = {key: Proxy(self, value, key) for key, value in keywords.items()}
            self.state.commit()
            with self.set_active(True), self.write_to([] if is_traced else definition.body):
                result = function(*(None if p._value is None else p for p in given), **named)
                self.state.commit()
                value, source = self._convert(result)
                self.block.append(Statement("", source, True, "return {source}"))
            return value

        if not signature.parameters:
            self._uncalled.append(lambda: definition.body or callback())
        return callback, definition.target

    def _trace_uncalled(self) -> None:
        """A faulty optimizer may ignore its closure, which the fixed one will call."""
        while self._uncalled:
            with suppress(Exception):
                self._uncalled.pop()()


class _Source(str):
    """Text that `format_literal` leaves as it is."""


@contextmanager
def patch_globals(module: ModuleType, /, **values: Any) -> Iterator[None]:
    scope = vars(module)
    before = {name: scope[name] for name in values if name in scope}
    scope.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            del scope[name]
        scope.update(before)


def _is_callable(value: object) -> bool:
    return callable(unwrap(value))


def _is_constant(value: object) -> bool:
    return value is None or isinstance(value, int | float | str | np.generic | np.dtype)


def _must_be_real(value: object) -> bool:
    """`except` clauses and NumPy's dtype arguments take no proxy."""
    return isinstance(value, type) and issubclass(value, BaseException | np.generic)


def _is_alias(result: Any, operand: Any) -> bool:
    """Return whether `result` is `operand`, or a view of all of it as it is."""
    if result is operand or not type(result) is type(operand) is np.ndarray:
        return result is operand
    return bool(result.__array_interface__ == operand.__array_interface__)


def _is_copy(result: Any, operand: Any) -> bool:
    get_layout = attrgetter("dtype", "shape", "strides")
    return type(result) is type(operand) is np.ndarray and get_layout(result) == get_layout(operand)
