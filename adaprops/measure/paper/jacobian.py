"""The step map φ_t: x ↦ the next x, with the history held fixed. It is tried on discarded copies.

Γ_t depends on the current gradient, so φ_t is differenced whole and never built from Γ_t.
"""

import numpy as np

from adaprops.base.protocol import Array
from adaprops.measure.gamma.meter import Meter


def step_map(meter: Meter, x: Array) -> Array:
    """φ_t at one point for each run."""
    return meter.run.trial(x, meter.objective.grad(x)).astype(float)


def slope(meter: Meter, x: Array, shift: Array) -> Array:
    """Dφ_t·shift for each run, by a central difference."""
    return (step_map(meter, x + shift) - step_map(meter, x - shift)) / 2


def jacobian(meter: Meter, x: Array, width: float) -> Array:
    """Dφ_t for each run, of shape (n, d, d)."""
    columns = [slope(meter, x, width * axis) for axis in np.eye(x.shape[-1])]
    matrices: Array = np.stack(columns, axis=-1) / width
    return matrices


def step_rounding(x: Array, eps: float) -> Array:
    """How far rounding may move the result of a short step from x."""
    size: Array = 8 * eps * np.linalg.norm(x, axis=-1)
    return size
