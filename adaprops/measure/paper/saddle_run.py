"""Holding an optimizer at a saddle until its Γ has settled, as on a run that converges there.

No real run stays long enough: rounding throws it off the stable manifold. So the optimizer is fed
a few ordinary gradients, which fill its accumulators in every direction, and then faint ones.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.protocol import Array
from adaprops.measure.doublings import settles
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.spectrum import symmetric_spectrum
from adaprops.measure.paper.metered_run import CHUNK, by_rows
from adaprops.objectives import Problem

_STEADY = 0.01  # of ‖Γ‖: the most that a settled Γ moves in a doubling
_SIZES = (1.0, 0.5, 1.0, 0.5)  # two sizes, to show how far Γ depends on the current gradient


@dataclass(frozen=True)
class SaddleGamma:
    """Γ as read at the saddle."""

    step: int
    gamma: Array  # (d, d)
    error: float  # of the reading, in the spectral norm
    spread: float  # between neighbouring readings

    @cached_property
    def size(self) -> float:
        return _spectral_norm(self.gamma)

    @cached_property
    def lowest(self) -> float:
        return float(symmetric_spectrum(self.gamma)[0])

    @property
    def definite(self) -> bool:
        return self.lowest > self.error

    @property
    def doubt(self) -> float:
        """How far the Γ of the next step may be from this one, on any fainter gradient."""
        return 4 * (self.error + self.spread)

    def gap(self, other: SaddleGamma) -> float:
        return _spectral_norm(self.gamma - other.gamma)


class SaddleRun:
    """One optimizer, at the saddle that is its problem's one start."""

    def __init__(self, subject: OptimizerSpec, problem: Problem, meter: Meter) -> None:
        self.problem, self.meter = problem, meter
        objective = self.objective = problem.objective
        self.saddle, self.rng = problem.starts[0], np.random.default_rng(problem.seed)
        self.hessian = objective.hessian(self.saddle)
        for grad in self.rng.normal(size=(2 * objective.dim + 8, objective.dim)):
            self._feed_and_forget(objective.length * grad)
        if meter.count % CHUNK:
            meter.read()
        self.eps = max(meter.eps, subject.eps)
        self._signs = self.rng.choice([-1.0, 1.0], objective.dim)
        # Distances at which curvature and rounding are both slight, and where rounding takes over.
        extent = objective.length + float(np.abs(self.saddle).max())
        self.outer, self.inner = extent * self.eps ** (1 / 3), extent * self.eps**0.55
        self.readings: list[SaddleGamma] = []

    def read_at(self, step: int) -> SaddleGamma:
        """Wait until about this step, and add Γ there to `readings`."""
        meter = self.meter
        while meter.count < step - len(_SIZES):
            self._feed_and_forget(self.inner * self._signs)
        for size in _SIZES:
            meter.extra_probes.add(meter.count + 1)
            self._feed(size * self.outer * self._signs)
        dim = self.objective.dim
        gamma, error = (part[-len(_SIZES) :, 0] for part in by_rows(meter.read(), dim))
        if gamma.ndim == 2:
            gamma = gamma[..., None] * np.eye(dim)
        if not np.isfinite(gamma).all():
            gamma, error = np.zeros_like(gamma), np.full_like(error, np.inf)
        spread = max(map(_spectral_norm, gamma[:-1] - gamma[-1]))
        self.readings.append(SaddleGamma(meter.count, gamma[-1], float(error.max()), spread))
        return self.readings[-1]

    def settled(self) -> bool:
        """Whether Γ was at rest, or slowing toward a limit, over the last three readings."""
        if len(self.readings) < 3 or self.blurred():
            return False
        early, middle, late = self.readings[-3:]
        moved = late.gap(middle)
        calm = bool(settles([middle.gap(early), moved], floor=2 * late.doubt))
        return calm and moved + late.spread <= _STEADY * late.size

    def blurred(self) -> bool:
        return not self.readings[-1].error <= _STEADY / 4 * self.readings[-1].size + 1e-300

    def curvature_term(self, x: Array) -> Array:
        """Γ·θ(x), where θ is what the Hessian at the saddle leaves of the gradient."""
        linear = (x - self.saddle) @ self.hessian
        term: Array = (self.objective.grad(x) - linear) @ self.readings[-1].gamma.T
        return term

    def _feed(self, offset: Array) -> None:
        self.meter.step((self.saddle + offset)[None], self.objective.smoothness * offset[None])

    def _feed_and_forget(self, offset: Array) -> None:
        self._feed(offset)
        if self.meter.count % CHUNK == 0:
            self.meter.read()


def _spectral_norm(matrix: Array) -> float:
    diagonal = np.diagonal(matrix)
    if np.count_nonzero(matrix) == np.count_nonzero(diagonal):  # then it needs no decomposition
        return float(np.abs(diagonal).max())
    return float(np.linalg.norm(matrix, 2))
