"""Whether something converges, judged by what it adds in successive doublings of a run.

One doubling adds ½ of what the one before did for 1 + 1/t, 0.71 for 1 + t^−½, and as much or more
for any power of t. The amounts come earliest first, and may be arrays.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from adaprops.measure.rounding import Mask

SLOWING, PERSISTING = 0.85, 0.9


def settles(
    amounts: Sequence[Any], *, ratio: float = SLOWING, sudden: float = 0.0, floor: Any = -np.inf
) -> Mask:
    """Each is at most `ratio` of the one before; or the last is `sudden` of it, or is `floor`."""
    steadily = np.all([later <= ratio * earlier for earlier, later in pairwise(amounts)], axis=0)
    settled: Mask = steadily | (amounts[-1] <= sudden * amounts[-2]) | (amounts[-1] <= floor)
    return settled


def persists(amounts: Sequence[Any], *, ratio: float = PERSISTING) -> Mask:
    """Each is at least `ratio` of the one before. Between the two ratios, neither is known."""
    lasting: Mask = np.all([later >= ratio * early for early, later in pairwise(amounts)], axis=0)
    return lasting


def still_to_come(before: float, last: float) -> float:
    """What all later doublings add, if they go on shrinking as the last did."""
    return last**2 / (before - last)
