"""A private pytest session for `adaprops bench`, isolated from the project's pytest settings."""

import os
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import pytest
from pytest_benchmark.session import PerformanceRegression

from adaprops.base.errors import UsageError, describe_exception
from adaprops.bench.items import build_suite_items
from adaprops.bench.suite import Suite

_SESSION_ARGUMENTS = (
    *(
        "-p",
        "pytest_benchmark.plugin",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:faulthandler",
        "-c",
        os.devnull,
    ),
    *("--noconftest", "--assert=plain", "-s", "-q", "-rN", "--tb=no", "--disable-warnings"),
    "--benchmark-max-time=0.1",
)
# These only configure timing. Any other option saves, compares or shows a whole session.
_TIMING_OPTIONS = tuple(
    f"--benchmark-{name}"
    for name in ("max-time", "min-", "timer", "calibration", "warmup", "disable-gc", "quiet")
)


def needs_one_session(pytest_args: Sequence[str]) -> bool:
    return not all(argument.startswith(_TIMING_OPTIONS) for argument in pytest_args)


def run_suites(suites: Sequence[Suite], pytest_args: Sequence[str]) -> list[str]:
    """Store measurements in `suites`, and return the failures of --benchmark-compare-fail."""
    for argument in pytest_args:
        if argument in ("--benchmark-disable", "--benchmark-skip"):
            raise UsageError(f"{argument} would leave nothing to measure: leave it out")
    arguments = [*_SESSION_ARGUMENTS, f"--rootdir={Path.cwd()}", *pytest_args]
    arguments += [] if needs_one_session(pytest_args) else ["--benchmark-quiet"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    plugin = _Plugin(suites)
    with mock.patch.dict(os.environ, environment, clear=True, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"):
        try:
            status = pytest.main(arguments, plugins=[plugin])
        except PerformanceRegression:
            return [*plugin.failures, "slower than the saved run, by --benchmark-compare-fail"]
    if status == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise UsageError(f"pytest-benchmark could not run with {' '.join(pytest_args)}: see above")
    return plugin.failures


class _Benchmarks(pytest.Collector):
    def collect(self) -> list[pytest.Item]:
        return []  # the plugin below provides the items


class _Plugin:
    def __init__(self, suites: Sequence[Suite]) -> None:
        self.failures: list[str] = []
        self._suites = suites
        self._suite_by_item: dict[pytest.Item, Suite] = {}

    def pytest_collection(self, session: pytest.Session) -> bool:
        # Named as under `pytest --adaprops-bench`, so that either can use the other's saved runs.
        parent = _Benchmarks.from_parent(session, name="adaprops", nodeid="adaprops")
        self._suite_by_item = {
            item: s for s in self._suites for item in build_suite_items(parent, s)
        }
        session.items = list(self._suite_by_item)
        session.testscollected = len(session.items)
        return True

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        suite, failure = self._suite_by_item[item], call.excinfo
        if failure is None or failure.errisinstance(pytest.skip.Exception) or suite.error:
            return
        if failure.errisinstance(pytest.fail.Exception):
            self.failures.append(f"{item.name}: {failure.value}")
        else:
            suite.error = describe_exception(failure.value)
