"""Which scenarios are recorded for an optimizer, the simplest first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from adaprops.backends import (
    Capability,
    OptimizerSpec,
    choose_shape,
    list_choices,
    list_variants,
    reads_loss,
)
from adaprops.backends.choices import get_base_spec
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from adaprops.cases import Named
from adaprops.objectives import Objective, Wells
from adaprops.scenarios import edits, events
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.events import Event
from adaprops.scenarios.model import (
    Minimize,
    Operation,
    Options,
    ParameterGroup,
    Pattern,
    Restore,
    Save,
    Scenario,
    Step,
    Values,
)
from adaprops.scenarios.planning import SearchSpace, make_plan
from adaprops.scenarios.settings import candidates
from adaprops.scenarios.shapes import choose_initial_values, get_usual_shapes
from adaprops.snapshots import long_runs
from adaprops.snapshots.traces import SINGLE_STEP_COUNT

# They fall far enough for a running maximum to matter, and reverse for restarts and masks.
_VARYING_SCALES = (1, 0.75, 3, 2**-6, 2**-6, -1, 1, 0.25, 2, 2**-3, 1, 1, 1)
_TINY_SCALES = tuple(2.0**-n for n in (50, 36, 27, 20, 13, 7))
_HUGE_SCALES = (2.0**6, 2.0**12, 2.0**20, 2.0**30, 1, 1)
_INITIAL_SCALES = (0.0, 2.0**-14, 2.0**6)
_SMALL_VALUES = Values(scale=2.0**-6)  # of x, whose spacing must not hide a tiny step
_SLIGHT_AMOUNT, _LARGE_EPSILON = 1e-4, 0.25  # on the other side of a misplaced threshold
_STALE_GRADIENT = 0.625  # what a reused buffer holds between steps
_SHORT_STEP_COUNT = 4
_CURVATURES, _WELL_DEPTH = (1, 4, 0.5, 2, 8, 0.25), 0.5  # a convex objective that is no quadratic
_FADING_STEP_COUNT = 128  # until an accumulator's initial value no longer hides eps
_FADING_GROWTH = 1.5  # of the update, beyond what a momentum of 0.9 still adds after 13 steps


def list_scenarios(spec: OptimizerSpec, space: SearchSpace) -> list[Scenario]:
    """Return the plan's scenarios, after simpler ones that tell the causes of a change apart."""
    plan = make_plan(spec, space)
    numbers = {c.name: c.values[0] for c in candidates(spec) if c.numeric}
    varying = _make_steps(*_VARYING_SCALES)
    moved = _keep_valid_options(spec, _make_scenario(spec, numbers, varying[:8])).options
    rows = long_runs.merge_options(spec, plan.configurations)
    user_options = [{k: v} for k, values in space.option_values.items() for v in values]
    scenarios = [_make_scenario(spec, options, varying) for options in ({}, *user_options)]
    for options in _list_single_options(spec, numbers):
        scenarios.append(_make_scenario(spec, options, varying[:_SHORT_STEP_COUNT]))
    scenarios += _list_input_scenarios(spec, {})
    scenarios += _list_event_scenarios(spec)
    distinct = [c.options for c in plan.configurations if c.is_distinct and c.shape is None]
    scenarios += _list_sparse_scenarios(spec, [{}, *distinct, moved])
    scenarios += _list_group_key_scenarios(spec, [{}, *distinct])
    scenarios += _list_call_scenarios(spec)
    scenarios += _list_objective_scenarios(spec, [{}, *distinct])
    scenarios += [_adapt_planned(spec, run.scenario) for run in plan.runs]
    scenarios += [*plan.screen.rejections, *plan.screen.failures]
    for row in ({}, *rows):
        combined = _list_combined_scenarios(spec, row, moved)
        scenarios += [_keep_valid_options(spec, scenario) for scenario in combined]
    scenarios += [long_runs.make_long_scenario(spec, options) for options in ({}, *rows, moved)]
    wide = ({c.name: Named("float32")} for c in candidates(spec) if Named("float32") in c.values)
    for options in ({}, *rows, *wide):
        scenarios += long_runs.list_half_precision_scenarios(spec, options)
    return scenarios


