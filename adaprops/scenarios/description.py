"""A scenario in words, for failure messages."""

from adaprops.base.formatting import format_count
from adaprops.cases import show
from adaprops.scenarios.model import (
    AddGroup,
    Assign,
    Finish,
    ImportState,
    Minimize,
    Operation,
    Parameter,
    ParameterGroup,
    Pattern,
    Restore,
    Save,
    Scenario,
    SetHyperparameter,
    Step,
    StepOther,
    Values,
)

_MAX_OPERATION_COUNT = 12


def describe_scenario(scenario: Scenario) -> str:
    """Return a line each for the options, the parameters and the operations."""
    lines = [f"options: {show(dict(scenario.options))}"] if scenario.options else []
    lines.append(f"parameters: {'; '.join(map(_describe_group, scenario.groups))}")
    operations = [_describe_operation(op, scenario) for op in scenario.operations]
    if len(operations) > _MAX_OPERATION_COUNT:
        operations[_MAX_OPERATION_COUNT:] = [f"{len(operations) - _MAX_OPERATION_COUNT} more"]
    return "\n".join([*lines, f"operations: {'; '.join(operations)}"])


def summarize_scenario(scenario: Scenario, usual_shapes: tuple[tuple[int, ...], ...]) -> str:
    """Return what sets a shrunk scenario apart from plain steps, in a few words."""
    parts = [show(dict(scenario.options))]
    for parameter in scenario.parameters:
        parts += [parameter.dtype or ""]
        parts += [f"shape {parameter.shape}"] * (parameter.shape not in usual_shapes)
    parts += ["several groups"] * (len(scenario.groups) > 1)
    for operation in scenario.operations:
        if not isinstance(operation, Step) or _describe_step_details(operation, scenario):
            parts.append(_describe_operation(operation, scenario))
    return " with ".join(dict.fromkeys(filter(None, parts))) or "plain steps"


def _describe_group(group: ParameterGroup) -> str:
    settings = f" in a group with {show(dict(group.settings))}" if group.settings else ""
    return ", ".join(map(_describe_parameter, group.parameters)) + settings


def _describe_parameter(parameter: Parameter) -> str:
    words = [f"p{parameter.key}", str(parameter.shape), parameter.dtype or ""]
    if isinstance(parameter.initial, Values) and (start := _describe_values(parameter.initial)):
        words.append(f"starting at {start} values")
    return " ".join(filter(None, words))


def _describe_values(values: Values) -> str:
    if not values.scale:
        return "zero"
    pattern = "" if values.pattern is Pattern.RANDOM else values.pattern.value
    return f"{f'{values.scale:.2g}-sized' if values.scale != 1 else ''} {pattern}".strip()


def _describe_step_details(step: Step, scenario: Scenario) -> str:
    words = []
    if isinstance(step.gradient, Values) and (values := _describe_values(step.gradient)):
        words.append(f"on {values} gradients")
    keys = [parameter.key for parameter in scenario.parameters if parameter.key in step.missing]
    words += [f"with no gradient for {', '.join(f'p{key}' for key in keys)}"] * bool(keys)
    words += [f"on rows {step.rows} ({step.row_format})"] * bool(step.rows)
    words += ["orthogonal to x"] * step.orthogonal
    words += ["through a closure"] * step.closure
    words += ["then zero_grad in place"] * (step.overwrite is not None)
    return " ".join(words)


def _describe_operation(operation: Operation, scenario: Scenario) -> str:
    match operation:
        case Step(count=count):
            steps = "step" if count == 1 else f"{count} steps"
            return f"{steps} {_describe_step_details(operation, scenario)}".strip()
        case Minimize(objective, count):
            return f"{format_count(count, 'step')} on {objective.describe()}"
        case SetHyperparameter(name, factor, group_index):
            where = "" if group_index is None else f" in group {group_index}"
            return f"set {name} to {factor:g} times its initial value{where}"
        case AddGroup(group):
            return f"add a group of {_describe_group(group)}"
        case Assign():
            return "write the parameters"
        case Save(to_file):
            return "save to a file and read it" if to_file else "save"
        case Restore(fresh):
            return f"restore into {'a fresh' if fresh else 'the same'} optimizer"
        case ImportState():
            return "load the recorded checkpoint"
        case StepOther():
            return "build and step another optimizer"
        case Finish():
            return "finish"
