"""A failure as data: a predicate, applied to what some scenarios leave behind.

A check evaluates an `Assertion`, and a reproducer script prints the same one.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from adaprops.backends import OptimizerSpec, cache_per_spec
from adaprops.scenarios.interpreter import Trajectory, run_scenario
from adaprops.scenarios.model import Scenario, View

_CACHED_RUN_COUNT = 256  # enough for properties and shrinking to share runs
_MAX_CACHED_SIZE = 500_000  # elements of a trajectory, which bounds the cache's memory


class Observation(Enum):
    """What is read from a run once it has ended."""

    VALUE = auto()  # the parameter `key`
    ALL_VALUES = auto()  # a list of every parameter
    PATH = auto()  # that parameter at the start and after each step, stacked
    DTYPE = auto()  # the name of its dtype
    STATE = auto()  # `Trainer.get_parameter_state` for it
    GRADIENTS = auto()  # `Trainer.lent_gradients`
    CLOSURE_USE = auto()  # the result of the last `Trainer.step_by_closure`
    LOSS_SCALE = auto()  # `Trainer.loss_scale`


@dataclass(frozen=True)
class Run:
    spec: OptimizerSpec  # without the scenario's options: see `configure_spec`
    scenario: Scenario
    key: int = 0  # of the parameter that is observed
    observation: Observation = Observation.VALUE
    view: View | None = None  # applied to the observed VALUE

    def observe(self) -> Any:
        """Return the observation. Raises the OptimizerError that ended the run, if one did."""
        trajectory = get_trajectory(self.spec, self.scenario)
        if trajectory.error or (trainer := trajectory.trainer) is None:
            raise trajectory.error or AssertionError("a run without an error has a trainer")
        index = self.scenario.get_index(self.key)
        match self.observation:
            case Observation.VALUE:
                value = trajectory.values[self.key][-1]
                return self.view.apply(value) if self.view else value
            case Observation.ALL_VALUES:
                return trainer.values()
            case Observation.PATH:
                return trajectory.values[self.key]
            case Observation.DTYPE:
                return trainer.dtypes()[index]
            case Observation.STATE:
                return trainer.get_parameter_state(index)
            case Observation.GRADIENTS:
                return trainer.lent_gradients()
            case Observation.CLOSURE_USE:
                return trajectory.closure_uses[-1]
            case Observation.LOSS_SCALE:
                return trainer.loss_scale()


@dataclass(frozen=True)
class Assertion:
    """`predicate(**arguments)` must be true, where each `Run` stands for its observation.

    The predicate is a module-level function of NumPy alone, so that a script can embed it. The
    other arguments are literals, arrays or an `Objective`. With no predicate, the assertion is
    that the runs raise nothing.
    """

    predicate: Callable[..., Any] | None
    arguments: Mapping[str, Any]

    def holds(self) -> bool:
        observed = {
            name: argument.observe() if isinstance(argument, Run) else argument
            for name, argument in self.arguments.items()
        }
        return self.predicate is None or bool(self.predicate(**observed))


def get_trajectory(spec: OptimizerSpec, scenario: Scenario) -> Trajectory:
    """Return `run_scenario(spec, scenario)`, from the cache if it ran recently."""
    if trajectory := _get_kept_runs(spec).get(scenario):
        return trajectory
    recent = _get_recent_runs(spec)
    trajectory = recent.pop(scenario, None) or run_scenario(spec, scenario)
    if sum(path.size for path in trajectory.values.values()) <= _MAX_CACHED_SIZE:
        recent[scenario] = trajectory
    if len(recent) > _CACHED_RUN_COUNT:
        del recent[next(iter(recent))]
    return trajectory


def keep_trajectories(spec: OptimizerSpec, trajectories: Iterable[Trajectory]) -> None:
    """Keep runs that every check needs in the cache, for as long as the spec's other results."""
    _get_kept_runs(spec).update({trajectory.scenario: trajectory for trajectory in trajectories})


@cache_per_spec
def _get_kept_runs(spec: OptimizerSpec) -> dict[Scenario, Trajectory]:
    return {}


@cache_per_spec
def _get_recent_runs(spec: OptimizerSpec) -> dict[Scenario, Trajectory]:
    return {}
