"""For follows_settings: a learning rate that a scheduler changes, or starts at 0."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from adaprops.backends import Capability
from adaprops.backends.signatures import LR_NAMES
from adaprops.base.protocol import Array
from adaprops.checks.contract.late_gradient import find_untrained_parameter
from adaprops.checks.contract.properties import (
    Context,
    Exemption,
    Outcome,
    Property,
    Violation,
    describe_failed_run,
)
from adaprops.locating import locate_ignored_setting, locate_update
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.events import can_change_lr, wraps_optimizer
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import (
    LEARNING_RATE,
    AddGroup,
    Assign,
    Operation,
    Pattern,
    Scenario,
    SetHyperparameter,
    View,
)
from adaprops.scenarios.numbers import is_number
from adaprops.scenarios.screening import get_failure_signature, is_rejection
from adaprops.scenarios.shapes import get_eps, is_half_precision

_CUT, _DEEP_CUT = SetHyperparameter(factor=2.0**-4), SetHyperparameter(factor=2.0**-12)
_ZERO, _RESET = SetHyperparameter(factor=0.0), SetHyperparameter(factor=1.0)
# Fractions of the update. A cut that changes it by more than the first was followed. One that
# changes the response to the gradients by less than the second was ignored.
_CLEAR_EFFECT, _NO_EFFECT = 0.5, 0.01
_STEP_COUNT, _ZERO_STEP_COUNT = 12, 4
_ULP_COUNT = 16  # by which x may change when it is perturbed and restored
_ADAPTED_GROWTH = 1.1  # no momentum or warm-up makes each step this much longer for this long
_PROPORTION_TOLERANCE = 0.05  # weight decay bends a proportion a little
_STALE = "a learning rate that is read from the constructor or kept in the state"


def list_lr_properties(context: Context) -> list[Property]:
    zero = Property("zero lr", _evaluate_zero, _select_zero, takes_failed_runs=True)
    if not can_change_lr(context.spec):
        return [zero]
    return [
        Property("lr change", _evaluate_change, _select_precise),
        zero,
        Property(
            "later zero lr",
            _evaluate_later_zero,
            _select_precise,
            family="lr change",
            meets_pairs=False,
        ),
    ]


def _select_precise(context: Context, scenario: Scenario) -> Scenario | None:
    """Half precision would round the effect away. A scenario that has stopped shows none."""
    is_coarse = any(p.dtype and is_half_precision(p.dtype) for p in scenario.parameters)
    return (
        None if is_coarse or not can_change_lr(context.spec.varied(scenario.options)) else scenario
    )


def _compute_response(context: Context, scenario: Scenario, key: int) -> Array:
    forward, backward = context.run_both_signs(scenario)
    return np.asarray(forward.values[key] - backward.values[key])


def _evaluate_change(context: Context, run: Trajectory) -> Outcome:
    cut = context.run(edits.insert_operations(run.scenario, run.step_count, _CUT))
    exemption = None
    for key in run.values:
        update, cut_update = (one.get_updates(key)[-1] for one in (run, cut))
        if np.abs(cut_update - update).max() <= _CLEAR_EFFECT * np.abs(update).max():
            outcome = _evaluate_change_closely(context, run.scenario, key)
            if isinstance(outcome, Violation):
                return outcome
            exemption = exemption or outcome
    return exemption


def _evaluate_change_closely(context: Context, scenario: Scenario, key: int) -> Outcome:
    steady, cut, deep_cut = (
        edits.append_steps(edits.append_operations(scenario, change), _STEP_COUNT)
        for change in (_RESET, _CUT, _DEEP_CUT)
    )
    response = _compute_response(context, steady, key)
    distance = np.abs(response[-1] - response[scenario.step_count]).max()
    rounding = (
        _ULP_COUNT * get_eps(context.spec, steady) * np.abs(context.run(steady).values[key]).max()
    )
    if distance <= rounding:
        return None
    context.run_both_signs(cut)
    assertion = context.assert_values(
        predicates.has_other_response,
        key,
        forward=steady,
        backward=edits.scale_gradients(steady, -1.0),
        changed_forward=cut,
        changed_backward=edits.scale_gradients(cut, -1.0),
        tolerance=float(_NO_EFFECT * distance),
    )
    if assertion.holds():
        return None
    if np.abs(_compute_response(context, deep_cut, key)[-1] - response[-1]).max() > distance / 4:
        return Exemption.LR_CAP
    message = (
        f"lr was cut to 1/16 after step {scenario.step_count}, "
        f"and {_STEP_COUNT} steps of p{key} ignored it"
    )
    first, second = (edits.truncate_scenario(one, scenario.step_count + 1) for one in (steady, cut))
    locate = partial(locate_ignored_setting, context.spec, first, second, LEARNING_RATE)
    violation = Violation(message, assertion, cut, cause=_STALE, locate=locate)
    return _find_own_lr(context, scenario) or violation


def _select_zero(context: Context, scenario: Scenario) -> Scenario | None:
    """A warm-up from 0: a few steps with every group's lr at 0, and then ordinary ones."""
    spec = context.spec.varied(scenario.options)
    scenario = edits.remove_operations(
        scenario,
        lambda op: (
            isinstance(op, Assign)
            or (isinstance(op, SetHyperparameter) and op.name == LEARNING_RATE)
        ),
    )
    scenario = edits.truncate_scenario(
        edits.append_steps(scenario, _ZERO_STEP_COUNT), _ZERO_STEP_COUNT
    )
    if can_change_lr(spec):
        operations: list[Operation] = [_ZERO]
        for operation in scenario.operations:
            operations += [operation, _ZERO] if isinstance(operation, AddGroup) else [operation]
        return edits.append_steps(edits.set_operations(scenario, [*operations, _RESET]), 2)
    name = _get_lr_name(context)
    has_own_lr = not wraps_optimizer(spec) and Capability.GROUPS not in spec.capabilities
    return edits.add_options(scenario, {name: 0.0}) if name and has_own_lr else None


