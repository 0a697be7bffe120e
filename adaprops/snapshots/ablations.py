"""Which of a changed scenario's options the change depends on.

The recorded code is gone when a change is found, so a scenario cannot be shrunk then. Instead the
record holds one number for each ablation: the scenario with one of its options omitted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaprops.backends import Capability, OptimizerSpec
from adaprops.scenarios import edits
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.numbers import is_amount
from adaprops.snapshots.traces import (
    MAX_CHANGE,
    Difference,
    Fingerprint,
    Outcome,
    Trace,
    compute_outcome,
)

# Larger or longer scenarios cost too much to repeat for each number. Shorter ones vary those too.
_MAX_ELEMENT_COUNT, _MAX_STEP_COUNT = 1000, 32
_FINEST_TOLERANCE = 2.0**-20  # relative to a change, whose mantissa has 24 bits


def add_ablations(spec: OptimizerSpec, trace: Trace) -> Trace:
    """Return `trace` with the total change of x under the omission of each option."""
    scenario = trace.scenario
    is_short = scenario.step_count <= _MAX_STEP_COUNT
    if (
        len(scenario.options.keys() - spec.required) < 2
        or Capability.COMPILES in spec.capabilities
        or sum(parameter.size for parameter in scenario.parameters) > _MAX_ELEMENT_COUNT
        or (not is_short and all(map(is_amount, scenario.options.values())))
    ):
        return trace
    _, magnitude = _sum_changes(compute_outcome(spec, trace, get_trajectory))
    if not magnitude:
        return trace
    relative_tolerance = min(1.0, max(_sum_tolerances(trace) / magnitude / 4, _FINEST_TOLERANCE))
    totals = (_sum_changes(_omit_option(spec, trace, name)) for name in scenario.options)
    ablations = (Fingerprint.quantize(mean, relative_tolerance * size) for mean, size in totals)
    return replace(trace, ablations=tuple(ablations))


def find_needed_options(spec: OptimizerSpec, differences: Sequence[Difference]) -> list[str] | None:
    """Return the options without which the clearest difference vanishes, or None if unknown."""

    def measure_excess(difference: Difference) -> float:
        recorded_mean = sum(fingerprint.mean for fingerprint in difference.trace.fingerprints)
        gap = abs(_sum_changes(difference.outcome)[0] - recorded_mean)
        return gap / _sum_tolerances(difference.trace)

    ablated = (difference for difference in differences if difference.trace.ablations)
    clearest = max(ablated, key=measure_excess, default=None)
    # A difference that the total does not show would seem to vanish in every ablation.
    if clearest is None or measure_excess(clearest) < 1:
        return None
    trace = clearest.trace
    return [
        name
        for name, recorded in zip(trace.scenario.options, trace.ablations, strict=True)
        if abs(_sum_changes(_omit_option(spec, trace, name))[0] - recorded.mean) <= recorded.unit
    ]


def _omit_option(spec: OptimizerSpec, trace: Trace, name: str) -> Outcome:
    scenario = edits.remove_options(trace.scenario, {name} - set(spec.required))
    return compute_outcome(spec, replace(trace, scenario=scenario))


def _sum_changes(outcome: Outcome) -> tuple[float, float]:
    """Return the total weighted change of x and its magnitude, or zeros if they are too large."""
    magnitude = float((np.abs(outcome.changes) @ np.abs(outcome.weights)).sum())
    return (sum(outcome.means), magnitude) if magnitude < MAX_CHANGE / 100 else (0.0, 0.0)


def _sum_tolerances(trace: Trace) -> float:
    return sum(fingerprint.tolerance for fingerprint in trace.fingerprints)
