"""Classifies a module by where its code comes from, which decides how closely it is tracked."""

import os
import sys
import sysconfig
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from pathlib import PurePath
from typing import Any

from adaprops.base.imports import TARGET_PACKAGES

# Too large to track by function, even if the target is one of their own optimizers.
_FRAMEWORKS = frozenset({"jax", "jaxlib", "keras", "mlx", "numpy", "optax", "scipy", "torch"})
_PYTHON_DIRECTORIES = tuple(
    sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib", "scripts")
)


class Origin(Enum):
    PYTHON = auto()  # the standard library, and code that other code generated
    ADAPROPS = auto()  # tracked as a whole, like a library
    LIBRARY = auto()  # an installed package, tracked as a whole
    PROJECT = auto()  # a target's package or any module that is not installed, tracked by function


class UntrackedInputError(Exception):
    """A result depends on an input that has no digest. The message names that input."""


def get_origin(namespace: Mapping[str, Any]) -> Origin:
    """Classify the module whose globals are `namespace`."""
    package, file = get_package_name(namespace), namespace.get("__file__")
    if package == "adaprops":
        return Origin.ADAPROPS
    if package in _FRAMEWORKS:
        return Origin.LIBRARY
    if not isinstance(file, str):
        return Origin.PROJECT if package == "__main__" else Origin.PYTHON
    if is_installed(file):
        return Origin.PROJECT if package in TARGET_PACKAGES else Origin.LIBRARY
    return Origin.PYTHON if file.startswith(_PYTHON_DIRECTORIES) else Origin.PROJECT


def get_package_name(namespace: Mapping[str, Any]) -> str:
    """Return the top-level package. Unlike `__name__`, the spec also names it under `python -m`."""
    name = getattr(namespace.get("__spec__"), "name", None) or namespace.get("__name__")
    return str(name).partition(".")[0]


def get_loaded_namespaces() -> list[dict[str, Any]]:
    """Return the globals of each loaded module, without triggering a lazy loader."""
    return [
        object.__getattribute__(module, "__dict__")
        for module in list(sys.modules.values())
        if issubclass(type(module), type(sys))
    ]


@cache
def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(PurePath(path).parts)
