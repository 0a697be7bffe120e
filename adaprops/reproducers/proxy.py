"""A stand-in for a value, which reports each operation on it to a tracer."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from adaprops.reproducers.literals import NoScript
from adaprops.reproducers.program import Block, Variables


class Recorder(Protocol):
    """What a proxy and the state tracker need of the tracer."""

    variables: Variables
    block: Block
    last_condition: Proxy | None

    def get_attribute(self, owner: Proxy, name: str) -> Any: ...
    def evaluate(self, function: Callable[..., Any], template: str, *operands: Any) -> Any: ...
    def mutate(self, function: Callable[..., Any], template: str, *operands: Any) -> None: ...
    def call(self, callee: Proxy, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any: ...
    def unpack(self, iterable: Proxy) -> list[Any]: ...
    def enter_context(self, manager: Proxy) -> Any: ...
    def exit_context(self, manager: Proxy, exception: tuple[Any, ...]) -> Any: ...
    def is_traced(self, value: object) -> bool: ...


_ARITHMETIC = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "and": "&",
    "or": "|",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OTHERS = {"neg": "(-{})", "invert": "(~{})", "abs": "abs({})"}
# These must give a real Python value, which is then a constant of the trace.
_CONVERSIONS = (
    int,
    float,
    complex,
    len,
    hash,
    str,
    repr,
    format,
    operator.index,
    operator.contains,
)


class Proxy:
    """`_source` is the expression for `_value`. A global's is found on first use, from `_hint`."""

    __slots__ = ("_hint", "_source", "_tracer", "_value")
    __array_ufunc__ = None  # so that `array + proxy` calls `proxy.__radd__`

    def __init__(self, tracer: Recorder, value: Any, source: str = "", hint: str = "") -> None:
        for name, slot in zip(Proxy.__slots__, (hint, source, tracer, value), strict=True):
            object.__setattr__(self, name, slot)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(unwrap(instance), self._value)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._value,)

    def __getattr__(self, name: str) -> Any:
        if self._value is float and name in ("dtype", "__numpy_dtype__"):
            return np.dtype(float)  # for code that is not traced, in a module that is
        if name.startswith("__array"):
            raise NoScript("NumPy was given a traced value by code that is not traced")
        return self._tracer.get_attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._tracer.mutate(lambda a, b: setattr(a, name, b), f"{{}}.{name} = {{}}", self, value)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not slice or key.step is not None:
            return self._tracer.evaluate(operator.getitem, "{}[{}]", self, key)
        bounds = ":".join("" if end is None else str(int(end)) for end in (key.start, key.stop))
        return self._tracer.evaluate(operator.itemgetter(key), f"{{}}[{bounds}]", self)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._tracer.mutate(operator.setitem, "{}[{}] = {}", self, key, value)

    def __delitem__(self, key: Any) -> None:
        self._tracer.mutate(operator.delitem, "del {}[{}]", self, key)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._tracer.call(self, arguments, keywords)

    def __iter__(self) -> Iterator[Any]:
        items: list[Any] = self._tracer.unpack(self)
        return iter(items)

    def __bool__(self) -> bool:
        self._tracer.last_condition = self
        return bool(self._value)

    def __enter__(self) -> Any:
        return self._tracer.enter_context(self)

    def __exit__(self, *exception: Any) -> Any:
        return self._tracer.exit_context(self, exception)


def unwrap(value: Any) -> Any:
    return value._value if type(value) is Proxy else value


def _add_operator(name: str, function: Callable[..., Any], template: str) -> None:
    def apply(self: Proxy, *others: Any) -> Any:
        return self._tracer.evaluate(function, template, self, *others)

    setattr(Proxy, f"__{name}__", apply)


def _add_arithmetic(name: str, symbol: str) -> None:
    function, in_place = (getattr(operator, f"__{prefix}{name}__") for prefix in ("", "i"))

    def apply_reflected(self: Proxy, other: Any) -> Any:
        return self._tracer.evaluate(function, f"({{}} {symbol} {{}})", other, self)

    def apply_in_place(self: Proxy, other: Any) -> Any:
        if not hasattr(self._value, f"__i{name}__"):
            return NotImplemented
        self._tracer.mutate(in_place, f"{{}} {symbol}= {{}}", self, other)
        return self

    _add_operator(name, function, f"({{}} {symbol} {{}})")
    setattr(Proxy, f"__r{name}__", apply_reflected)
    setattr(Proxy, f"__i{name}__", apply_in_place)


def _add_conversion(function: Callable[..., Any]) -> None:
    def convert(self: Proxy, *others: Any) -> Any:
        return function(self._value, *map(unwrap, others))

    setattr(Proxy, f"__{function.__name__}__", convert)


for _name, _symbol in _ARITHMETIC.items():
    _add_arithmetic(_name, _symbol)
for _name, _symbol in _COMPARISONS.items():
    _add_operator(_name, getattr(operator, _name), f"({{}} {_symbol} {{}})")
for _name, _template in _OTHERS.items():
    _add_operator(_name, getattr(operator, _name), _template)
for _function in _CONVERSIONS:
    _add_conversion(_function)
