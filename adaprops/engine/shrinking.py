"""Reduces a failing case to the smallest one that fails again."""

from dataclasses import replace
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.base.results import Verdict
from adaprops.cases import Case, fingerprint
from adaprops.cases.drawing import Draw, shrink
from adaprops.checks.base import CaseResult, RunConfig, SampledCheck
from adaprops.engine.evaluation import evaluate_case, find_failure
from adaprops.engine.options import smallest_options
from adaprops.objectives import Problem


def shrink_failure(
    spec: OptimizerSpec, check: SampledCheck, draw: Draw, config: RunConfig, failure: CaseResult
) -> CaseResult | None:
    """Return a confirmed failure of the same kind on a smaller case, if one is found."""

    def find_same_failure(case: Case, config: RunConfig) -> CaseResult | None:
        result = find_failure(spec, check, case, config, failure.kind)
        return result if result and result.site == failure.site else None

    # Only the last candidate is confirmed at the full budget. A failure that needs the full
    # budget is not shrunk, since the simplest case did not show it.
    screening = replace(config, profile=config.profile.without_extension())
    if find_same_failure(draw.case, screening) is None:
        return None
    options = {"options": draw.case["options"]} if "options" in draw.case else {}
    case = shrink(
        check.cases(spec, config).map(lambda case: case | options),
        draw,
        lambda case: find_same_failure(case, screening) is not None,
        check.shrinks(config.profile),
    )
    if fingerprint(case) == fingerprint(draw.case):
        return None
    result = find_same_failure(case, config)
    result = result and confirm_failure(spec, check, case, result, config)
    return result if result and result.verdict == Verdict.FAIL else None


def minimize_options(
    spec: OptimizerSpec, check: SampledCheck, failure: CaseResult, config: RunConfig
) -> CaseResult:
    """Return the failure under the fewest options that it needs."""
    case = failure.case or {}
    if not case.get("options"):
        return failure

    smallest = failure

    def fails(options: dict[str, Any]) -> bool:
        nonlocal smallest
        candidate = {key: value for key, value in case.items() if key != "options"}
        candidate |= {"options": options} if options else {}
        if result := find_failure(spec, check, candidate, config, failure.kind):
            smallest = replace(result, case=candidate)
        return result is not None

    fewest = smallest_options(spec, config, case["options"], fails)
    if (smallest.case or {}).get("options", {}) != fewest:
        fails(fewest)
    return smallest


def confirm_failure(
    spec: OptimizerSpec, check: SampledCheck, drawn: Case, failure: CaseResult, config: RunConfig
) -> CaseResult:
    """Return the failure as its replay will show it. It must recur, without batching."""
    assert failure.case is not None
    if failure.is_confirmed:
        return failure
    for case in (failure.case, _rescale_like(drawn, failure.case)):
        solo_result = evaluate_case(spec, check, case, config, solo=True)
        if solo_result and solo_result.verdict == Verdict.FAIL:
            return replace(solo_result, case=case)
    if solo_result and find_failure(spec, check, drawn, config):
        return solo_result  # only batching made it fail
    return CaseResult(
        Verdict.UNDECIDED,
        "a failure did not happen again on the same input: seed the optimizer's own randomness\n"
        f"the first time: {failure.message}",
    )


def _rescale_like(drawn: Case, narrowed: Case) -> Case:
    """Return `drawn` with all its starts, at the gradient scale and length of `narrowed`."""
    if not all(isinstance(case.get("problem"), Problem) for case in (drawn, narrowed)):
        return drawn
    objective = narrowed["problem"].objective
    problem = drawn["problem"].rescaled(scale=objective.scale, length=objective.length)
    return drawn | {"problem": problem}