def _evaluate_zero(context: Context, run: Trajectory) -> Outcome:
    if not run.is_complete:
        if get_failure_signature(context.spec, run) is None or is_rejection(context.spec, run):
            return None
        failed = describe_failed_run(context.spec, run)
        message = f"it fails after a start with lr=0: {failed.message}"
        return replace(failed, message=message, step=None, cause="a division by lr")
    stopped = edits.truncate_scenario(run.scenario, _ZERO_STEP_COUNT)
    violation = next(_find_updates_at_zero(context, run, stopped), None)
    if violation and _has_second_lr(context, stopped):
        return Exemption.SECOND_LR
    if violation is None and run.step_count > _ZERO_STEP_COUNT:
        violation = find_untrained_parameter(context, run)
    return violation and (_find_own_lr(context, run.scenario) or violation)


def _find_updates_at_zero(
    context: Context, run: Trajectory, stopped: Scenario
) -> Iterator[Violation]:
    """A constraint may be enforced once, and weight decay need not be scaled by lr."""
    cause = "`lr or default`, a floor under lr, or a term that lr does not scale"
    for key, path in run.values.items():
        rounding = float(_ULP_COUNT * get_eps(context.spec, stopped) * np.abs(path).max())
        updates = run.get_updates(key)[:_ZERO_STEP_COUNT]
        if not updates.any():
            continue
        locate = partial(locate_update, context.spec, stopped, key)
        backward = edits.scale_gradients(stopped, -1.0)
        context.run(backward)
        arguments = {"expected": backward, "actual": stopped, "tolerance": rounding}
        assertion = context.assert_values(predicates.is_close, key, **arguments)
        if not assertion.holds():
            message = f"p{key} follows its gradient while lr is 0"
            yield Violation(message, assertion, stopped, cause=cause, locate=locate)
        arguments["expected"] = edits.truncate_scenario(stopped, 1)
        assertion = context.assert_values(predicates.is_close, key, **arguments)
        if all(update.any() for update in updates) and not assertion.holds():
            # Decay changes its sign with x, as noise and a constant do not.
            negated = context.run(edits.update_parameters(stopped, view=View("negative")))
            if (
                np.abs(updates + negated.get_updates(key)).max()
                > _NO_EFFECT * np.abs(updates).max()
            ):
                message = f"p{key} drifts while lr is 0"
                yield Violation(message, assertion, stopped, cause=cause, locate=locate)


