"""Many starts at once: in one batch where that is shown to be exact, else one by one."""

import copy

import numpy as np

from adaprops.backends import OptimizerSpec, build_batch_stepper, build_stepper
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem


class RunBatch:
    """Independent runs of one optimizer, a row for each start."""

    def __init__(self, subject: OptimizerSpec, problem: Problem) -> None:
        objective, starts = problem.objective, problem.starts
        self._shape, batched = starts.shape, Traits(subject, problem).batched
        batch = build_batch_stepper(subject, starts, objective) if batched else None
        self._batched = batch is not None
        steppers = [batch] if batch else [build_stepper(subject, row, objective) for row in starts]
        self._steppers = [subject.backend.optimize_stepper(stepper) for stepper in steppers]
        self._running = list(range(len(starts)))

    def step(self, x: Array, grad: Array) -> Array:
        if self._batched:
            return self._steppers[0].step(x, grad)
        if len(x) == 1:
            return self._steppers[0].step(x[0], grad[0])[None]
        rows = list(x)
        for i in self._running:
            rows[i] = self._steppers[i].step(rows[i], grad[i])
        return np.array(rows)

    def release(self, rows: list[int]) -> None:
        """These runs are decided. Where each costs a step of its own, they now stand still."""
        self._running = [row for row in self._running if row not in rows]

    def declared(self) -> Array | None:
        """Each row's declared Γ: (n, 1) for a scalar, (n, d) for a diagonal, else (n, d, d)."""
        n, d = self._shape
        lead = (n,) if self._batched else ()
        gammas = []
        for stepper in self._steppers:
            gamma = stepper.declared()
            if gamma is None:
                return None
            if gamma.shape == lead:
                gamma = gamma[..., None]
            elif gamma.shape not in ((*lead, d), (*lead, d, d), (*lead, 1)):
                raise OptimizerError(
                    f"preconditioner() returned shape {gamma.shape}: it must return a scalar, a "
                    f"diagonal or a matrix, of shape {lead}, {(*lead, d)} or {(*lead, d, d)}"
                )
            gammas.append(gamma)
        return gammas[0] if self._batched else stack_gammas(gammas, d, batch_axes=0)

    def fork(self) -> RunBatch:
        twin = copy.copy(self)
        twin._steppers = [stepper.fork() for stepper in self._steppers]
        return twin

    def state_eps(self) -> float:
        return self._steppers[0].state_eps()


def stack_gammas(gammas: list[Array], dim: int, batch_axes: int) -> Array:
    """Stack preconditioners, in the most general form that any of them has."""
    if len({gamma.shape for gamma in gammas}) > 1:
        full = any(gamma.ndim == batch_axes + 2 for gamma in gammas)
        gammas = [_widened(gamma, dim, batch_axes, full) for gamma in gammas]
    return np.array(gammas)


def _widened(gamma: Array, dim: int, batch_axes: int, full: bool) -> Array:
    if gamma.ndim == batch_axes + 2:
        return gamma
    ones = np.eye(dim, dtype=gamma.dtype) if full else np.ones(dim, gamma.dtype)
    return (gamma[..., None] if full else gamma) * ones
