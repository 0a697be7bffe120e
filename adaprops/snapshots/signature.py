"""Changes to the constructor's signature, which no recorded run need show."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.cases import Named
from adaprops.scenarios.assertions import Assertion
from adaprops.scenarios.edits import add_options
from adaprops.scenarios.numbers import is_number
from adaprops.scenarios.settings import candidates, plain
from adaprops.scenarios.source import keywords
from adaprops.snapshots.notation import format_value, is_literal
from adaprops.snapshots.traces import Trace, compute_outcome, find_difference

_OBJECT = Named("object")  # stands for a default that is no literal, such as a function


@dataclass(frozen=True)
class Signature:
    defaults: Mapping[str, Any] = field(default_factory=dict)
    positional: Sequence[str] | None = None  # None if only the defaults were recorded
    keyword_defaults: Mapping[str, Any] = field(default_factory=dict)  # taken through **kwargs


@dataclass(frozen=True)
class SignatureChange:
    message: str
    assertion: Assertion | None = None
    trace: Trace | None = None  # that shows it


def read_signature(spec: OptimizerSpec) -> Signature:
    defaults = {
        name: plain(parameter.default) if is_literal(plain(parameter.default)) else _OBJECT
        for name, parameter in keywords(spec).items()
        if name not in spec.required and name not in spec.options
    }
    positional = [name for name, p in spec.parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return Signature(
        {name: value for name, value in defaults.items() if name in spec.parameters},
        positional,
        {name: value for name, value in defaults.items() if name not in spec.parameters},
    )


def list_new_arguments(spec: OptimizerSpec, recorded: Signature) -> list[str]:
    current = read_signature(spec)
    known = {*recorded.defaults, *recorded.keyword_defaults}
    return [name for name in (*current.defaults, *current.keyword_defaults) if name not in known]


def find_signature_changes(
    spec: OptimizerSpec, recorded: Signature, traces: Sequence[Trace]
) -> Iterator[SignatureChange]:
    current = read_signature(spec)
    defaults = {**current.keyword_defaults, **current.defaults}
    for name, old in {**recorded.keyword_defaults, **recorded.defaults}.items():
        arguments = {"factory": spec.factory, "name": name, "expected": old}
        assertion = Assertion(has_default, arguments) if is_number(old) else None
        if name in spec.required:
            yield SignatureChange(f"the argument {name} is now required", assertion)
        elif name in recorded.defaults and name not in keywords(spec):
            yield SignatureChange(f"the argument {name} is gone", assertion)
        elif name in defaults and _defaults_differ(old, defaults[name]):
            before, after = format_value(old), format_value(defaults[name])
            yield SignatureChange(f"the default of {name} was {before}, and is {after}", assertion)
    if recorded.positional is None:
        return
    for index, name in enumerate(recorded.positional):
        if name in keywords(spec) and list(current.positional or ())[index : index + 1] != [name]:
            message = f"the argument {name} is no longer at position {index + 1}"
            arguments = {"factory": spec.factory, "name": name, "index": index}
            yield SignatureChange(message, Assertion(has_position, arguments))
            break  # the later ones move with it
    for name in list_new_arguments(spec, recorded):
        yield from _check_new_threshold(spec, name, defaults[name], traces)


def has_default(factory: Any, name: str, expected: float) -> bool:
    parameter = inspect.signature(factory).parameters.get(name)
    return parameter is not None and bool(parameter.default == expected)


def has_position(factory: Any, name: str, index: int) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    return [p.name for p in parameters if p.kind < p.VAR_POSITIONAL][index : index + 1] == [name]


def _defaults_differ(old: Any, new: Any) -> bool:
    """A flag, a dtype or None may only select a path to the same steps, so the runs decide."""
    if all(value is None or isinstance(value, bool | Named) for value in (old, new)):
        return False
    if isinstance(old, tuple | list) and isinstance(new, tuple | list):
        return len(old) != len(new) or any(map(_defaults_differ, old, new, strict=True))
    return old != new and format_value(old) != format_value(new)


def _check_new_threshold(
    spec: OptimizerSpec, name: str, default: Any, traces: Sequence[Trace]
) -> Iterator[SignatureChange]:
    """Report a default that acts only after the longest run, or above the largest input.

    A small value then changes the steps, and a larger one than the default does not. If both do,
    the runs have exercised the default, as they have when a constant becomes an argument.
    """

    def find_changed_trace(value: Any) -> Trace | None:
        for trace in traces:
            varied = replace(trace, scenario=add_options(trace.scenario, {name: value}))
            if find_difference(varied, compute_outcome(spec, varied)):
                return trace
        return None

    is_sequence = isinstance(default, tuple | list)
    numbers = default if is_sequence else [default]
    if not all(map(is_number, numbers)) or not any(1 < abs(n) < float("inf") for n in numbers):
        return
    small = next((c.values[0] for c in candidates(spec) if c.name == name), None)
    largest = max(numbers, key=abs)
    larger = (
        type(default)(n * (1 + (n == largest)) for n in numbers) if is_sequence else 2 * default
    )
    if (
        small is not None
        and (trace := find_changed_trace(small))
        and not find_changed_trace(larger)
    ):
        yield SignatureChange(
            f"the new argument {name} changes the steps when it is {format_value(small)}, so its "
            f"default of {format_value(default)} may act beyond the recorded runs",
            trace=trace,
        )
