"""The benchmarks as pytest items that use pytest-benchmark's fixture."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pytest

from adaprops.base.errors import OptimizerError
from adaprops.base.progress import send_heartbeat
from adaprops.base.results import MAX_MESSAGE_LENGTH, printable
from adaprops.bench.problems import GOALS, STEP_LIMIT
from adaprops.bench.suite import DIMS, Suite, Timer
from adaprops.bench.workloads import TIMED_STEPS
from adaprops.targets import Target

# Takes the timer and pytest-benchmark's `extra_info`. Returns the reason to skip, if any.
BenchmarkBody = Callable[[Timer, dict[str, Any]], str | None]


def collect(parent: pytest.Collector, targets: Sequence[Target]) -> list[pytest.Item]:
    return [item for target in targets for item in build_suite_items(parent, Suite(target))]


def build_suite_items(parent: pytest.Collector, suite: Suite) -> list[pytest.Item]:
    steps = [
        _build_item(
            parent,
            suite,
            f"steps_d{dim}",
            f"{TIMED_STEPS} steps, d = {dim:5}",
            partial(_benchmark_steps, suite, dim),
        )
        for dim in DIMS
    ]
    return steps + [
        _build_item(parent, suite, goal, goal, partial(_benchmark_goal, suite, goal))
        for goal in GOALS
    ]


def _benchmark_steps(
    suite: Suite, dim: int, time_function: Timer, extra_info: dict[str, Any]
) -> str | None:
    if dim not in suite.peak_bytes:
        return f"too large for this optimizer, which is timed up to d = {max(suite.peak_bytes)}"
    extra_info |= {"steps": TIMED_STEPS, "peak_bytes": suite.peak_bytes[dim]}
    suite.time_steps(dim, time_function)
    return None


def _benchmark_goal(
    suite: Suite, name: str, time_function: Timer, extra_info: dict[str, Any]
) -> str | None:
    extra_info["steps"] = suite.time_goal(name, time_function)
    return None if extra_info["steps"] else f"it does not {name} in {STEP_LIMIT} steps"


def _build_item(
    parent: pytest.Collector, suite: Suite, kind: str, group: str, body: BenchmarkBody
) -> pytest.Item:
    def run(benchmark: Any, request: pytest.FixtureRequest) -> None:
        def time_function(function: Callable[[], None]) -> float | None:
            benchmark(_add_heartbeat(function))
            return benchmark.stats["min"] if benchmark.stats else None

        benchmark.group, skip_reason = group, None
        try:
            if not suite.error:
                skip_reason = body(time_function, benchmark.extra_info)
        except OptimizerError as error:
            suite.error = str(error)
        # How many of the larger dimensions are timed depends on the machine.
        is_required = kind in (*GOALS, f"steps_d{DIMS[0]}")
        comparison_error = (
            _explain_missing_comparison(request.config, benchmark, skip_reason)
            if is_required
            else None
        )
        if problem := suite.error or comparison_error:
            pytest.fail(printable(f"{suite.name}: {problem}", MAX_MESSAGE_LENGTH), pytrace=False)
        if skip_reason:
            pytest.skip(skip_reason)

    name = f"bench_{kind}[{suite.name}]".encode("unicode_escape").decode()  # as pytest does
    return pytest.Function.from_parent(parent, name=name, callobj=run)


def _add_heartbeat(function: Callable[[], None]) -> Callable[[], None]:
    """Make the timeout apply per round. A heartbeat takes 0.1 µs, far less than any round."""

    def run_round() -> None:
        send_heartbeat()
        function()

    return run_round


def _explain_missing_comparison(config: Any, benchmark: Any, skip_reason: str | None) -> str | None:
    """Return why --benchmark-compare-fail would pass without comparing anything, or None."""
    if not config.getoption("benchmark_compare_fail"):
        return None
    if benchmark.disabled:
        return "--benchmark-compare-fail needs timings, and they are off: run without xdist"
    saved = config._benchmarksession.compared_mapping.values()
    is_saved = any(benchmark.fullname in run for run in saved)
    if skip_reason:
        return f"the saved run has this benchmark, but now {skip_reason}" if is_saved else None
    return None if is_saved else "the saved run lacks this benchmark: save a new one"
