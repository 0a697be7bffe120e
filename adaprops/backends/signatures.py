"""What a factory is and what it must be given, read without importing any framework."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Mapping
from functools import partial
from inspect import Parameter
from typing import Any

LR_NAMES = ("lr", "learning_rate")


def get_factory_target(factory: Any) -> Any:
    """The class or function under any partials."""
    return get_factory_target(factory.func) if isinstance(factory, partial) else factory


def signature(function: Any) -> inspect.Signature:
    # By default it would evaluate names that only type checkers import.
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def parameters(factory: Any) -> dict[str, Parameter]:
    try:
        found = signature(factory).parameters
        target = get_factory_target(factory)
        if isinstance(target, type) and list(found) == ["args", "kwargs"]:
            # A __new__ that takes anything hides an __init__ that is inherited from further up.
            given = (factory.args, factory.keywords) if isinstance(factory, partial) else ((), {})
            init: Any = target.__init__  # type: ignore[misc]
            found = signature(partial(init, None, *given[0], **given[1])).parameters
    except TypeError, ValueError:  # not callable, or written in C
        return {}
    return dict(found)


def takes(factory: Any, name: str) -> bool:
    """By that name, or through **kwargs."""
    known = parameters(factory)
    return name in known or any(p.kind is Parameter.VAR_KEYWORD for p in known.values())


def required(factory: Any) -> list[str]:
    return required_among(parameters(factory))


def required_among(known: Mapping[str, Parameter]) -> list[str]:
    """The arguments that have no default, or only the sentinel `torch.optim.optimizer.required`."""
    sentinel = getattr(sys.modules.get("torch.optim.optimizer"), "required", Parameter.empty)
    return [
        name
        for name, parameter in known.items()
        if (parameter.default is Parameter.empty or parameter.default is sentinel)
        and parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    ]


def wrapped_by(factory: Any) -> list[str]:
    """The required arguments through which a wrapper takes other optimizers."""
    return [name for name in required(factory) if is_base_argument(name)]


def is_base_argument(name: str) -> bool:
    return name == "opt" or name.endswith(("optimizer", "optimizers", "optimizer_map"))


def by_keyword(factory: Any, skipped: int) -> Any:
    """A partial with its positional arguments as keywords, so that options can replace them."""
    if not isinstance(factory, partial) or not factory.args:
        return factory
    slots = list(parameters(factory.func).values())[skipped:]
    names = [slot.name for slot in slots if slot.kind is Parameter.POSITIONAL_OR_KEYWORD]
    if [slot.name for slot in slots[: len(factory.args)]] != names[: len(factory.args)]:
        return factory
    given = dict(zip(names, factory.args, strict=False))
    if len(given) < len(factory.args) or given.keys() & factory.keywords.keys():
        return factory  # a wrong call, which building it will report
    return partial(factory.func, **given, **factory.keywords)
