"""Recognising one of the paper's three AdaGrads from its steps alone."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError, UsageError
from adaprops.base.protocol import Array
from adaprops.measure.gamma.readings import rounding_error
from adaprops.measure.run import responses
from adaprops.objectives import Problem
from adaprops.objectives.validation import MAX_DIM
from adaprops.optimizers import AdaDiag, AdaFull, AdaNorm
from adaprops.optimizers.base import AdaGrad

_FAINT, _HUGE = 1e-15, 1e15  # their squares are ordinary float32 numbers
_SAME = 1e-5  # a relative misfit, beyond rounding, that still counts; it is carried as error


@dataclass(frozen=True)
class Recursion:
    """Γ_t = lr·G_t^−½, with G_t as in `kind`."""

    kind: str
    lr: float
    delta0: float
    error: float  # relative

    def floor(self, descent: Array) -> Array:
        """The least λ_min(Γ_t) once f has fallen by `descent`, if Γ ≼ I/L all the while."""
        return self.lr / (self.delta0 + 2 * descent / self.lr)


@np.errstate(all="ignore")
def recursion_of(
    subject: OptimizerSpec, problem: Problem, steps: int, eps: float
) -> Recursion | None:
    """The recursion that the optimizer follows for this many steps on random gradients."""
    objective = problem.objective
    origin, axis = np.zeros(objective.dim), np.eye(1, objective.dim)[0]

    def moves(gradients: Array) -> Array:
        return -responses(subject, objective, origin, gradients, problem.seed).astype(float)

    gradients = objective.scale * np.random.default_rng(0).normal(size=(steps, objective.dim))
    try:
        # Along one axis all three agree: huge gradients move x by lr and then lr/√2.
        lr, second = moves(_HUGE * np.array([axis, axis]))[:, 0].tolist()
        if not np.isclose(second * np.sqrt(2), lr, rtol=_SAME, atol=0):
            return None
        found = moves(gradients)
        # A faint gradient shows δ0 best, but a fault on small gradients would hide an AdaGrad.
        sizes = np.array([_FAINT, objective.scale])
        first = np.array([moves(size * axis[None])[0, 0] for size in sizes])
    except OptimizerError:
        return None
    rounding = float(rounding_error(np.array(steps), eps, objective.dim))
    # A first step is lr·g/√(δ0² + g²). Rounding δ0 up can only lower the floor.
    for delta0 in (sizes * np.sqrt((lr / first) ** 2 - 1 + 16 * eps)).tolist():
        for kind in (AdaNorm, AdaDiag, *([AdaFull] if objective.dim <= MAX_DIM else [])):
            with suppress(UsageError):  # no AdaGrad has such constants
                misfit = _misfit(kind(delta0, lr), gradients, found, _SAME + rounding)
                if misfit is not None:
                    return Recursion(kind.__name__, lr, delta0, 4 * misfit + rounding)
    return None


def _misfit(reference: AdaGrad, gradients: Array, moves: Array, limit: float) -> float | None:
    """The largest relative gap between the moves and the reference's, if it is within the limit."""
    worst = 0.0
    for grad, move in zip(gradients, moves, strict=True):
        expected = -reference.step(np.zeros_like(grad), grad)
        gap = float(np.linalg.norm(move - expected) / np.linalg.norm(expected))
        if not gap <= limit:
            return None
        worst = max(worst, gap)
    return worst
