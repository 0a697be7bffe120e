"""A failure on an objective, as a measurement that a script repeats and a predicate on it.

Scripts embed the source of these functions and classes, so they use NumPy alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.objectives import Objective, Problem

_DIVERGED_DISTANCE = 1e6  # in lengths from the start


class ScriptStepper(Protocol):
    """The class that a script has for its optimizer: a `Stepper` that can seed the generators."""

    def step(self, x: Array, gradient: Array) -> Array: ...
    def declared(self) -> Array: ...
    def fork(self) -> Self: ...
    def seed(self, seed: int) -> None: ...


class Runs:
    """Fresh runs of the optimizer on `objective`."""

    def __init__(
        self, make_stepper: Callable[[Array], ScriptStepper], objective: Objective, start: Array
    ) -> None:
        self.make_stepper, self.objective, self.start = make_stepper, objective, start

    def take_step(self, stepper: ScriptStepper, x: Array) -> Array:
        return np.array(stepper.step(x, self.objective.grad(x)), float)

    def descend(self, x: Array, step_count: int) -> tuple[ScriptStepper, Array]:
        stepper = self.make_stepper(x)
        for _ in range(step_count):
            x = self.take_step(stepper, x)
        return stepper, x

    def reach_step(self, step: int) -> tuple[ScriptStepper, Array]:
        """Return a run that is about to take `step`, and its x."""
        return self.descend(self.start, step - 1)


class ForkedRuns(Runs):
    """Copies a run where `Runs` would repeat it."""

    checkpoints: dict[int, tuple[ScriptStepper, Array]] | None = None

    def reach_step(self, step: int) -> tuple[ScriptStepper, Array]:
        self.checkpoints = self.checkpoints or {1: self.descend(self.start, 0)}
        nearest = max(saved for saved in self.checkpoints if saved <= step)
        stepper, x = self.checkpoints[nearest]
        stepper = stepper.fork()
        for earlier in range(nearest, step):
            stepper.seed(earlier)
            x = self.take_step(stepper, x)
        self.checkpoints[step] = stepper, x
        stepper.seed(step)
        return stepper.fork(), x


@dataclass(frozen=True)
class Experiment:
    """`predicate(*measure(runs, **arguments), **limits)` is false while the fault is there.

    `measure` prints what it sees. With no predicate, the claim is that it raises nothing.
    """

    problem: Problem  # its first start is the one that is run
    measure: Callable[..., Any]
    arguments: Mapping[str, Any]
    predicate: Callable[..., bool] | None
    limits: Mapping[str, Any] = field(default_factory=dict)
    runs: type[Runs] = Runs
    spec: OptimizerSpec | None = None  # if it is not the case's own
    # Whether the measurements are those that the check saw. It is not part of the script.
    confirms: Callable[..., bool] = lambda *measurements: True


def measure_distance(runs: Runs, step_count: int) -> float:
    """Return how far the run gets from its start, in lengths."""
    stepper, x = runs.descend(runs.start, 0)
    distance, step = 0.0, 0
    while step < step_count and distance < _DIVERGED_DISTANCE:
        step, x = step + 1, runs.take_step(stepper, x)
        distance = float(np.linalg.norm(x - runs.start)) / runs.objective.length
    print(f"after step {step}, x is {x}")
    return distance


def is_bounded(distance: float) -> bool:
    return distance < _DIVERGED_DISTANCE


def descend_from_each(runs: Runs, starts: Array, step_count: int) -> None:
    for start in starts:
        runs.descend(start, step_count)


def reproduce_divergence(problem: Problem, step: int) -> Experiment:
    """The run may diverge a little later than it did in a batch."""
    return Experiment(problem, measure_distance, {"step_count": step + step // 8 + 1}, is_bounded)


def reproduce_crash(problem: Problem, step_count: int) -> Experiment:
    arguments = {"starts": problem.starts, "step_count": step_count}
    return Experiment(problem, descend_from_each, arguments, None)
