"""Running scenarios to find those that crash, stop being finite or are rejected."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.backends.raising import get_crash_site
from adaprops.backends.refusals import is_explicit_raise, is_missing_resource, is_refusal
from adaprops.base.errors import BuildError, OptimizerError, UnsupportedInputError
from adaprops.scenarios import edits
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.features import (
    Feature,
    Trigger,
    avoid_triggers,
    find_features,
    make_trigger,
)
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import Scenario
from adaprops.scenarios.settings import candidates, has_guessed_type
from adaprops.scenarios.shapes import get_usual_shapes
from adaprops.scenarios.shrinking import shrink_scenario

# A constant gradient has no minimum, so past this |x| a run has only followed it.
_RUNAWAY_BOUND, _FLOAT16_RUNAWAY_BOUND = 1e9, 1e3
_NON_FINITE = "non-finite"


@dataclass
class Screen:
    """Lets through scenarios that run to their end, and remembers why the others did not."""

    spec: OptimizerSpec
    failures: list[Scenario] = field(default_factory=list)  # shrunk
    rejections: list[Scenario] = field(default_factory=list)  # shrunk
    _triggers: dict[str, list[Trigger]] = field(default_factory=lambda: defaultdict(list))
    _admitted: list[set[Feature]] = field(default_factory=list)

    def admit(self, scenario: Scenario) -> Trajectory | None:
        """Return the run of `scenario`, less any features that stop it."""
        usual_shapes = get_usual_shapes(self.spec)
        # It runs as it is first, since another option may make a rejected one valid.
        while signature := get_failure_signature(
            self.spec, run := get_trajectory(self.spec, scenario)
        ):
            triggers = self._triggers[signature]
            if avoid_triggers(scenario, triggers, usual_shapes) == scenario:
                shrunk = self._shrink(run, signature)
                triggers.append(make_trigger(shrunk, usual_shapes))
                is_rejected = is_rejection(self.spec, get_trajectory(self.spec, shrunk))
                (self.rejections if is_rejected else self.failures).append(shrunk)
            # Shrinking may change a feature, and the new trigger then does not match `scenario`.
            repaired = avoid_triggers(scenario, triggers, usual_shapes)
            if repaired is None or repaired == scenario:
                return None
            scenario = repaired
        if run.is_complete:
            self._admitted.append(set(find_features(scenario, usual_shapes)))
        return run if run.is_complete else None

    def list_stopping_features(self) -> list[set[Feature]]:
        """Return the sets of features that have stopped every run which had them."""
        sets = [set(one.features) for triggers in self._triggers.values() for one in triggers]
        return [needed for needed in sets if not any(needed <= ran for ran in self._admitted)]

    def branch(self) -> Screen:
        """Return a screen that knows this one's triggers, and reports only further ones."""
        return Screen(self.spec, _triggers=deepcopy(self._triggers))

    def _shrink(self, trajectory: Trajectory, signature: str) -> Scenario:
        def fails(scenario: Scenario) -> bool:
            return (
                get_failure_signature(self.spec, get_trajectory(self.spec, scenario)) == signature
            )

        def truncate(scenario: Scenario) -> Scenario:
            run = get_trajectory(self.spec, scenario)
            shorter = edits.truncate_scenario(scenario, run.non_finite_step or run.step_count + 1)
            return shorter if shorter != scenario and fails(shorter) else scenario

        scenario = truncate(trajectory.scenario)
        return truncate(shrink_scenario(scenario, get_usual_shapes(self.spec), fails))


def get_failure_signature(spec: OptimizerSpec, trajectory: Trajectory) -> str | None:
    """Return what two runs share if one cause stopped both, or None if the run did not fail."""
    if trajectory.is_complete:
        return None
    step = trajectory.non_finite_step
    bound = _FLOAT16_RUNAWAY_BOUND if spec.dtype == "float16" else _RUNAWAY_BOUND
    if any(np.abs(path[:step]).max(initial=0) > bound for path in trajectory.values.values()):
        return None
    if step is not None or (error := trajectory.error) is None:
        return _NON_FINITE
    return f"{type(error.__cause__).__name__} at {get_crash_site(error)}"


def is_rejection(spec: OptimizerSpec, trajectory: Trajectory) -> bool:
    """Return True if the optimizer declined the input, or if our choice of options was invalid."""
    error, options = trajectory.error, trajectory.scenario.options
    if error is None or trajectory.non_finite_step is not None:
        return False
    if isinstance(error, UnsupportedInputError):
        return True
    if lacks_resource(spec, trajectory):
        return True
    if is_explicit_raise(error) and (trajectory.step_count == 0 and not options):
        return True
    if is_explicit_raise(error) and _declines_options(error, trajectory):
        return True
    is_guess = any(has_guessed_type(spec, name) for name in options)
    # None is valid alone if the annotation says so, but another option may need that number.
    is_guess |= len(options) > 1 and None in options.values()
    return is_guess or _lacks_number(spec, trajectory.scenario)


def lacks_resource(spec: OptimizerSpec, trajectory: Trajectory) -> bool:
    """Return True if the scenario's options need a package or a device that is not here."""
    error = trajectory.error
    if error is None or not trajectory.scenario.options:
        return False
    is_at_start = trajectory.step_count == 0 or isinstance(error.__cause__, ImportError)
    return is_at_start and is_missing_resource(error, spec.device)


def _declines_options(error: OptimizerError, trajectory: Trajectory) -> bool:
    """In a step, only an error that says so declines an option. Any other is a helper's."""
    options, text = trajectory.scenario.options, str(error.__cause__)
    if any(isinstance(value, str) and value in text for value in options.values()):
        return True
    is_clear = isinstance(error, BuildError) or is_refusal(error)
    return trajectory.step_count == 0 and (is_clear or any(name in text for name in options))


def _lacks_number(spec: OptimizerSpec, scenario: Scenario) -> bool:
    """Return True if the options run once a number is given whose default is None."""
    unset = (
        {candidate.name: candidate.values[0]}
        for candidate in candidates(spec)
        if candidate.numeric and candidate.name not in scenario.options
        if spec.arguments.get(candidate.name, 0) is None
    )
    completed = (edits.add_options(scenario, number) for number in unset if scenario.options)
    return any(get_trajectory(spec, other).is_complete for other in completed)
