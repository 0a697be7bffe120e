"""An objective with its starting points."""

from dataclasses import dataclass, replace

from adaprops.base.formatting import format_count
from adaprops.base.protocol import Array
from adaprops.objectives.objective import Objective


@dataclass(frozen=True, eq=False)
class Problem:
    objective: Objective
    starts: Array  # (n, d)
    seed: int = 0  # for the optimizer's own randomness, and for any search on this problem

    def rescaled(self, *, scale: float | None = None, length: float | None = None) -> Problem:
        """Return this problem with another gradient scale or length scale. None keeps the old."""
        old = self.objective
        new = replace(old, scale=scale or old.scale, length=length or old.length)
        return Problem(new, self.starts * (new.length / old.length), self.seed)

    def starting_at(self, starts: Array) -> Problem:
        return Problem(self.objective, starts.reshape(-1, self.objective.dim), self.seed)

    def __repr__(self) -> str:
        starts = format_count(len(self.starts), "start")
        return f"<Problem: {self.objective.describe()}, {starts}>"
