"""Reports which benchmarks are running, and estimates the remaining time."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from adaprops.base.formatting import format_list

# The measured speed counts as much as the expected one once this much work is done.
_PRIOR_SECONDS = 3.0


class BenchTask(NamedTuple):
    optimizer: str
    measurement: str  # such as "noise (0.1)"


class ProgressTracker:
    """Scales the expected time of the remaining work by the speed of the work so far.

    `show` gets a description of the running tasks, the number done, and the remaining seconds.
    """

    def __init__(
        self,
        expected_seconds: Mapping[BenchTask, float],
        show: Callable[[str, int, float], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._expected_seconds = dict(expected_seconds)
        self._show, self._clock, self._start_time = show, clock, clock()
        self._finished: set[BenchTask] = set()

    def update(self, running: Mapping[BenchTask, float]) -> None:
        """`running` has the completed fraction of each task that is running."""
        fractions = {**running, **dict.fromkeys(self._finished, 1.0)}
        done = sum(self._expected_seconds[task] * fractions[task] for task in fractions)
        slowdown = (self._clock() - self._start_time + _PRIOR_SECONDS) / (done + _PRIOR_SECONDS)
        remaining = (sum(self._expected_seconds.values()) - done) * slowdown
        activity = format_list([f"{task.measurement} on {task.optimizer}" for task in running], 3)
        self._show(activity, len(self._finished), remaining)

    def finish(self, task: BenchTask, *, has_failed: bool) -> None:
        """After a failure the optimizer's other tasks are skipped, so they take no time."""
        self._finished.add(task)
        for other in self._expected_seconds.keys() - self._finished:
            if has_failed and other.optimizer == task.optimizer:
                self._expected_seconds[other] = 0.0
                self._finished.add(other)
