"""The one loop that takes a gradient and steps."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper, isolate
from adaprops.base.protocol import Array
from adaprops.objectives import Objective


class Move(NamedTuple):
    step: int  # counted from 1
    x: Any
    grad: Any
    moved: Any


Source = Callable[[Any], Any]  # the gradient to use at x, such as an objective's `grad`
Observer = Callable[[Move], object]  # sees each move, and returns something true to stop there


class Run:
    """x is whatever `step` takes and returns: a point, a batch of them, or a list of tensors."""

    def __init__(
        self, step: Callable[[Any, Any], Any], x: Any, source: Source, *observers: Observer
    ) -> None:
        self._step, self._source, self._observers = step, source, observers
        self.x, self.steps = x, 0

    def take(self, count: int) -> list[Move]:
        """The next moves: fewer than `count` if an observer stops it."""
        moves = []
        for step in range(self.steps + 1, self.steps + count + 1):
            x, grad = self.x, self._source(self.x)
            self.x, self.steps = self._step(x, grad), step
            moves.append(Move(step, x, grad, self.x))
            for observe in self._observers:
                if observe(moves[-1]):
                    return moves
        return moves


def given(gradients: Iterable[Any]) -> Source:
    """These gradients in turn, wherever x is."""
    remaining = iter(gradients)
    return lambda x: next(remaining)


def positions(moves: Iterable[Move]) -> Array:
    return np.array([move.moved for move in moves])


def fresh_run(subject: OptimizerSpec, objective: Objective, x: Array, *observers: Observer) -> Run:
    """A new optimizer on the objective, from one start. Use it inside `subject.isolated`."""
    return Run(build_stepper(subject, x, objective).step, x, objective.grad, *observers)


def responses(
    subject: OptimizerSpec, objective: Objective, x: Array, gradients: Array, seed: int = 0
) -> Array:
    """Where a new optimizer goes on each gradient in turn, if it is put back at x each time."""
    with isolate(subject, seed):
        stepper = build_stepper(subject, x, objective)
        run = Run(lambda _, grad: stepper.step(x, grad), x, given(gradients))
        return positions(run.take(len(gradients)))
