"""The optimizer takes the steps that it took when they were recorded."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile
from typing import Any

import numpy as np
from hypothesis import strategies as st

from adaprops.backends import Capability, OptimizerSpec
from adaprops.backends.isolation import isolated
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.formatting import format_count
from adaprops.base.locations import Location
from adaprops.base.protocol import Array
from adaprops.base.results import Verdict
from adaprops.cases import show
from adaprops.cases.drawing import draw_cases
from adaprops.checks.base import CaseResult, Check, RunConfig
from adaprops.scenarios.assertions import Assertion, Observation, Run
from adaprops.scenarios.interpreter import configure_spec
from adaprops.scenarios.model import Scenario
from adaprops.scenarios.monitoring import monitor_kept
from adaprops.scenarios.planning import SearchSpace
from adaprops.snapshots import message, signature
from adaprops.snapshots.ablations import add_ablations, find_needed_options
from adaprops.snapshots.checkpoints import make_resuming_scenarios
from adaprops.snapshots.recording import DEFAULTS, SOURCE, Lines, Record, read_record, write_record
from adaprops.snapshots.selection import list_scenarios
from adaprops.snapshots.statements import compute_source_checksums, locate_edit
from adaprops.snapshots.tolerances import is_rounding_accident, trace_scenario
from adaprops.snapshots.traces import (
    NOT_FINITE,
    Difference,
    Trace,
    WeightFunction,
    apply_required_options,
    compute_outcome,
    find_difference,
    flatten_values,
)

_VALUE_COUNT = 4  # of each option for which the user gave a strategy


@dataclass(frozen=True, eq=False)
class SnapshotCheck(Check):
    """A check that holds an optimizer to its own record in the baseline."""

    @isolated(0)
    @monitor_kept()
    def run(
        self, spec: OptimizerSpec, config: RunConfig, record: Record | None, *, update: bool = False
    ) -> tuple[CaseResult, Lines | None]:
        """Return the result and the lines to store. An `update` keeps lines that still match."""
        try:
            if update:
                return _update_record(spec, config, record)
            if record is None:
                reason = "there are no recorded steps to compare with: use a baseline, and --update"
                return CaseResult(Verdict.UNDEFINED, reason), None
            return compare_steps(spec, record), record.lines
        except OptimizerError as error:
            return CaseResult(Verdict.ERROR, str(error)), None


CHECK = SnapshotCheck(
    "same_steps", "a change to the optimizer or to a library under it; if it is meant, run --update"
)


def record_steps(spec: OptimizerSpec, config: RunConfig) -> Record:
    values = {name: _draw_values(strategy, config) for name, strategy in config.options.items()}
    required = {name: drawn[0] for name, drawn in values.items() if name in spec.required}
    selected = list_scenarios(spec.with_options(required), SearchSpace(values, True, config.shapes))
    traces = _trace_scenarios(
        spec, [replace(s, options=required | {**s.options}) for s in selected]
    )
    resuming, notes = make_resuming_scenarios(spec, traces)
    traces = [add_ablations(spec, trace) for trace in traces] + _trace_scenarios(spec, resuming)
    record = Record(traces, signature.read_signature(spec), _list_needs(spec, traces), notes)
    record = replace(record, source_checksums=compute_source_checksums(spec, traces))
    return read_record(write_record(record))


def compare_steps(spec: OptimizerSpec, record: Record) -> CaseResult:
    """Undefined if the record holds no step, since a pass would mean nothing."""
    found = (find_difference(trace, compute_outcome(spec, trace)) for trace in record.traces)
    differences = list(dropwhile(partial(is_rounding_accident, spec), filter(None, found)))
    # A trace that differs already cannot show what a new argument does.
    probes = () if differences else record.traces
    changes = list(signature.find_signature_changes(spec, record.signature, probes))
    needs = [] if record.needs is None else _list_needs(spec, record.traces)
    lines = [change.message for change in changes]
    assertion = next((change.assertion for change in changes if change.assertion), None)
    shown = [change.trace for change in changes if change.trace]
    location = None
    conditions: list[str] = []
    if differences:
        differences = message.sort_by_complexity(spec, differences, record.traces[0].scenario)
        first = differences[0]
        lines += [message.describe_difference(spec, first)]
        options, needed_options = dict(first.trace.scenario.options), None
        if len(record.traces) > 1:
            has_several = len(options) > 1
            needed_options = find_needed_options(spec, differences) if has_several else None
            lines += [message.describe_extent(spec, differences, record.traces, needed_options)]
        names = options if needed_options is None else needed_options
        conditions = [show({name: value}) for name, value in options.items() if name in names]
        assertion, shown = _make_assertion(spec, first), [first.trace]
        location = _locate_change(spec, record, differences)
    lines += [f"a step now raises without {n}" for n in needs if n not in (record.needs or ())]
    if not lines:
        return _summarize_record(spec, record)
    omitted = {trace.key for trace in record.traces} - {trace.key for trace in shown}
    omitted |= {SOURCE} if changes else {SOURCE, DEFAULTS}
    case = {"recording": {key: text for key, text in record.lines.items() if key not in omitted}}
    text = "\n".join(lines)
    return CaseResult(
        Verdict.FAIL, text, case, assertion=assertion, location=location, conditions=conditions
    )


def has_recorded_mean(
    values: Sequence[Array], make_weights: WeightFunction, expected: float, tolerance: float
) -> bool:
    mean = flatten_values(values) @ make_weights(values)
    print(f"the weighted mean of x is {mean}, and was {expected}")
    return bool(abs(mean - expected) <= tolerance)


def has_recorded_finiteness(values: Sequence[Array], expected: bool) -> bool:
    return all(np.isfinite(value).all() for value in values) == expected


def _update_record(
    spec: OptimizerSpec, config: RunConfig, old: Record | None
) -> tuple[CaseResult, Lines | None]:
    reason = ""
    if old:
        result = compare_steps(spec, old)
        # A new argument may change no step, but no recorded scenario would ever vary it.
        added = signature.list_new_arguments(spec, old.signature)
        if result.verdict != Verdict.FAIL and not added:
            return result, old.lines
        has_failed = result.verdict == Verdict.FAIL
        reason = result.message if has_failed else f"it has new arguments: {', '.join(added)}"
    new = record_steps(spec, config)
    result = compare_steps(spec, new)
    if result.verdict == Verdict.FAIL:
        advice = "its steps differ from one run to the next: seed its own randomness"
        return CaseResult(Verdict.UNDECIDED, f"{advice}\n{result.message}"), None
    if reason:
        result = replace(result, message="\n".join(["recorded again", reason, *new.notes]))
    return result, new.lines


def _draw_values(strategy: st.SearchStrategy[Any], config: RunConfig) -> list[Any]:
    cases = st.fixed_dictionaries({"value": strategy})
    return [
        d.case["value"] for d in draw_cases(cases, _list_no_features, _VALUE_COUNT, config.seed)
    ]


def _list_no_features(case: object) -> tuple[()]:
    return ()


def _trace_scenarios(spec: OptimizerSpec, scenarios: Iterable[Scenario]) -> list[Trace]:
    distinct = {repr(scenario): scenario for scenario in scenarios}.values()
    return [
        trace
        for index, scenario in enumerate(distinct)
        for trace in trace_scenario(spec, scenario, is_default=index == 0)
        if trace.fingerprints or trace.failure
    ]


def _list_needs(spec: OptimizerSpec, traces: Sequence[Trace]) -> list[str]:
    """Return what the backend supplies because a plain step raises, under any recorded options."""
    if Capability.SHAPES not in spec.capabilities:
        return []
    requirements = set() if traces else set(spec.requirements)
    for scenario in (trace.scenario for trace in traces):
        with suppress(OptimizerError, Undefined):
            configured = configure_spec(apply_required_options(spec, scenario), scenario)
            requirements |= configured.requirements
    return sorted(requirement.description for requirement in requirements)


def _summarize_record(spec: OptimizerSpec, record: Record) -> CaseResult:
    if not any(abs(f.mean) > f.tolerance for trace in record.traces for f in trace.fingerprints):
        errors = (compute_outcome(spec, trace).error for trace in record.traces[:1])
        reason = next(errors, None) or "x never moved, or moved differently in each run"
        return CaseResult(Verdict.UNDEFINED, f"no step could be recorded: {reason}")
    step_count = sum(trace.scenario.step_count for trace in record.traces)
    scenario_count = format_count(len(record.traces), "scenario")
    summary = f"{step_count} steps in {scenario_count} are as recorded"
    return CaseResult(Verdict.PASS, "\n".join([summary, *record.notes]))


def _locate_change(
    spec: OptimizerSpec, record: Record, differences: Sequence[Difference]
) -> Location | None:
    changed = [message.truncate_at_difference(spec, difference) for difference in differences]
    changed_keys = {difference.trace.key for difference in differences}
    # A run that fails, or that has another dtype's tolerance, may hide a change.
    unchanged = [
        trace.scenario
        for trace in record.traces
        if trace.key not in changed_keys and not trace.failure
        if not any(parameter.dtype for parameter in trace.scenario.parameters)
    ]
    return locate_edit(spec, record.source_checksums, changed, unchanged)


def _make_assertion(spec: OptimizerSpec, difference: Difference) -> Assertion | None:
    """Return None where the recorded run raised, since an assertion cannot expect that."""
    trace, outcome = difference.trace, difference.outcome
    scenario = message.truncate_at_difference(spec, difference)
    run = Run(
        apply_required_options(spec, scenario),
        scenario,
        scenario.parameters[0].key,
        Observation.ALL_VALUES,
    )
    if difference.means:
        recorded = trace.fingerprints[: difference.agreed_count + 1]
        # A parameter that is added later has no part in the truncated scenario.
        size = sum(p.size for p in scenario.parameters) * len(outcome.weights)
        size //= sum(p.size for p in trace.scenario.parameters)
        actual = float(outcome.ends[len(recorded) - 1, :size] @ outcome.weights[:size])
        gap = sum(f.mean for f in recorded) - sum(outcome.means[: len(recorded)])
        arguments = {
            "make_weights": trace.make_weights,
            "expected": actual + gap,
            "tolerance": sum(fingerprint.tolerance for fingerprint in recorded),
        }
        return Assertion(has_recorded_mean, {"values": run, **arguments})
    before, after = (
        failure.kind if failure and failure.step <= difference.step else None
        for failure in (trace.failure, outcome.failure)
    )
    if before is None and after != NOT_FINITE:
        return Assertion(None, {"run": run})
    if before in (None, NOT_FINITE):
        return Assertion(has_recorded_finiteness, {"values": run, "expected": before is None})
    return None
