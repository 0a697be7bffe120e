"""`adaprops.run_scenario`: any optimizer, driven through a scenario in a user's own test."""

from typing import Any

from hypothesis import currently_in_test_context, reject

from adaprops.base.errors import UsageError
from adaprops.scenarios import interpreter
from adaprops.scenarios.events import restrict_scenario
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import Scenario
from adaprops.scenarios.screening import is_rejection
from adaprops.targets import make_target


def run_scenario(optimizer: Any, scenario: Scenario, *, dtype: str | None = None) -> Trajectory:
    """Run a fresh optimizer through `scenario`, and return its parameters after each step.

    Args:
        optimizer: A class, a factory or a TARGET, as for `adaprops.check`.
        scenario: Usually drawn from `adaprops.strategies.scenarios`. What the optimizer's framework
            cannot express is left out, and `Trajectory.scenario` is what ran.
        dtype: Of the parameters that name none. By default it is the framework's widest.

    What the optimizer raises is raised again. Under `@given`, an input that it rejects on purpose
    discards the example.
    """
    if not isinstance(scenario, Scenario):
        raise UsageError(
            f"scenario is a {type(scenario).__name__}: draw it from adaprops.strategies.scenarios()"
        )
    spec = make_target(optimizer, dtype=dtype).subject
    trajectory = interpreter.run_scenario(spec, restrict_scenario(spec, scenario))
    if trajectory.error is None:
        return trajectory
    if currently_in_test_context() and is_rejection(spec, trajectory):
        reject()
    raise trajectory.error.__cause__ or trajectory.error
