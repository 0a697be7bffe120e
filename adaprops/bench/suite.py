"""One optimizer's small-tensor benchmarks: the dimensions that it supports, and the results."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from typing import Any

from adaprops.backends import isolate
from adaprops.backends.workload import Workload
from adaprops.base.containment import contained
from adaprops.base.errors import (
    OptimizerError,
    UnsupportedInputError,
    UsageError,
    describe_exception,
)
from adaprops.base.progress import send_heartbeat, working_on
from adaprops.base.results import MAX_MESSAGE_LENGTH, printable, with_output
from adaprops.bench import problems, workloads
from adaprops.bench.problems import GOALS, ProblemScale
from adaprops.bench.workloads import TIMED_STEPS
from adaprops.measure.first_step import take_first_step
from adaprops.targets import Target
from adaprops.targets.memory import evict_other_caches

DIMS = (4, 16, 64, 256, 1024, 4096, 16384)

# CPython gives the first instances of a class more memory than later ones.
_WARMUP_RUNS = 32
_MAX_RUN_SECONDS = 0.2  # of CPU time; a slower dimension is skipped, since it is timed many times
_MAX_PEAK_BYTES = 32_000_000  # above this, stop: the next dimension could take 16 times as much

# Times a function, and returns its seconds, or None if timing is switched off.
Timer = Callable[[Callable[[], None]], float | None]


class Suite:
    """A baseline passes `size` and `dims` to fix what is otherwise fitted to the optimizer."""

    def __init__(
        self, target: Target, size: ProblemScale | None = None, dims: Sequence[int] = ()
    ) -> None:
        self.name, self.spec = target.name, target.subject
        self.error: str | None = None
        self.dimensions: list[dict[str, Any]] = []
        self.goals = _build_empty_goals()
        self._pinned_size, self._pinned_dims = size, dims

    @contextmanager
    def running(self) -> Iterator[None]:
        """Isolate the optimizer's code, and convert any exception to OptimizerError."""
        evict_other_caches(self.spec)
        with working_on(self.name), contained() as output, isolate(self.spec, 0):
            try:
                yield
            except KeyboardInterrupt, UsageError:
                raise
            except BaseException as error:  # pytest's skip is one, and would make the run pass
                is_wrapped = isinstance(error, OptimizerError)
                message = str(error) if is_wrapped else f"it stopped on {describe_exception(error)}"
                raise OptimizerError(with_output(message, output.text())) from error

    @cached_property
    def size(self) -> ProblemScale:
        take_first_step(self.spec)
        return self._pinned_size or problems.fit_size(self.spec)

    @cached_property
    def peak_bytes(self) -> dict[int, int]:
        """Peak memory by dimension, up to the last one within the time and memory limits."""
        peaks: dict[int, int] = {}
        for dim in self._pinned_dims or DIMS:
            is_optional = bool(peaks) and not self._pinned_dims
            if is_optional and max(peaks.values()) > _MAX_PEAK_BYTES:
                break
            with self.running():
                try:
                    workload = self._record_within(
                        dim, _MAX_RUN_SECONDS if is_optional else math.inf
                    )
                except UnsupportedInputError:
                    if not is_optional:
                        raise
                    workload = None
                if workload is None:
                    break
                for _ in range(0 if peaks else _WARMUP_RUNS):
                    workload.run(lambda grads: islice(grads, 2))
                send_heartbeat()
                peaks[dim] = workload.peak_bytes()
        return peaks

    def record_workload(self, dim: int) -> Workload:
        """Return the workload at dimension `dim`. Call this, and run it, inside `running`."""
        workload = self._record_within(dim, math.inf)
        assert workload is not None
        return workload

    def record_long_workload(self, dim: int, steps: int | None = None) -> Workload:
        """Like `record_workload`, with `steps` steps, or with None as many as time allows."""
        return workloads.record_long_workload(
            self.spec, *problems.build_timing_problem(dim, self.size), steps
        )

    def time_steps(self, dim: int, timer: Timer) -> None:
        with self.running():
            seconds = timer(self.record_workload(dim).run)
        if seconds is not None:
            entry = {"seconds_per_step": seconds / TIMED_STEPS, "peak_bytes": self.peak_bytes[dim]}
            self.dimensions.append({"dim": dim, **entry})

    def time_goal(self, name: str, timer: Timer) -> int | None:
        """Time goal `name` and return its step count, or return None if it is not reached."""
        with self.running():
            goal = problems.build_goal(name, self.size)
            steps = goal.count_steps(self.spec)
            if steps is not None:
                seconds = timer(partial(goal.run, self.spec, steps))
                self.goals[name] = {"steps": steps, "seconds": seconds}
        return steps

    def to_json(self) -> dict[str, Any]:
        measured = {"dimensions": self.dimensions, "fixed_problem": self.goals}
        return build_empty_result(self.name, self.error) | measured

    def _record_within(self, dim: int, seconds: float) -> Workload | None:
        return workloads.record_workload(
            self.spec, *problems.build_timing_problem(dim, self.size), seconds
        )


def build_empty_result(name: str, error: str | None) -> dict[str, Any]:
    """Return the JSON result of optimizer `name` with no measurements."""
    error = error and printable(error, MAX_MESSAGE_LENGTH)
    return {"optimizer": name, "dimensions": [], **_build_empty_goals(), "error": error}


def _build_empty_goals() -> dict[str, dict[str, Any]]:
    return {goal: {"steps": None, "seconds": None} for goal in GOALS}