def _list_single_options(spec: OptimizerSpec, numbers: Options) -> Iterator[Options]:
    """The plan has each choice alone, but not each number, and no mask.

    It pairs a flag with a number that is 0 by default only among other options, which may select
    another code path. So each flag also meets those numbers alone.
    """
    yield from ({name: value} for name, value in numbers.items())
    enabled = {name: value for name, value in numbers.items() if spec.arguments.get(name) == 0}
    for name, default in spec.arguments.items():
        if enabled and isinstance(default, bool) and name in {c.name for c in candidates(spec)}:
            yield {name: not default, **enabled}
    for name, default in spec.arguments.items():
        if name.endswith("mask") and default is None:
            yield {**numbers, name: False}


def _list_input_scenarios(spec: OptimizerSpec, options: Options) -> Iterator[Scenario]:
    yield _make_scenario(spec, options, _make_steps(*_TINY_SCALES), initial=_SMALL_VALUES)
    yield _make_fading_scenario(spec, options)
    yield _make_scenario(spec, options, _make_steps(*_HUGE_SCALES))
    yield _make_scenario(spec, options, _make_steps(0, 1, 0, 1))
    yield _make_scenario(spec, options, [Step(Values(Pattern.ZERO_ROW), 2), *_make_steps(1, 1)])
    steady = edits.make_steps(11, Pattern.CONSTANT, 0.25)
    yield _make_scenario(spec, options, [steady, *_make_steps(32, 0.25)])
    yield _make_scenario(spec, options, _make_steps(1, 1, 2**-3, orthogonal=True))
    for scale in _INITIAL_SCALES:
        yield _make_scenario(spec, options, _make_steps(1, 2**-6, 1), initial=Values(scale=scale))


def _make_fading_scenario(spec: OptimizerSpec, options: Options) -> Scenario:
    """A tiny constant gradient. The run is long only if the update is still growing in it."""
    steps = edits.make_steps(_FADING_STEP_COUNT, Pattern.CONSTANT, _TINY_SCALES[3])
    scenario = edits.keep_parameters(_make_scenario(spec, options, [steps], _SMALL_VALUES), [0])
    with suppress(OptimizerError):
        if (run := get_trajectory(spec, scenario)).is_complete:
            sizes = np.abs(run.get_updates(0)).reshape(run.step_count, -1).mean(axis=1)
            if sizes.max() < _FADING_GROWTH * sizes[:SINGLE_STEP_COUNT].max():
                return edits.truncate_scenario(scenario, SINGLE_STEP_COUNT)
    return scenario


def _list_sparse_scenarios(spec: OptimizerSpec, options: Sequence[Options]) -> Iterator[Scenario]:
    """Under each set of options that accepts them, and under every set if the first does."""
    if Capability.LAYOUTS in spec.capabilities:
        steps = [replace(step, rows=(t, t + 1, t)) for t, step in enumerate(_make_steps(1, 1, 1))]
        first, *others = (_make_scenario(spec, one, steps) for one in options)
        is_accepted = get_trajectory(spec, first).is_complete
        yield first
        yield from (one for one in others if is_accepted or get_trajectory(spec, one).is_complete)


def _list_event_scenarios(spec: OptimizerSpec) -> Iterator[Scenario]:
    """Each event alone, at the defaults."""
    shapes, steps = get_usual_shapes(spec), _make_steps(1, 1, 1)
    simple = (Event.LATE_GRADIENT, Event.OWN_GROUP, Event.LR_CHANGE, Event.ADDED_GROUP)
    for event in (event for event in events.list_events(spec, len(shapes)) if event in simple):
        yield _use_drift(events.build_scenario(spec, [event], shapes, {}))
    if Capability.SAVES in spec.capabilities:
        yield _make_scenario(spec, {}, [*steps, Save(), Restore(), *steps])
    if Capability.CLOSURES in spec.capabilities:
        yield _make_scenario(spec, {}, _make_steps(1, 1, 1, closure=True))
    yield _reuse_buffers(spec, _make_scenario(spec, {}, steps))