def _evaluate_later_zero(context: Context, run: Trajectory) -> Outcome:
    def stop(scenario: Scenario, count: int) -> Trajectory:
        return context.run(edits.append_steps(edits.append_operations(scenario, _ZERO), count))

    def moves_when_stopped(scenario: Scenario, key: int, count: int = 1) -> bool:
        rounding = _ULP_COUNT * get_eps(context.spec, run.scenario) * np.abs(run.values[key]).max()
        return bool(np.abs(stop(scenario, count).get_updates(key)[-count:]).max() > rounding)

    stopped = stop(run.scenario, 1)
    # A parameter's first step may also initialize it.
    updated = (key for key in run.values if run.get_updates(key).any())
    for key in (key for key in updated if moves_when_stopped(run.scenario, key)):
        unassigned = edits.remove_operations(run.scenario, lambda op: isinstance(op, Assign))
        if not moves_when_stopped(unassigned, key):
            return Exemption.INERTIA
        # Periodic work may have just ended, so the step before is probed too.
        plain = edits.remove_events(run.scenario)
        probes = (plain, edits.remove_last_step(plain))
        if any(moves_when_stopped(probe, key, _STEP_COUNT) for probe in probes):
            return Exemption.INERTIA
        assertion = context.assert_values(
            predicates.is_equal, key, expected=run.scenario, actual=stopped.scenario
        )
        message = f"setting lr to 0 stops plain steps, but here p{key} still moves"
        locate = partial(locate_update, context.spec, stopped.scenario, key)
        return Violation(message, assertion, stopped.scenario, cause=_STALE, locate=locate)
    return None


def _get_lr_name(context: Context) -> str | None:
    return next((name for name in LR_NAMES if is_number(context.spec.arguments.get(name))), None)


def _has_second_lr(context: Context, stopped: Scenario) -> bool:
    """Return True if what moves x is in proportion to one of the scenario's options."""

    def measure(scenario: Scenario) -> float:
        keys = (parameter.key for parameter in scenario.parameters)
        return max(float(np.abs(_compute_response(context, scenario, key)).max()) for key in keys)

    whole = measure(stopped)
    halves = (
        edits.add_options(stopped, {name: value / 2})
        for name, value in stopped.options.items()
        if isinstance(value, float) and value
    )
    return any(abs(2 * measure(half) - whole) < _PROPORTION_TOLERANCE * whole for half in halves)


def _find_own_lr(context: Context, scenario: Scenario) -> Exemption | None:
    plain = context.make_plain_scenario(scenario, _STEP_COUNT + 4)
    constant = edits.set_operations(plain, [edits.make_steps(plain.step_count, Pattern.CONSTANT)])
    sizes = [np.abs(update).max() for update in context.run(constant).get_updates(0)[-4:]]
    if (np.array(sizes[1:]) > _ADAPTED_GROWTH * np.array(sizes[:-1])).all():
        return Exemption.LR_ADAPTED
    arguments, name = context.spec.varied(scenario.options).arguments, _get_lr_name(context)

    def uses_lr(other: Scenario) -> bool:
        slower = edits.add_options(other, {name: arguments[name] / 2} if name else {})
        first, second = (get_trajectory(context.spec, one) for one in (other, slower))
        return first.is_complete and not np.array_equal(first.values[0], second.values[0])

    flips = (
        edits.add_options(plain, {k: not on}) for k, on in arguments.items() if isinstance(on, bool)
    )
    others = [*flips, *(edits.remove_options(plain, [option]) for option in plain.options)]
    return Exemption.LR_REPLACED if not uses_lr(plain) and any(map(uses_lr, others)) else None
