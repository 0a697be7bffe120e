"""The statement at which two runs of the same code first hold different values."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.locations import Location
from adaprops.base.protocol import Array
from adaprops.locating.accesses import Access, record_accesses
from adaprops.locating.changes import has_close_magnitudes, locate_assignment
from adaprops.locating.expressions import get_state_name
from adaprops.locating.tracer import (
    MAX_TRACED_STEP_COUNT,
    RETURN_VALUE,
)
from adaprops.scenarios.model import Scenario, Step, count_steps


def locate_divergence(
    spec: OptimizerSpec,
    expected: Scenario,
    actual: Scenario,
    tolerance: float,
    *,
    blames_assignment: bool = False,
) -> Location | None:
    """Return the statement that first reads or computes another value in `actual`.

    A stored array that differs is located where it is assigned. With `blames_assignment`, so is
    any other key or attribute.
    `tolerance` is relative.
    """
    first = _count_common_steps(expected, actual) + 1
    steps = range(first, first + MAX_TRACED_STEP_COUNT)
    references, values = (record_accesses(spec, one, steps) for one in (expected, actual))
    adds_option = actual.options.keys() > expected.options.keys()  # which flags then reflect
    unused = _find_unused_results(values)
    operands: dict[str, Access] = {}  # those that differ, and have not been rebuilt as a cache is
    for access in (one for one in values if one.text not in unused):
        aligned = access if access in references else operands.get(access.text)
        if aligned and has_close_magnitudes(values[access], references[aligned], tolerance):
            operands.pop(access.text, None)
        elif aligned is not access or (adds_option and _is_flag(values[access])):
            continue
        elif access.is_operand:
            operands.setdefault(access.text, access)
        elif not operands:
            return access.location
        else:
            break
    for text, access in operands.items():
        # A variable differs only if a statement that one run alone executes has assigned it.
        if (name := get_state_name(text)) == "grad":  # the inputs differ, as under a GradScaler
            return None
        if name:
            is_stored = blames_assignment or values[access].size > 1
            assignment = locate_assignment(spec, expected, name) if is_stored else None
            return replace(assignment or access.location, state=text)
    return None


def locate_asymmetry(
    spec: OptimizerSpec, expected: Scenario, actual: Scenario, tolerance: float
) -> Location | None:
    """Return the first statement whose result is no permutation of its counterpart.

    `actual` has the same arrays, reordered or negated. Only a result of a parameter's size counts,
    since a sample or a statistic of rows may differ and have no effect.
    """
    sizes = {parameter.size for parameter in actual.parameters}
    steps = range(1, 1 + MAX_TRACED_STEP_COUNT)
    references, values = (record_accesses(spec, one, steps) for one in (expected, actual))
    for access in (one for one in values if one in references and not one.is_operand):
        first, second = (np.sort(np.abs(run[access])) for run in (values, references))
        is_comparable = first.size == second.size and first.size in sizes
        if is_comparable and not has_close_magnitudes(first, second, tolerance):
            return access.location
    return None


def _find_unused_results(accesses: Collection[Access]) -> set[str]:
    """Return what one statement writes and no other reads, such as a counter for a log."""
    locations = defaultdict[str, set[Location]](set)
    for access in accesses:
        locations[access.text].add(access.location)
    written = {access.text for access in accesses if not access.is_operand} - {RETURN_VALUE}
    return {text for text in written if len(locations[text]) == 1}


def _is_flag(value: Array) -> bool:
    return value.size <= 1 and set(value.tolist()) <= {0, 1}


def _count_common_steps(expected: Scenario, actual: Scenario) -> int:
    """Return the number of steps before the first operation that only `actual` has."""
    step_count = 0
    for operation in actual.operations:
        if not isinstance(operation, Step) and operation not in expected.operations:
            return step_count
        step_count += count_steps(operation)
    return 0
