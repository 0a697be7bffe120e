"""Runs an optimizer at any learning rate, regardless of its default."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper, cache_per_spec, isolate
from adaprops.backends.signatures import LR_NAMES
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.run import Run, given, positions
from adaprops.objectives import Objective, bowl
from adaprops.scenarios.numbers import is_number

_TRIAL_STEPS = 256
_TRAJECTORY_TOLERANCE = 1e-6  # of the trajectory's range; allows for float32 rounding
_MIN_UPDATE, _MAX_UPDATE = 1e-12, 1e12  # outside this range the optimizer has stalled or diverged


@dataclass(frozen=True)
class LearningRateConfig:
    """An optimizer, and a factor on the problem's length scale that emulates a learning rate.

    If the update does not depend on x, multiplying the length scale by `length_factor` is
    equivalent to dividing the learning rate by it. Runs that differ only in this factor share a
    compilation, and can share a batch.
    """

    spec: OptimizerSpec
    length_factor: float = 1.0

    def rescale(self, objective: Objective) -> Objective:
        return replace(objective, length=objective.length * self.length_factor)


def get_lr_argument(spec: OptimizerSpec) -> str | None:
    return next((name for name in LR_NAMES if is_number(spec.arguments.get(name))), None)


def configure_lr(spec: OptimizerSpec, lr: float) -> LearningRateConfig:
    """Return the configuration that runs `spec` at the learning rate `lr`, above 0."""
    if (name := get_lr_argument(spec)) is None:
        return LearningRateConfig(spec, _measure_largest_update(spec) / lr)
    if _is_rescaling_exact(spec, name):
        return LearningRateConfig(spec.with_arguments({name: 1.0}), 1 / lr)
    return LearningRateConfig(spec.with_arguments({name: float(f"{lr:.6g}")}))


@cache_per_spec
def _is_rescaling_exact(spec: OptimizerSpec, name: str) -> bool:
    """Return True if rescaling the problem is equivalent to changing the argument `name`.

    It is not with weight decay, a trust ratio, a line search or a bound on the update.
    """
    gradients = np.random.default_rng(0).normal(size=(_TRIAL_STEPS, 4))
    with suppress(OptimizerError):
        for lr in (2.0**-13, 2.0**10):  # powers of two, which scale exactly
            direct = _compute_trajectory(
                LearningRateConfig(spec.with_arguments({name: lr})), gradients
            )
            rescaled = _compute_trajectory(
                LearningRateConfig(spec.with_arguments({name: 1.0}), 1 / lr), gradients
            )
            if (
                not np.abs(direct - rescaled).max()
                <= _TRAJECTORY_TOLERANCE * np.ptp(direct, axis=0).max()
            ):
                return False
        return True
    return False


@cache_per_spec
def _measure_largest_update(spec: OptimizerSpec) -> float:
    """Return the largest update on gradients of ones, as a proxy for a missing `lr` argument."""
    trajectory = _compute_trajectory(LearningRateConfig(spec), np.ones((_TRIAL_STEPS // 4, 4)))
    largest = float(np.abs(np.diff(trajectory, axis=0)).max())
    return largest if _MIN_UPDATE < largest < _MAX_UPDATE else 1.0


def _compute_trajectory(config: LearningRateConfig, gradients: Array) -> Array:
    objective = config.rescale(bowl(4))
    start = np.array([1.0, -0.5, 0.25, 2.0]) * config.length_factor
    with isolate(config.spec, 0):
        run = Run(build_stepper(config.spec, start, objective).step, start, given(gradients))
        return np.vstack([start, positions(run.take(len(gradients)))]) / config.length_factor
