"""Tracing scenarios, with tolerances from the optimizer's own response to rounding."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from adaprops.backends import EPS, Capability, OptimizerSpec, measure_eps
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.protocol import Array
from adaprops.cases import Named
from adaprops.measure.traits.precision import working_eps
from adaprops.scenarios import edits
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.interpreter import Perturbation, configure_spec, run_scenario
from adaprops.scenarios.model import Scenario, Values
from adaprops.scenarios.shapes import get_eps, get_usual_shapes
from adaprops.snapshots.traces import (
    MAX_CHANGE,
    SINGLE_STEP_COUNT,
    Difference,
    Fingerprint,
    Outcome,
    Trace,
    apply_required_options,
    compute_outcome,
    find_difference,
    list_marks,
)

_SAFETY_FACTOR = 8  # times the largest response that was seen
_MAX_RELATIVE_TOLERANCE = 0.5  # a change of x with a wider tolerance is not compared
_MAX_LINEAR_GAIN = 1000  # a larger response to a perturbation is not linear, and so varies more
_MAX_PAIR_COUNT = 4  # of perturbed runs. One pair is enough where the response is linear.
_RETRY_COUNT = 6
_SINGLE_EPS = EPS["float32"]
# Their gradients have full rank, so no eigenvector or singular vector is left to rounding.
_SQUARE_SHAPES = ((4, 4), (3, 3), (4, 4))


def trace_scenario(
    spec: OptimizerSpec, scenario: Scenario, *, is_default: bool = False
) -> Iterator[Trace]:
    """Yield the scenario's trace, and those of variants that hold its steps more tightly."""
    spec = apply_required_options(spec, scenario)
    eps = _measure_precision(spec, scenario)
    is_half = eps > _SINGLE_EPS
    wide = replace(scenario, widened=True)
    can_widen = eps > get_eps(spec, scenario) == EPS["float64"]
    wide_eps = _measure_precision(spec, wide) if can_widen else eps
    # Half precision hides a wrong formula, so only the scenarios that are about it keep it.
    names_dtype = any(isinstance(value, Named) for value in scenario.options.values())
    trace = None
    if not (is_half and wide_eps < eps) or is_default or names_dtype:
        yield (trace := _make_trace(spec, scenario, eps))
    if trace is None or (wide_eps < eps and (is_half or _is_truncated(trace, scenario))):
        scenario, eps = wide, wide_eps
        yield (trace := _make_trace(spec, scenario, eps))
    if _is_truncated(trace, scenario) and eps <= _SINGLE_EPS and _can_be_square(spec, scenario):
        square = edits.map_parameters(scenario, lambda p: replace(p, shape=_SQUARE_SHAPES[p.key]))
        other = _make_trace(spec, square, eps)
        is_longer = other.scenario.step_count > 2 * trace.scenario.step_count
        if is_longer or not _is_truncated(other, square):
            yield other


def is_rounding_accident(spec: OptimizerSpec, difference: Difference) -> bool:
    """Return True if the recorded steps come back when the inputs are only rounded differently.

    A rare rounding may take a branch that no perturbation took when recording. A line search
    that fits a cubic to a parabola divides one rounding error by another.
    """
    trace, eps = difference.trace, get_eps(spec, difference.trace.scenario)
    sizes = max(eps, 2.0**-46), max(eps, 2.0**-26)  # the second reaches an inner float32
    outcomes = (_perturb(spec, trace, sizes[seed % 2], seed) for seed in range(_RETRY_COUNT))
    return any(find_difference(trace, outcome) is None for outcome in outcomes)


def _can_be_square(spec: OptimizerSpec, scenario: Scenario) -> bool:
    return Capability.SHAPES in spec.capabilities and all(
        p.shape in get_usual_shapes(spec)
        and p.key < len(_SQUARE_SHAPES)
        and isinstance(p.initial, Values)
        for p in scenario.parameters
    )


def _is_truncated(trace: Trace, scenario: Scenario) -> bool:
    return trace.failure is None and trace.scenario.step_count < scenario.step_count


def _perturb(spec: OptimizerSpec, trace: Trace, relative_size: float, seed: int) -> Outcome:
    perturbation = Perturbation(relative_size, seed, includes_parameters=True)
    return compute_outcome(spec, trace, partial(run_scenario, perturbation=perturbation))


def _measure_precision(spec: OptimizerSpec, scenario: Scenario) -> float:
    """Return the epsilon of the coarsest precision in any step, since a cast may come late."""
    try:
        configured = configure_spec(spec, scenario)
        trainer = get_trajectory(spec, scenario).trainer
        observed = measure_eps(configured, partial(run_scenario, spec, scenario))
        eps = max(observed, get_eps(spec, scenario), trainer.state_eps() if trainer else 0.0)
    except OptimizerError, Undefined:
        return get_eps(spec, scenario)
    # Where the operations cannot be observed, a cast has to be inferred from the steps.
    with np.errstate(invalid="ignore"):
        if Capability.SHAPES not in spec.capabilities:
            eps = max(eps, working_eps(spec, 6, 1.0))
    is_long = scenario.step_count > SINGLE_STEP_COUNT
    is_opaque = spec.backend.observe_eps(lambda: None) is None
    if eps < _SINGLE_EPS and is_long and is_opaque and _responds_in_jumps(spec, scenario):
        return _SINGLE_EPS
    return eps


