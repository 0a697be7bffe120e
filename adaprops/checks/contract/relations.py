"""Metamorphic relations: a changed scenario must give the same parameters."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import UnsupportedInputError
from adaprops.base.locations import Location
from adaprops.checks.contract.comparison import (
    MIN_RELATIVE_TOLERANCE,
    Comparison,
    Gap,
    format_distinctly,
)
from adaprops.checks.contract.properties import (
    Context,
    Exemption,
    Outcome,
    Violation,
    describe_failed_run,
)
from adaprops.locating import locate_asymmetry, locate_divergence, locate_state_difference
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import Assertion, Run, get_trajectory
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import Scenario
from adaprops.scenarios.screening import get_failure_signature, is_rejection

_INDEX_SHIFTS = (21, 42, 63)  # each gives a scenario other random numbers
_SEARCH_PERTURBATION_COUNT = 2
# Rounding may send a line search down another branch only now and then, so a failure that is
# reported gets this many perturbed steps, in at most this many runs.
_CONFIRMATION_STEP_COUNT, _MAX_PERTURBATION_COUNT = 512, 16


@dataclass(frozen=True)
class Derived:
    """A transformed scenario. Its parameters' views map the original run onto it."""

    scenario: Scenario
    label: str  # completes "element 0 moves by 1 ..."
    keys: Sequence[int] | None = None  # of the parameters to compare; None for all
    spec: OptimizerSpec | None = None  # that runs it, if not the original's
    original_steps: Sequence[int] = ()  # see Comparison.expected_steps


type Transform = Callable[[Context, Scenario], Iterable[Derived]]
type ExemptionTest = Callable[[Context, Scenario, int], Exemption | None]

# Takes the original scenario, the derived one, the parameter's key and the relative tolerance.
type Locator = Callable[[OptimizerSpec, Scenario, Scenario, int, float], Location | None]


