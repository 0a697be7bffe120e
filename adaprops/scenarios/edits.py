"""Functions that build a scenario, or derive one from another."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from adaprops.scenarios.model import (
    AddGroup,
    Minimize,
    Operation,
    Options,
    Parameter,
    ParameterGroup,
    Pattern,
    Restore,
    Save,
    Scenario,
    SetHyperparameter,
    Shape,
    Step,
    Values,
    count_steps,
)


def make_scenario(
    shapes: Sequence[Shape], *operations: Operation, options: Options | None = None, **fields: Any
) -> Scenario:
    """Return a scenario with one group, whose parameters have these `shapes` and `fields`."""
    parameters = tuple(Parameter(key, shape, **fields) for key, shape in enumerate(shapes))
    return Scenario((ParameterGroup(parameters),), operations, options or {})


def make_steps(
    count: int, pattern: Pattern = Pattern.RANDOM, scale: float = 1.0, index: int = 1
) -> Step:
    return Step(Values(pattern, scale, index), count)


def add_options(scenario: Scenario, options: Options) -> Scenario:
    return replace(scenario, options={**scenario.options, **options})


def remove_options(scenario: Scenario, names: Collection[str]) -> Scenario:
    return replace(scenario, options={k: v for k, v in scenario.options.items() if k not in names})


def set_operations(scenario: Scenario, operations: Iterable[Operation]) -> Scenario:
    return replace(scenario, operations=tuple(operations))


def append_operations(scenario: Scenario, *operations: Operation) -> Scenario:
    return set_operations(scenario, (*scenario.operations, *operations))


def append_steps(scenario: Scenario, count: int, pattern: Pattern = Pattern.RANDOM) -> Scenario:
    return append_operations(scenario, make_steps(count, pattern, index=scenario.step_count + 1))


def remove_operations(scenario: Scenario, matches: Callable[[Operation], bool]) -> Scenario:
    return set_operations(scenario, (op for op in scenario.operations if not matches(op)))


def remove_checkpoints(scenario: Scenario) -> Scenario:
    return set_operations(scenario, scenario.effective_operations)


def map_groups(scenario: Scenario, change: Callable[[ParameterGroup], ParameterGroup]) -> Scenario:
    """Apply `change` to the constructor's groups and to the added ones."""
    operations = (
        AddGroup(change(op.group)) if isinstance(op, AddGroup) else op for op in scenario.operations
    )
    return replace(
        scenario, groups=tuple(map(change, scenario.groups)), operations=tuple(operations)
    )


def map_parameters(scenario: Scenario, change: Callable[[Parameter], Parameter]) -> Scenario:
    return map_groups(
        scenario, lambda group: replace(group, parameters=tuple(map(change, group.parameters)))
    )


def update_parameters(scenario: Scenario, **fields: Any) -> Scenario:
    return map_parameters(scenario, lambda parameter: replace(parameter, **fields))


def map_steps(scenario: Scenario, change: Callable[[Step], Step]) -> Scenario:
    operations = (change(op) if isinstance(op, Step) else op for op in scenario.operations)
    return set_operations(scenario, operations)


def update_steps(scenario: Scenario, **fields: Any) -> Scenario:
    return map_steps(scenario, lambda step: replace(step, **fields))


def scale_gradients(scenario: Scenario, factor: float) -> Scenario:
    return map_parameters(scenario, lambda p: replace(p, gradient_scale=factor * p.gradient_scale))


def shift_indices(scenario: Scenario, shift: int) -> Scenario:
    """Return the same scenario on other random numbers."""

    def shifted[T](values: T) -> T:
        return replace(values, index=values.index + shift) if isinstance(values, Values) else values

    scenario = map_parameters(scenario, lambda p: replace(p, initial=shifted(p.initial)))
    return map_steps(scenario, lambda step: replace(step, gradient=shifted(step.gradient)))


