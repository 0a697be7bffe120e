"""A save and a restore, into a fresh optimizer or as a rollback of the same one, change nothing."""

from collections.abc import Iterator

from adaprops.backends import Capability
from adaprops.checks.contract.properties import (
    Context,
    Property,
    ScenarioCheck,
    list_long_scenario,
)
from adaprops.checks.contract.relations import Derived, Relation, locate_lost_state
from adaprops.scenarios import edits
from adaprops.scenarios.events import OTHER_FACTOR, can_change_lr
from adaprops.scenarios.model import (
    LEARNING_RATE,
    Operation,
    Restore,
    Save,
    Scenario,
    SetHyperparameter,
    Step,
    count_steps,
)

_MAX_EXHAUSTIVE_STEP_COUNT = 32  # up to which a failure is tried with each single checkpoint
_DISCARDED_STEPS = edits.make_steps(2, index=50)


def _insert_checkpoints(context: Context, scenario: Scenario) -> Iterator[Derived]:
    """One run has several checkpoints: before any event, just after one, and after them all."""
    last, after_events, done = scenario.step_count, [], 0
    for operation in scenario.operations:
        after_events += [] if isinstance(operation, Step) else [done + 1]
        done += count_steps(operation)
    # An odd step near the middle is out of phase with the usual periods.
    middle = after_events[last % len(after_events)] if after_events else last * 4 // 9 | 1
    steps = sorted({min(2, last), min(middle, last), max(last - 2, 1)}, reverse=True)
    singles = range(1, last + 1) if last <= _MAX_EXHAUSTIVE_STEP_COUNT else steps
    for chosen in [*([step] for step in singles if context.is_confirming), steps]:
        resumed = scenario
        for step in chosen:
            resumed = edits.insert_operations(resumed, step, Save(), Restore())
        yield Derived(resumed, "when resumed")


def _insert_rollback(context: Context, scenario: Scenario) -> Iterator[Derived]:
    discarded: list[Operation] = [_DISCARDED_STEPS]
    if can_change_lr(context.spec):
        discarded.append(SetHyperparameter(LEARNING_RATE, OTHER_FACTOR))
    step = max(scenario.step_count - 2, 2)
    if scenario.step_count >= step:
        rollback = (Save(), *discarded, Restore(fresh=False))
        yield Derived(edits.insert_operations(scenario, step, *rollback), "after a rollback")


def _append_file_checkpoint(context: Context, scenario: Scenario) -> Iterator[Derived]:
    if Capability.GROUPS in context.spec.capabilities:
        yield Derived(
            edits.append_operations(scenario, Save(to_file=True)), "with a checkpoint file"
        )


_CHECKPOINT = Relation(
    "a fresh optimizer that loads a checkpoint does not continue the run",
    _insert_checkpoints,
    "when uninterrupted",
    same_draws=True,
    locate=locate_lost_state,
)
_ROLLBACK = Relation(
    "an optimizer that loads its own earlier checkpoint does not repeat the run",
    _insert_rollback,
    "when uninterrupted",
    cause="a cached value or an attribute that loading leaves as it is",
    locate=locate_lost_state,
)
_FILE = Relation(
    "writing a checkpoint file changes the run",
    _append_file_checkpoint,
    same_draws=True,
    may_reject=False,
    cause="a NumPy number, a function or another object in the state",
)
_PROPERTIES = (
    Property("checkpoint", _CHECKPOINT, list_examples=list_long_scenario),
    Property("rollback", _ROLLBACK, family="checkpoint", meets_pairs=False),
    Property("checkpoint file", _FILE, meets_pairs=False),
)

CHECK = ScenarioCheck(
    "resumes",
    "a counter or a buffer that the checkpoint leaves out, or that loading resets",
    lambda context: _PROPERTIES,
    needs=Capability.SAVES,
)
