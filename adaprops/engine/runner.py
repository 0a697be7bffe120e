"""One check on one optimizer. Every interface goes through here."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.backends.isolation import isolated
from adaprops.backends.refusals import is_refusal
from adaprops.base.errors import BuildError, OptimizerError
from adaprops.base.results import Result, Verdict, printable
from adaprops.cases import decode, encode, show
from adaprops.checks.base import CaseResult, Check, DirectCheck, RunConfig, SampledCheck
from adaprops.checks.contract.properties import ScenarioCheck
from adaprops.engine.evaluation import evaluate_case
from adaprops.engine.failures import format_conditions, format_kind
from adaprops.engine.options import required_options
from adaprops.engine.sampled_search import search_samples
from adaprops.engine.scenario_search import replay_scenario, search_scenarios
from adaprops.locating import locate_exception
from adaprops.measure.first_step import take_first_step, takes_a_step
from adaprops.scenarios.coverage import Coverage, recording
from adaprops.scenarios.monitoring import monitor_kept
from adaprops.scenarios.own_lines import lines_run
from adaprops.snapshots.same_steps import SnapshotCheck

_MAX_REFUSAL_LENGTH = 2000


def applies(check: Check, spec: OptimizerSpec) -> bool:
    return check.needs in spec.capabilities and check.fits(spec)


@isolated(0)  # the host's state is slow to save, so that is done once and not for each run
@monitor_kept()
def run_check(
    name: str,
    spec: OptimizerSpec,
    check: Check,
    config: RunConfig,
    known: Sequence[dict[str, Any]] = (),
    *,
    every_kind: bool = False,
    coverage: bool = False,
    plots: bool = True,
) -> Result:
    """Search for counterexamples, beginning with those `known` from an earlier result.

    With `every_kind`, drawn cases go on past a failure, as scenarios always do. The `plots` of a
    pass take runs of their own, so they are made only if they may be read.
    """
    started = time.perf_counter()
    if failure := _try_first_step(spec, required_options(spec, config)):
        return make_result(name, check, failure, started)
    records_lines = coverage and isinstance(check, ScenarioCheck)
    with recording(spec) if records_lines else nullcontext(Coverage()) as seen:
        if isinstance(check, ScenarioCheck):
            found = search_scenarios(spec, check, config, known)
        elif isinstance(check, DirectCheck):
            found = check.list_results(spec.with_options(required_options(spec, config)), config)
        else:
            assert isinstance(check, SampledCheck)
            found = search_samples(spec, check, config, known, every_kind=every_kind)
    found = [result for result in found if result.verdict == Verdict.FAIL] or found[:1]
    if found[0].verdict == Verdict.PASS and not plots:
        found = [replace(found[0], evidence=dict)]
    first, *others = (make_result(name, check, result, started) for result in found)
    return replace(first, also=tuple(others), lines=lines_run(spec, seen) if records_lines else {})


def replay_check(
    name: str, spec: OptimizerSpec, check: Check, config: RunConfig, counterexample: dict[str, Any]
) -> Result:
    """Evaluate one stored counterexample and nothing else."""
    started = time.perf_counter()
    return make_result(name, check, replay_case(spec, check, config, counterexample), started)


def replay_case(
    spec: OptimizerSpec, check: Check, config: RunConfig, counterexample: dict[str, Any]
) -> CaseResult:
    case = decode(counterexample)
    result: CaseResult | None
    if isinstance(check, SnapshotCheck):
        result, _ = check.run(spec, config, case["recording"])
        # It may hold no step at all, but only a default or a crash.
        result = None if result.verdict == Verdict.UNDEFINED else result
    elif failure := _try_first_step(spec, case.get("options", {})):
        return failure
    elif isinstance(check, ScenarioCheck):
        result = replay_scenario(spec, check, config, counterexample)
    elif isinstance(check, DirectCheck):
        results = check.list_results(spec.with_options(required_options(spec, config)), config)
        result = next((one for one in results if one.case in (case, None)), None)
    else:
        assert isinstance(check, SampledCheck)
        result = evaluate_case(spec, check, case, config)
    if result is None or result.verdict == Verdict.PASS:
        return CaseResult(Verdict.PASS, "the counterexample no longer fails")
    return result


def _try_first_step(spec: OptimizerSpec, options: dict[str, Any]) -> CaseResult | None:
    required = {name: options[name] for name in spec.required if name in options}
    try:
        take_first_step(spec.with_options(required))
    except OptimizerError as error:
        usual = spec.with_dtype(spec.dtypes[0] if spec.dtype == "float32" else "float32")
        if is_refusal(error) and takes_a_step(usual.with_options(required)):
            refusal = f"it refuses {spec.dtype} parameters: {error.__cause__}"
            return CaseResult(Verdict.UNDEFINED, printable(refusal, _MAX_REFUSAL_LENGTH))
        location, is_build_error = locate_exception(spec, error), isinstance(error, BuildError)
        return CaseResult(
            Verdict.ERROR, str(error), location=location, is_build_error=is_build_error
        )
    return None


def make_result(name: str, check: Check, result: CaseResult, started: float) -> Result:
    lines, counterexample = [result.message], None
    if result.verdict == Verdict.FAIL and result.case is not None:
        counterexample = result.stored or encode(result.case)
        if isinstance(check, SampledCheck):
            shown = {key: show(value) for key, value in result.case.items() if value is not None}
            lines += [f"{key}: {text}" for key, text in shown.items() if text]
        lines += [f"usual cause: {cause}"] if (cause := result.cause or check.cause) else []
    return Result(
        name,
        check.name,
        result.verdict,
        "\n".join(lines),
        counterexample=counterexample,
        evidence=result.evidence(),
        seconds=round(time.perf_counter() - started, 3),
        kind=format_kind(result) if result.verdict == Verdict.FAIL else None,
        conditions=format_conditions(result) if result.verdict == Verdict.FAIL else "",
        location=result.location,
        site=result.site,
        notes=result.notes,
        is_build_error=result.is_build_error,
    )
