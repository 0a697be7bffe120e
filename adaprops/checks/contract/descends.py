"""The first update is downhill, every element follows its gradient, and a quadratic is solved."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from adaprops.backends import isolate
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.checks.contract.any_shape import list_symmetry_probes
from adaprops.checks.contract.properties import (
    Context,
    Exemption,
    Outcome,
    Property,
    ScenarioCheck,
    Violation,
)
from adaprops.checks.contract.quadratic import QUADRATIC
from adaprops.checks.contract.relations import Derived, Relation, locate_broken_symmetry
from adaprops.scenarios import arrays, edits, predicates
from adaprops.scenarios.assertions import Assertion, get_trajectory
from adaprops.scenarios.interpreter import Trajectory, configure_spec, run_scenario
from adaprops.scenarios.model import Parameter, Pattern, Scenario, Values, View
from adaprops.scenarios.planning import MAX_WARM_UP_STEPS
from adaprops.scenarios.shapes import LARGE_SIZE, is_half_precision

_SHORT_STEP_COUNT, _STEP_COUNT = 2, 12
_GRADIENT_SCALES = (2.0**-10, 2.0**10)


def _select_constant(context: Context, scenario: Scenario) -> Scenario:
    plain = edits.remove_events(scenario)
    first = edits.list_steps(plain)[0].gradient
    scale = (first.scale if isinstance(first, Values) else 0) or 1.0
    return edits.set_operations(
        plain, [edits.make_steps(_SHORT_STEP_COUNT, Pattern.CONSTANT, scale)]
    )


def _list_scale_examples(context: Context) -> Iterator[Scenario]:
    plain = context.make_plain_scenario(edits.make_scenario([]), 1)
    for scale in _GRADIENT_SCALES[: 1 if context.spec.dtype == "float16" else None]:
        yield edits.set_operations(plain, [edits.make_steps(1, scale=scale)])


def _evaluate_direction(context: Context, run: Trajectory) -> Outcome:
    """A parameter is evaluated alone, and for longer, unless all its updates are downhill."""
    if run.scenario.options and not run.has_moved and _updates_outside_step(context, run):
        return Exemption.OUTSIDE_STEP
    forward, backward = context.run_both_signs(run.scenario)
    for parameter in run.scenario.parameters:
        gradient, key = _get_gradient(context, run.scenario, parameter), parameter.key
        pairs = list(zip(forward.values[key][1:], backward.values[key][1:], strict=True))
        is_downhill = all(predicates.is_downhill(*pair, gradient) for pair in pairs)
        if not (is_downhill and predicates.moves_every_block(*pairs[-1])):
            alone = edits.keep_parameters(run.scenario, [key])
            if violation := _evaluate_parameter(context, alone, parameter):
                return violation
            is_skipped = not _responds(context, run.scenario, key) and _responds(
                context, alone, key
            )
            if is_skipped and (violation := _evaluate_parameter(context, run.scenario, parameter)):
                return violation
    return None


def _updates_outside_step(context: Context, run: Trajectory) -> bool:
    """Return True if steps never change a parameter or its state, and another call does."""
    scenario = edits.update_steps(run.scenario, count=MAX_WARM_UP_STEPS)
    spec, longer = configure_spec(context.spec, scenario), run_scenario(context.spec, scenario)
    if longer.has_moved or longer.trainer is None or run.trainer is None:
        return False
    states = (trainer.get_parameter_state(0) for trainer in (run.trainer, longer.trainer))
    gradients = [_get_gradient(context, scenario, parameter) for parameter in scenario.parameters]
    with isolate(spec, 0), suppress(OptimizerError):
        trainer = longer.trainer
        return predicates.is_same_state(*states) and any(
            trainer.updates_outside_step(gradients) for _ in range(_STEP_COUNT)
        )
    return False


def _responds(context: Context, scenario: Scenario, key: int) -> bool:
    forward, backward = context.run_both_signs(scenario)
    return not np.array_equal(forward.values[key], backward.values[key])


def _evaluate_parameter(
    context: Context, scenario: Scenario, parameter: Parameter
) -> Violation | None:
    key, gradient = parameter.key, _get_gradient(context, scenario, parameter)

    scale = getattr(edits.list_steps(scenario)[0].gradient, "scale", 1)

    def assert_after(count: int, predicate: Callable[..., bool], **arguments: object) -> Assertion:
        forward = edits.update_steps(scenario, count=count)
        context.run_both_signs(forward)
        backward = edits.scale_gradients(forward, -1.0)
        return context.assert_values(
            predicate, key, forward=forward, backward=backward, **arguments
        )

    def describe(message: str, count: int, assertion: Assertion, cause: str = "") -> Violation:
        return Violation(message, assertion, edits.update_steps(scenario, count=count), cause=cause)

    def is_uphill_for_both_signs(count: int) -> bool:
        """Weight decay may outweigh a small gradient, and the response is then arbitrary."""
        steps = edits.update_steps(scenario, count=count)
        if scale < 1 and _moves_without_gradient(context, steps):
            return False
        runs = context.run_both_signs(steps)
        slopes = [np.vdot(gradient, run.values[key][-1] - run.values[key][0]).real for run in runs]
        return bool(slopes[0] > 0 > slopes[1])

    updates = context.run(edits.update_steps(scenario, count=_STEP_COUNT)).get_updates(key)
    first = next((step for step, one in enumerate(updates, 1) if np.vdot(gradient, one).real), None)
    if first and is_uphill_for_both_signs(first):
        assertion = assert_after(first, predicates.is_downhill, gradient=gradient)
        if not assertion.holds():
            return describe(
                f"the first update of p{key}, at step {first}, is uphill", first, assertion
            )
    must_move = scale >= 1 and _must_move(context, scenario, parameter)
    for count in (_STEP_COUNT, MAX_WARM_UP_STEPS):
        if (assertion := assert_after(count, predicates.is_downhill, gradient=gradient)).holds():
            break
    else:
        is_still = assert_after(count, predicates.ignores_sign).holds()
        way = "does not follow it" if is_still else "goes uphill"
        message = f"in {count} steps on a constant gradient, p{key} {way}"
        is_erased = not context.run(edits.update_steps(scenario, count=count)).values[key][-1].any()
        must_move &= not is_erased  # as by a weight decay of 1
        must_move &= not (is_still and context.has_response_near_zero(scenario, key))
        is_violation = must_move or all(map(is_uphill_for_both_signs, (_STEP_COUNT, count)))
        return describe(message, count, assertion) if is_violation else None
    if parameter.size <= LARGE_SIZE or not must_move:
        return None
    small = edits.update_parameters(
        edits.update_steps(scenario, count=count), shape=context.usual_shapes[0]
    )
    small_ends = [run.values[key][-1] for run in context.run_both_signs(small)]
    if (assertion := assert_after(count, predicates.moves_every_block)).holds():
        return None
    message = (
        f"some elements of p{key} do not follow their gradient, and all of a small tensor's do"
    )
    cause = "blocks that do not cover the whole tensor"
    return describe(message, count, assertion, cause) if np.not_equal(*small_ends).all() else None


def _moves_without_gradient(context: Context, scenario: Scenario) -> bool:
    run = get_trajectory(context.spec, edits.scale_gradients(scenario, 0.0))
    return run.is_complete and run.has_moved


def _must_move(context: Context, scenario: Scenario, parameter: Parameter) -> bool:
    """Return False if rounding, a limit of 0 or centring a single value may remove the update."""
    is_coarse = parameter.dtype or is_half_precision(context.spec.dtype)
    has_zero_option = any(value == 0 and value is not False for value in scenario.options.values())
    return not (is_coarse or has_zero_option) and min(parameter.shape, default=1) > 1


def _get_gradient(context: Context, scenario: Scenario, parameter: Parameter) -> Array:
    gradient = arrays.materialize_array(edits.list_steps(scenario)[0].gradient, parameter)
    return arrays.make_complex(gradient) if context.spec.is_complex else gradient


def _negate(context: Context, scenario: Scenario) -> Iterator[Derived]:
    negated = edits.map_parameters(scenario, lambda p: replace(p, view=View("negative")))
    yield Derived(negated, "when negated")


def _find_sign_dependence(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    holds = _NEGATION.holds_on_probes(context, list_symmetry_probes(scenario), key)
    return None if holds else Exemption.SIGN


_NEGATION = Relation(
    "negating the parameters and gradients negates plain steps, but not these",
    _negate,
    "as given",
    required=False,
    find_exemption=_find_sign_dependence,
    must_recur=True,
    locate=locate_broken_symmetry,
    cause="a clip, a maximum or a comparison that overlooks negative values",
)
_PROPERTIES = (
    Property("direction", _evaluate_direction, _select_constant, _list_scale_examples),
    QUADRATIC,
    Property("negation", _NEGATION, meets_pairs=False),
)

CHECK = ScenarioCheck(
    "descends",
    "a wrong sign, or a step that is added where it should be subtracted",
    lambda context: _PROPERTIES,
)
