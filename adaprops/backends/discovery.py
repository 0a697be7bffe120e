"""Every optimizer in a module."""

import inspect
import operator
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from adaprops.backends import (
    FRAMEWORKS,
    Group,
    OptimizerSpec,
    build_trainer,
    choose_shape,
    frameworks,
    isolate,
    make_spec,
)
from adaprops.backends.abstract import has_abstract_method
from adaprops.backends.framework import Ask, Framework
from adaprops.backends.optax.detection import returns_transformation
from adaprops.backends.returns import is_subclass
from adaprops.backends.signatures import parameters, required
from adaprops.backends.trainer import Trainer
from adaprops.base.containment import attempted
from adaprops.base.imports import importing
from adaprops.base.shell import quoted


def discover(
    module: ModuleType, asker: Callable[[str], Ask] = lambda name: operator.call
) -> tuple[dict[str, Any], dict[str, str]]:
    """The factory for each name, and the reason for each optimizer that cannot be built.

    `asker` gives the way to run the code of the member with that name.
    """
    found: dict[str, Any] = {}
    unbuilt: dict[str, str] = {}
    with importing(module.__name__):  # it may import a name when that is first asked for
        members = _list_members(module)
    for name, value in members:
        if is_subclass(value, (Trainer, Framework)):
            continue
        if isinstance(value, OptimizerSpec) and value.backend not in FRAMEWORKS:  # from `adapt`
            found[name] = value
            continue
        framework = next((f for f in frameworks() if f.discovers(name, value, asker(name))), None)
        if framework is None:
            if reason := _explain_undriveable(module, name, value):
                unbuilt[name] = reason
            continue
        may_be_abstract = inspect.isclass(value) and has_abstract_method(value)
        if may_be_abstract and asker(name)(fails_first_step, value):
            continue
        factory = framework.completed(value)
        if missing := [arg for arg in required(factory) if arg not in framework.supplied(value)]:
            unbuilt[name] = _describe_missing_arguments(module, name, missing)
        elif any(str(p).startswith("*optimizers") for p in parameters(factory).values()):
            unbuilt[name] = "it needs other optimizers: write a factory that gives it some"
        else:
            found[name] = factory
    return found, unbuilt


def fails_first_step(factory: Any) -> bool:
    with attempted():
        spec = make_spec(factory)
        ones = np.ones(choose_shape(spec, 4))
        with isolate(spec, 0):
            build_trainer(spec, [Group([ones])]).step([ones])
        return False
    return True


def _describe_missing_arguments(module: ModuleType, name: str, missing: list[str]) -> str:
    example = ", ".join(f"{arg}=..." for arg in missing)
    return f"it needs arguments: name it as {quoted(f'{module.__name__}:{name}({example})')}"


def _explain_undriveable(module: ModuleType, name: str, value: Any) -> str | None:
    """Why something that looks like an optimizer cannot be driven. A gate must not overlook it."""
    if returns_transformation(value):
        # optax's own optimizers all take a rate, so its other functions are parts.
        part = value.__module__.startswith("optax.") or name.startswith("scale_by_")
        return (
            _describe_missing_arguments(module, name, required(value))
            if required(value) and not part
            else None
        )
    if not inspect.isclass(value) or inspect.isabstract(value):
        return None
    step = getattr(value, "step", None)
    arguments = [arg for arg in parameters(step) if arg != "self"]
    takes_gradient = any(arg in ("g", "dx") or "grad" in arg for arg in arguments)
    if getattr(value, "_is_protocol", False) or not (takes_gradient or len(required(step)) > 3):
        return None
    return f"it has step({', '.join(arguments)}), where the protocol is a method step(x, grad)"


def _is_missing_dependency(error: BaseException | None, package: str) -> bool:
    """Return True if `error` comes from a module outside `package` that is not installed."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError):
            return str(error.name).partition(".")[0] != package
        error = error.__cause__ or error.__context__
    return False


def _list_members(module: ModuleType) -> list[tuple[str, Any]]:
    """The public names, sorted, with each object once and under its own name if it has that."""
    exported = getattr(module, "__all__", ())
    home = module.__name__.partition(".")[0]
    members: dict[int, tuple[str, Any]] = {}
    for name in sorted({*vars(module), *exported}):
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            try:
                value = getattr(module, name, None)
            except DeprecationWarning:  # an old name for something that lives elsewhere
                continue
            except ImportError as error:
                if _is_missing_dependency(error, home):  # for a name that is imported lazily
                    continue
                raise
        # What a module imports from another package for its own use is not one of its optimizers.
        defined = inspect.isclass(value) or inspect.isfunction(value)
        foreign = defined and str(getattr(value, "__module__", "")).partition(".")[0] != home
        if name.startswith("_") or (foreign and name not in exported):
            continue
        if id(value) not in members or getattr(value, "__name__", None) == name:
            members[id(value)] = name, value
    return sorted(members.values(), key=lambda member: member[0])
