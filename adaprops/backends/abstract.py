"""Recognizing a base class that is abstract without declaring it."""

import ast
import inspect
import textwrap
from contextlib import suppress
from typing import Any


def has_abstract_method(cls: type) -> bool:
    """Return True if a subclass supplies a method that `cls` calls, and lacks or only raises in."""
    functions = {name: inspect.unwrap(f) for name, f in vars(cls).items() if inspect.isfunction(f)}
    subclasses: list[type] = type.__subclasses__(cls)
    supplied = {
        name
        for subclass in subclasses
        for name, member in vars(subclass).items()
        if inspect.isfunction(member)
    }
    return any(
        _only_raises(functions[name]) if name in functions else not hasattr(cls, name)
        for name in supplied
        if name == "step" or any(name in f.__code__.co_names for f in functions.values())
    )


def _only_raises(function: Any) -> bool:
    with suppress(OSError, SyntaxError):  # it has no source
        match ast.parse(textwrap.dedent(inspect.getsource(function))).body:
            case [ast.FunctionDef(body=[ast.Raise()] | [ast.Expr(ast.Constant()), ast.Raise()])]:
                return True
    return False
