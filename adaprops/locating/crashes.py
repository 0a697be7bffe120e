"""The statement that raises, or that stores what a checkpoint file cannot hold."""

import traceback
from dataclasses import replace

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError
from adaprops.base.locations import Location
from adaprops.locating.changes import locate_assignment
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.coverage import is_own, own_packages
from adaprops.scenarios.model import Scenario


def locate_exception(spec: OptimizerSpec, error: OptimizerError) -> Location | None:
    """Return the innermost statement of the optimizer's own code in the traceback."""
    packages = own_packages(spec)
    frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
    own = [entry for entry in frames if is_own(entry[0].f_globals.get("__name__"), packages)]
    return Location.from_frame(*own[-1]) if own else None


def locate_crash(spec: OptimizerSpec, scenario: Scenario, error: OptimizerError) -> Location | None:
    if location := locate_exception(spec, error):
        return location
    trainer = get_trajectory(spec, scenario).trainer
    if key := trainer and trainer.find_unloadable_key():
        location = locate_assignment(spec, scenario, key)
    return location and replace(location, state=str(key))
