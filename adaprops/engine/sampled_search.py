"""The search of a check that draws its cases from a strategy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.base.formatting import format_count
from adaprops.base.results import PROPERTY, Verdict
from adaprops.cases import Case, decode, fingerprint, show
from adaprops.cases.drawing import Draw, draw_cases
from adaprops.checks.base import CaseResult, RunConfig, SampledCheck
from adaprops.engine.evaluation import evaluate_case, find_failure
from adaprops.engine.failures import Failures, format_kind
from adaprops.engine.options import with_options
from adaprops.engine.shrinking import confirm_failure, minimize_options, shrink_failure


def search_samples(
    spec: OptimizerSpec,
    check: SampledCheck,
    config: RunConfig,
    known: Sequence[dict[str, Any]],
    *,
    every_kind: bool,
) -> list[CaseResult]:
    """Return the failures, or else one result for the whole search."""
    draws, failures = _plan_draws(spec, check, config), Failures()
    for stored in known:
        if failure := find_failure(spec.unbatched(), check, case := decode(stored), config):
            # Evaluating may narrow the case. Keeping the old one leaves the baseline unchanged.
            failures.add(replace(failure, case=case, stored=stored))
    other_results = []
    if every_kind or not failures:
        other_results = _evaluate_draws(spec, check, draws, config, failures, every_kind)
    results = failures or [_combine_results(check, [draw.case for draw in draws], other_results)]
    return [check.qualify(spec, result) for result in results]


def _plan_draws(spec: OptimizerSpec, check: SampledCheck, config: RunConfig) -> list[Draw]:
    strategy = check.cases(spec, config)
    draws = draw_cases(strategy, check.features, check.examples(config.profile), config.seed)
    return check.plan(config.profile, list(with_options(spec, config, draws)))


def _evaluate_draws(
    spec: OptimizerSpec,
    check: SampledCheck,
    draws: list[Draw],
    config: RunConfig,
    failures: Failures,
    every_kind: bool,
) -> list[CaseResult]:
    """Add each failure to `failures`, and return the other results."""
    other_results: list[CaseResult] = []
    for draw in draws:
        is_undecided = any(other.verdict == Verdict.UNDECIDED for other in other_results)
        case_config = replace(config, can_pass=config.profile.exhaustive or not is_undecided)
        if any(format_kind(failure) == PROPERTY for failure in failures):
            # Runs are extended only to decide the property, which has already failed.
            case_config = replace(case_config, profile=config.profile.without_extension())
        result = evaluate_case(spec, check, draw.case, case_config)
        if result is not None and result.verdict == Verdict.FAIL:
            if failures and failures.holds(minimize_options(spec, check, result, config)):
                continue
            is_simplest = draw.source == draws[0].source
            smallest = None if is_simplest else shrink_failure(spec, check, draw, config, result)
            result = smallest or confirm_failure(spec, check, draw.case, result, config)
            if result.verdict == Verdict.FAIL:
                failures.add(minimize_options(spec, check, result, config))
                if not every_kind:
                    break
                continue
        if result is not None:
            if result.verdict != Verdict.PASS and (options := draw.case.get("options")):
                result = replace(result, message=f"{result.message}\noptions: {show(options)}")
            other_results.append(result)
    return other_results


def _combine_results(
    check: SampledCheck, cases: list[Case], results: list[CaseResult]
) -> CaseResult:
    for verdict in (Verdict.UNDEFINED, Verdict.UNDECIDED):
        for result in results:
            if result.verdict == verdict:
                return result
    if not results:
        return CaseResult(
            Verdict.UNDEFINED, f"the optimizer refused every example, of {len(cases)}"
        )
    summary = check.summary(results)
    if set_count := len({fingerprint(case["options"]) for case in cases if "options" in case}):
        summary += f"; it ran under {format_count(set_count, 'set')} of options"
    if rejected_count := len(cases) - len(results):
        summary += f"; it refused {format_count(rejected_count, 'more example')}"
    return CaseResult(Verdict.PASS, summary, evidence=results[0].evidence)
