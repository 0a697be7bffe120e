"""The trial that an optimizer must pass before a copy of it stands in for a replay."""

from contextlib import nullcontext

import numpy as np

from adaprops.backends import (
    OptimizerSpec,
    Stepper,
    build_batch_stepper,
    build_stepper,
    cache_per_spec,
    isolate,
)
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.base.shapes import Layout, count_elements
from adaprops.measure.run import Run, given, positions
from adaprops.measure.traits.randomness import is_random
from adaprops.objectives import bowl

_TRIAL_STEPS = 14


@cache_per_spec
def forks_exactly(subject: OptimizerSpec, layout: Layout, batched: bool) -> bool:
    """Whether a fork foresees each step, after another went astray, and neither leaves a trace."""
    objective, dim = bowl(layout), count_elements(layout)
    shape = (_TRIAL_STEPS + 1, 2, dim) if batched else (_TRIAL_STEPS + 1, dim)
    start, *gradients = np.random.default_rng(0).normal(size=shape)
    foreseen: list[Array] = []

    def step(stepper: Stepper, x: Array, grad: Array, seed: int) -> Array:
        with isolate(subject, seed) if is_random(subject) else nullcontext():
            return stepper.step(x, grad)

    def path(fork: bool) -> Array:
        def real(x: Array, grad: Array) -> Array:
            assert stepper is not None
            if fork:
                step(stepper.fork(), -x, 3 * grad[..., ::-1], run.steps)
                foreseen.append(step(stepper.fork(), x, grad, run.steps))
            return step(stepper, x, grad, run.steps)

        with isolate(subject, 0):
            stepper = (build_batch_stepper if batched else build_stepper)(subject, start, objective)
            run = Run(real, start, given(gradients))
            return positions(run.take(_TRIAL_STEPS))

    try:
        forked, plain = path(fork=True), path(fork=False)
    except OptimizerError:
        return False
    return all(np.array_equal(other, plain, equal_nan=True) for other in (forked, foreseen))
