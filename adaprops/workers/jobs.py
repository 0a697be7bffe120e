"""Spreading a run's tasks over workers."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from adaprops.backends.devices import configure_worker_devices
from adaprops.backends.spec import CPU
from adaprops.base.progress import working_on
from adaprops.base.results import Result
from adaprops.cases.drawing import draw_cases, start_hypothesis
from adaprops.checks import SETS
from adaprops.checks.base import SampledCheck
from adaprops.project.selection import load_checks
from adaprops.project.task import Known, Task
from adaprops.project.task_spec import TaskSpec
from adaprops.targets.specs import load_factory
from adaprops.tracking.origins import UntrackedInputError
from adaprops.tracking.tracker import get_tracker, track_dependencies
from adaprops.workers.worker import (
    TimedOut,
    Worker,
    WorkerLost,
    can_fork,
    finished,
    prepare_frameworks,
)

# Checks on one optimizer that run in a process of their own. What shares a process never depends
# on the number of workers or on the other optimizers, so neither can change a result.
Batch = deque[Task]

# A set is one batch, since its checks share their runs.
_BATCH_OF = {check: name for name, checks in SETS.items() for check in checks}

# Their cases can be drawn without running the optimizer.
_DRAWN_AHEAD = {*SETS["core"], *SETS["paper"]}

_first: Task | None = None  # in a worker: kept, so that the batch's checks share their runs
_worker_lifetime = ExitStack()  # never closed, since a worker ends by being killed


def run_tasks(
    tasks: Sequence[Task],
    jobs: int,
    limit: float,
    on_wait: Callable[[Sequence[Task]], None] = lambda running: None,
) -> Generator[tuple[Task, Result]]:
    """Each task with its result, as they finish. Closing the generator stops the workers.

    `on_wait` gets the running tasks, again and again while no result has come.
    """
    waiting = _batches(tasks)
    prepare_frameworks()
    if can_fork():
        _draw_ahead(tasks)
        if tracker := get_tracker():
            with suppress(UntrackedInputError):  # each worker reports it
                tracker.finish_imports()
                tracker.get_dependencies(line_numbers=False)  # digests the libraries only once
    running: dict[Worker, Batch] = {}  # each is at the first task of its batch

    def start(worker: Worker, batch: Batch) -> None:
        running[worker] = batch
        worker.start(_search, batch[0].to_spec(), batch[0].known, get_tracker() is not None)

    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                if batch := waiting.popleft():
                    start(Worker(limit, uses_gpu=batch[0].target.subject.device != CPU), batch)
            report = partial(on_wait, [batch[0] for batch in running.values()])
            for worker in finished(list(running), report) if running else ():
                results = list(_collect(worker, running[worker], waiting))
                if running[worker]:
                    start(worker, running[worker])
                else:
                    worker.close()
                    del running[worker]
                yield from results
    finally:
        for worker in running:
            worker.close()


def get_batch_key(task: Task) -> tuple[str, str | None]:
    """Tasks with equal keys share their runs, if they run consecutively in one process."""
    return task.target.name, _BATCH_OF.get(task.check.name)


def _batches(tasks: Sequence[Task]) -> deque[Batch]:
    batches: dict[tuple[str, str | None], Batch] = {}
    for task in tasks:
        batches.setdefault(get_batch_key(task), deque()).append(task)
    # The long runs of these sets go last, so that defects are printed while they are in progress.
    return deque(sorted(batches.values(), key=lambda batch: batch[0].check.name in _DRAWN_AHEAD))


def _draw_ahead(tasks: Sequence[Task]) -> None:
    """Once here, what many workers would each draw. Users' objectives stay out of this process."""
    ours = [t for t in tasks if t.check.name in _DRAWN_AHEAD and t.setup.objectives is None]
    uses = Counter(task.check.name for task in ours)
    for task in ours:
        check, setup = task.check, task.setup
        if uses[check.name] > 1 and isinstance(check, SampledCheck):
            strategy = check.cases(task.target.subject, setup)
            draw_cases(strategy, check.features, check.examples(setup.profile), setup.seed)
    start_hypothesis()


def _collect(worker: Worker, batch: Batch, waiting: deque[Batch]) -> Iterator[tuple[Task, Result]]:
    task = batch.popleft()
    try:
        yield task, worker.result()
    except WorkerLost as loss:
        yield task, replace(task.error(str(loss)), output=loss.output)
        if not isinstance(loss, TimedOut):
            return
        # Its batch would most likely hang as long. If it cannot take one step, all checks will.
        same = [other for other in waiting if other and other[0].target is task.target]
        for dropped in (batch, *(same if loss.at_first_step else ())):
            for other in dropped:
                yield other, other.error(f"not run, since {task.check.name} {loss}")
            dropped.clear()


def _search(spec: TaskSpec, known: Known, is_tracked: bool) -> Result:
    global _first
    # A forked worker continues the command's record. Any other starts one, before its first task.
    if _first is None and is_tracked and get_tracker() is None:
        _worker_lifetime.enter_context(track_dependencies())
    with working_on(spec.optimizer.name):
        [check] = load_checks(*spec.check.get_location())
        if _first is None:
            parts = filter(None, (spec.optimizer, spec.reference))
            factories = [load_factory(*part.get_location()) for part in parts]
            configure_worker_devices(factories, spec.settings.device)
            _first = Task.from_spec(spec)
        return replace(_first, check=check, settings=spec.settings, known=known).search()
