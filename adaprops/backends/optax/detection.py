"""Telling a GradientTransformation, or a function that gives one, without importing optax."""

import sys
from typing import Any

from adaprops.backends.returns import is_subclass, returns


def is_transformation(value: Any) -> bool:
    return isinstance(value, _get_base_classes())


def is_wrapper_class(value: Any) -> bool:
    """MultiSteps is a class whose instances have `init` and `update`."""
    return is_subclass(value, _get_base_classes()[1:])


def returns_transformation(function: Any) -> bool:
    return returns(function, _get_base_classes())


def _get_base_classes() -> tuple[type, ...]:
    optax = sys.modules.get("optax")
    return (optax.GradientTransformation, optax.MultiSteps) if optax else ()