def _responds_in_jumps(spec: OptimizerSpec, scenario: Scenario) -> bool:
    """The second difference is about `size`² in float64, and far larger after a cast to float32."""
    trace, size = Trace(scenario, list_marks(scenario)), 2 * _SINGLE_EPS
    runs = [_perturb(spec, trace, side * size, 0).changes for side in (-1, 0, 1)]
    low, middle, high = (run[: min(map(len, runs))] for run in runs)
    curvature = np.abs(low - 2 * middle + high).max(axis=1, initial=0)
    return bool((curvature > 1e-2 * _SINGLE_EPS * np.abs(middle).max(axis=1, initial=0)).any())


def _make_trace(spec: OptimizerSpec, scenario: Scenario, eps: float) -> Trace:
    """Truncate the scenario before the first step that rounding could change beyond comparison."""
    trace, (size, floor) = Trace(scenario, list_marks(scenario)), _choose_levels(eps)
    outcome = compute_outcome(spec, trace, get_trajectory)
    magnitudes = np.abs(outcome.changes) @ np.abs(outcome.weights)
    rounding = _estimate_rounding(trace, outcome, get_eps(spec, scenario))
    noise, count, failure = np.zeros_like(magnitudes), len(magnitudes), outcome.failure
    for seed in range(_MAX_PAIR_COUNT):
        # On whichever side a threshold is, one run of an opposite pair crosses it.
        for other in [_perturb(spec, trace, side * size, seed) for side in (1, -1)]:
            failure = failure if other.failure == failure else None
            count = min(count, len(other.changes))
            noise[:count] = np.maximum(noise[:count], _measure_response(outcome, other, count))
        tolerances = np.maximum(_SAFETY_FACTOR * noise, floor * magnitudes + rounding)
        is_usable = tolerances <= _MAX_RELATIVE_TOLERANCE * magnitudes + 4 * rounding
        is_usable &= magnitudes + tolerances < MAX_CHANGE
        count = min([count, *np.flatnonzero(~is_usable)])
        failure = failure if count == len(magnitudes) else None
        step_count = failure.step if failure else (0, *trace.marks)[count]
        if step_count <= scenario.step_count:  # or else an operation after the last step failed
            truncated = edits.truncate_scenario(scenario, step_count)
            trace = Trace(truncated, list_marks(truncated))
        is_rough = noise > min(_MAX_LINEAR_GAIN * size, 1e-3) * magnitudes + rounding
        # A NaN or a failed factorization may come from the sign of a number that should be 0.
        if not step_count or not (is_rough[:count].any() or eps > _SINGLE_EPS or failure):
            break
    fingerprints = map(Fingerprint.quantize, outcome.means[:count], tolerances, strict=False)
    return replace(trace, fingerprints=tuple(fingerprints), failure=failure)


def _estimate_rounding(trace: Trace, outcome: Outcome, eps: float) -> Array:
    """Return the error in each mean from rounding x after each step.

    In half precision the bound for many steps would hide whether x moves at all. The perturbed
    runs measure that error instead.
    """
    step_counts = 1 if eps > _SINGLE_EPS else np.diff([0, *trace.marks])[: len(outcome.changes)]
    ends = np.maximum(np.abs(outcome.starts), np.abs(outcome.ends))
    return np.asarray(3 * eps * step_counts * np.linalg.norm(ends * outcome.weights, axis=1))


def _choose_levels(eps: float) -> tuple[float, float]:
    """Return the perturbation's relative size, and the minimum relative tolerance.

    The perturbation is well above true rounding, so it flips any sign or threshold that rounding
    could flip. The minimum tolerance allows for what no input reaches, such as 1 − βᵗ.
    """
    if eps > _SINGLE_EPS:
        return 2 * eps, 4 * eps
    return (2.0**-19, 2.0**-12) if eps == _SINGLE_EPS else (2.0**-40, 2.0**-20)


def _measure_response(outcome: Outcome, other: Outcome, count: int) -> Array:
    """Return the change in each mean, or its typical size if the terms happened to cancel."""
    size = len(other.weights)  # a truncated scenario lacks the parameters that are added later
    terms = (other.changes[:count] - outcome.changes[:count, :size]) * other.weights
    return np.asarray(np.maximum(np.abs(terms.sum(axis=1)), np.linalg.norm(terms, axis=1)))
