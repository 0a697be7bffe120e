"""Γ_t at every step of a given history of gradients."""

from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import Undefined
from adaprops.base.protocol import Array
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.meters import by_first_meter
from adaprops.measure.gamma.readings import Mismatch, Readings
from adaprops.measure.run import Run, given
from adaprops.objectives import Problem


class Preconditioners(np.ndarray[Any, np.dtype[np.float64]]):
    """Γ_t at each step: (T,) for scalars, (T, d) for diagonals, (T, d, d) for matrices."""

    error: Array  # of the same shape, a bound on each entry's error
    how: str  # declared, or measured and by which probe
    linear: bool  # whether each step was exactly −Γ_t·grad

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # The error bound says nothing about a result computed from these.
        return array[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]


def read_along(
    subject: OptimizerSpec, problem: Problem, gradients: Array, *, measure: bool = False
) -> Preconditioners:
    """Γ_t at every step, from the problem's one start, by the first meter that fits."""

    def read(kind: type[Meter]) -> tuple[Meter, Readings]:
        meter = kind(subject, problem)
        meter.extra_probes.update(range(1, len(gradients) + 1))
        Run(meter.step, problem.starts, given(gradients[:, None])).take(len(gradients))
        return meter, meter.read()

    try:
        meter, readings = by_first_meter(subject, problem, read, measure=measure)
    except Mismatch as mismatch:
        raise Undefined(f"Γ could not be identified: {mismatch}") from None
    gamma, error = readings.gamma[:, 0], readings.error[:, 0]
    if readings.full:
        norms = np.linalg.norm(gamma, 2, axis=(1, 2))
        error = np.broadcast_to((error * norms)[:, None, None], gamma.shape)
    elif gamma.shape[1] < problem.objective.dim:
        gamma, error = gamma[:, 0], error[:, 0]
    result = gamma.view(Preconditioners)
    result.error, result.how, result.linear = error, meter.how, meter.linear
    return result
