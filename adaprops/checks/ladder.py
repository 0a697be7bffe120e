"""Trying a problem again at other sizes, so that our choice of size decides no verdict."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.measure.calibration import fit
from adaprops.objectives import Problem, bowl


class Ladder[T]:
    """Its rungs are problems, from one of the functions below."""

    def __init__(self, attempt: Callable[[Problem], T]) -> None:
        self._attempt = attempt
        self.results: list[T] = []

    def climb(self, rungs: Iterable[Problem], until: Callable[[T], bool]) -> T | None:
        """The first result that will do, if any does."""
        for problem in rungs:
            self.results.append(self._attempt(problem))
            if until(self.results[-1]):
                return self.results[-1]
        return None


def longer(problem: Problem, *factors: float) -> Iterator[Problem]:
    return (problem.rescaled(length=factor * problem.objective.length) for factor in factors)


def ever_longer(problem: Problem, factor: Callable[[int], float]) -> Iterator[Problem]:
    """Each rung is `factor(rungs so far)` times the last, which may depend on how that went."""
    for tried in range(4):
        problem = problem.rescaled(length=problem.objective.length * factor(tried))
        yield problem


def easier(subject: OptimizerSpec, fitted: Problem, allow_decay: bool) -> Iterator[Problem]:
    """Smaller gradients condition a matrix better, and a shorter problem is run through sooner."""
    objective = fitted.objective
    for decades in (2, 4, 6):
        if (scale := objective.scale / 10**decades) >= 1e-6:
            yield fit(subject, fitted.rescaled(scale=scale), allow_decay=allow_decay)
        if decades == 2:
            yield fitted.rescaled(length=objective.length / 10)


def gentler(problem: Problem) -> Iterator[Problem]:
    """Bowls on which a rate that was too large for this one might do."""
    objective = problem.objective
    scale, length = objective.scale, objective.length
    yield problem.rescaled(length=10 * length)
    yield problem.rescaled(scale=scale / 30)
    yield problem.rescaled(scale=scale / 1000)
    yield problem.rescaled(scale=100 * scale, length=100 * length)  # beside a fixed radius or noise
    yield problem.rescaled(scale=1.0, length=1.0)  # for a method that finds the length by itself
    # A step that is tied to |x| can settle only at the origin.
    start = problem.starts - objective.from_landscape(np.zeros(objective.dim))
    yield Problem(bowl(objective.dim, scale, length), start)
