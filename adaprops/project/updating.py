"""Writes a run's results into the baseline."""

import copy
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from adaprops.base.errors import UsageError
from adaprops.base.files import lock_file
from adaprops.base.results import Report, Result, Verdict
from adaprops.project.baseline import Baseline, Entry, KnownFailure, read_baseline, write_baseline
from adaprops.project.cache import summarize_cache_use
from adaprops.project.conditions import SEED, diff_settings, encode_settings, get_relevant_keys
from adaprops.project.gate import Gate
from adaprops.project.plan import merge_notes
from adaprops.project.selection import SAME_STEPS
from adaprops.project.task import Task


def require_consistent_settings(gate: Gate, baseline: Baseline) -> None:
    """Raise UsageError if an update would leave one optimizer's entries with different settings."""
    covered = {*gate.missing_keys, *(task.key for task in gate.plan.tasks)}
    for task in gate.plan.tasks:
        name = task.target.name
        for key, change in diff_settings(task, baseline).items():
            omitted = [
                check
                for check in _list_affected_checks(baseline, name, key)
                if (name, check) not in covered
            ]
            if omitted and key != SEED:
                raise UsageError(
                    f"this update would mix settings: for {name}, {change}, but it leaves out "
                    f"{', '.join(omitted)}. Select those too, or keep the setting"
                )


def update_baseline(
    gate: Gate, results: list[Result], opt_in_verdicts: Collection[Verdict]
) -> tuple[Report, list[str]]:
    """Write `results` to the baseline. Return the report, and a line for each change.

    An unexpected `error` or `undecided` is recorded only if it is in `opt_in_verdicts`.
    """
    path, tasks = gate.plan.baseline, {task.key: task for task in gate.plan.tasks}
    assert path is not None
    accepted: defaultdict[str, dict[Task, Result]] = defaultdict(dict)
    marked, problems = [], []
    for result in results:
        task = tasks[result.optimizer, result.check]
        if (required := _get_required_opt_in(task, result)) and required not in opt_in_verdicts:
            label = f"{result.optimizer}: {result.check}"
            problems.append(f"{label} was not recorded: that requires --record {required}")
        elif (result := replace(task, recorded=_make_entry(result)).apply_expectations(result)).ok:
            accepted[result.optimizer][task] = result
        marked.append(result)
    with lock_file(path):
        before = read_baseline(path, to_update=True)  # again, since another run may have written
        require_consistent_settings(gate, before)
        baseline, changes = copy.deepcopy(before), []
        if len(results) == len(tasks):  # an interrupted run prunes nothing
            changes += _prune_entries(baseline, gate)
        for name, by_task in accepted.items():
            changes += _record_settings(baseline, name, list(by_task))
            for task, result in by_task.items():
                changes += _record_result(baseline, task, result)
        baseline.drop_orphans()
        if baseline != before:
            write_baseline(path, baseline)
    changes.append(f"the baseline {path} is {'unchanged' if baseline == before else 'updated'}")
    notes = merge_notes(marked) + summarize_cache_use(results)
    return replace(gate.build_report(marked, problems), notes=notes), changes


def _get_required_opt_in(task: Task, result: Result) -> Verdict | None:
    """Return the --record value that `result` needs. Such an entry would verify nothing."""
    if result.verdict in (Verdict.ERROR, Verdict.UNDECIDED) and not result.ok:
        return result.verdict
    had_steps = (
        result.check == SAME_STEPS and task.recorded and task.recorded.verdict == Verdict.PASS
    )
    return Verdict.ERROR if had_steps and result.verdict == Verdict.UNDEFINED else None


def _prune_entries(baseline: Baseline, gate: Gate) -> list[str]:
    changes = [
        f"{': '.join(key)}: removed" for key in gate.missing_keys if baseline.entries.pop(key, None)
    ]
    for name in gate.stale_unbuilt:
        baseline.not_built.pop(name, None)
    for name, reason in gate.found.unbuilt.items():
        if name not in baseline.not_built:
            baseline.not_built[name] = reason
            changes.append(f"{name}: recorded as not built")
    return changes


def _record_settings(baseline: Baseline, name: str, tasks: list[Task]) -> list[str]:
    changed = {key: text for task in tasks for key, text in diff_settings(task, baseline).items()}
    current = {key: value for task in tasks for key, value in encode_settings(task).items()}
    changes, updated_checks = [], {task.check.name for task in tasks}
    for key, change in changed.items():
        omitted = [
            check
            for check in _list_affected_checks(baseline, name, key)
            if check not in updated_checks
        ]
        if key == SEED and omitted:
            del current[key]
            changes.append(f"{name}: the baseline keeps its seed, for {', '.join(omitted)}")
            continue
        changes.append(f"{name}: {change}")
        for check in omitted:  # they were run, but gave nothing to record
            del baseline.entries[name, check]
            changes.append(f"{name}: {check}: removed, as it was for the old settings")
    relevant_keys = {
        key
        for check in {*updated_checks, *baseline.get_entries(name)}
        for key in get_relevant_keys(check)
    }
    merged = baseline.settings.get(name, {}) | current
    baseline.settings[name] = {key: value for key, value in merged.items() if key in relevant_keys}
    return changes


def _record_result(baseline: Baseline, task: Task, result: Result) -> list[str]:
    name, label = task.target.name, ": ".join(task.key)
    old, new = baseline.entries.get(task.key), _make_entry(result)
    baseline.entries[task.key] = new
    changes = []
    if old is None or (str(old), old.kinds) != (str(new), new.kinds):
        changes.append(f"{label}: {old or 'new'} -> {new}")
    if task.check.name == SAME_STEPS:
        if baseline.steps.pop(name, result.recording) != result.recording and not changes:
            changes.append(f"{label}: {result.message}".replace("\n", "\n  "))
        elif changes and result.verdict == Verdict.PASS:  # the states that have no checkpoint
            changes += [f"{label}: {note}" for note in result.message.splitlines()[1:]]
        if result.recording:
            baseline.steps[name] = result.recording
    return changes


def _make_entry(result: Result) -> Entry:
    failures = sorted(result.failures, key=lambda failure: str(failure.kind))
    known = (KnownFailure(failure.kind, failure.counterexample) for failure in failures)
    return Entry(result.verdict, tuple(known))


def _list_affected_checks(baseline: Baseline, name: str, key: str) -> list[str]:
    return [check for check in baseline.get_entries(name) if key in get_relevant_keys(check)]
