"""The deterministic scenarios for an optimizer: fixed examples, each option, then all pairs."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any

from adaprops.backends import Capability, OptimizerSpec, choose_shape
from adaprops.scenarios import edits
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.covering import Level, cover_pairs
from adaprops.scenarios.events import SMALL_SCALE, Event, build_scenario, list_events
from adaprops.scenarios.exploration import Configuration, explore_configurations
from adaprops.scenarios.features import (
    Feature,
    FeatureKind,
    find_features,
    make_option_feature,
)
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import Options, Scenario, Shape
from adaprops.scenarios.screening import Screen
from adaprops.scenarios.settings import candidates, key_sets
from adaprops.scenarios.shapes import (
    LARGE_SIZE,
    choose_initial_values,
    get_usual_shapes,
    is_affordable,
    list_large_shapes,
    list_other_dtypes,
    list_small_shapes,
)

MAX_WARM_UP_STEPS = 256  # for which an optimizer may leave x unchanged
PLAIN_SCENARIO_COUNT = 2  # a plan starts with steady gradients, and then with falling ones

_SHAPES_PER_SCENARIO = 3
_EVENTS_PER_SCENARIO = 4
# A row holds this many options or half of them all, since one option may disable another.
_MIN_OPTIONS_PER_SCENARIO = 5
_PLAIN_STEP_COUNT = 12  # past the usual periods of 5, 6 and 10
_SHAPE_STEP_COUNT = 4
_TINY_SCALE = 2.0**-23  # of gradients that show where eps is added
_MIXED = "mixed"
# These go with each option alone. The others meet it in the covering array.
_BASIC_EVENTS = (Event.LATE_GRADIENT, Event.LR_CHANGE, Event.SMALL_GRADIENTS, Event.LARGE_GRADIENT)


@dataclass(frozen=True)
class SearchSpace:
    """What the user's settings add to the search, or take from it."""

    option_values: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the user's own
    varies_options: bool = True  # also try values from the constructor's signature
    shapes: Sequence[Shape] = ()
    covers_pairs: bool = True


@dataclass
class Plan:
    screen: Screen
    runs: list[Trajectory]  # complete, and the simplest first
    configurations: list[Configuration]
    warm_up_steps: int

    def add(self, scenario: Scenario) -> Trajectory | None:
        run = self.screen.admit(scenario)
        if run and all(run.scenario != other.scenario for other in self.runs):
            self.runs.append(run)
        return run


def make_plan(spec: OptimizerSpec, space: SearchSpace) -> Plan:
    """Return the scenarios with their runs. They depend on the optimizer's code, and on no seed."""
    configurations = explore_configurations(spec, list_option_values(spec, space))
    plan = Plan(Screen(spec), [], configurations, _count_warm_up_steps(spec))
    usual_shapes = get_usual_shapes(spec)
    for scenario in _list_examples(spec, space, plan.warm_up_steps):
        plan.add(scenario)
    for configuration in (*(c for c in configurations if c.is_distinct), *_merge(configurations)):
        shapes = usual_shapes
        if configuration.shape:
            shapes = (configuration.shape, *usual_shapes[1:])
        events = list_events(spec, len(shapes))
        if space.covers_pairs or not configuration.runs_new_lines:
            events = [event for event in events if event in _BASIC_EVENTS]
        options, warm_up = configuration.options, plan.warm_up_steps
        plan.add(build_scenario(spec, events, shapes, options, (None,), warm_up))
    if space.covers_pairs:
        _add_pairs(spec, space, plan)
    return plan


def _merge(configurations: Sequence[Configuration]) -> list[Configuration]:
    """Return the values that only give the same code other numbers, several to a scenario."""
    rows: list[dict[str, Any]] = []
    for options in (c.options for c in configurations if not c.is_distinct):
        fitting = (
            r for r in rows if len(r) < _MIN_OPTIONS_PER_SCENARIO and not r.keys() & options.keys()
        )
        if (row := next(fitting, None)) is None:
            rows.append(row := {})
        row.update(options)
    return [Configuration(row) for row in rows]


