"""The steps follow the published rule, or a convention of a maintained library."""

import math
from dataclasses import replace

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import UnsupportedInputError
from adaprops.base.news import DESIGN_KIND
from adaprops.base.results import PROPERTY, Verdict
from adaprops.checks.base import CaseResult, DirectCheck, RunConfig
from adaprops.rules.arguments import DECAY_FACTORS
from adaprops.rules.description import (
    Difference,
    describe_extent,
    describe_mismatch,
    list_differences,
)
from adaprops.rules.identification import (
    Identification,
    compare_with_algorithm,
    find_named_algorithm,
)
from adaprops.rules.matching import Mismatch, find_mismatch, get_usage, is_ill_conditioned
from adaprops.rules.model import Status
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import Assertion, Run


def _list_results(spec: OptimizerSpec, config: RunConfig) -> list[CaseResult]:
    algorithm = find_named_algorithm(spec)
    if algorithm is None:
        return [CaseResult(Verdict.UNDEFINED, "its name is not in the catalog: set `algorithm`")]
    try:
        result = compare_with_algorithm(spec, algorithm, may_vary=config.vary_options is not False)
    except UnsupportedInputError as reason:
        return [CaseResult(Verdict.UNDEFINED, f"not compared with {algorithm.name}: {reason}")]
    if doubt := _find_doubt(result):
        return [
            CaseResult(Verdict.UNDECIDED, f"cannot tell whether it is {algorithm.name}: {doubt}")
        ]
    differences = list_differences(result)
    failing = [d for d in differences if d.status in (Status.MISTAKE, Status.DESIGN)]
    failing.sort(key=lambda difference: difference.status is not Status.MISTAKE)
    summary = f"it is {algorithm.name} ({algorithm.citation})"
    message = "\n".join([summary, *map(str, differences), describe_extent(result)])
    return [_make_failure(result, one) for one in failing] or [CaseResult(Verdict.PASS, message)]


def _find_doubt(result: Identification) -> str | None:
    if not result.is_precise:
        return "it computes in less precision than float32"
    if (mismatch := result.match.mismatch) is None:
        return None
    if is_ill_conditioned(result.match.rule, mismatch):
        return "rounding decides the first step that differs"
    defaults = result.prober.algorithm.defaults
    essential = ["lr", *(name for name in DECAY_FACTORS if 0 < defaults.get(name, 0) < 1)]
    if unbound := [name for name in essential if name not in result.prober.binding]:
        return f"no argument is recognized as {', '.join(unbound)}, and no fitted value matches"
    return None


def _make_failure(result: Identification, difference: Difference) -> CaseResult:
    """The assertion is that the steps follow the rule with its conventions alone."""
    match, probes = difference.match, [difference.probe] if difference.probe else result.probes
    rule, binding = match.rule, result.prober.binding
    kept = (d for d in rule.deviations if not isinstance(get_usage(rule, d, binding), Status))
    conventional = replace(rule, deviations=frozenset(kept))
    mismatch = match.mismatch or find_mismatch(conventional, probes)[0]
    lines = [f"it differs from {rule.algorithm.name}; {difference}"]
    if mismatch and not match.mismatch:
        lines.append(describe_mismatch(mismatch))
    name = str(difference.deviation or "no variant")
    options = difference.probe.varied_options if difference.probe else {}
    return CaseResult(
        Verdict.FAIL,
        "\n".join([*lines, f"definition: {rule.algorithm.citation}"]),
        {"options": dict(options), "deviation": name},
        assertion=_make_assertion(result.prober.spec, mismatch) if mismatch else None,
        kind=f"{PROPERTY if difference.status is Status.MISTAKE else DESIGN_KIND}: {name}",
    )


def _make_assertion(spec: OptimizerSpec, mismatch: Mismatch) -> Assertion:
    """The tolerance is wide, since a script does not widen a step's casts as the probes do."""
    actual = Run(spec, edits.truncate_scenario(mismatch.probe.scenario, mismatch.step))
    if not math.isfinite(mismatch.error):
        return Assertion(predicates.is_finite, {"value": actual})
    tolerance = float(f"{mismatch.error / 2:.2g}")
    arguments = {"expected": mismatch.expected, "actual": actual, "tolerance": tolerance}
    return Assertion(predicates.is_close, arguments)


CHECK = DirectCheck(
    "matches_definition",
    "a wrong formula, or a deliberate change to it; `adaprops identify` prints the nearest rule",
    _list_results,
    fits=lambda spec: find_named_algorithm(spec) is not None,
)
