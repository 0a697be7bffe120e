"""A parameter without a gradient is left alone, and may get one late or in a new group."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from adaprops.backends import EPS, Capability, Trainer
from adaprops.base.locations import Location
from adaprops.base.protocol import Array
from adaprops.checks.contract.independence import find_coupling, make_independence_relation
from adaprops.checks.contract.properties import (
    Context,
    Exemption,
    Outcome,
    Property,
    ScenarioCheck,
    Violation,
)
from adaprops.locating import locate_assignment, locate_change, locate_update
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import Assertion, Observation, Run
from adaprops.scenarios.interpreter import Trajectory, run_scenario
from adaprops.scenarios.model import Pattern, Scenario, Step
from adaprops.scenarios.shapes import is_half_precision

_CAST_ROUNDING = 2 * EPS["float32"]  # of |x|: a round trip through float32 is no update
_TRAINING_STEP_COUNT = 36  # in which a parameter must respond to its gradient


def _select_missing(context: Context, scenario: Scenario) -> Scenario | None:
    return scenario if any(step.missing for step in edits.list_steps(scenario)) else None


def _list_idle_steps(scenario: Scenario) -> Iterator[tuple[int, int]]:
    """Yield the step number and the parameter key of each missing gradient."""
    keys = [parameter.key for parameter in scenario.parameters]
    for number, step in enumerate(edits.list_steps(scenario), 1):
        yield from ((number, key) for key in step.missing if key in keys)


def _has_moved(run: Trajectory, step: int, key: int) -> bool:
    rounding = _CAST_ROUNDING * np.abs(run.values[key][step])
    return bool((np.abs(run.get_updates(key)[step - 1]) > rounding).any())


def _evaluate_idle_value(context: Context, run: Trajectory) -> Outcome:
    scenario, exemption = run.scenario, None
    for step, key in (idle for idle in _list_idle_steps(scenario) if _has_moved(run, *idle)):
        first, *_ = steps = edits.list_steps(scenario)
        delayed = context.run(edits.insert_operations(scenario, 1, replace(first, count=1)))
        had_gradient = any(key not in earlier.missing for earlier in steps[:step])
        if not _has_moved(delayed, step + 1, key):
            exemption = Exemption.PERIODIC
        elif not had_gradient or not (exemption := find_coupling(context, scenario, key)):
            after = edits.truncate_scenario(scenario, step)
            before = edits.remove_last_step(after)
            tolerance = float(_CAST_ROUNDING * np.abs(run.values[key][step]).min())
            violation = Violation(
                f"p{key} moves at step {step}, although its gradient is None",
                context.assert_values(
                    predicates.is_close, key, expected=before, actual=after, tolerance=tolerance
                ),
                after,
                step,
                "a missing gradient that is taken for zero, or work that precedes the test for it",
                locate=partial(locate_update, context.spec, after, key),
            )
            return _attribute_to_filling(context, violation) if context.is_confirming else violation
    return exemption


def _attribute_to_filling(context: Context, violation: Violation) -> Violation:
    """Code that assigns a gradient only where it is missing, as for a collective call, means to."""
    filling = locate_assignment(context.spec, violation.scenario, "grad")
    plain = edits.remove_events(violation.scenario)
    if filling is None or locate_assignment(context.spec, plain, "grad"):
        return violation
    return replace(violation, locate=lambda: filling, name="filled gradient")


def _evaluate_idle_state(context: Context, run: Trajectory) -> Outcome:
    """State that changes counts only if deleting that step changes the parameter's later steps."""
    scenario, states = run.scenario, dict[tuple[int, int], Mapping[str, Array]]()
    keys, idle = [p.key for p in scenario.parameters], list(_list_idle_steps(scenario))

    def read_states(trainer: Trainer, step: int) -> None:
        for key in (key for key in keys if {(step, key), (step + 1, key)} & set(idle)):
            if keys.index(key) < len(trainer.values()):
                states[step, key] = trainer.get_parameter_state(keys.index(key))

    run_scenario(context.spec, scenario, observer=read_states)
    for step, key in idle:
        before, after = states.get((step - 1, key), {}), states.get((step, key), {})
        if predicates.is_same_state(before, after) or _has_moved(run, step, key):
            continue
        through = edits.truncate_scenario(scenario, step)
        until = edits.remove_last_step(through)
        later = edits.make_steps(2, index=step + 1)
        ends = [
            context.run(edits.append_operations(s, later)).values[key][-1] for s in (until, through)
        ]
        if np.array_equal(*ends):
            continue
        if exemption := find_coupling(context, scenario, key):
            return exemption
        name = next(
            name for name in before if not predicates.is_same_state({name: before[name]}, after)
        )
        if _is_held_for_group(context, scenario, key, name):
            return Exemption.COUPLED
        runs = {
            argument: Run(context.spec, shorter, key, Observation.STATE)
            for argument, shorter in (("before", until), ("after", through))
        }
        return Violation(
            f"step {step} changes {name!r} in the state of p{key}, although its gradient is None",
            Assertion(predicates.is_same_state, runs),
            through,
            step,
            "a step count or an average that advances before the test for a missing gradient",
            locate=partial(_locate_state_change, context, through, key, name),
        )
    return None


