"""The statement at which a hyperparameter stops mattering."""

from adaprops.backends import OptimizerSpec
from adaprops.base.locations import Location
from adaprops.locating.accesses import record_accesses
from adaprops.locating.changes import has_close_magnitudes, locate_assignment
from adaprops.locating.expressions import get_state_name
from adaprops.scenarios.model import Scenario


def locate_ignored_setting(
    spec: OptimizerSpec, first: Scenario, second: Scenario, name: str
) -> Location | None:
    """The scenarios differ in the setting `name`, and should have taken different last steps.

    Return the statement that reads a stale copy of it, or else the only one that writes an
    array with it, or else the one that stores it for no step to read.
    """
    last = range(first.step_count, first.step_count + 1)
    references, values = (record_accesses(spec, one, last) for one in (first, second))
    aligned = [access for access in values if access in references]
    differing = [
        one for one in aligned if not has_close_magnitudes(values[one], references[one], 0)
    ]
    for access in (one for one in aligned if one.is_operand and one not in differing):
        if (get_state_name(access.text) or "").strip("_") == name:
            return access.location
    if not differing:
        return locate_assignment(spec, first, name)
    writes = [
        (access.location, value)
        for access, value in references.items()
        if not access.is_operand and value.size > 1
        if access not in values or access in differing
    ]
    # The statements that called the writer show the same array.
    is_single = writes and all(has_close_magnitudes(value, writes[0][1], 0) for _, value in writes)
    return writes[0][0] if is_single else None
