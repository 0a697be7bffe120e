"""Runs the small-tensor benchmarks and the speed gate in isolated worker processes."""

import io
from collections.abc import Callable, Sequence
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from adaprops.backends import frameworks
from adaprops.backends.devices import configure_worker_devices
from adaprops.base.errors import OptimizerError, UsageError
from adaprops.base.imports import Address
from adaprops.base.progress import working_on
from adaprops.base.results import with_output
from adaprops.bench import comparison
from adaprops.bench.baseline import SpeedEntry
from adaprops.bench.gate import SpeedGate
from adaprops.bench.progress import BenchTask, ProgressTracker
from adaprops.bench.session import needs_one_session, run_suites
from adaprops.bench.suite import Suite, build_empty_result
from adaprops.targets import load_target
from adaprops.targets.specs import load_factory
from adaprops.workers.worker import Worker, WorkerLost, prepare_frameworks


@dataclass(frozen=True)
class StepBenchmarkJob:
    addresses: Sequence[Address]
    gate: SpeedGate | None
    pytest_args: Sequence[str]
    print_line: Callable[..., None]  # prints a line, in a style if one is given
    tracker: ProgressTracker


@dataclass
class StepMeasurements:
    results: list[dict[str, Any]] = field(default_factory=list)
    regressions: list[str] = field(default_factory=list)
    recorded: dict[str, SpeedEntry] = field(default_factory=dict)  # for --update
    log: str = ""  # pytest's, with pytest-benchmark's tables


def measure_steps(job: StepBenchmarkJob, timeout: float) -> StepMeasurements:
    """Benchmark each optimizer of `job`. A worker with no progress for `timeout` s is killed."""
    prepare_frameworks()
    combined, names = StepMeasurements(), [address.spec for address in job.addresses]
    is_one_session = needs_one_session(job.pytest_args)
    for group in [job.addresses] if is_one_session else [[address] for address in job.addresses]:
        part = _measure_in_worker(job, group, timeout)
        for result in part.results:
            job.tracker.finish(
                BenchTask(result["optimizer"], "small"), has_failed=bool(result["error"])
            )
        for line in part.log.splitlines() if is_one_session else ():
            job.print_line(line)
        combined.results += part.results
        combined.regressions += part.regressions
        combined.recorded |= part.recorded
    combined.results.sort(key=lambda result: names.index(result["optimizer"]))
    if job.gate and not job.gate.updating:
        combined.regressions += job.gate.list_mismatches(names)
        if outdated := job.gate.list_outdated(names):
            job.print_line(f"--update adds rare work and waits for {', '.join(outdated)}", "yellow")
    return combined


def _measure_in_worker(
    job: StepBenchmarkJob, addresses: Sequence[Address], timeout: float
) -> StepMeasurements:
    """Measure `addresses` in one session, restarting without any that kills the worker.

    It restarts because pytest-benchmark saves and compares only complete sessions.
    """
    remaining = {address.spec: address for address in addresses}
    failed_results = []
    measured = StepMeasurements()

    def update_progress() -> None:
        job.tracker.update({BenchTask(name, "small"): 0.0 for name in remaining})

    while remaining:
        update_progress()
        with closing(Worker(timeout, update_progress)) as worker:
            try:
                measured = worker.call(
                    _measure_session, [*remaining.values()], job.gate, job.pytest_args
                )
                break
            except WorkerLost as worker_error:
                name = worker.watch.working_on if len(remaining) > 1 else next(iter(remaining))
                if name is None or remaining.pop(name, None) is None:
                    raise UsageError(f"the benchmarks could not continue: {worker_error}") from None
                failed_results.append(
                    build_empty_result(name, with_output(str(worker_error), worker_error.output))
                )
                if remaining:
                    job.print_line(f"starting again without {name}", "yellow")
    measured.results += failed_results
    return measured


def _measure_session(
    addresses: Sequence[Address], gate: SpeedGate | None, pytest_args: Sequence[str]
) -> StepMeasurements:
    prepare_timing(addresses)
    suites = [
        _load_suite(address, gate.get_entry(address.spec) if gate else None)
        for address in addresses
    ]
    with redirect_stdout(io.StringIO()) as log:
        measured = StepMeasurements(regressions=run_suites(suites, pytest_args), log=log.getvalue())
    for suite in suites:
        try:
            if gate and gate.updating and not suite.error:
                measured.recorded[suite.name] = comparison.measure_entry(suite)
            elif gate and (entry := gate.get_entry(suite.name)) and not suite.error:
                measured.regressions += comparison.find_regressions(suite, entry)
        except OptimizerError as error:
            suite.error = str(error)
        measured.results.append(suite.to_json())
    return measured


def prepare_timing(addresses: Sequence[Address]) -> None:
    # This imports each framework, but does not start it.
    configure_worker_devices([load_factory(address.spec, address.root) for address in addresses])
    for framework in frameworks():
        framework.before_timing()


def _load_suite(address: Address, entry: SpeedEntry | None) -> Suite:
    """Reuse the problem scale of `entry`, since refitting it would hide a change in steps."""
    with working_on(address.spec):
        target = load_target(address.spec, root=address.root)
    return Suite(target, entry.size, sorted(entry.timings)) if entry else Suite(target)
