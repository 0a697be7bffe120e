"""A run whose every reading of Γ_t is handed over, beside the step that it belongs to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.measure.divergence import Bounds, Divergence
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.readings import Readings
from adaprops.measure.gamma.spectrum import symmetric_spectrum
from adaprops.measure.run import Run
from adaprops.objectives import Problem

CHUNK = 64  # steps whose readings are examined together and then dropped
_OUT_OF_SIGHT = 0.1  # an error in Γ, as a share of 1/L or of Γ, at which an entry says nothing


def by_rows(readings: Readings, dim: int) -> tuple[Array, Array]:
    """Γ as diagonals (m, n, d) or matrices (m, n, d, d), and the absolute error of each row."""
    if readings.full:
        error = readings.error * np.linalg.norm(readings.gamma, axis=(-2, -1))
        return readings.gamma, error[..., None] * np.ones(dim)
    return readings.gamma * np.ones(dim), readings.error * np.ones(dim)


@dataclass(frozen=True)
class Segment:
    """m steps of n runs. Coordinates that are out of sight have a Γ and an error of zero."""

    steps: NDArray[np.int64]
    x: Array  # (m, n, d), as are `grad`, `moved`, `error`, `hidden` and `idle`
    grad: Array
    moved: Array
    gamma: Array  # (m, n, d) for diagonals, (m, n, d, d) for matrices
    error: Array
    hidden: NDArray[np.bool_]
    idle: NDArray[np.bool_]  # hidden since its gradient has always been zero
    smoothness: float
    eps: float

    @cached_property
    def gamma_l(self) -> Array:
        """(m, n): λ_max(Γ_t)·L."""
        gamma_l: Array = self.eigenvalues().max(axis=-1) * self.smoothness
        return gamma_l

    def eigenvalues(self, raised: Array | float = 0.0) -> Array:
        """Those of Γ_t with `raised` added to its diagonal, in no order."""
        if self.gamma.ndim == 3:
            return self.gamma + raised
        return symmetric_spectrum(
            self.gamma + np.expand_dims(raised, -1) * np.eye(self.x.shape[-1])
        )

    def pull(self) -> Array:
        """Γ_t·grad."""
        if self.gamma.ndim == 3:
            return self.gamma * self.grad
        pull: Array = (self.gamma @ self.grad[..., None])[..., 0]
        return pull


class MeteredRun:
    """Iterating gives the segments up to `horizon`, or up to the `divergence` that ends it."""

    def __init__(
        self, subject: OptimizerSpec, problem: Problem, meter: Meter, horizon: int
    ) -> None:
        self.problem, self.meter, self.horizon = problem, meter, horizon
        self._eps = subject.eps
        self.before_step: Callable[[int, Array], None] = lambda step, x: None
        self._start, self._idle = (
            subject.rounded(problem.starts),
            np.ones(problem.starts.shape, bool),
        )
        self._gamma_ls: list[float] = []
        self.divergence: Divergence | None = None
        self.judged = 0  # steps at which its user found the premises to hold

    @property
    def gamma_l(self) -> float:
        """The first run's typical λ_max(Γ_t)·L, or 1 at least if any run diverged."""
        return max(float(np.median(self._gamma_ls or 0)), 1.0 if self.divergence else 0.0)

    def __iter__(self) -> Iterator[Segment]:
        bounds = Bounds(self.problem, lengths=1e3)
        run = Run(self._step, self._start, self.problem.objective.grad, bounds)
        while run.steps < self.horizon and not self.divergence:
            moves = run.take(min(CHUNK, self.horizon - run.steps))
            self.divergence = bounds.divergence
            if self.divergence and not self.divergence.overshot:
                return
            if len((readings := self.meter.read()).steps):
                yield self._segment(
                    readings, np.array([m[1:] for m in moves], float), moves[0].step
                )

    def _step(self, x: Array, grad: Array) -> Array:
        self.before_step(self.meter.count + 1, x)
        return self.meter.step(x, grad)

    def _segment(self, readings: Readings, moves: Array, first: int) -> Segment:
        objective = self.problem.objective
        idle = np.logical_and.accumulate(moves[:, 1] == 0) & self._idle
        self._idle = idle[-1]
        x, grad, moved = moves[readings.steps - first].swapaxes(0, 1)
        gamma, error = by_rows(readings, objective.dim)
        # A diagonal entry that has never met a gradient may be anything, such as lr/eps.
        idle = idle[readings.steps - first] & (not readings.full)
        size = np.abs(gamma).max(axis=-1) if readings.full else np.abs(gamma)
        clear = np.isfinite(size) & (error <= _OUT_OF_SIGHT * size.clip(1 / objective.smoothness))
        hidden = idle | ~clear
        gamma = np.where(hidden[..., None] if readings.full else hidden, 0.0, gamma)
        error = np.where(hidden, 0.0, error)
        eps = max(readings.eps, self._eps)
        segment = Segment(
            readings.steps, x, grad, moved, gamma, error, hidden, idle, objective.smoothness, eps
        )
        self._gamma_ls.append(float(np.median(segment.gamma_l[:, 0])))
        return segment