def _is_held_for_group(context: Context, scenario: Scenario, key: int, name: str) -> bool:
    """Return True if only one of two like parameters has the state `name`."""
    shape = scenario.parameters[scenario.get_index(key)].shape
    pair = edits.make_scenario([shape, shape], edits.make_steps(2), options=scenario.options)
    trainer = context.run(pair).trainer
    assert trainer is not None
    return sum(name in trainer.get_parameter_state(index) for index in range(2)) == 1


def _locate_state_change(
    context: Context, scenario: Scenario, key: int, name: str
) -> Location | None:
    index = scenario.get_index(key)
    location = locate_change(
        context.spec, scenario, lambda trainer: trainer.get_parameter_state(index).get(name, ())
    )
    return location and replace(location, state=name)


def find_untrained_parameter(context: Context, run: Trajectory) -> Violation | None:
    """Return a violation if a parameter never responds after the events, and would without them."""
    # Half precision may round a smaller update away.
    keys = (
        p.key
        for p in run.scenario.parameters
        if not is_half_precision(p.dtype or context.spec.dtype)
    )
    for key in (key for key in keys if not run.get_updates(key)[-1].any()):
        longer = edits.append_steps(run.scenario, _TRAINING_STEP_COUNT, Pattern.CONSTANT)
        plain = edits.remove_events(longer)
        # A warm-up may leave x unchanged, so the same gradients must move it both early and late.
        early = edits.set_operations(plain, plain.operations[-1:])
        since = run.step_count
        if context.has_response(longer, key, since):
            continue
        if context.has_response_near_zero(longer, key, since):
            continue
        if context.has_response(plain, key, since) and context.has_response(early, key):
            negated = edits.make_steps(_TRAINING_STEP_COUNT, Pattern.CONSTANT, scale=-1.0)
            backward = edits.append_operations(run.scenario, negated)
            return Violation(
                f"p{key} has not moved with its gradient in {_TRAINING_STEP_COUNT} further steps",
                context.assert_values(predicates.is_different, key, first=longer, second=backward),
                longer,
            )
    return None


def _select_late(context: Context, scenario: Scenario) -> Scenario | None:
    has_added_group = len(scenario.all_groups) > len(scenario.groups)
    return scenario if has_added_group else _select_missing(context, scenario)


def _normalize_others(scenario: Scenario, key: int) -> Scenario:
    """Give the other parameters their gradients, and leave out the added groups."""
    keys = [parameter.key for group in scenario.groups for parameter in group.parameters]

    members = ([parameter.key for parameter in group.parameters] for group in scenario.groups)
    own_group = next(group for group in members if key in group)

    def fill(step: Step) -> Step:
        # A step count that all groups share, or that one group has, may skip an empty step.
        for idle in (keys, own_group, [key]):
            if set(step.missing) >= set(idle):
                return replace(step, missing=tuple(k for k in step.missing if k in idle))
        return replace(step, missing=())

    return edits.map_steps(edits.keep_parameters(scenario, keys), fill)


_INDEPENDENCE = make_independence_relation(
    "another parameter's missing gradient, or an added group, changes this one",
    "without that",
    "with it",
    _normalize_others,
    "a loop that stops at a missing gradient, or state that is kept by position",
)
_PROPERTIES = (
    Property("idle value", _evaluate_idle_value, _select_missing),
    Property(
        "idle state", _evaluate_idle_state, _select_missing, family="idle value", meets_pairs=False
    ),
    Property("late training", find_untrained_parameter, _select_late),
    Property("independence", _INDEPENDENCE, _select_late),
)

CHECK = ScenarioCheck(
    "late_gradient",
    "state that is created only in the constructor, or only at the first step",
    lambda context: _PROPERTIES,
    needs=Capability.GAPS,
)
