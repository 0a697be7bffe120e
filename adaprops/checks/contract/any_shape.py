"""Each shape runs or is rejected, keeps its dtype, and has the symmetries that plain steps have."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from adaprops.backends import Capability
from adaprops.base.errors import UnsupportedInputError
from adaprops.base.locations import Location
from adaprops.base.protocol import Array
from adaprops.checks.contract.independence import is_elementwise
from adaprops.checks.contract.kernels import KERNEL
from adaprops.checks.contract.properties import (
    Context,
    Exemption,
    Outcome,
    Property,
    ScenarioCheck,
    Violation,
)
from adaprops.checks.contract.relations import Derived, Relation, locate_broken_symmetry
from adaprops.locating import locate_change
from adaprops.locating.changes import has_close_magnitudes
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import Assertion, Observation, Run, get_trajectory
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import (
    Assign,
    Parameter,
    Pattern,
    Scenario,
    Shape,
    Step,
    Values,
    View,
)
from adaprops.scenarios.shapes import LARGE_SIZE, get_eps, is_half_precision, list_other_dtypes

_PRIMES = (3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 131, 137)
_TRANSPOSITION_TOLERANCE = 1e-2  # of the distance moved: a quantized state blurs even a square
_TRANSPOSITION_START = Values(scale=2.0**-20)  # weight decay then adds nothing to the direction
_STATE_TOLERANCE = 2e-2  # of its largest element, since a state may be kept in bfloat16
_LOCALITY_SHAPE, _LOCALITY_STEP_COUNT = (7,), 2


def list_symmetry_probes(scenario: Scenario) -> Iterator[Scenario]:
    """Yield the same steps with no event and at an ordinary scale, in each dtype that matters."""

    def normalize(step: Step) -> Step:
        if isinstance(step.gradient, Values) and step.gradient.scale:
            return replace(step, gradient=replace(step.gradient, scale=1.0))
        return step

    plain = edits.map_steps(edits.remove_events(scenario), normalize)
    yield edits.update_parameters(plain, dtype=None)
    if any(parameter.dtype for parameter in plain.parameters):
        yield plain


def _list_row_probes(scenario: Scenario) -> list[Scenario]:
    """A clip of each row acts only at some scales, so those are probed too."""
    return [*list_symmetry_probes(scenario), edits.remove_events(scenario)]


def _apply_view(scenario: Scenario, view: View, min_rank: int = 0, max_rank: int = 8) -> Scenario:
    def change(parameter: Parameter) -> Parameter:
        applies = min_rank <= len(parameter.shape) <= max_rank
        return replace(parameter, view=view) if applies else parameter

    return edits.map_parameters(scenario, change)


def _reshape(scenario: Scenario, key: int, shape: Shape) -> Scenario:
    def change(parameter: Parameter) -> Parameter:
        is_generated = isinstance(parameter.initial, Values)
        return (
            replace(parameter, shape=shape) if parameter.key == key and is_generated else parameter
        )

    return edits.map_parameters(scenario, change)


def _get_parameter(scenario: Scenario, key: int) -> Parameter:
    return next(parameter for parameter in scenario.parameters if parameter.key == key)


def _reverse_axes(context: Context, scenario: Scenario) -> Iterator[Derived]:
    """A reversal keeps neighbours together, so a method that works in equal blocks passes."""
    rank = max(len(parameter.shape) for parameter in scenario.parameters)
    # One axis shows a confusion of two, so the last is left as it is.
    for axis in range(max(rank - 1, min(rank, 1))):
        reversed_scenario = _apply_view(scenario, View("flip", (axis,)), min_rank=axis + 1)
        yield Derived(reversed_scenario, f"with axis {axis} reversed")


def _find_blocks(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    """A small shape is probed with larger prime sides, which no block divides."""
    parameter, generic = _get_parameter(scenario, key), scenario
    if parameter.size <= LARGE_SIZE:
        sides: list[int] = []
        for side in parameter.shape:
            sides.append(next(prime for prime in _PRIMES if prime > side and prime not in sides))
        generic = _reshape(scenario, key, tuple(sides))
    probes = list(list_symmetry_probes(generic))
    if _keeps_sample(context, probes[0], key):
        return Exemption.BLOCKS
    # If it is elementwise, no element's index can matter.
    if is_elementwise(context, scenario, parameter):
        return None
    return None if _REVERSAL.holds_on_probes(context, probes, key) else Exemption.BLOCKS


def _keeps_sample(context: Context, probe: Scenario, key: int) -> bool:
    """Return True if a state smaller than the parameter depends on the order of its elements.

    That shows in the state long before it changes a step.
    """
    size = _get_parameter(probe, key).size

    def read_state(scenario: Scenario) -> dict[str, Array]:
        if not get_trajectory(context.spec, scenario).is_complete:
            return {}
        state = Run(context.spec, scenario, key, Observation.STATE).observe()
        return {k: np.sort(np.abs(v * 1.0), axis=None) for k, v in state.items() if v.size < size}

    expected = read_state(probe)
    return any(
        not has_close_magnitudes(value, expected[name], _STATE_TOLERANCE)
        for derived in _reverse_axes(context, probe)
        for name, value in read_state(derived.scenario).items()
        if name in expected
    )


def _select_transposable(context: Context, scenario: Scenario) -> Scenario | None:
    """Rows and columns get unlike scales, or a lost factor would be near 1 and hide."""
    parameters = scenario.parameters
    if all(len(parameter.shape) != 2 for parameter in parameters):
        return None
    if any(is_half_precision(parameter.dtype or context.spec.dtype) for parameter in parameters):
        return None

    def grade(step: Step) -> Step:
        if isinstance(step.gradient, Values) and step.gradient.pattern is Pattern.RANDOM:
            return replace(step, gradient=replace(step.gradient, pattern=Pattern.GRADED))
        return step

    scenario = edits.remove_operations(scenario, lambda op: isinstance(op, Assign))
    return edits.map_steps(edits.update_parameters(scenario, initial=_TRANSPOSITION_START), grade)


def _transpose(context: Context, scenario: Scenario) -> Iterator[Derived]:
    keys = [parameter.key for parameter in scenario.parameters if len(parameter.shape) == 2]
    yield Derived(_apply_view(scenario, View("transpose"), 2, 2), "when transposed", keys)


def _find_orientation(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    for parameter in scenario.parameters:
        if len(parameter.shape) == 2:
            side = min(parameter.shape) if min(parameter.shape) > 1 else max(parameter.shape)
            scenario = _reshape(scenario, parameter.key, (side, side))
    exact = replace(_TRANSPOSITION, relative_tolerance=0.0, rescales=False)
    holds = exact.holds_on_probes(context, _list_row_probes(scenario), key)
    return None if holds else Exemption.ORIENTATION


def _add_unit_axis(context: Context, scenario: Scenario) -> Iterator[Derived]:
    expanded = _apply_view(scenario, View("expand_dims", (0,)), max_rank=3)
    yield Derived(expanded, "with a leading axis of size 1")


def _find_rank_dependence(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    holds = _UNIT_AXIS.holds_on_probes(context, _list_row_probes(scenario), key)
    return None if holds else Exemption.RANK


def _select_one_hot(context: Context, scenario: Scenario) -> Scenario:
    step = edits.make_steps(_LOCALITY_STEP_COUNT, Pattern.ONE_HOT)
    return edits.make_scenario([_LOCALITY_SHAPE], step, options=scenario.options)


def _evaluate_locality(context: Context, run: Trajectory) -> Outcome:
    """Blocks and sampling change how far elements move, but not which ones a gradient reaches."""
    given = run.scenario
    flipped = _apply_view(given, View("flip", (0,)))
    scenarios = {
        "forward": given,
        "backward": edits.scale_gradients(given, -1.0),
        "flipped_forward": flipped,
        "flipped_backward": edits.scale_gradients(flipped, -1.0),
    }
    context.run_both_signs(given)
    context.run_both_signs(flipped)
    rounding = 64 * get_eps(context.spec, given)
    assertion = context.assert_values(
        predicates.has_mirrored_support, 0, **scenarios, rounding=rounding
    )
    if assertion.holds():
        return None
    if _REVERSAL.compare(context, run, Derived(flipped, "")).draws_random_numbers:
        return Exemption.RANDOM
    message = "reversing a vector does not reverse which elements a one-hot gradient moves"
    return Violation(message, assertion, given)


def _list_half_precision_examples(context: Context) -> Iterator[Scenario]:
    """Each code path in bfloat16, which a profile without pairs would not reach."""
    if "bfloat16" in list_other_dtypes(context.spec):
        for configuration in (c for c in context.configurations if c.runs_new_lines):
            step, options = edits.make_steps(1), configuration.options
            scenario = edits.make_scenario(context.usual_shapes, step, options=options)
            yield edits.update_parameters(scenario, dtype="bfloat16")


def _evaluate_dtype(context: Context, run: Trajectory) -> Outcome:
    if Capability.DTYPES not in context.spec.capabilities or run.trainer is None:
        raise UnsupportedInputError("the framework has no dtype that a step could change")
    for parameter, dtype in zip(run.scenario.parameters, run.trainer.dtypes(), strict=True):
        if dtype != (expected := parameter.dtype or context.spec.dtype):
            actual = Run(context.spec, run.scenario, parameter.key, Observation.DTYPE)
            return Violation(
                f"its steps turn a {expected} parameter into {dtype}",
                Assertion(predicates.is_equal, {"expected": expected, "actual": actual}),
                run.scenario,
                cause="a float32 factor that widens the result, which then replaces the parameter",
                locate=partial(_locate_widening, context, run.scenario),
            )
    return None


def _locate_widening(context: Context, scenario: Scenario) -> Location | None:
    first_step = edits.truncate_scenario(scenario, 1)
    return locate_change(context.spec, first_step, lambda trainer: trainer.dtypes())


_REVERSAL = Relation(
    "reversing an axis reverses the result in plain steps of a generic shape, but not here",
    _reverse_axes,
    "as given",
    required=False,
    find_exemption=_find_blocks,
    must_recur=True,
    locate=locate_broken_symmetry,
)
_TRANSPOSITION = Relation(
    "a square matrix and its transpose take the same steps, but these differ by more than a factor",
    _transpose,
    "as given",
    required=False,
    find_exemption=_find_orientation,
    must_recur=True,
    locate=locate_broken_symmetry,
    relative_tolerance=_TRANSPOSITION_TOLERANCE,
    rescales=True,
    cause="a factored statistic that is reduced along the wrong axis for one orientation",
)
_UNIT_AXIS = Relation(
    "an axis of size 1 changes nothing in plain steps, but does here",
    _add_unit_axis,
    required=False,
    find_exemption=_find_rank_dependence,
    must_recur=True,
    locate=locate_broken_symmetry,
)
_PROPERTIES = (
    Property("dtype", _evaluate_dtype, list_examples=_list_half_precision_examples),
    Property("reversal", _REVERSAL),
    Property("locality", _evaluate_locality, _select_one_hot, meets_pairs=False),
    Property("transposition", _TRANSPOSITION, _select_transposable),
    Property("unit axis", _UNIT_AXIS, meets_pairs=False),
    KERNEL,
)

CHECK = ScenarioCheck(
    "any_shape",
    "a reduction or a broadcast along the wrong axis, or code that assumes a matrix",
    lambda context: _PROPERTIES,
    needs=Capability.SHAPES,
)
