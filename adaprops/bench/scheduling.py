"""Runs a benchmark's measurements in worker processes, with a new process per optimizer."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from adaprops.base.errors import OptimizerError
from adaprops.base.imports import Address
from adaprops.base.results import MAX_MESSAGE_LENGTH, printable, with_output
from adaprops.bench.cost.timing import build_skipped_result
from adaprops.bench.parts import Design, Measurement
from adaprops.bench.progress import BenchTask, ProgressTracker
from adaprops.workers.worker import Worker, WorkerLost, finished, prepare_frameworks


def run_measurements(
    results: Mapping[Address, dict[str, Any]],
    design: Design,
    measurements: Sequence[Measurement],
    jobs: int,
    timeout: float,
    tracker: ProgressTracker,
) -> None:
    """Store `measurements` in each entry of `results` that has no error.

    At most `jobs` workers run at once. One with no progress for `timeout` seconds is killed.
    """
    prepare_frameworks()
    pending = deque(
        address for address, result in results.items() if measurements and not result["error"]
    )
    running: dict[Worker, tuple[Address, int]] = {}

    def start_measurement(worker: Worker, address: Address, index: int) -> None:
        running[worker] = address, index
        worker.start(measurements[index].measure, design, address)

    def get_task(worker: Worker) -> BenchTask:
        address, index = running[worker]
        return BenchTask(address.spec, str(measurements[index]))

    def update_progress() -> None:
        tracker.update({get_task(worker): worker.watch.fraction_done for worker in running})

    try:
        while pending or running:
            while pending and len(running) < jobs:
                start_measurement(Worker(timeout), pending.popleft(), 0)
            for worker in finished(list(running), update_progress):
                address, index = running[worker]
                _store_result(worker, measurements[index], results[address])
                has_failed = bool(results[address]["error"])
                tracker.finish(get_task(worker), has_failed=has_failed)
                if has_failed or index + 1 == len(measurements):
                    worker.close()
                    del running[worker]
                else:
                    start_measurement(worker, address, index + 1)
    finally:
        for worker in running:
            worker.close()


def _store_result(worker: Worker, measurement: Measurement, result: dict[str, Any]) -> None:
    try:
        measurement.store_result(worker.result(), result)
    except OptimizerError as error:
        result["error"] = printable(str(error), MAX_MESSAGE_LENGTH)
    except WorkerLost as error:
        if measurement.part == "cost":  # most likely the model did not fit into memory
            measurement.store_result(build_skipped_result(str(error).partition("\n")[0]), result)
        else:
            result["error"] = printable(with_output(str(error), error.output), MAX_MESSAGE_LENGTH)
