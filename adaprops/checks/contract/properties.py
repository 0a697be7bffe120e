"""What a contract check is made of: properties, each evaluated on the run of a scenario."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from adaprops.base.locations import Location
from adaprops.checks.base import Check, RunConfig
from adaprops.locating import locate_crash, locate_non_finite
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import Assertion, Run, get_trajectory
from adaprops.scenarios.exploration import Configuration
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import Scenario, Shape, Values
from adaprops.scenarios.shapes import choose_initial_values, get_usual_shapes

_TINY_VALUES = Values(scale=2.0**-20)  # float32 then resolves an update of 1e-13


class Exemption(StrEnum):
    """Why a violation is part of the algorithm. Behaviour decides each, and a pass reports it."""

    RANDOM = "it draws random numbers, so runs that draw them differently were not compared"
    COUPLED = "its parameters share a statistic, so they were not required to be independent"
    ORDER = "it depends on the order of parameters or groups even in plain steps"
    BLOCKS = "it depends on the order of elements even in plain steps, as blocks and sampling do"
    ORIENTATION = "it treats rows and columns differently even in a square matrix"
    RANK = "it treats ranks differently even in plain steps"
    SIGN = "it treats signs differently even in plain steps"
    SPARSE = "it treats sparse and dense gradients differently even in plain steps"
    CHANCE = "a symmetry broke on some random numbers only, as a branch on the data makes it"
    ROUNDING = "rounding decides a step even in float32, so bfloat16 was not compared there"
    PERIODIC = "periodic work, such as averaging, also moves parameters that have no gradient"
    INERTIA = "earlier steps still move the parameters after the learning rate is set to 0"
    LR_CAP = "its learning rate only caps the step"
    LR_ADAPTED = "its learning rate is only the first step's length, which it then adapts"
    LR_REPLACED = "an option makes it choose the learning rate itself"
    SECOND_LR = "an option acts as a second learning rate"
    PEAK_LR = "its weight decay takes the constructor's learning rate for a schedule's peak"
    DECAY_MASKED = "an option masks or replaces its weight decay"
    EPS_CHOSEN = "an option chooses where eps is added"
    BASE = "a base optimizer that it was given fails in the same scenario on its own"
    OUTSIDE_STEP = "it moves the update out of step()"
    LOWER_CURVATURE = "one quadratic was minimized only after its curvature was lowered"


@dataclass(frozen=True)
class Violation:
    message: str
    assertion: Assertion
    scenario: Scenario  # the one to show
    step: int | None = None  # by which it shows, so that a shorter scenario may do
    cause: str = ""  # the usual one, where that is not the check's own
    error: OptimizerError | None = None  # if it is a crash
    locate: Callable[[], Location | None] = lambda: None  # traces the scenario
    name: str = ""  # for its kind, if that is not the property's


@dataclass(frozen=True)
class Context:
    spec: OptimizerSpec
    config: RunConfig
    configurations: Sequence[Configuration] = ()  # the options that the search tries
    is_confirming: bool = False  # a failure is about to be reported, so spare no effort

    @property
    def usual_shapes(self) -> tuple[Shape, ...]:
        return get_usual_shapes(self.spec)

    def run(self, scenario: Scenario) -> Trajectory:
        """Return the complete run. Raises UnsupportedInputError if it stops, for any reason."""
        trajectory = get_trajectory(self.spec, scenario)
        if not trajectory.is_complete:
            raise UnsupportedInputError(str(trajectory.error or "a run was not finite"))
        return trajectory

    def run_both_signs(self, scenario: Scenario) -> tuple[Trajectory, Trajectory]:
        """Return the runs on the gradients and on their negatives.

        Their difference is the response to the gradients: decay, noise and constraints cancel.
        """
        return self.run(scenario), self.run(edits.scale_gradients(scenario, -1.0))

    def has_response(self, scenario: Scenario, key: int, since: int = 0) -> bool:
        """Return True if the updates after step `since` depend on the gradients' sign."""
        forward, backward = (run.get_updates(key)[since:] for run in self.run_both_signs(scenario))
        return not np.array_equal(forward, backward)

    def has_response_near_zero(self, scenario: Scenario, key: int, since: int = 0) -> bool:
        """Return `has_response` from initial values so small that no update rounds away."""
        small = edits.update_parameters(scenario, initial=_TINY_VALUES)
        return self.has_response(small, key, since)

    def make_plain_scenario(self, like: Scenario, step_count: int) -> Scenario:
        """Return ordinary steps of one usual parameter, under the options of `like`."""
        return edits.make_scenario(
            self.usual_shapes[:1],
            edits.make_steps(step_count),
            options=like.options,
            initial=choose_initial_values(self.spec.dtype),
        )

    def assert_values(
        self, predicate: Callable[..., bool], key: int, **arguments: object
    ) -> Assertion:
        """Return the assertion in which each scenario stands for its last value of `key`."""
        return Assertion(
            predicate,
            {
                name: Run(self.spec, argument, key) if isinstance(argument, Scenario) else argument
                for name, argument in arguments.items()
            },
        )


