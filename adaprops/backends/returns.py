"""What a function returns, as its annotation or its source shows. It is never called."""

import ast
import inspect
import textwrap
from functools import reduce
from typing import Any

from adaprops.backends.signatures import signature


def returns(function: Any, bases: tuple[type, ...], depth: int = 3) -> bool:
    """Whether it gives an instance of one of these."""
    if not bases or not inspect.isfunction(function):
        return False
    if (annotation := signature(function).return_annotation) is not inspect.Signature.empty:
        return _annotation_names(function, annotation, bases)
    try:
        source = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except OSError, SyntaxError:
        return False
    for node in ast.walk(source):
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Call):
            called = _look_up_global(function, ast.unparse(node.value.func))
            if is_subclass(called, bases) or (depth > 0 and returns(called, bases, depth - 1)):
                return True
    return False


def is_subclass(value: Any, bases: tuple[type, ...]) -> bool:
    return isinstance(value, type) and issubclass(value, bases)


def _annotation_names(function: Any, annotation: Any, bases: tuple[type, ...]) -> bool:
    text = str(getattr(annotation, "__forward_arg__", annotation))
    if isinstance(kind := _look_up_global(function, text) or annotation, type):
        return issubclass(kind, bases)
    # A name that is imported only for type checkers, or a union.
    return "[" not in text and any(base.__name__ in text for base in bases)


def _look_up_global(function: Any, dotted: str) -> Any:
    root, *path = dotted.split(".")
    return reduce(lambda at, name: getattr(at, name, None), path, function.__globals__.get(root))
