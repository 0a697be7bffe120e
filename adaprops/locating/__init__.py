"""Finding the statement that causes a failure, by tracing its shrunk scenario.

Each function returns None if the trace does not show one.
"""

from adaprops.locating.changes import (
    locate_assignment,
    locate_call,
    locate_change,
    locate_state_difference,
    locate_update,
)
from adaprops.locating.crashes import locate_crash, locate_exception
from adaprops.locating.divergence import locate_asymmetry, locate_divergence
from adaprops.locating.non_finite import locate_non_finite
from adaprops.locating.settings import locate_ignored_setting

__all__ = [
    "locate_assignment",
    "locate_asymmetry",
    "locate_call",
    "locate_change",
    "locate_crash",
    "locate_divergence",
    "locate_exception",
    "locate_ignored_setting",
    "locate_non_finite",
    "locate_state_difference",
    "locate_update",
]
