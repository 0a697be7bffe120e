"""Reducing a failing scenario, wherever it came from, to one with nothing left to remove."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

from adaprops.scenarios import edits
from adaprops.scenarios.features import Removal, find_features
from adaprops.scenarios.model import AddGroup, Operation, Scenario, Shape, Step


def shrink_scenario(
    scenario: Scenario, usual_shapes: Sequence[Shape], fails: Callable[[Scenario], bool]
) -> Scenario:
    """Return a scenario that `fails`, with a subset of this one's features."""
    fails = cache(fails)

    def list_feature_removals(current: Scenario) -> list[Removal]:
        return list(find_features(current, usual_shapes).values())

    passes = (
        _list_bulk_removals,
        _list_parameter_removals,
        list_feature_removals,
        _list_operation_reductions,
    )
    previous = None
    while scenario != previous:
        previous = scenario
        for list_reductions in passes:
            for reduce in list(list_reductions(scenario)):
                if (smaller := reduce(scenario)) != scenario and fails(smaller):
                    scenario = smaller
    return scenario


def _list_bulk_removals(scenario: Scenario) -> Iterator[Removal]:
    """Most failures need few options and no event, so one attempt can remove many."""
    yield edits.remove_events
    names = list(scenario.options)
    for part in (names, names[: len(names) // 2], names[len(names) // 2 :]):
        yield partial(edits.remove_options, names=part)


def _list_parameter_removals(scenario: Scenario) -> Iterator[Removal]:
    def remove(current: Scenario, key: int) -> Scenario:
        others = {parameter.key for parameter in current.parameters} - {key}
        return edits.keep_parameters(current, others) if others else current

    for parameter in reversed(scenario.parameters):
        yield partial(remove, key=parameter.key)


def _list_operation_reductions(scenario: Scenario) -> Iterator[Removal]:
    yield _merge_steps
    # From the end, so that removing an operation does not move those still to be tried.
    for index, operation in reversed(list(enumerate(scenario.operations))):
        if isinstance(operation, Step):
            for divisor in (operation.count, *[2] * (operation.count.bit_length() - 2)):
                yield partial(_divide_count, index=index, divisor=divisor)
        if not isinstance(operation, AddGroup):
            yield partial(_remove_operation, index=index)


def _divide_count(scenario: Scenario, index: int, divisor: int) -> Scenario:
    operations = list(scenario.operations)
    if index < len(operations) and isinstance(step := operations[index], Step):
        operations[index] = replace(step, count=max(step.count // divisor, 1))
    return edits.set_operations(scenario, operations)


def _remove_operation(scenario: Scenario, index: int) -> Scenario:
    operations = scenario.operations
    smaller = edits.set_operations(scenario, operations[:index] + operations[index + 1 :])
    return smaller if smaller.step_count else scenario


def _merge_steps(scenario: Scenario) -> Scenario:
    """Join adjacent steps that differ only in their random numbers."""
    merged: list[Operation] = list(scenario.operations[:1])
    for first, second in pairwise(scenario.operations):
        last = merged[-1]
        if isinstance(last, Step) and isinstance(second, Step) and _are_alike(first, second):
            merged[-1] = replace(last, count=last.count + second.count)
        else:
            merged.append(second)
    return edits.set_operations(scenario, merged)


def _are_alike(first: Operation, second: Step) -> bool:
    if not isinstance(first, Step):
        return False
    forms = [
        (getattr(step.gradient, "pattern", step), getattr(step.gradient, "scale", 1))
        for step in (first, second)
    ]
    same_flags = replace(first, gradient=second.gradient, count=second.count) == second
    return same_flags and forms[0] == forms[1]
