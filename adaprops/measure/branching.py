"""Asking what an optimizer would do with another gradient, without disturbing it."""

import copy
from dataclasses import replace
from functools import cached_property

from adaprops.backends import OptimizerSpec, isolate
from adaprops.base.protocol import Array
from adaprops.measure.batch import RunBatch
from adaprops.measure.lookups import watched
from adaprops.measure.traits import Traits
from adaprops.measure.traits.randomness import is_random
from adaprops.objectives import Problem

_STEP_SEEDS = 2**20  # clear of those that a run's chunks use


class Branching:
    """A batch that can try a step and discard it.

    Replaying its history is the reference. A fork is used only where it has agreed with that.
    """

    def __init__(self, subject: OptimizerSpec, problem: Problem) -> None:
        self._objective = watched(problem.objective)
        self._subject, self._problem = subject, replace(problem, objective=self._objective)
        self._history: list[tuple[Array, Array]] = []
        self._steps, self._random = 0, is_random(subject)
        self.batch = self._fresh()
        # Whether a step, real or tried, took its own gradient or searched the objective.
        self.searches = False

    @cached_property
    def cheap(self) -> bool:
        return Traits(self._subject, self._problem).forks

    def step(self, x: Array, grad: Array) -> Array:
        if not self.cheap:
            self._history.append((x, grad))
        return self.step_for_good(x, grad)

    def step_for_good(self, x: Array, grad: Array) -> Array:
        """A step that is not kept for replays, so no trial may follow."""
        take_step = self._next_step if self._random else self._watch
        moved = take_step(self.batch, x, grad)
        self._steps += 1
        return moved

    def branch(self, x: Array, grad: Array) -> tuple[Array, RunBatch]:
        """Where this step would lead, and the batch that took it."""
        if self.cheap:
            batch = self.batch.fork()
            return self._next_step(batch, x, grad), batch
        with isolate(self._subject, self._problem.seed):
            batch = self._fresh()
            for past in self._history:
                self._watch(batch, *past)
            return self._watch(batch, x, grad), batch

    def trial(self, x: Array, grad: Array) -> Array:
        return self.branch(x, grad)[0]

    def fork(self) -> Branching:
        """Only where that is `cheap`."""
        twin = copy.copy(self)
        twin.batch = self.batch.fork()
        return twin

    def _next_step(self, batch: RunBatch, x: Array, grad: Array) -> Array:
        """A step and its forks draw the same random numbers."""
        if not (self._random and self.cheap):
            return self._watch(batch, x, grad)
        with isolate(self._subject, self._problem.seed + _STEP_SEEDS + self._steps):
            return self._watch(batch, x, grad)

    def _fresh(self) -> RunBatch:
        batch = RunBatch(self._subject, self._problem)
        self._objective.points.clear()  # what the constructor asks is no part of a step
        self._objective.slopes.clear()
        return batch

    def _watch(self, batch: RunBatch, x: Array, grad: Array) -> Array:
        moved = batch.step(x, grad)
        if self._objective.points:
            self.searches |= self._objective.searched(x, moved, self._subject.eps)
        return moved
