"""Attaches a task's baseline entry, and defers checks that are newer than the baseline."""

from dataclasses import replace

from adaprops.base.results import Verdict
from adaprops.checks import ADDED_IN, REVISION, SHAPES_REVISION
from adaprops.project.baseline import Baseline
from adaprops.project.conditions import SEED, diff_settings
from adaprops.project.selection import SAME_STEPS
from adaprops.project.task import Task


def attach_baseline_entry(task: Task, baseline: Baseline, update: bool) -> Task:
    """Return `task` with its baseline entry, found under its name or its `module:Name`."""
    names = [task.target.name] if update else task.target.names
    name = next((name for name in names if (name, task.check.name) in baseline.entries), None)
    name = name or next((name for name in names if name in baseline.optimizers), names[0])
    entry = baseline.entries.get((name, task.check.name))
    task = replace(task, recorded=entry, recorded_as=name)
    if entry and not update and entry.revision < SHAPES_REVISION:
        task = replace(task, setup=replace(task.setup, shaped_objectives=False))
    expected = task.expectation or entry
    steps = baseline.steps.get(name) if entry and task.check.name == SAME_STEPS else None
    cases = (
        tuple(filter(None, (failure.counterexample for failure in entry.failures))) if entry else ()
    )
    if update and diff_settings(task, baseline).keys() - {SEED}:
        steps, cases = None, ()
    if update and entry and entry.revision < REVISION:
        steps = None  # there may be more scenarios now
    every_kind = update or bool(expected and expected.verdict == Verdict.FAIL)
    # An entry without steps means that recording failed, so it is retried.
    should_record = update or (entry is not None and not steps)
    known = replace(task.known, counterexamples=cases, every_kind=every_kind)
    return replace(task, known=replace(known, steps=steps, record=should_record))


def is_deferred(task: Task, baseline: Baseline, is_lenient: bool) -> bool:
    """Return True if the check is newer than the baseline, or is an optional same_steps."""
    if task.recorded or task.expectation:
        return False
    if is_lenient and task.check.name == SAME_STEPS:
        return True
    revisions = (entry.revision for entry in baseline.get_entries(task.recorded_as).values())
    return min(revisions, default=REVISION) < ADDED_IN.get(task.check.name, 1)


def describe_update_additions(
    tasks: list[Task], deferred: list[Task], baseline: Baseline
) -> list[str]:
    """Return a note on what --update would add to an older baseline, if anything."""
    recorded_tasks = [task for task in deferred if task.recorded_as in baseline.optimizers]
    added = [
        f"the check {name}" for name in dict.fromkeys(task.check.name for task in recorded_tasks)
    ]
    entries = [task.recorded for task in tasks if task.recorded]
    if any(entry.revision == 1 for entry in entries):
        added += [] if baseline.steps or recorded_tasks else [f"the check {SAME_STEPS}"]
        added += ["the settings of the run", "the kind of each known failure"]
    if not added:
        return []
    return [f"`adaprops check --update` would add to the baseline: {', '.join(added)}"]