def _list_group_key_scenarios(
    spec: OptimizerSpec, choices: Sequence[Options]
) -> Iterator[Scenario]:
    """Set the keys that only groups have, which are mostly the options of a wrapper's base."""
    named = {candidate.name for candidate in candidates(spec)} | spec.arguments.keys()
    defaults = {k: v for k, v in events.get_group_defaults_or_empty(spec).items() if k not in named}
    enabled: dict[str, Any] = {}  # numbers that are 0 in the default base, such as SGD's momentum
    if bases := list_choices(spec).get("base"):
        numeric = (c for c in candidates(get_base_spec(spec, bases[0])) if c.numeric)
        enabled = {c.name: c.values[0] for c in numeric if defaults.get(c.name) == 0}
    steps = _make_steps(*_VARYING_SCALES)
    for options in (options for options in choices if enabled and "base" not in options):
        yield _set_last_group(_make_scenario(spec, options, steps), enabled)
    for name, value in defaults.items():
        if isinstance(value, bool):
            scenario = _make_scenario(spec, {}, steps[:_SHORT_STEP_COUNT])
            yield _set_last_group(scenario, enabled | {name: not value})


def _list_call_scenarios(spec: OptimizerSpec) -> Iterator[Scenario]:
    """The other ways to pass parameters and gradients, such as an iterator or a GradScaler."""
    if Capability.COMPILES in spec.capabilities:
        return
    variants = (v for v in list_variants(spec) if not (v.options or v.is_slow))
    for form in (v.trainer_options for v in variants if "device" not in v.trainer_options):
        scenario = replace(_make_scenario(spec, {}, _make_steps(1, 1)), trainer_options=form)
        with suppress(OptimizerError):  # gaining a form that it did not offer changes no step
            if not isinstance(get_trajectory(spec, scenario).error, UnsupportedInputError):
                yield scenario


def _list_objective_scenarios(
    spec: OptimizerSpec, choices: Sequence[Options]
) -> Iterator[Scenario]:
    """The other scenarios' Hessian is a multiple of the identity, which any probe reads exactly."""
    if reads_loss(spec):
        axis = np.arange(1.0, len(_CURVATURES) + 1)
        reflection = np.eye(len(axis)) - 2 * np.outer(axis, axis) / (axis @ axis)
        objective = Objective(Wells(_CURVATURES, np.full_like(axis, _WELL_DEPTH)), reflection)
        shape, steps = choose_shape(spec, len(axis)), Minimize(objective, _SHORT_STEP_COUNT)
        yield from (edits.make_scenario([shape], steps, options=options) for options in choices)


def _list_combined_scenarios(
    spec: OptimizerSpec, row: Options, moved: Options
) -> Iterator[Scenario]:
    """Inputs that the plan does not pair with options. `moved` has a value for every number."""
    rich = {**row, **moved, **row}  # the row's options come first, so they are dropped last
    steps = _make_steps(*_VARYING_SCALES[:_SHORT_STEP_COUNT])
    if not row:
        yield from _list_input_scenarios(spec, rich)
    else:
        tour: list[Operation] = [*_make_steps(0, *_TINY_SCALES[1::2])]
        tour += [*_make_steps(1, 1, orthogonal=True), *_make_steps(*_HUGE_SCALES[1:4:2])]
        yield _make_scenario(spec, rich, tour, initial=_SMALL_VALUES)
    has_closure = Capability.CLOSURES in spec.capabilities
    resumed: list[Operation] = [Save(), Restore()] if Capability.SAVES in spec.capabilities else []
    ending = _make_steps(1, -1, closure=has_closure)
    yield _reuse_buffers(spec, _make_scenario(spec, rich, [*steps, *resumed, *steps[:2], *ending]))
    slight = {
        name: _LARGE_EPSILON if "eps" in name else _SLIGHT_AMOUNT
        for name, value in rich.items()
        if isinstance(value, float) and ("eps" in name or spec.arguments.get(name) == 0)
    }
    yield _make_scenario(spec, {**row, **slight, **row}, steps)
    for dtype in ("complex64", "float16"):
        if dtype in spec.dtypes and dtype != spec.dtype:
            yield _make_scenario(spec, rich, steps, choose_initial_values(dtype), dtype)
    if Capability.GROUPS in spec.capabilities and "bfloat16" in spec.dtypes:
        mixed = _make_scenario(spec, rich, steps[:2], _SMALL_VALUES)
        for key, dtype in ((0, "float32"), (0, "bfloat16"), (1, "bfloat16")):
            yield _set_dtype(mixed, key, dtype)  # the first parameter's dtype may decide for all
    defaults = events.get_group_defaults_or_empty(spec)
    # The last group gets the defaults back, where the constructor's arguments are changed.
    if own := {k: v for k, v in spec.arguments.items() if k in rich and _is_same(defaults, k, v)}:
        yield _set_last_group(_make_scenario(spec, rich, steps), own)


