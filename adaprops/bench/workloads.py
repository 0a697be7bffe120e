"""Recording the gradients of the run whose steps are timed."""

import math
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper, build_workload
from adaprops.backends.workload import Workload
from adaprops.base.protocol import Array
from adaprops.objectives import Objective

TIMED_STEPS = 200

# Over twice the longest common period, which is 1,000 steps between Shampoo's matrix roots.
MAX_LONG_RUN_STEPS = 2100
_LONG_RUN_SECONDS = 1.0


def record_workload(
    spec: OptimizerSpec, objective: Objective, start: Array, max_seconds: float = math.inf
) -> Workload | None:
    """Return `TIMED_STEPS` steps from `start`, or None if they exceed `max_seconds` of CPU time."""
    grads = list(islice(_iter_gradients(spec, objective, start, max_seconds), TIMED_STEPS))
    return (
        _warm_up(build_workload(spec, objective, start, grads))
        if len(grads) == TIMED_STEPS
        else None
    )


def record_long_workload(
    spec: OptimizerSpec, objective: Objective, start: Array, steps: int | None = None
) -> Workload:
    """Return a run that includes periodic work. Without `steps`, a time limit ends it."""
    max_seconds = math.inf if steps else _LONG_RUN_SECONDS
    grads = list(
        islice(_iter_gradients(spec, objective, start, max_seconds), steps or MAX_LONG_RUN_STEPS)
    )
    return _warm_up(build_workload(spec, objective, start, grads))


def _iter_gradients(
    spec: OptimizerSpec, objective: Objective, start: Array, max_seconds: float
) -> Iterator[Array]:
    stepper, grad = build_stepper(spec, start, objective), objective.grad(start)
    x = stepper.step(start, grad)  # the first step may compile
    deadline = time.process_time() + max_seconds
    yield grad
    while time.process_time() <= deadline:
        grad = objective.grad(x)
        x = stepper.step(x, grad)
        yield grad


def prime_allocator() -> None:
    """Allocate and free a large block, after which glibc keeps smaller ones for reuse.

    Without this, the cost of a temporary array would depend on what the process had run before.
    """
    np.empty(30_000_000, np.uint8)


def _warm_up(workload: Workload) -> Workload:
    prime_allocator()
    workload.run()
    return workload
