"""For follows_settings: momentum and weight decay have their effect, also when they are changed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adaprops.backends import Capability, OptimizerSpec, list_choices
from adaprops.base.errors import UnsupportedInputError
from adaprops.checks.contract.comparison import Comparison
from adaprops.checks.contract.properties import Context, Exemption, Outcome, Property, Violation
from adaprops.locating import locate_ignored_setting
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.events import get_group_defaults_or_empty, list_scheduled_hyperparameters
from adaprops.scenarios.interpreter import Trajectory, run_scenario
from adaprops.scenarios.model import Assign, Operation, Pattern, Scenario, SetHyperparameter, Values
from adaprops.scenarios.numbers import is_number
from adaprops.scenarios.shapes import is_half_precision

MOMENTUM_NAMES = ("momentum", "betas", "beta1", "beta_1", "b1")
DECAY_NAMES = ("weight_decay", "weight_decay_rate")

_USUAL_MOMENTUM, _USUAL_DECAY = 0.9, 0.1
_STEP_COUNT, _DECAY_STEP_COUNT = 12, 3
_CHANGE_FACTOR = 0.125
_MAX_BETA_COUNT = 3  # a longer tuple is a ladder of time scales
_SMALL_SCALE = 2.0**-10  # added to a gradient whose sign is taken, decay shows only beside this
_MIN_COSINE = 1 - 1e-5  # of two responses that are parallel
_MIN_SHRINKAGE = 5e-5  # of |x|, by which a constraint takes the place of decay
_ULP_COUNT = 2  # of x: rounding may remove an effect that is no larger
_STRONG_DECAY = 1.0  # the largest weight decay that constructors commonly accept
_UNUSED = "an argument that is stored and never read, or a result that is thrown away"


def list_momentum_and_decay_properties(context: Context) -> list[Property]:
    changes = [
        Property(
            f"{name} change",
            partial(_evaluate_change, name),
            partial(_select_changeable, name),
            family=family,
            meets_pairs=False,
        )
        for name in list_scheduled_hyperparameters(context.spec)
        for family in ["weight decay" if name in DECAY_NAMES else "momentum"]
    ]
    return [
        Property("momentum", _evaluate_momentum, _select_momentum),
        Property("weight decay", _evaluate_decay, _select_decay),
        *changes,
    ]


def can_enable(spec: OptimizerSpec, name: str) -> bool:
    """Return True if the argument is on, or is off by default and nobody has asked for that."""
    value = spec.arguments.get(name, False)
    is_tuple = isinstance(value, tuple | list) and 0 < len(value) <= _MAX_BETA_COUNT
    first = value[0] if is_tuple else value
    is_given = name in spec.options or name in getattr(spec.factory, "keywords", ())
    is_off = not is_given and (value is None or (is_number(value) and not value))
    return is_off or (is_number(first) and bool(first))


def _find_argument(context: Context, scenario: Scenario, names: Sequence[str]) -> tuple[str, Any]:
    spec = context.spec.varied(scenario.options)
    for name in names:
        if can_enable(spec, name):
            return name, spec.arguments[name]
    raise UnsupportedInputError(f"it has no {names[0]}")


def _enable(
    context: Context, plain: Scenario, names: Sequence[str], usual: float
) -> Scenario | None:
    if Capability.SHAPES in context.spec.capabilities and len(context.usual_shapes[0]) < 2:
        return None  # it takes no matrix, and what is left may rightly have no use for the setting
    name, value = _find_argument(context, plain, names)
    if value:
        return plain
    return (
        edits.add_options(plain, {name: usual})
        if context.config.vary_options is not False
        else None
    )


def _scale_first(value: Any, factor: float) -> Any:
    return (factor * value[0], *value[1:]) if isinstance(value, tuple | list) else factor * value


def _select_momentum(context: Context, scenario: Scenario) -> Scenario | None:
    """Another option may turn momentum off by design, so this is for the defaults alone."""
    plain = context.make_plain_scenario(scenario, _STEP_COUNT)
    return None if scenario.options else _enable(context, plain, MOMENTUM_NAMES, _USUAL_MOMENTUM)


def _evaluate_momentum(context: Context, run: Trajectory) -> Outcome:
    plain = run.scenario
    name, value = _find_argument(context, plain, MOMENTUM_NAMES)
    halved = {name: _scale_first(value, 0.5)}
    # Where a sign is taken, a faint momentum shows only against gradients that are as faint.
    falling = [edits.make_steps(1, scale=4.0**-t, index=t + 1) for t in range(2 * _STEP_COUNT)]
    if not run.has_moved:
        return None
    if all(_ignores(context, one, halved) for one in (plain, edits.set_operations(plain, falling))):
        message = f"{name}={value} and {name}={halved[name]} take the same steps"
        return _describe_no_effect(context, message, plain, halved)

    def end_with(scenario: Scenario, scale: float) -> Scenario:
        return edits.append_operations(scenario, edits.make_steps(1, scale=scale, index=50))

    # A first β may be no momentum at all. If it is one that is lost, it only scales the step.
    responses = [
        np.subtract(*(context.run(end_with(one, sign)).values[0][-1] for sign in (1, -1)))
        for one in (plain, edits.add_options(plain, halved))
    ]
    if name != "momentum" and abs(np.vdot(*responses)) < _MIN_COSINE * np.prod(
        list(map(np.linalg.norm, responses))
    ):
        return None

    def start_with(sign: float) -> Scenario:
        """x is reset after each step, so only the state can remember the earlier gradients."""
        operations: list[Operation] = []
        for index in range(1, _STEP_COUNT // 2):
            operations += [
                edits.make_steps(1, scale=sign, index=index),
                Assign(plain.parameters[0].initial),
            ]
        return edits.set_operations(plain, operations)

    for scale in (2.0**-40, 2.0**-4):
        first, second = (end_with(start_with(sign), scale) for sign in (1, -1))
        updates = [context.run(one).get_updates(0)[-1] for one in (first, second)]
        if not np.array_equal(*updates):
            return None
    message = f"with {name}={value}, a step does not depend on the signs of earlier gradients"
    assertion = context.assert_values(predicates.is_different, 0, first=first, second=second)
    cause = "a buffer that is rebound, and not updated in place"
    return Violation(message, assertion, first, cause=cause) if updates[0].any() else None


def _ignores(context: Context, scenario: Scenario, options: dict[str, Any]) -> bool:
    return context.run(scenario).equals(context.run(edits.add_options(scenario, options)))


def _describe_no_effect(
    context: Context, message: str, scenario: Scenario, option: dict[str, Any]
) -> Violation:
    [name], other = option, edits.add_options(scenario, option)
    assertion = context.assert_values(predicates.is_different, 0, first=scenario, second=other)
    locate = partial(locate_ignored_setting, context.spec, scenario, other, name)
    return Violation(message, assertion, scenario, cause=_UNUSED, locate=locate)


def _select_decay(context: Context, scenario: Scenario) -> Scenario | None:
    plain = context.make_plain_scenario(scenario, _DECAY_STEP_COUNT)
    plain = edits.remove_options(plain, DECAY_NAMES)
    if (enabled := _enable(context, plain, DECAY_NAMES, _USUAL_DECAY)) is None:
        return None
    name, value = _find_argument(context, enabled, DECAY_NAMES)
    return edits.add_options(enabled, {name: max(value, _USUAL_DECAY)})


def _evaluate_decay(context: Context, run: Trajectory) -> Outcome:
    decayed = run.scenario
    name, value = _find_argument(context, decayed, DECAY_NAMES)
    off = {name: 0.0}
    if not run.has_moved or is_half_precision(context.spec.dtype):  # 1 − lr·decay may round to 1
        return None
    longer = edits.update_steps(decayed, count=_STEP_COUNT)
    if all(
        _ignores(context, s, off)
        for s in (decayed, longer, edits.scale_gradients(longer, _SMALL_SCALE))
    ):
        message = f"{name}={value} and {name}=0 take the same steps"
        violation = _describe_no_effect(context, message, longer, off)
        return Exemption.DECAY_MASKED if _masks_decay(context, longer, name) else violation
    if _shrinks_both_signs(context, decayed):
        return None
    for sign in (1.0, -1.0):
        start = edits.update_parameters(decayed, initial=Values(Pattern.ONES, sign))
        plain = edits.add_options(start, off)
        # A term that resists any movement may outweigh a weak decay, but not a strong one.
        strong = edits.add_options(start, {name: max(value, _STRONG_DECAY)})
        if any(_shrinks_without_gradient(context, plain, other) for other in (start, strong)):
            continue
        _, backward = context.run_both_signs(plain)
        context.run_both_signs(start)
        assertion = context.assert_values(
            predicates.is_inward,
            0,
            forward=plain,
            backward=backward.scenario,
            decayed_forward=start,
            decayed_backward=edits.scale_gradients(start, -1.0),
        )
        if not assertion.holds() and _descends(context, plain):
            message = f"{name} makes x larger: it moves x away from 0, and not toward it"
            cause = "a wrong sign, or a constant where a multiple of x belongs"
            return Violation(message, assertion, start, cause=cause)
    return None


def _shrinks_without_gradient(context: Context, plain: Scenario, decayed: Scenario) -> bool:
    end = context.run(edits.scale_gradients(plain, 0.0)).values[0][-1]
    run = run_scenario(context.spec, edits.scale_gradients(decayed, 0.0))
    return run.is_complete and bool(np.vdot(end, run.values[0][-1] - end).real < 0)


def _shrinks_both_signs(context: Context, decayed: Scenario) -> bool:
    """Return True if, with no gradient, the decay pulls every element toward 0."""
    run = context.run(edits.scale_gradients(decayed, 0.0))
    return bool((np.abs(run.values[0][-1]) < np.abs(run.values[0][0])).all())


def _descends(context: Context, scenario: Scenario) -> bool:
    """One that goes uphill turns its decay round too, and that is for descends to report."""
    ones = edits.set_operations(scenario, [edits.make_steps(2, Pattern.ONES)])
    forward, backward = context.run_both_signs(ones)
    return bool((backward.values[0][-1] - forward.values[0][-1]).real.sum() >= 0)


def _masks_decay(context: Context, scenario: Scenario, name: str) -> bool:
    """Return True if an option is seen to be a mask, to zero the setting, or to shrink x."""
    spec, options = context.spec, edits.remove_options(scenario, [name]).options
    for choice, values in list_choices(spec).items():  # such as the leaf of a labelled tree
        others = (edits.add_options(scenario, {choice: value}) for value in values)
        if not all(_ignores(context, other, {name: 0.0}) for other in others):
            return True
    if not options:
        return False
    if not get_group_defaults_or_empty(spec.varied(scenario.options)).get(name, True):
        return True
    for option, value in options.items():
        # A function that returns False acts as False in a mask, and as True in a flag.
        as_function = spec.with_arguments({option: lambda params: False})
        other = run_scenario(as_function, edits.remove_options(scenario, [option]))
        if value is False and other.is_complete and other.equals(context.run(scenario)):
            return True
    forward, backward = context.run_both_signs(edits.add_options(scenario, {name: 0.0}))
    start, mean = forward.values[0][0], (forward.values[0][-1] + backward.values[0][-1]) / 2
    return bool((np.abs(mean) < (1 - _MIN_SHRINKAGE) * np.abs(start)).all())


def _select_changeable(name: str, context: Context, scenario: Scenario) -> Scenario | None:
    spec = context.spec.varied(scenario.options)
    is_coarse = any(is_half_precision(p.dtype or spec.dtype) for p in scenario.parameters)
    is_on = can_enable(spec, name) and spec.arguments[name]
    return scenario if is_on and not is_coarse else None


def _evaluate_change(name: str, context: Context, run: Trajectory) -> Outcome:
    """A value that has an effect in the constructor must have one when a scheduler sets it."""
    change = SetHyperparameter(name, _CHANGE_FACTOR)
    last = edits.insert_operations(run.scenario, run.step_count, change)
    if not run.equals(context.run(last)):
        return None
    steady, changed = (
        edits.append_steps(edits.append_operations(run.scenario, *changes), _STEP_COUNT)
        for changes in ([replace(change, factor=1.0)], [change])
    )
    if not context.run(steady).equals(context.run(changed)):
        return None
    value = context.spec.varied(run.scenario.options).arguments[name]
    key = run.scenario.parameters[0].key
    built = edits.add_options(steady, {name: _scale_first(value, _CHANGE_FACTOR)})
    runs = context.run(steady), context.run(built)
    effect = np.abs(np.subtract(*(one.get_updates(key)[run.step_count :] for one in runs))).max()
    eps = Comparison(context.spec, *runs, context.spec).working_eps
    if effect <= _ULP_COUNT * eps * np.abs(runs[0].values[key]).max():
        return None
    message = f"{name} was changed after step {run.step_count}, and {_STEP_COUNT} steps ignored it"
    assertion = context.assert_values(predicates.is_different, key, first=steady, second=changed)
    cause = "a value that is read once, and not from the group"
    locate = partial(locate_ignored_setting, context.spec, steady, changed, name)
    return Violation(message, assertion, changed, cause=cause, locate=locate)
