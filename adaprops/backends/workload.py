"""A fresh optimizer's steps on recorded gradients, with as little as possible around them.

An adapter copies and converts at every step. That can cost more than a cheap step does, and would
hide a slowdown of it.
"""

import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from adaprops.backends.trainer import Group, Trainer
from adaprops.base.protocol import Array
from adaprops.objectives import Objective

# Hands a run its gradients, and so sees each step begin.
StepObserver = Callable[[Iterable[Any]], Iterable[Any]]


@dataclass
class Workload:
    build: Callable[[Sequence[Group]], Trainer]
    objective: Objective
    start: Array
    grads: list[Array]

    def run(self, observe: StepObserver = iter) -> None:
        trainer = self.build([Group([self.start])])
        for grad in observe(self.grads):
            trainer.step([grad], self.objective)
        trainer.values()  # waits for a device

    def peak_bytes(self) -> int:
        """The most memory that a run holds at once: parameters, state and temporaries."""
        was_tracing = tracemalloc.is_tracing()
        tracemalloc.start()
        try:
            tracemalloc.reset_peak()
            before, _ = tracemalloc.get_traced_memory()
            self.run()
            return tracemalloc.get_traced_memory()[1] - before
        finally:
            if not was_tracing:
                tracemalloc.stop()
