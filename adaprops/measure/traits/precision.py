"""The precision in which an optimizer computes, where no dtype gives it away."""

import numpy as np

from adaprops.backends import OptimizerSpec, cache_per_spec
from adaprops.base.errors import OptimizerError
from adaprops.base.shapes import Layout, count_elements
from adaprops.measure.rounding import FINEST, SINGLE
from adaprops.measure.run import responses
from adaprops.objectives import bowl


@cache_per_spec
def working_eps(subject: OptimizerSpec, layout: Layout, scale: float) -> float:
    """float32's epsilon if the optimizer rounds to it on the way, and otherwise float64's."""
    try:
        roughness = _roughness(subject, layout, scale)
    except OptimizerError:
        return FINEST
    # Anything rougher is no rounding but a jump or noise, and excuses nothing.
    return SINGLE if 1e-3 * SINGLE < roughness < 100 * SINGLE else FINEST


def _roughness(subject: OptimizerSpec, layout: Layout, scale: float) -> float:
    """The second difference of the last steps, when the gradients change by a millionth.

    It is about 1e-12 for smooth arithmetic in float64.
    """
    dim = count_elements(layout)
    rng, objective, origin = np.random.default_rng(0), bowl(layout, scale), np.zeros(dim)
    gradients = scale * rng.normal(size=(2 * min(dim, 64) + 8, dim))
    nudge = 1e-6 * rng.normal(size=gradients.shape)
    low, middle, high = (
        responses(subject, objective, origin, gradients * (1 + side * nudge))[-4:].astype(float)
        for side in (-1, 0, 1)
    )
    return float(np.abs(low - 2 * middle + high).max() / np.abs(middle).max())
