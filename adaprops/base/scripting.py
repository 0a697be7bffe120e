"""Hints for reproducer scripts, which are traces of the real code."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

OPAQUE: set[object] = set()
RECIPES: dict[int, partial[Any]] = {}  # by the id of the object that each one made


def opaque[T](definition: T) -> T:
    """Make scripts embed and call this module-level function or class, and not trace into it.

    A trace keeps only the branches that ran. Mark code whose branches or loops depend on what the
    optimizer holds or returns, so that a script is still right after the optimizer is fixed.
    """
    OPAQUE.add(definition)
    return definition


@cache
def build_with_recipe(function: Callable[..., Any], /, **keywords: Any) -> Any:
    """Return the immutable `function(**keywords)`, which a script then writes as that call."""
    result = function(**keywords)
    RECIPES[id(result)] = partial(function, **keywords)
    return result
