"""The ways in which a scenario differs from plain steps, and how to remove each one.

Planning covers pairs of features, shrinking removes features, and the features that remain say
which check reports a crash.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from adaprops.scenarios import edits
from adaprops.scenarios.model import (
    AddGroup,
    Assign,
    Operation,
    Parameter,
    Pattern,
    Scenario,
    SetHyperparameter,
    Shape,
    Step,
    Values,
)


class FeatureKind(Enum):
    OPTION = auto()
    ADDED_GROUP = auto()
    MISSING_GRADIENT = auto()
    HYPERPARAMETER = auto()
    ASSIGNMENT = auto()
    GROUPS = auto()
    CALL = auto()
    MIXED_DTYPES = auto()
    DTYPE = auto()
    SHAPE = auto()
    GRADIENT = auto()
    INITIAL_VALUE = auto()


class Feature(NamedTuple):
    kind: FeatureKind
    value: Hashable = None


type Removal = Callable[[Scenario], Scenario]

_STEP_FLAGS = ("overwrite", "closure", "orthogonal", "rows")


def make_option_feature(name: str, value: Any) -> Feature:
    return Feature(FeatureKind.OPTION, (name, repr(value)))


def find_features(scenario: Scenario, usual_shapes: Sequence[Shape]) -> dict[Feature, Removal]:
    """Return each feature with the function that removes it."""
    found: dict[Feature, Removal] = {
        make_option_feature(name, value): partial(edits.remove_options, names=[name])
        for name, value in scenario.options.items()
    }
    for operation in scenario.operations:
        found.update(_find_in_operation(operation))
    if any(group.settings for group in scenario.all_groups):
        clear = partial(edits.map_groups, change=partial(replace, settings={}))
        found[Feature(FeatureKind.GROUPS, "settings")] = clear
    if len(scenario.groups) > 1:
        found[Feature(FeatureKind.GROUPS)] = edits.merge_groups
    dtypes = {parameter.dtype for parameter in scenario.parameters}
    if len(dtypes) > 1:
        unify = partial(edits.update_parameters, dtype=min(filter(None, dtypes)))
        found[Feature(FeatureKind.MIXED_DTYPES)] = unify
    for parameter in scenario.parameters:
        found.update(_find_in_parameter(parameter, usual_shapes))
    return found


@dataclass(frozen=True)
class Trigger:
    """What a shrunk failure needs. A scenario that has all of it would fail for the same cause."""

    features: tuple[Feature, ...]
    parameter_count: int
    step_count: int


def make_trigger(scenario: Scenario, usual_shapes: Sequence[Shape]) -> Trigger:
    features = tuple(find_features(scenario, usual_shapes))
    return Trigger(features, len(scenario.parameters), scenario.step_count)


def avoid_triggers(
    scenario: Scenario, triggers: Collection[Trigger], usual_shapes: Sequence[Shape]
) -> Scenario | None:
    """Remove a feature of each trigger, so that one failure does not mask the next.

    Returns None if a trigger has no feature that can be removed.
    """
    while triggers:
        removals = find_features(scenario, usual_shapes)
        matching = (
            trigger
            for trigger in triggers
            if removals.keys() >= set(trigger.features)
            and len(scenario.parameters) >= trigger.parameter_count
            and scenario.step_count >= trigger.step_count
        )
        if (trigger := next(matching, None)) is None:
            break
        if not trigger.features:
            return None
        # Scenarios differ in which feature they lose, so each still occurs without the others.
        smaller = removals[trigger.features[len(removals) % len(trigger.features)]](scenario)
        if smaller == scenario:
            return None
        scenario = smaller
    return scenario


def _find_in_operation(operation: Operation) -> Iterator[tuple[Feature, Removal]]:
    def remove_like(matches: Callable[[Operation], bool]) -> Removal:
        return partial(edits.remove_operations, matches=matches)

    match operation:
        case AddGroup():
            yield Feature(FeatureKind.ADDED_GROUP), edits.join_added_groups
        case Assign():
            yield Feature(FeatureKind.ASSIGNMENT), remove_like(lambda op: isinstance(op, Assign))
        case SetHyperparameter():
            yield (
                Feature(FeatureKind.HYPERPARAMETER, operation),
                remove_like(lambda op: op == operation),
            )
        case Step():
            yield from _find_in_step(operation)


def _find_in_step(step: Step) -> Iterator[tuple[Feature, Removal]]:
    if step.missing:
        yield Feature(FeatureKind.MISSING_GRADIENT), partial(edits.update_steps, missing=())
    for name in _STEP_FLAGS:
        if getattr(step, name) != (default := getattr(Step, name)):
            yield Feature(FeatureKind.CALL, name), partial(edits.update_steps, **{name: default})
    if (form := _get_form(step)) not in (None, (Pattern.RANDOM, 1)):

        def reset(other: Step) -> Step:
            if isinstance(other.gradient, Values) and _get_form(other) == form:
                return replace(other, gradient=Values(index=other.gradient.index))
            return other

        yield Feature(FeatureKind.GRADIENT, form), partial(edits.map_steps, change=reset)


def _get_form(step: Step) -> tuple[Pattern, float] | None:
    values = step.gradient
    return (values.pattern, values.scale) if isinstance(values, Values) else None


def _find_in_parameter(
    parameter: Parameter, usual_shapes: Sequence[Shape]
) -> Iterator[tuple[Feature, Removal]]:
    def reset(name: str, default: Any) -> Removal:
        def change(other: Parameter) -> Parameter:
            is_like = getattr(other, name) == getattr(parameter, name)
            return replace(other, **{name: default}) if is_like else other

        return partial(edits.map_parameters, change=change)

    if parameter.dtype:
        yield Feature(FeatureKind.DTYPE, parameter.dtype), reset("dtype", None)
    if isinstance(parameter.initial, Values):
        if parameter.shape not in usual_shapes:
            yield Feature(FeatureKind.SHAPE, parameter.shape), reset("shape", usual_shapes[0])
        if parameter.initial != Values():
            yield Feature(FeatureKind.INITIAL_VALUE, parameter.initial), reset("initial", Values())