def join_added_groups(scenario: Scenario) -> Scenario:
    """Give every group to the constructor."""
    without = remove_operations(scenario, lambda op: isinstance(op, AddGroup))
    return replace(without, groups=scenario.all_groups)


def merge_groups(scenario: Scenario) -> Scenario:
    """Put the constructor's parameters into one group, with no settings of its own."""
    parameters = tuple(parameter for group in scenario.groups for parameter in group.parameters)
    return replace(scenario, groups=(ParameterGroup(parameters),))


def remove_events(scenario: Scenario) -> Scenario:
    """Return only the steps, with every parameter in one group and no gradient missing."""
    plain = merge_groups(join_added_groups(remove_checkpoints(scenario)))
    plain = remove_operations(plain, lambda op: not isinstance(op, Step | Minimize))
    return update_steps(plain, missing=())


def keep_parameters(scenario: Scenario, keys: Collection[int]) -> Scenario:
    """Remove the other parameters, and the groups that this empties."""
    if not any(p.key in keys for group in scenario.groups for p in group.parameters):
        scenario = join_added_groups(scenario)
    scenario = map_groups(
        scenario, lambda g: replace(g, parameters=tuple(p for p in g.parameters if p.key in keys))
    )
    kept_indices = [index for index, group in enumerate(scenario.all_groups) if group.parameters]
    operations: list[Operation] = []
    for operation in scenario.operations:
        match operation:
            case SetHyperparameter(group_index=int(index)):
                if index in kept_indices:
                    operations.append(replace(operation, group_index=kept_indices.index(index)))
            case Step(missing=missing):
                operations.append(
                    replace(operation, missing=tuple(key for key in missing if key in keys))
                )
            case _ if not isinstance(operation, AddGroup) or operation.group.parameters:
                operations.append(operation)
    groups = tuple(group for group in scenario.groups if group.parameters)
    return replace(scenario, groups=groups, operations=tuple(operations))


def truncate_scenario(scenario: Scenario, step_count: int) -> Scenario:
    """End the scenario with its step number `step_count`."""
    kept: list[Operation] = []
    done = saved = 0
    for index, operation in enumerate(scenario.operations):
        if count_steps(operation) and done < step_count:
            if isinstance(operation, Step | Minimize):
                last: Operation = replace(operation, count=min(operation.count, step_count - done))
            else:
                last = operation
            kept = [*scenario.operations[:index], last]
        saved = done if isinstance(operation, Save) else saved
        done = saved if isinstance(operation, Restore) else done + count_steps(operation)
    return set_operations(scenario, kept)


def insert_operations(scenario: Scenario, step: int, *inserted: Operation) -> Scenario:
    """Insert operations just before step number `step`, in a scenario that has no checkpoints."""
    done = 0
    for index, operation in enumerate(scenario.operations):
        if isinstance(operation, Step) and done + count_steps(operation) >= step:
            before, after = _split_step(operation, step - 1 - done)
            operations = scenario.operations
            middle = (*[before][: before.count], *inserted, after)
            return set_operations(
                scenario, (*operations[:index], *middle, *operations[index + 1 :])
            )
        done += count_steps(operation)
    return append_operations(scenario, *inserted)


def remove_last_step(scenario: Scenario) -> Scenario:
    """Return the scenario up to just before its last step, which must be its last operation."""
    return set_operations(
        scenario, insert_operations(scenario, scenario.step_count).operations[:-1]
    )


def list_steps(scenario: Scenario) -> list[Step]:
    """Return the operation of each recorded step, in order."""
    steps = (op for op in scenario.effective_operations if isinstance(op, Step))
    return [step for step in steps for _ in range(count_steps(step))]


def _split_step(step: Step, count: int) -> tuple[Step, Step]:
    gradient = step.gradient
    if isinstance(gradient, Values):
        gradient = replace(gradient, index=gradient.index + count)
    return replace(step, count=count), replace(step, gradient=gradient, count=step.count - count)
