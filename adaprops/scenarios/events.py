"""The things that a training loop does, as short sequences of operations."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from adaprops.backends import (
    Capability,
    OptimizerSpec,
    apply_schedule,
    cache_per_spec,
    choose_shape,
)
from adaprops.backends.signatures import LR_NAMES
from adaprops.base.errors import OptimizerError
from adaprops.scenarios import edits
from adaprops.scenarios.edits import make_steps
from adaprops.scenarios.interpreter import get_group_defaults, run_scenario
from adaprops.scenarios.model import (
    ASSIGNED_INDEX,
    LEARNING_RATE,
    AddGroup,
    Assign,
    Operation,
    Options,
    Parameter,
    ParameterGroup,
    Pattern,
    Scenario,
    SetHyperparameter,
    Shape,
    Step,
    Values,
)
from adaprops.scenarios.numbers import is_number
from adaprops.scenarios.shapes import choose_initial_values

# What schedulers change besides the learning rate. Of a tuple they change the first element.
SCHEDULED_HYPERPARAMETERS = ("momentum", "betas", "weight_decay")
LR_FACTOR = 0.25
OTHER_FACTOR = 0.5

# Below this a running maximum parts from its average. Above, usual clipping thresholds apply.
SMALL_SCALE, _LARGE_SCALE = 2.0**-6, 2.0**10
_MAX_LARGE_FLOAT16_SCALE = 2.0**5


class Event(Enum):
    LATE_GRADIENT = auto()  # the first parameter has no gradient at the first step
    OWN_GROUP = auto()  # the last initial parameter is in a group with another learning rate
    SMALL_GRADIENTS = auto()
    LR_CHANGE = auto()
    MISSING_GRADIENT = auto()  # the last initial parameter has none for a step
    ADDED_GROUP = auto()
    OTHER_CHANGE = auto()  # of each of SCHEDULED_HYPERPARAMETERS
    ASSIGNMENT = auto()  # followed by a step in which the first parameter has no gradient
    NO_GRADIENTS = auto()
    ZERO_GRADIENT = auto()
    LARGE_GRADIENT = auto()  # in one element; last, since it widens the later steps' tolerance


def list_events(spec: OptimizerSpec, parameter_count: int) -> list[Event]:
    """Return the events that the optimizer's framework can express."""
    capabilities, has_several = spec.capabilities, parameter_count > 1
    has_gaps, has_groups = Capability.GAPS in capabilities, Capability.GROUPS in capabilities
    is_available = {
        Event.LATE_GRADIENT: has_gaps and has_several,
        Event.OWN_GROUP: has_groups and has_several,
        Event.LR_CHANGE: can_change_lr(spec),
        Event.MISSING_GRADIENT: has_gaps and has_several,
        Event.ADDED_GROUP: has_groups,
        Event.OTHER_CHANGE: bool(list_scheduled_hyperparameters(spec)),
        Event.NO_GRADIENTS: has_groups,  # other frameworks take no step without a gradient
    }
    return [event for event in Event if is_available.get(event, True)]


def build_scenario(
    spec: OptimizerSpec,
    events: Sequence[Event],
    shapes: Sequence[Shape],
    options: Options,
    dtypes: Sequence[str | None] = (None,),
    warm_up_steps: int = 0,
) -> Scenario:
    """Return the scenario in which `events` occur in order, with a step after each.

    The parameters take `dtypes` in turn. An added one has the first shape.
    """
    keys = tuple(range(len(shapes)))
    if Event.LR_CHANGE in events and not can_change_lr(spec.varied(options)):
        events = [event for event in events if event is not Event.LR_CHANGE]
    parameters = []
    for key, shape in enumerate([*shapes, shapes[0]]):
        dtype = dtypes[key % len(dtypes)]
        parameters.append(Parameter(key, shape, dtype, choose_initial_values(dtype or spec.dtype)))
    *initial, added = parameters
    groups: tuple[ParameterGroup, ...] = (ParameterGroup(tuple(initial)),)
    if Event.OWN_GROUP in events:
        lr = get_group_lr(spec.varied(options))
        own_group = ParameterGroup((initial[-1],), {LEARNING_RATE: lr / 2} if lr else {})
        groups = (ParameterGroup(tuple(initial[:-1])), own_group)
    assigned = replace(choose_initial_values(added.dtype or spec.dtype), index=ASSIGNED_INDEX)
    scheduled = list_scheduled_hyperparameters(spec)
    large_scale = _MAX_LARGE_FLOAT16_SCALE if spec.dtype == "float16" else _LARGE_SCALE
    idle = keys[:1] if Event.LATE_GRADIENT in list_events(spec, len(shapes)) else ()
    operations_of: dict[Event, list[Operation]] = {
        Event.LR_CHANGE: [SetHyperparameter(LEARNING_RATE, LR_FACTOR), Step()],
        Event.MISSING_GRADIENT: [Step(missing=keys[-1:])],
        Event.ADDED_GROUP: [AddGroup(ParameterGroup((added,))), Step()],
        Event.OTHER_CHANGE: [*(SetHyperparameter(name, OTHER_FACTOR) for name in scheduled)],
        Event.ASSIGNMENT: [Assign(assigned), Step(missing=idle)],
        Event.NO_GRADIENTS: [Step(missing=(*keys, added.key))],
        Event.ZERO_GRADIENT: [make_steps(1, scale=0.0)],
        Event.SMALL_GRADIENTS: [make_steps(2, scale=SMALL_SCALE)],
    }
    operations: list[Operation] = [Step(missing=keys[:1])] * (Event.LATE_GRADIENT in events)
    operations.append(make_steps(1 + warm_up_steps))
    for event in events:
        operations += operations_of.get(event, [])
    operations.append(make_steps(1 if events else 4))
    if Event.LARGE_GRADIENT in events:
        operations.append(make_steps(1, Pattern.ONE_HOT, large_scale))
    return Scenario(groups, renumber_steps(operations), options)