@dataclass(frozen=True)
class Relation:
    """An instance is the `evaluate` of a Property.

    A required relation holds for every optimizer, and its derived scenarios must run. An optional
    one is a symmetry that an algorithm may lack: its `find_exemption` probes it on simpler
    scenarios, and only a symmetry that holds there and breaks elsewhere is a violation.
    """

    failure: str  # the message's first sentence
    transform: Transform
    original_label: str = "without it"
    required: bool = True
    find_exemption: ExemptionTest = lambda context, scenario, key: None
    # A violation must also show on other random numbers. A branch that the data takes by chance
    # may lack a symmetry that the probes, which did not take it, seemed to establish.
    must_recur: bool = False
    same_draws: bool = False  # the derived run consumes the same random numbers
    may_reject: bool = True  # False where the derived input is another form of the same one
    relative_tolerance: float = MIN_RELATIVE_TOLERANCE
    rescales: bool = False
    shows_original: bool = False  # the transform removes what the message must name
    cause: str = ""
    locate: Locator | None = None

    def __call__(self, context: Context, original: Trajectory) -> Outcome:
        outcomes: list[Exemption | None] = []
        for derived in self.transform(context, original.scenario):
            spec = derived.spec or context.spec
            actual = get_trajectory(spec, derived.scenario)
            if not actual.is_complete:
                if self._is_failure(spec, actual):
                    return self._describe_failed_run(spec, actual, derived)
                continue
            comparison = self.compare(context, original, derived)
            for key in derived.keys or actual.values:
                outcome = self._evaluate_parameter(context, comparison, derived, key)
                if isinstance(outcome, Violation):
                    return outcome
                outcomes.append(outcome)
        if not outcomes:
            raise UnsupportedInputError("no derived scenario ran")
        return next(filter(None, outcomes), None)

    def compare(self, context: Context, original: Trajectory, derived: Derived) -> Comparison:
        spec = derived.spec or context.spec
        return Comparison(
            context.spec,
            original,
            get_trajectory(spec, derived.scenario),
            spec,
            self.relative_tolerance,
            self.rescales,
            derived.original_steps,
        )

    def holds_on_probes(self, context: Context, probes: Iterable[Scenario], key: int) -> bool:
        """Return True if every probe shows the symmetry, with no allowance for amplified noise."""
        for probe in probes:
            if not (original := get_trajectory(context.spec, probe)).is_complete:
                return False
            for derived in self.transform(context, probe):
                comparison = self.compare(context, original, derived)
                if not comparison.actual.is_complete or comparison.find_gap(key):
                    return False
        return True

    def _is_failure(self, spec: OptimizerSpec, run: Trajectory) -> bool:
        if not self.required or isinstance(run.error, UnsupportedInputError):
            return False
        is_rejected = self.may_reject and is_rejection(spec, run)
        return not is_rejected and get_failure_signature(spec, run) is not None

    def _describe_failed_run(
        self, spec: OptimizerSpec, run: Trajectory, derived: Derived
    ) -> Violation:
        failed = describe_failed_run(spec, run)
        message = f"it fails {derived.label}: {failed.message}"
        return replace(failed, message=message, step=None, cause=self.cause)

    def _evaluate_parameter(
        self, context: Context, comparison: Comparison, derived: Derived, key: int
    ) -> Outcome:
        if comparison.find_gap(key) is None:
            return None
        scenario, count = comparison.expected.scenario, _SEARCH_PERTURBATION_COUNT
        if context.is_confirming:
            runs = _CONFIRMATION_STEP_COUNT // scenario.step_count
            count = max(count, min(runs, _MAX_PERTURBATION_COUNT))
        if exemption := self.find_exemption(context, scenario, key):
            return exemption
        comparison.require_repeatable(key)
        if not self.same_draws and comparison.draws_random_numbers:
            return Exemption.RANDOM
        if self.must_recur and not self._recurs(context, scenario, key):
            return Exemption.CHANCE
        gap = comparison.confirm_gap(key, count)
        return self._describe_gap(comparison, derived, key, gap) if gap else None

    def _recurs(self, context: Context, scenario: Scenario, key: int) -> bool:
        others = (edits.shift_indices(scenario, shift) for shift in _INDEX_SHIFTS)
        return not any(self.holds_on_probes(context, [other], key) for other in others)

    def _describe_gap(
        self, comparison: Comparison, derived: Derived, key: int, gap: Gap
    ) -> Violation:
        actual, expected = format_distinctly(gap.actual_update, gap.expected_update)
        message = (
            f"{self.failure}. At step {gap.step}, element {gap.element} of p{key} moves by "
            f"{actual} {derived.label}, and by {expected} {self.original_label}"
        )

        def observe_original(step: int) -> Run:
            scenario = edits.truncate_scenario(comparison.expected.scenario, step)
            return Run(comparison.spec, scenario, key, view=comparison.get_view(key))

        step = derived.original_steps[gap.step] if derived.original_steps else gap.step
        shown = edits.truncate_scenario(derived.scenario, gap.step)
        arguments = {
            "expected": observe_original(step),
            "actual": Run(comparison.actual_spec, shown, key),
            "tolerance": float(f"{gap.tolerance:.3g}"),
        }
        assertion = Assertion(predicates.is_close, arguments)
        if self.rescales:
            assertion = Assertion(
                predicates.is_parallel, {"start": observe_original(0)} | arguments
            )
        original = edits.truncate_scenario(comparison.expected.scenario, step)
        violation = Violation(
            message, assertion, original if self.shows_original else shown, step, self.cause
        )
        if self.locate is None:
            return violation
        traced = comparison.spec, original, shown, key, self.relative_tolerance
        return replace(violation, locate=partial(self.locate, *traced))


def locate_lost_state(
    spec: OptimizerSpec, original: Scenario, derived: Scenario, key: int, tolerance: float
) -> Location | None:
    """Return the assignment of the key or attribute that an event changes or fails to restore."""
    return locate_divergence(spec, original, derived, tolerance, blames_assignment=True)


def locate_broken_symmetry(
    spec: OptimizerSpec, original: Scenario, derived: Scenario, key: int, tolerance: float
) -> Location | None:
    return locate_asymmetry(spec, original, derived, tolerance)


def locate_differing_value(
    spec: OptimizerSpec, original: Scenario, derived: Scenario, key: int, tolerance: float
) -> Location | None:
    """Return the statement at which two code paths, or two runs of one path, first differ."""
    if location := locate_state_difference(spec, original, derived, key, tolerance):
        return location
    return locate_divergence(spec, original, derived, tolerance)
