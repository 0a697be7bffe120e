"""Choices that all frameworks share: a wrapper's base optimizer, and a dataclass's fields."""

import dataclasses
import operator
import re
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from importlib import import_module
from typing import Any, Literal, get_args, get_origin

from adaprops.backends.requirements import takes_plain_steps
from adaprops.backends.signatures import (
    LR_NAMES,
    get_factory_target,
    parameters,
    required,
    wrapped_by,
)
from adaprops.backends.spec import OptimizerSpec, cache_per_spec
from adaprops.base.containment import attempted
from adaprops.base.errors import unknown

# Unless the constructor has an argument of the same name.
CHOICE_NAMES = frozenset({"base", "second_base", "parameter_list", "leaf"})
# Which parameters the second optimizer gets, in a wrapper that takes several.
SECOND_BASES = ("absent", "first parameter", "no parameter")

_MAX_BASE_TRIALS = 5  # of a library's optimizers, before none is offered
_NONZERO = 0.1  # for a float field whose default of 0 turns something off


def get_choice(spec: OptimizerSpec, name: str) -> Any:
    """The value that the options give to a choice, or None."""
    return None if name in spec.parameters else spec.options.get(name)


def list_bases(spec: OptimizerSpec) -> tuple[str, ...]:
    """The framework's SGD, its Adam, and the simplest optimizer of the wrapper's own package."""
    backend, members = spec.backend, _list_package_members(spec)
    candidates = []
    for name, member in members.items():
        with attempted():
            if _may_be_base(member) and backend.discovers(name, member, operator.call):
                # One with momentum has state, and usually a step count that its update reads.
                has_momentum = any(re.match(r"betas?(_?1)?$|b1$", p) for p in parameters(member))
                candidates.append((not has_momentum, len(parameters(member)), name))
    for *_, name in sorted(candidates)[:_MAX_BASE_TRIALS]:
        if takes_plain_steps(backend.make_spec(members[name], spec.dtype)):
            return (*backend.base_names, name)
    return backend.base_names


def resolve_base(spec: OptimizerSpec) -> Any:
    """The class or function that the choice `base` names."""
    names = spec.backend.base_names
    if (name := get_choice(spec, "base") or names[0]) in names:
        return getattr(import_module(spec.backend.base_module), name)
    if name not in (members := _list_package_members(spec)):
        raise unknown("base", name, [*names, *members])
    return members[name]


@cache_per_spec
def get_base_spec(spec: OptimizerSpec, name: str) -> OptimizerSpec:
    """The optimizer that the wrapper gets under the choice `base=name`, on its own."""
    base = spec.backend.make_spec(resolve_base(spec.varied({"base": name})), spec.dtype)
    return base.with_trainer_options(spec.trainer_options)


def _list_package_members(spec: OptimizerSpec) -> dict[str, Any]:
    """By "package.Name", what the wrapper's package defines, unless that is the framework."""
    module = str(getattr(get_factory_target(spec.factory), "__module__", ""))
    if (package := module.partition(".")[0]) == spec.backend.base_module.partition(".")[0]:
        return {}
    return {
        f"{package}.{name}": member
        for owner in (module, package)
        for name, member in list(getattr(sys.modules.get(owner), "__dict__", {}).items())
        if callable(member) and not name.startswith("_")
        if str(getattr(member, "__module__", "")).partition(".")[0] == package
    }


def _may_be_base(member: Any) -> bool:
    """Whether it has a numeric learning rate, and needs nothing else but its parameters."""
    lr = next((p for name, p in parameters(member).items() if name in LR_NAMES), None)
    needs_more = set(required(member)) - {"params", "learning_rate"} or wrapped_by(member)
    return lr is not None and lr.default is not None and not needs_more


def list_field_choices(spec: OptimizerSpec) -> dict[str, tuple[Any, ...]]:
    """As "argument.field", each field of a dataclass argument that the user left at its default."""
    configs = ((name, _get_config(spec, name)) for name in spec.parameters)
    return dict(pair for name, config in configs for pair in _list_fields(name, config))


def apply_field_choices(spec: OptimizerSpec, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, with those named "argument.field" written into copies of their arguments."""
    result = {name: value for name, value in options.items() if "." not in name}
    changes: dict[str, dict[str, Any]] = {}
    for option in options.keys() - result.keys():
        argument, _, path = option.partition(".")
        changes.setdefault(argument, {})[path] = options[option]
    return result | {k: _replace_fields(_get_config(spec, k), v) for k, v in changes.items()}


def _get_config(spec: OptimizerSpec, name: str) -> Any:
    """The argument's value or, for None, a default instance of the dataclass in its annotation."""
    if (value := spec.arguments.get(name)) is not None or name not in spec.parameters:
        return value
    for kind in get_args(spec.parameters[name].annotation):
        if isinstance(kind, type) and dataclasses.is_dataclass(kind) and not required(kind):
            with attempted():
                return kind()
    return None


def _list_fields(prefix: str, config: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    if isinstance(config, type) or not dataclasses.is_dataclass(config):
        return
    for field in (field for field in dataclasses.fields(config) if field.init):
        name, value = f"{prefix}.{field.name}", getattr(config, field.name)
        yield from _list_fields(name, value)
        if (values := _list_field_values(value, field.type)) and value == field.default:
            yield name, tuple(dict.fromkeys(values))


def _list_field_values(value: Any, annotation: Any) -> tuple[Any, ...]:
    if isinstance(value, Enum):
        return value.name, *type(value).__members__
    if get_origin(annotation) is Literal:
        return value, *get_args(annotation)
    if isinstance(value, bool):
        return value, not value
    if isinstance(value, int):
        return value, 2 if value > 2 else value + 1  # a period must come round in a short run
    return (value, value / 2 or _NONZERO) if isinstance(value, float) else ()


def _replace_fields(config: Any, changes: Mapping[str, Any]) -> Any:
    fields: dict[str, Any] = {}
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        current = fields.get(name, getattr(config, name))
        if rest:
            fields[name] = _replace_fields(current, {rest: value})
        else:
            fields[name] = type(current)[value] if isinstance(current, Enum) else value
    return dataclasses.replace(config, **fields)
