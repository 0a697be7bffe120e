"""Calls a sampled check on one case, and converts the optimizer's exceptions to results."""

from dataclasses import replace

from adaprops.backends import OptimizerSpec, isolate
from adaprops.base.errors import OptimizerError, Undefined, UnsupportedInputError
from adaprops.base.results import Verdict
from adaprops.cases import Case
from adaprops.checks.base import CaseResult, RunConfig, SampledCheck, crashed
from adaprops.locating import locate_exception
from adaprops.measure.first_step import require_accepted


def evaluate_case(
    spec: OptimizerSpec, check: SampledCheck, case: Case, config: RunConfig, *, solo: bool = False
) -> CaseResult | None:
    """Return the result, or None if the optimizer rejects the case. `solo` disables batching."""
    options = case.get("options", {})
    configured = spec.with_options(options)
    try:
        if options:
            require_accepted(configured)
        with isolate(configured, 0):
            result = check.evaluate(configured.unbatched() if solo else configured, case, config)
    except UnsupportedInputError:
        return None
    except Undefined as reason:
        return CaseResult(Verdict.UNDEFINED, str(reason))
    except OptimizerError as error:
        return replace(crashed(error, case), location=locate_exception(spec, error))
    if result.verdict != Verdict.FAIL:
        return result
    return replace(result, case=case | (result.case or {}))


def find_failure(
    spec: OptimizerSpec, check: SampledCheck, case: Case, config: RunConfig, kind: str | None = None
) -> CaseResult | None:
    """Return the failure on `case` if it has this `kind`, or any kind if that is None."""
    result = evaluate_case(spec, check, case, config)
    is_match = result and result.verdict == Verdict.FAIL and kind in (None, result.kind)
    return result if is_match else None
