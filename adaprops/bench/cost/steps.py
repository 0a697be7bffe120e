"""An optimizer's steps on a model's shapes, timed one by one."""

import numpy as np

from adaprops.backends import Group, OptimizerSpec, build_trainer
from adaprops.base.errors import wrap_optimizer_errors
from adaprops.base.protocol import Array
from adaprops.bench.clocks import WaitCounter
from adaprops.bench.cost.models import Shape

_GRADIENT_COUNT = 3  # used cyclically


class TimedSteps:
    """Steps on random float32 values of typical training magnitude. Use it inside `isolate`."""

    def __init__(self, spec: OptimizerSpec, shapes: list[Shape]) -> None:
        rng = np.random.default_rng(0)

        def sample_arrays(magnitude: float) -> list[Array]:
            return [magnitude * (rng.random(shape, np.float32) - 0.5) for shape in shapes]

        self._gradients = [sample_arrays(0.01) for _ in range(_GRADIENT_COUNT)]
        self.trainer = build_trainer(spec, [Group(sample_arrays(0.1))])
        self._durations = list[float]()

    def take(self, count: int, max_seconds: float = np.inf) -> list[float]:
        """Take `count` steps, or fewer after `max_seconds`, and return the seconds of each."""
        first_index, elapsed, clock = len(self._durations), 0.0, WaitCounter()
        while len(self._durations) < first_index + count and elapsed < max_seconds:
            with wrap_optimizer_errors("step()"):
                step = self.trainer.staged(self._gradients[len(self._durations) % _GRADIENT_COUNT])
                self._durations.append(clock.time_call(step))
            elapsed += self._durations[-1]
        return self._durations[first_index:]