def _set_dtype(scenario: Scenario, key: int, dtype: str) -> Scenario:
    return edits.map_parameters(scenario, lambda p: replace(p, dtype=dtype) if p.key == key else p)


def _is_same(defaults: Options, name: str, value: Any) -> bool:
    return type(value) in (bool, int, float, str, tuple) and repr(defaults.get(name)) == repr(value)


def _keep_valid_options(spec: OptimizerSpec, scenario: Scenario) -> Scenario:
    """Remove the options that stop the run early or hold x fixed."""

    def measure_progress(options: Options) -> tuple[int, int]:
        try:
            run = get_trajectory(spec, replace(scenario, options=options))
        except OptimizerError:
            return 0, 0
        step_count = (run.non_finite_step or run.step_count + 1) - 1
        return step_count, sum(update.any() for update in run.get_updates(0)[:step_count])

    def is_valid(options: Options) -> bool:
        step_count, moving_count = measure_progress(options)
        if step_count == scenario.step_count and moving_count >= step_count - 1:
            return True
        expected_steps, expected_moving = measure_progress({})
        return step_count >= expected_steps and moving_count >= expected_moving - 1

    if is_valid(scenario.options):
        return scenario
    kept: dict[str, Any] = {}
    for name, value in [*scenario.options.items()] * 2:  # one may be valid only with a later one
        if name not in kept and is_valid({**kept, name: value}):
            kept[name] = value
    return replace(scenario, options=kept)


def _adapt_planned(spec: OptimizerSpec, scenario: Scenario) -> Scenario:
    """A gradient that is kept without a copy shows only where no option has copied it already."""
    return _use_drift(_reuse_buffers(spec, scenario) if len(scenario.options) > 1 else scenario)


def _use_drift(scenario: Scenario) -> Scenario:
    """Steps on drifting gradients have a mean that does not cancel, which sharpens the test."""

    def change(step: Step) -> Step:
        if isinstance(step.gradient, Values) and step.gradient.pattern is Pattern.RANDOM:
            return replace(step, gradient=replace(step.gradient, pattern=Pattern.DRIFTING))
        return step

    return edits.map_steps(scenario, change)


def _reuse_buffers(spec: OptimizerSpec, scenario: Scenario) -> Scenario:
    is_mutable = Capability.MUTABLE in spec.capabilities
    return edits.update_steps(scenario, overwrite=_STALE_GRADIENT) if is_mutable else scenario


def _set_last_group(scenario: Scenario, settings: Options) -> Scenario:
    *others, last = scenario.parameters
    groups = [ParameterGroup(tuple(others))] * bool(others) + [ParameterGroup((last,), settings)]
    return replace(scenario, groups=tuple(groups))


def _make_steps(*scales: float, **fields: Any) -> list[Step]:
    return [Step(Values(Pattern.DRIFTING, float(scale)), **fields) for scale in scales]


def _make_scenario(
    spec: OptimizerSpec,
    options: Options,
    operations: Sequence[Operation],
    initial: Values | None = None,
    dtype: str | None = None,
) -> Scenario:
    return edits.make_scenario(
        get_usual_shapes(spec),
        *events.renumber_steps(operations),
        options=options,
        initial=initial or choose_initial_values(spec.dtype),
        dtype=dtype,
    )
