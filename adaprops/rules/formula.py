"""Printing a rule: its own code runs on symbols, which record each operation as text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partialmethod, wraps
from typing import Any

import numpy as np

from adaprops.rules.model import Part, State, Value


class Precedence(IntEnum):
    COMPARISON = 0
    SUM = 1
    PRODUCT = 2
    POWER = 3
    ATOM = 4


_PRECEDENCES = {
    **dict.fromkeys(("<", ">", "=="), Precedence.COMPARISON),
    **dict.fromkeys(("+", "-"), Precedence.SUM),
    **dict.fromkeys(("*", "/", "@"), Precedence.PRODUCT),
    "**": Precedence.POWER,
}
_IDENTITIES = {"+": 0, "-": 0, "*": 1, "/": 1, "**": 1}


@dataclass(frozen=True, eq=False)
class Symbol:
    text: str
    precedence: Precedence = Precedence.ATOM

    def _apply(self, operator: str, other: Value) -> Value:
        return _combine(self, operator, other)

    def _apply_reflected(self, operator: str, other: Value) -> Value:
        return _combine(other, operator, self)

    __add__, __radd__ = partialmethod(_apply, "+"), partialmethod(_apply_reflected, "+")
    __sub__, __rsub__ = partialmethod(_apply, "-"), partialmethod(_apply_reflected, "-")
    __mul__, __rmul__ = partialmethod(_apply, "*"), partialmethod(_apply_reflected, "*")
    __truediv__, __rtruediv__ = partialmethod(_apply, "/"), partialmethod(_apply_reflected, "/")
    __pow__, __rpow__ = partialmethod(_apply, "**"), partialmethod(_apply_reflected, "**")
    __lt__, __gt__ = partialmethod(_apply, "<"), partialmethod(_apply, ">")
    __matmul__ = partialmethod(_apply, "@")
    __eq__ = partialmethod(_apply, "==")

    def __neg__(self) -> Symbol:
        return Symbol(f"-{_format(self, Precedence.POWER)}", Precedence.SUM)

    @property
    def T(self) -> Symbol:
        return Symbol(f"{_format(self, Precedence.ATOM)}.T")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Value) -> Symbol:
        return _make_call(ufunc.__name__, arguments, {})

    def __array_function__(self, function: Any, types: Any, arguments: Any, named: Any) -> Symbol:
        return _make_call(function.__name__, arguments, named)


def _format(value: Value, precedence: int = Precedence.COMPARISON) -> str:
    if not isinstance(value, Symbol):
        return f"{value:.7g}"
    return value.text if value.precedence >= precedence else f"({value.text})"


def _is_constant(value: Value, constant: float | None) -> bool:
    return not isinstance(value, Symbol) and value == constant


def _combine(left: Value, operator: str, right: Value) -> Value:
    if operator == "*" and (_is_constant(left, 0) or _is_constant(right, 0)):
        return 0
    if _is_constant(right, _IDENTITIES.get(operator)):
        return left
    if operator in ("+", "*") and _is_constant(left, _IDENTITIES[operator]):
        return right
    precedence = _PRECEDENCES[operator]
    left_text = _format(left, precedence + (operator == "**"))
    right_text = _format(right, precedence + (operator not in ("+", "*")))
    space = "" if operator == "**" else " "
    return Symbol(f"{left_text}{space}{operator}{space}{right_text}", precedence)


def _make_call(name: str, arguments: tuple[Value, ...], named: Mapping[str, Value]) -> Symbol:
    texts = [*map(_format, arguments), *(f"{key}={value}" for key, value in named.items())]
    return Symbol(f"{name}({', '.join(texts)})")


def print_by_name(function: Callable[..., Value]) -> Callable[..., Value]:
    """Decorate a function that a formula shows as a call, and not expanded."""

    @wraps(function)
    def call(*arguments: Value) -> Value:
        if any(isinstance(argument, Symbol) for argument in arguments):
            return _make_call(function.__name__, arguments, {})
        return function(*arguments)

    return call


class TracingState(State):
    """Records each assignment in `lines`."""

    def __init__(self, variants: Mapping[type[Part], Part], shape: tuple[int, ...]) -> None:
        super().__init__(variants, shape)
        vars(self).update({name: Symbol(name) for name in ("t", "rows", "columns")}, lines=[])

    def __getattr__(self, name: str) -> Value:
        return Symbol(name)

    def __setattr__(self, name: str, value: Value) -> None:
        vars(self)[name] = Symbol(name)
        self.lines.append(f"{name} = {_format(value)}")

    def initialize(self, **values: Value) -> None:
        for name, value in values.items():
            if not _is_constant(value, 0):
                self.lines.append(f"initially {name} = {_format(value)}")
