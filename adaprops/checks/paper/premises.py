"""The premises that the checks of the paper set share."""

from collections.abc import Callable

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import Undefined
from adaprops.base.results import DECLARATION, Verdict
from adaprops.checks.base import CaseResult
from adaprops.checks.fitting import evaluate_fitted
from adaprops.checks.problems import Pace
from adaprops.measure.gamma.readings import Mismatch
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem

LATE = (Pace.SLOW, Pace.LONG)  # paces that give a late fault its time
TOO_LONG = (
    "the premise ‖Γ‖·L < 1 holds on no problem that was tried: "
    "the step lengthens along with the problem, as Newton's does"
)


def require_precision(subject: OptimizerSpec) -> None:
    if subject.eps > np.finfo(np.float32).eps:
        raise Undefined(
            f"the premise that rounding is slight does not hold in {subject.dtype}: "
            "check it in float32 or float64"
        )


def judge_plain(
    subject: OptimizerSpec, problem: Problem, attempt: Callable[[Problem], CaseResult]
) -> CaseResult:
    """Judge the fitted problem, if a step is −Γ_t·grad with nothing added."""

    def checked(fitted: Problem) -> CaseResult:
        if term := _extra_term(Traits(subject, fitted)):
            raise Undefined(f"the premise that a step is −Γ_t·grad does not hold: {term}")
        try:
            return attempt(fitted)
        except Mismatch as mismatch:
            cause = "a step that is clipped, skipped or rounded after Γ is applied"
            return CaseResult(
                Verdict.FAIL, str(mismatch), {"problem": fitted}, cause, kind=DECLARATION
            )

    require_precision(subject)
    return evaluate_fitted(subject, problem, checked, allow_decay=True)


def _extra_term(traits: Traits) -> str | None:
    if traits.decays:
        return "weight decay pulls x toward the origin"
    if traits.momentum:
        return "it has momentum: a step depends on the signs of earlier gradients"
    return "x moves when the gradient is zero" if traits.drifts else None
