"""Keeps optimizers' code out of the command's own process while it finds its targets.

Some factories have to be called to learn what they are. That may hang or crash, and it may start
JAX's threads, after which no worker could be forked.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from adaprops.backends.devices import configure_worker_devices
from adaprops.backends.framework import Question
from adaprops.base.imports import Address
from adaprops.base.progress import TimeLimit, tell, working_on
from adaprops.targets import Guard
from adaprops.targets.specs import load_factory
from adaprops.workers.worker import Worker, WorkerLost

_SECONDS_TO_IMPORT = 10  # at least: loading one compiled library can take longer than many steps


@contextmanager
def guarded(limit: float) -> Iterator[Guard]:
    """The modules are imported here, and the command's supervisor holds that to the limit too."""
    tell(TimeLimit(max(limit, _SECONDS_TO_IMPORT)))

    def guard(question: Question, address: Address) -> bool | None:
        with closing(Worker(limit)) as worker:
            try:
                return worker.call(_answer, question, address)
            except WorkerLost:
                return None  # the run meets the same fault, and reports it

    yield guard


def _answer(question: Question, address: Address) -> bool:
    with working_on(address.spec):
        factory = load_factory(address.spec, address.root)
        configure_worker_devices([factory])
        return question(factory)