def restrict_scenario(spec: OptimizerSpec, scenario: Scenario) -> Scenario:
    """Return the scenario without what the optimizer's framework cannot express."""
    capabilities = spec.capabilities
    if Capability.GROUPS not in capabilities:
        scenario = edits.merge_groups(edits.join_added_groups(scenario))
    if Capability.SHAPES not in capabilities:
        first = scenario.parameters[0]
        scenario = edits.keep_parameters(scenario, [first.key])
        scenario = edits.update_parameters(scenario, shape=choose_shape(spec, first.size))
    if Capability.GAPS not in capabilities:
        scenario = edits.update_steps(scenario, missing=())
    if Capability.MUTABLE not in capabilities:
        scenario = edits.update_steps(scenario, overwrite=None)
    if Capability.SAVES not in capabilities:
        scenario = edits.remove_checkpoints(scenario)

    def is_unsupported(operation: Operation) -> bool:
        if not isinstance(operation, SetHyperparameter):
            return False
        if operation.group_index is not None and Capability.HYPERPARAMETERS not in capabilities:
            return True
        if operation.name == LEARNING_RATE:
            return not can_change_lr(spec.varied(scenario.options))
        return operation.name not in list_scheduled_hyperparameters(spec)

    return edits.remove_operations(scenario, is_unsupported)


def renumber_steps(operations: Sequence[Operation]) -> tuple[Operation, ...]:
    """Give each step other random numbers, by setting each `index` to the step's number."""
    renumbered, number = [], 1
    for operation in operations:
        if isinstance(operation, Step) and isinstance(operation.gradient, Values):
            operation = replace(operation, gradient=replace(operation.gradient, index=number))
            number += operation.count
        renumbered.append(operation)
    return tuple(renumbered)


@cache_per_spec
def can_change_lr(spec: OptimizerSpec) -> bool:
    """Return True if the learning rate is a nonzero number that can change between steps."""
    if Capability.RATE not in spec.capabilities:
        return not wraps_optimizer(spec) and apply_schedule(spec, (1.0,)) is not None
    if Capability.GROUPS in spec.capabilities:
        return bool(get_group_lr(spec))
    change = edits.make_scenario([choose_shape(spec, 4)], SetHyperparameter())
    return run_scenario(spec, change).error is None


def wraps_optimizer(spec: OptimizerSpec) -> bool:
    """Return True if it takes another optimizer, whose own learning rate is the one that acts."""
    return any(name.endswith("optimizer") for name in spec.arguments)


def list_scheduled_hyperparameters(spec: OptimizerSpec) -> list[str]:
    if Capability.HYPERPARAMETERS not in spec.capabilities:
        return []
    defaults = get_group_defaults_or_empty(spec)
    return [name for name in SCHEDULED_HYPERPARAMETERS if name in defaults]


def get_group_defaults_or_empty(spec: OptimizerSpec) -> Options:
    try:
        return get_group_defaults(spec)
    except OptimizerError:  # running a scenario reports it
        return {}


def get_group_lr(spec: OptimizerSpec) -> float | None:
    defaults = get_group_defaults_or_empty(spec)
    lr = next((defaults[name] for name in LR_NAMES if name in defaults), None)
    return float(lr) if lr is not None and (is_number(lr) or hasattr(lr, "item")) else None
