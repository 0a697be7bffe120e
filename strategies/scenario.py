"""Training programs for an optimizer, which Hypothesis shrinks toward one plain step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hypothesis import strategies as st

from adaprops.backends import Capability, OptimizerSpec, make_spec
from adaprops.scenarios import shapes
from adaprops.scenarios.events import (
    SCHEDULED_HYPERPARAMETERS,
    get_group_lr,
    renumber_steps,
    restrict_scenario,
)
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
    Restore,
    Save,
    Scenario,
    SetHyperparameter,
    Shape,
    Step,
    Values,
)
from adaprops.scenarios.planning import SearchSpace, list_option_values

_MAX_PARAMETER_COUNT, _MAX_ADDED_COUNT, _MAX_OPTION_COUNT = 3, 2, 3
_MAX_SIDE, _MAX_RANK = 5, 4
_MAX_REPETITION_COUNT = 3
_DEFAULT_LR = 0.01  # for a group's own setting, if the optimizer is not known
_GRADIENT_SCALES = (1.0, 2.0**-6, 2.0**3, 0.0, 2.0**-13)
_PATTERNS = (Pattern.RANDOM, Pattern.CONSTANT, Pattern.ZERO_ROW)
_FACTORS = (0.5, 0.25, 1.0)


def scenarios(
    optimizer: Any = None,
    *,
    options: Sequence[Options] | None = None,
    max_operations: int = 8,
) -> st.SearchStrategy[Scenario]:
    """Return a strategy of scenarios for `adaprops.run_scenario`.

    Args:
        optimizer: A class or a factory. Its constructor's options are then varied, and only what
            its framework can express is drawn. With None the scenarios suit any optimizer.
        options: Keyword arguments to combine, a few at a time, in place of those that the
            constructor's signature suggests. An empty list varies none.
        max_operations: The most operations to draw between the first step and the last.
    """
    spec = None if optimizer is None else make_spec(optimizer)
    if options is None:
        options = list_option_values(spec, SearchSpace()) if spec else ()
    return _scenarios(spec, list(options), max_operations)


@st.composite
def _scenarios(
    draw: st.DrawFn, spec: OptimizerSpec | None, options: list[Options], max_operations: int
) -> Scenario:
    chosen = draw(st.lists(st.sampled_from(options), max_size=_MAX_OPTION_COUNT)) if options else []
    merged = {name: value for option in chosen for name, value in option.items()}
    dtypes = [None, *shapes.list_other_dtypes(spec)] if spec else [None]
    dtype = draw(st.sampled_from(dtypes))
    initial = shapes.choose_initial_values(dtype or (spec.dtype if spec else "float64"))
    lr = (spec and get_group_lr(spec)) or _DEFAULT_LR
    keys: list[int] = []

    def draw_group(max_size: int) -> ParameterGroup:
        drawn = draw(st.lists(_shapes(spec), min_size=1, max_size=max_size))
        parameters = [
            Parameter(len(keys) + i, shape, dtype, initial) for i, shape in enumerate(drawn)
        ]
        keys.extend(parameter.key for parameter in parameters)
        has_own_lr = len(keys) > len(parameters) and draw(st.booleans())
        return ParameterGroup(tuple(parameters), {LEARNING_RATE: lr / 2} if has_own_lr else {})

    def draw_step() -> Step:
        values = Values(draw(st.sampled_from(_PATTERNS)), draw(st.sampled_from(_GRADIENT_SCALES)))
        return Step(
            values,
            draw(st.integers(1, _MAX_REPETITION_COUNT)),
            tuple(sorted(draw(st.sets(st.sampled_from(keys), max_size=len(keys) - 1)))),
            overwrite=draw(st.sampled_from([None, None, 0.0])),
        )

    groups = [draw_group(_MAX_PARAMETER_COUNT - 1)]
    groups += [draw_group(1)] if draw(st.booleans()) else []
    operations: list[Operation] = [draw_step()]
    kinds = st.sampled_from([Step, SetHyperparameter, Save, AddGroup, Assign])
    for kind in draw(st.lists(kinds, max_size=max_operations)):
        added_count = sum(isinstance(operation, AddGroup) for operation in operations)
        if kind is SetHyperparameter:
            name = draw(st.sampled_from([LEARNING_RATE, *SCHEDULED_HYPERPARAMETERS]))
            index = draw(st.none() | st.integers(0, len(groups) + added_count - 1))
            operations.append(SetHyperparameter(name, draw(st.sampled_from(_FACTORS)), index))
        elif kind is Save:
            discarded = [draw_step()] if draw(st.booleans()) else []
            operations += [Save(), *discarded, Restore(fresh=not draw(st.booleans()))]
        elif kind is AddGroup and added_count < _MAX_ADDED_COUNT:
            operations.append(AddGroup(draw_group(1)))
        elif kind is Assign:
            operations.append(Assign(replace(initial, index=ASSIGNED_INDEX)))
        else:
            operations.append(draw_step())
    if not isinstance(operations[-1], Step):
        operations.append(Step())
    scenario = Scenario(tuple(groups), renumber_steps(operations), merged)
    return restrict_scenario(spec, scenario) if spec else scenario


def _shapes(spec: OptimizerSpec | None) -> st.SearchStrategy[Shape]:
    has_shapes = spec is None or Capability.SHAPES in spec.capabilities
    sides = st.integers(1, _MAX_SIDE)
    others = st.lists(sides, min_size=not has_shapes, max_size=_MAX_RANK if has_shapes else 1).map(
        tuple
    )
    return st.sampled_from(shapes.get_usual_shapes(spec) if spec else [Parameter.shape]) | others