def list_option_values(spec: OptimizerSpec, space: SearchSpace) -> list[Options]:
    values = {c.name: c.values for c in candidates(spec)} if space.varies_options else {}
    singles = [
        {name: v} for name, tried in (values | dict(space.option_values)).items() for v in tried
    ]
    return [*singles, *(key_sets(spec) if space.varies_options else ())]


def _count_warm_up_steps(spec: OptimizerSpec) -> int:
    for count in (2, MAX_WARM_UP_STEPS):
        run = get_trajectory(
            spec, edits.make_scenario(get_usual_shapes(spec), edits.make_steps(count))
        )
        if moving := [t for t in range(run.step_count) if run.get_updates(0)[t].any()][:1]:
            return moving[0]
    return 0


def _list_examples(spec: OptimizerSpec, space: SearchSpace, warm_up: int) -> Iterator[Scenario]:
    """With default options: plain steps, every event in both orders, each dtype and each shape."""
    usual_shapes = get_usual_shapes(spec)
    initial = choose_initial_values(spec.dtype)
    events = list_events(spec, len(usual_shapes))
    yield edits.make_scenario(
        usual_shapes, edits.make_steps(_PLAIN_STEP_COUNT + warm_up), initial=initial
    )
    falling = edits.make_steps(2 + warm_up), edits.make_steps(10, scale=SMALL_SCALE, index=3)
    yield edits.make_scenario(usual_shapes[:1], *falling, initial=initial)
    for ordered in (events, events[::-1]):
        yield build_scenario(spec, ordered, usual_shapes, {}, (None,), warm_up)
    if spec.dtype != "float16":
        tiny = edits.make_steps(_SHAPE_STEP_COUNT + warm_up, scale=_TINY_SCALE)
        yield edits.make_scenario(usual_shapes, tiny, initial=replace(initial, scale=2.0**-8))
    basic = [event for event in events if event in _BASIC_EVENTS]
    for dtypes in _list_dtype_levels(spec).values():
        yield build_scenario(spec, basic, usual_shapes, {}, dtypes, warm_up)
    batch_size = _SHAPES_PER_SCENARIO if len(usual_shapes) > 1 else 1
    steps = edits.make_steps(_SHAPE_STEP_COUNT + warm_up)
    for shapes in (list_small_shapes(spec), list_large_shapes(spec)):
        for batch in batched(shapes, batch_size, strict=False):
            yield edits.make_scenario(batch, steps, initial=initial)
    for shape in _list_user_shapes(spec, space):
        yield edits.make_scenario([shape], steps, initial=initial)


def _list_user_shapes(spec: OptimizerSpec, space: SearchSpace) -> list[Shape]:
    has_shapes = Capability.SHAPES in spec.capabilities
    return [
        tuple(shape) if has_shapes else choose_shape(spec, math.prod(shape))
        for shape in space.shapes
    ]


def _list_dtype_levels(spec: OptimizerSpec) -> dict[str, tuple[str | None, ...]]:
    others = list_other_dtypes(spec)
    levels: dict[str, tuple[str | None, ...]] = {dtype: (dtype,) for dtype in others}
    if others and Capability.GROUPS in spec.capabilities and len(get_usual_shapes(spec)) > 1:
        levels[_MIXED] = (others[0], None)
    return levels


@dataclass(frozen=True, eq=False)
class _Choice:
    """One level of the covering array. It took part in a run that still has its `features`."""

    features: frozenset[Feature]
    options: Options = field(default_factory=dict)
    dtypes: tuple[str | None, ...] = ()
    shape: Shape | None = None
    event: Event | None = None


