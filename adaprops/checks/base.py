"""What a check is, what it is run with, and its result on one case."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from hypothesis.strategies import SearchStrategy

from adaprops.backends import Capability, OptimizerSpec
from adaprops.backends.raising import get_crash_site
from adaprops.base.errors import OptimizerError
from adaprops.base.locations import Location
from adaprops.base.profiles import PROFILES, Profile
from adaprops.base.results import PROPERTY, Verdict, crash_kind
from adaprops.cases import Case
from adaprops.cases.drawing import Draw
from adaprops.checks.experiments import Experiment
from adaprops.measure.divergence import Divergence
from adaprops.objectives import Objective
from adaprops.scenarios.assertions import Assertion


@dataclass(frozen=True, eq=False)
class RunConfig:
    """Everything about a run except the optimizer and the check."""

    profile: Profile = PROFILES["default"]
    seed: int = 0
    objectives: Objective | SearchStrategy[Objective] | None = None
    options: Mapping[str, SearchStrategy[Any]] = field(default_factory=dict)
    vary_options: bool | None = None  # True for every check, False for none
    reference: OptimizerSpec | None = None
    shapes: tuple[tuple[int, ...], ...] = ()  # the user's own, besides ours
    shaped_objectives: bool = True  # off for a baseline entry from before SHAPES_REVISION
    can_pass: bool = True  # False after an undecided case, when only a failure changes the verdict


@dataclass(frozen=True)
class CaseResult:
    """The verdict on one case."""

    verdict: Verdict
    message: str = ""
    # For a failure: the concrete, narrowest case that shows it. Judging that must fail again.
    case: Case | None = None
    cause: str = ""  # the usual cause of this kind of failure, where it is not the check's own
    summary: Any = None  # of a pass: a dataclass that the check's `summary` function reads
    step: int | None = None  # by which a failure showed, so that a shorter script may do
    divergence: Divergence | None = None
    frozen: bool = False  # a run stopped dead, which an easier problem would only hide
    evidence: Callable[[], dict[str, Any]] = dict  # for reports; called for one finding only
    experiments: Sequence[Experiment] = ()  # for a script, which uses the first that fails
    assertion: Assertion | None = None  # of a scenario's failure, for a script
    kind: str = PROPERTY  # a known failure excuses only others of its kind
    site: str | None = None  # the line of a crash, or whatever else two failures share as a cause
    location: Location | None = None
    conditions: Sequence[str] = ()  # that a failure needs, besides the options in its case
    notes: Sequence[str] = ()  # for the report, as what was not exercised
    is_build_error: bool = False
    stored: dict[str, Any] | None = None  # the case as a baseline holds it, if it came from one
    is_confirmed: bool = False  # a failure that needs no second run without batching

    @property
    def overshot(self) -> bool:
        return self.divergence is not None and self.divergence.overshot


def crashed(error: OptimizerError, case: Case) -> CaseResult:
    cause = "an input that the code overlooks"
    return CaseResult(
        Verdict.FAIL, str(error), case, cause, kind=crash_kind(error), site=get_crash_site(error)
    )


@dataclass(frozen=True, eq=False)
class Check:
    """What the project needs to know of a check. The engine runs each subclass in its own way."""

    name: str
    cause: str  # the usual cause of a failure
    _: KW_ONLY
    needs: Capability = Capability.NONE
    fits: Callable[[OptimizerSpec], bool] = lambda subject: True  # as far as its signature shows
    seeks_crashes: bool = False  # raising is a way to break it, so an expected `fail` covers that


@dataclass(frozen=True, eq=False)
class DirectCheck(Check):
    """A fixed computation. A counterexample is replayed by repeating it."""

    list_results: Callable[[OptimizerSpec, RunConfig], list[CaseResult]]  # failures, or one verdict


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledCheck(Check):
    """A strategy of cases, and a function that evaluates one."""

    # Checks that return the same strategy object get the same cases, drawn once.
    cases: Callable[[OptimizerSpec, RunConfig], SearchStrategy[Case]]
    # May raise OptimizerError (a failure), UnsupportedInputError (skips the case) or Undefined.
    evaluate: Callable[[OptimizerSpec, Case, RunConfig], CaseResult]
    summary: Callable[[Sequence[CaseResult]], str]  # what was tried, when every case passed
    examples: Callable[[Profile], int]
    # Cases are picked so that each value of each feature appears, and then as many pairs as fit.
    features: Callable[[Case], Sequence[Hashable]] = lambda case: ()
    # The drawn cases that it goes through, and any that it derives from them.
    plan: Callable[[Profile, list[Draw]], list[Draw]] = lambda profile, draws: draws
    shrinks: Callable[[Profile], int] = lambda profile: profile.shrinks
    # Its own verdict, given what the optimizer does with tensors that the check did not reach.
    qualify: Callable[[OptimizerSpec, CaseResult], CaseResult] = lambda subject, finding: finding
