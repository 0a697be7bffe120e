"""Seeing where an optimizer evaluates the objective for itself."""

from dataclasses import dataclass, field, fields

import numpy as np

from adaprops.base.protocol import Array
from adaprops.measure.rounding import row_size
from adaprops.objectives import Objective


@dataclass(frozen=True, eq=False, repr=False)
class WatchedObjective(Objective):
    """Every copy of the optimizer shares it, so it sees what they do too."""

    points: list[Array] = field(default_factory=list)  # at which it was evaluated
    slopes: list[Array] = field(default_factory=list)  # those at which its gradient was

    def to_landscape(self, x: Array) -> Array:
        self.points.append(np.array(x).reshape(-1, self.dim))
        return super().to_landscape(x)

    def grad(self, x: Array) -> Array:
        self.slopes.append(x)
        return super().grad(x)

    def searched(self, x: Array, moved: Array, eps: float) -> bool:
        """Whether it has since given a gradient, or anything away from the ends of this step."""
        points = np.vstack(self.points)[:, None]
        ends, slopes = np.vstack([x, moved]), bool(self.slopes)
        self.points.clear()
        self.slopes.clear()
        away = row_size(points - ends) > 2 * eps * row_size(ends)
        return slopes or bool(away.all(axis=1).any())


def watched(objective: Objective) -> WatchedObjective:
    return WatchedObjective(*(getattr(objective, part.name) for part in fields(Objective)))