def _add_pairs(spec: OptimizerSpec, space: SearchSpace, plan: Plan) -> None:
    usual_shapes = get_usual_shapes(spec)
    levels = [*_list_option_levels(plan), *_list_input_levels(spec, space, plan)]
    option_count = len({name for level in levels for name in level.value.options})
    capacities: dict[Hashable, int] = {
        FeatureKind.OPTION: max(_MIN_OPTIONS_PER_SCENARIO, option_count // 2),
        FeatureKind.SHAPE: _SHAPES_PER_SCENARIO if len(usual_shapes) > 1 else 1,
        Event: _EVENTS_PER_SCENARIO,
    }

    stopping = plan.screen.list_stopping_features()

    def is_allowed(row: list[_Choice]) -> bool:
        features = {feature for choice in row for feature in choice.features}
        return not any(needed <= features for needed in stopping)

    def run_row(row: list[_Choice]) -> list[_Choice]:
        options = {name: value for choice in row for name, value in choice.options.items()}
        chosen = [choice.shape for choice in row if choice.shape is not None]
        shapes = [
            s
            for s in chosen
            if math.prod(s) <= LARGE_SIZE or is_affordable(spec.varied(options), s)
        ]
        shapes += usual_shapes[len(shapes) :]
        events = [choice.event for choice in row if choice.event][:: (-1) ** len(plan.runs)]
        dtypes = next((choice.dtypes for choice in row if choice.dtypes), (None,))
        run = plan.add(build_scenario(spec, events, shapes, options, dtypes, plan.warm_up_steps))
        stopping[:] = plan.screen.list_stopping_features()
        if run is None:
            return row
        features = find_features(run.scenario, usual_shapes).keys()
        return [
            choice
            for choice in row
            if choice.features <= features or choice.shape in set(chosen) - set(shapes)
        ]

    if plan.runs:
        cover_pairs(levels, capacities, _is_required_pair, is_allowed, run_row)


def _is_required_pair(first: _Choice, second: _Choice) -> bool:
    return first.shape is None or second.shape is None


def _list_option_levels(plan: Plan) -> Iterator[Level[_Choice]]:
    """Each choice, and one value of each number: its others have been run already."""
    stopping = plan.screen.list_stopping_features()
    seen: set[Hashable] = set()
    # An option under which nothing moves would hide the faults of the others in its row.
    moving = [run.scenario.options for run in plan.runs if run.has_moved]
    inert = [run.scenario.options for run in plan.runs if run.scenario.options not in moving]
    for options in (c.options for c in plan.configurations if c.shape is None):
        if options in inert:
            continue
        keys = {
            (name, None if isinstance(value, float | tuple) or type(value) is int else repr(value))
            for name, value in options.items()
        }
        features = frozenset(make_option_feature(*item) for item in options.items())
        if not keys <= seen and not any(needed <= features for needed in stopping):
            seen |= keys
            yield Level(_Choice(features, options), (FeatureKind.OPTION, *options))


def _list_input_levels(
    spec: OptimizerSpec, space: SearchSpace, plan: Plan
) -> Iterator[Level[_Choice]]:
    usual_shapes = get_usual_shapes(spec)
    for name, dtypes in _list_dtype_levels(spec).items():
        mixed = [Feature(FeatureKind.MIXED_DTYPES)] if name == _MIXED else []
        features = frozenset([Feature(FeatureKind.DTYPE, dtypes[0]), *mixed])
        yield Level(_Choice(features, dtypes=dtypes), (FeatureKind.DTYPE,))
    # Of the large shapes, those that run lines of their own. Exploration pairs the rest.
    large = [c.shape for c in plan.configurations if c.shape and not c.options]
    for shape in (*list_small_shapes(spec), *large, *_list_user_shapes(spec, space)):
        features = frozenset([Feature(FeatureKind.SHAPE, shape)] * (shape not in usual_shapes))
        yield Level(_Choice(features, shape=shape), (FeatureKind.SHAPE,))
    plain = find_features(build_scenario(spec, [], usual_shapes, {}), usual_shapes).keys()
    for event in list_events(spec, len(usual_shapes)):
        scenario = build_scenario(spec, [event], usual_shapes, {})
        features = frozenset(find_features(scenario, usual_shapes).keys() - plain)
        yield Level(_Choice(features, event=event), (Event,))
