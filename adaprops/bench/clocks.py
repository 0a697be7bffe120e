"""Measures the time of a step, excluding the time used by other processes."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends.workload import StepObserver
from adaprops.base.progress import send_heartbeat
from adaprops.workers import linux

Run = Callable[[StepObserver], None]

_SHORT_STEP_SECONDS = 1e-3  # most shorter steps are not preempted, even on a busy machine
_MAX_CPU_TICK = 1e-4  # seconds: a tenth of the shortest run that is timed


class StepTime(NamedTuple):
    """The CPU time and the blocked time of one step, in seconds."""

    cpu: float
    waiting: float


def read_cpu_clock() -> float:
    """Return the process's CPU time, or the wall time where that clock is too coarse to use."""
    return time.perf_counter() if _is_coarse(time.process_time) else time.process_time()


@cache
def _is_coarse(clock: Callable[[], float]) -> bool:
    """Return True if the measured tick of `clock` exceeds `_MAX_CPU_TICK`.

    Windows declares a resolution of 100 ns for a clock that advances every 15.6 ms.
    """
    ticks = []
    for _ in range(3):  # an interrupt may lengthen one
        start = clock()
        while (now := clock()) == start:
            pass
        ticks.append(now - start)
    return min(ticks) > _MAX_CPU_TICK


def measure_step_time(run: Run) -> StepTime:
    """Return the time per step of `run`. Waiting counts only if even its fastest steps wait."""
    return _time_run(run)[0]


def measure_step_seconds(run: Run) -> float:
    return sum(measure_step_time(run))


def can_count_waits() -> bool:
    return linux.counts_queueing()


class WaitCounter:
    """A clock that also counts every wait for a sleep, a lock or a child process.

    Create it after a first run, which starts any threads and processes that the optimizer uses.
    """

    def __init__(self) -> None:
        self._threads, self._can_count_waits = linux.threads(os.getpid()), can_count_waits()

    def time_call(self, step: Callable[[], object]) -> float:
        """Return the seconds that `step()` takes, by the wall clock if waits cannot be counted."""
        send_heartbeat()
        sleep_count, queued = linux.sleeps(), self._read_queued_seconds()
        cpu_start, wall_start = read_cpu_clock(), time.perf_counter()
        step()
        elapsed, cpu = time.perf_counter() - wall_start, read_cpu_clock() - cpu_start
        if self._can_count_waits and linux.sleeps() == sleep_count:
            return cpu
        return (
            max(cpu, elapsed - (self._read_queued_seconds() - queued))
            if self._can_count_waits
            else elapsed
        )

    def measure_step_time(self, run: Run) -> StepTime:
        sleep_count, queued = linux.sleeps(), self._read_queued_seconds()
        step, steps, elapsed = _time_run(run)
        # Without a sleep, extra wall time may be a hypervisor's steal time, so it is ignored.
        if linux.sleeps() == sleep_count:
            return step
        seconds_per_step = (elapsed - (self._read_queued_seconds() - queued)) / steps
        return StepTime(step.cpu, max(step.waiting, seconds_per_step - step.cpu))

    def _read_queued_seconds(self) -> float:
        return sum(map(linux.seconds_queued, self._threads))


def _time_run(run: Run) -> tuple[StepTime, int, float]:
    """Return the time per step, the number of steps, and the run's wall time in seconds."""
    timestamps = []

    def observe(steps: Iterable[Any]) -> Iterator[Any]:
        for step in steps:
            timestamps.append(time.perf_counter())
            yield step

    send_heartbeat()
    cpu_start, wall_start = read_cpu_clock(), time.perf_counter()
    run(observe)
    elapsed = time.perf_counter() - wall_start
    cpu = (read_cpu_clock() - cpu_start) / len(timestamps)
    first_decile = (
        float(np.sort(np.diff(timestamps))[len(timestamps) // 10])
        if cpu < _SHORT_STEP_SECONDS
        else cpu
    )
    return StepTime(cpu, max(0.0, first_decile - cpu)), len(timestamps), elapsed
