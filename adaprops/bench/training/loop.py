"""One training run: an optimizer at one peak learning rate, under the standard schedule."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from adaprops.backends import (
    Capability,
    Group,
    OptimizerSpec,
    accepts_shapes,
    build_trainer,
    choose_shapes,
    isolate,
)
from adaprops.backends.loss import flatten
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shape, split_vector
from adaprops.bench.clocks import read_cpu_clock
from adaprops.bench.ranking.learning_rates import get_lr_argument
from adaprops.bench.training.task import TrainingTask
from adaprops.objectives import Objective

WARMUP_FRACTION = 0.1
_EVALUATION_COUNT = 20
# A run ends once its loss is this many times as far above the target as the initial loss.
_DIVERGENCE_FACTOR = 100


@dataclass(frozen=True)
class TrainingRun:
    losses: Array  # the validation loss at each evaluation step; inf after divergence
    steps_to_target: float  # NaN if the target loss was not reached
    seconds_per_step: float  # CPU time of the gradient and the update
    scales_updates: bool  # whether the schedule was applied to the updates in place of `lr`
    error: str | None  # what the optimizer raised


@dataclass(frozen=True)
class _MinibatchObjective:
    """The part of Objective that a closure or a line search evaluates during one step."""

    task: TrainingTask
    shapes: list[Shape]
    batch: Any
    infimum = -math.inf

    def value(self, x: Array) -> float:
        return float(self.task.loss(self._split(x), self.batch))

    def grad(self, x: Array) -> Array:
        return flatten(self.task.compute_gradients(self._split(x), self.batch))

    def hessian(self, x: Array) -> Array:
        raise UnsupportedInputError("it needs second derivatives, which a task does not provide")

    def _split(self, x: Array) -> list[Array]:
        return split_vector(x.astype(np.float32), self.shapes)


class _ScheduledOptimizer:
    """Steps an optimizer of any framework at a multiple of its peak learning rate."""

    def __init__(self, spec: OptimizerSpec, parameters: list[Array], peak_lr: float) -> None:
        self._shapes = tuple(parameter.shape for parameter in parameters)
        self._is_flat = Capability.SHAPES not in spec.capabilities
        lr_name = get_lr_argument(spec)
        self._update_scale = 1.0 if lr_name else peak_lr
        spec = spec.with_arguments({lr_name: peak_lr}) if lr_name else spec
        if self._is_flat and accepts_shapes(spec):
            spec = spec.with_trainer_options({"shapes": choose_shapes(spec, self._shapes)})
        self._trainer = build_trainer(spec, [Group(self._pack(parameters))])
        self.scales_updates = not (lr_name and Capability.RATE in spec.capabilities)

    def step(
        self, parameters: list[Array], gradients: list[Array], factor: float, objective: Objective
    ) -> list[Array]:
        if not self.scales_updates:
            try:
                self._trainer.scale_rate(factor)
            except UnsupportedInputError:
                self.scales_updates = True
        self._trainer.step(self._pack(gradients), objective)
        values = self._trainer.values()
        updated = split_vector(values[0], self._shapes) if self._is_flat else values
        if self.scales_updates:
            pairs = zip(parameters, updated, strict=True)
            updated = [old + self._update_scale * factor * (new - old) for old, new in pairs]
            self._trainer.assign(self._pack(updated))
        return updated

    def _pack(self, arrays: list[Array]) -> list[Array]:
        return [np.concatenate(arrays, axis=None)] if self._is_flat else arrays


def compute_schedule(steps: int) -> list[float]:
    """Return the factor on the learning rate at each step: linear warmup, then cosine decay."""
    warmup = math.ceil(WARMUP_FRACTION * steps)
    decay = (1 + np.cos(np.linspace(0, np.pi, steps - warmup + 2)[1:-1])) / 2
    return [*(step / warmup for step in range(1, warmup + 1)), *decay.tolist()]


def get_evaluation_steps(task: TrainingTask) -> list[int]:
    return sorted({task.steps * n // _EVALUATION_COUNT for n in range(_EVALUATION_COUNT + 1)})


@np.errstate(all="ignore")  # a learning rate that is too large overflows
def train(spec: OptimizerSpec, task: TrainingTask, peak_lr: float, seed: int) -> TrainingRun:
    """`seed` alone determines the initial parameters and the minibatches."""
    rng, evaluation_steps = np.random.default_rng(seed), get_evaluation_steps(task)
    parameters = task.create_parameters(rng)
    shapes = [parameter.shape for parameter in parameters]
    losses = np.full(len(evaluation_steps), np.inf)
    losses[0] = task.compute_validation_loss(parameters)
    loss_limit = task.target_loss + _DIVERGENCE_FACTOR * abs(losses[0] - task.target_loss)
    durations, optimizer, message = [], None, None
    try:
        with isolate(spec, seed):
            optimizer = _ScheduledOptimizer(spec, parameters, peak_lr)
            for step, factor in enumerate(compute_schedule(task.steps), 1):
                batch, started = task.sample_batch(rng), read_cpu_clock()
                gradients = task.compute_gradients(parameters, batch)
                objective = cast(Objective, _MinibatchObjective(task, shapes, batch))
                parameters = optimizer.step(parameters, gradients, factor, objective)
                durations.append(read_cpu_clock() - started)
                if step in evaluation_steps:
                    loss = task.compute_validation_loss(parameters)
                    if not loss < loss_limit:
                        break
                    losses[evaluation_steps.index(step)] = loss
    except OptimizerError as error:
        message = str(error).partition("\n")[0]
    return TrainingRun(
        losses,
        _interpolate_crossing(evaluation_steps, losses, task.target_loss),
        float(np.mean(durations[1:] or [math.nan])),  # the first step may compile
        optimizer is not None and optimizer.scales_updates,
        message,
    )


def _interpolate_crossing(steps: list[int], losses: Array, target: float) -> float:
    """Return the step from which the loss stays at or below `target`, or NaN if there is none."""
    last_above = int(np.flatnonzero(losses > target).max(initial=0))
    if last_above == len(steps) - 1:
        return math.nan
    before, after = last_above, last_above + 1
    crossing = np.interp(target, losses[[after, before]], [steps[after], steps[before]])
    return max(1.0, float(crossing))
