"""The simplest objective, for measurements that need no saddle."""

import numpy as np

from adaprops.base.protocol import Array
from adaprops.base.shapes import Layout, count_elements
from adaprops.objectives.objective import Objective
from adaprops.objectives.wells import Wells


def bowl(
    layout: Layout, scale: float = 1.0, length: float = 1.0, offset: Array | float = 0.0
) -> Objective:
    """Return an isotropic quadratic objective.

    Args:
        layout: The dimension, or the shapes of the parameters.
        scale: The gradient norm at distance `length` from the minimum, above 0.
        length: The length scale, in units of x, above 0.
        offset: The position of the minimum, in units of `length`.
    """
    dim, shapes = count_elements(layout), None if isinstance(layout, int) else layout
    landscape = Wells(curvatures=[1.0] * dim, depths=[0.0] * dim)
    return Objective(landscape, None, np.full(dim, offset), scale, length, shapes)