type Outcome = Violation | Exemption | None


@dataclass(frozen=True, eq=False)
class Property:
    """An invariant of one run, or a relation between runs.

    `select` maps each scenario to the one to run, or to None if the property does not apply.
    `evaluate` gets that run and returns None if the property holds. It raises
    UnsupportedInputError if there is nothing to evaluate.
    """

    name: str  # baselines hold it
    evaluate: Callable[[Context, Trajectory], Outcome]
    select: Callable[[Context, Scenario], Scenario | None] = lambda context, scenario: scenario
    list_examples: Callable[[Context], Iterable[Scenario]] = lambda context: ()  # its own
    uses_plan: bool = True  # it also applies to every generated scenario
    meets_pairs: bool = True  # if False, only to enough of them to meet each feature
    takes_failed_runs: bool = False  # `evaluate` also gets runs that crashed or are not finite
    is_shrinkable: bool = True
    family: str = ""  # properties that usually fail together report one failure


@dataclass(frozen=True, eq=False)
class ScenarioCheck(Check):
    list_properties: Callable[[Context], Sequence[Property]]
    # Scenarios that only have to run and stay finite.
    list_stress_scenarios: Callable[[Context], Iterable[Scenario]] = lambda context: ()
    is_claim: bool = False  # it is about the optimizer as named, so only given options are tried
    seeks_crashes: bool = field(default=True, kw_only=True)


def describe_failed_run(spec: OptimizerSpec, trajectory: Trajectory) -> Violation:
    """Return the violation of a run that is not complete."""
    if (step := trajectory.non_finite_step) is None:
        assert trajectory.error is not None
        step = trajectory.step_count + 1
        where = f"at step {step}, " if trajectory.trainer else ""
        assertion = Assertion(None, {"run": Run(spec, trajectory.scenario)})
        message, cause = f"{where}{trajectory.error}", "an input that the code overlooks"
        error = trajectory.error
        locate = partial(locate_crash, spec, trajectory.scenario, error)
        return Violation(message, assertion, trajectory.scenario, step, cause, error, locate)
    key, value = next(
        (key, path[step].ravel())
        for key, path in trajectory.values.items()
        if not predicates.is_finite(path[step])
    )
    element = int(np.isfinite(value).argmin())
    scenario = edits.truncate_scenario(trajectory.scenario, step)
    return Violation(
        f"after step {step}, element {element} of p{key} is {value[element]}",
        Assertion(predicates.is_finite, {"value": Run(spec, scenario, key)}),
        scenario,
        step,
        "a division by a norm, a root or a learning rate that can be 0, or an eps that rounds to 0",
        locate=partial(locate_non_finite, spec, scenario),
    )


def list_long_scenario(context: Context) -> list[Scenario]:
    """Return one run that passes the usual periods and warm-ups."""
    plain = edits.make_scenario(context.usual_shapes)
    return [context.make_plain_scenario(plain, context.config.profile.steps // 4)]
