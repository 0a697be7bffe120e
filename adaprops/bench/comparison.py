"""Measures an optimizer's entry for the speed baseline, and compares a new run with it."""

from collections.abc import Callable, Iterator
from functools import partial

from adaprops.backends.workload import Workload
from adaprops.base.formatting import format_count
from adaprops.bench.baseline import LongRun, SpeedEntry
from adaprops.bench.clocks import can_count_waits
from adaprops.bench.problems import GOALS, STEP_LIMIT
from adaprops.bench.ratios import Timing, detect_slowdown, measure_timing
from adaprops.bench.suite import Suite
from adaprops.bench.workloads import TIMED_STEPS

# Rounding differs between machines, and can change a step count slightly.
_STEP_COUNT_FACTOR, _STEP_COUNT_MARGIN = 1.1, 1
_ATTEMPTS = 3  # a slowdown counts only if every attempt reproduces it
_LONG_RUN_DIM = 64  # a matrix root costs far more than a step here, and a step is still cheap


def measure_entry(suite: Suite) -> SpeedEntry:
    steps = {goal: suite.goals[goal]["steps"] for goal in GOALS}
    counts_waits = can_count_waits()
    timings = {
        d: _time_workload(suite, partial(suite.record_workload, d), counts_waits)
        for d in suite.peak_bytes
    }
    dim, long_run = min(_LONG_RUN_DIM, max(timings)), None
    with suite.running():
        workload = suite.record_long_workload(dim)
    if len(workload.grads) > TIMED_STEPS:
        timing = _time_workload(suite, lambda: workload, counts_waits)
        long_run = LongRun(dim, len(workload.grads), timing)
    return SpeedEntry(suite.size, steps, timings, counts_waits, long_run)


def find_regressions(suite: Suite, entry: SpeedEntry) -> Iterator[str]:
    """Yield a message for each goal that takes more steps, and for the first slower timing."""
    for goal, expected in entry.steps.items():
        actual = suite.goals[goal]["steps"]
        # A goal that is not reached needs at least STEP_LIMIT + 1 steps.
        min_steps = actual or STEP_LIMIT + 1
        if expected is not None and min_steps > expected * _STEP_COUNT_FACTOR + _STEP_COUNT_MARGIN:
            count = format_count(actual, "step") if actual else f"over {STEP_LIMIT:,} steps"
            yield f"{suite.name}: takes {count} to {goal}, and took {expected:,}"
    recorded = [
        (f"a step at d = {dim}", partial(suite.record_workload, dim), timing)
        for dim, timing in entry.timings.items()
    ]
    if long_run := entry.long_run:
        label = f"a run of {long_run.steps:,} steps at d = {long_run.dim}"
        record = partial(suite.record_long_workload, long_run.dim, long_run.steps)
        recorded.append((label, record, long_run.timing))
    for label, workload, timing in recorded:
        measure = partial(
            _time_workload, suite, workload, entry.counts_waits, timing.reference_seconds
        )
        if factor := _confirm_slowdown(timing, measure):
            yield f"{suite.name}: {label} now takes {factor:.1f} times as long"
            return


def _confirm_slowdown(baseline: Timing, measure: Callable[[], Timing]) -> float | None:
    """Return the smallest slowdown factor of all attempts, or None if any attempt finds none."""
    factors = []
    for _ in range(_ATTEMPTS):
        if (factor := detect_slowdown(baseline.ratios, measure().ratios)) is None:
            return None
        factors.append(factor)
    return min(factors)


def _time_workload(
    suite: Suite,
    record: Callable[[], Workload],
    counts_waits: bool,
    baseline_reference_seconds: float = 0.0,
) -> Timing:
    with suite.running():
        workload = record()
        return measure_timing(
            workload.run,
            len(workload.start),
            counts_waits=counts_waits,
            baseline_reference_seconds=baseline_reference_seconds,
        )
