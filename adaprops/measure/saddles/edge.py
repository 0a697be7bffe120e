"""Edge search: narrowing a segment whose ends run to different wells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adaprops.base.protocol import Array
from adaprops.objectives import Objective

_CLOSE = 0.05  # of the first edge's width
_FIRST_DOUBT = 0.02  # a guess's error, as a share of the edge, until one has been tried


@dataclass(frozen=True)
class Edge:
    """Two starts with the stable manifold between them."""

    low: Array
    high: Array

    @property
    def width(self) -> float:
        return float(np.linalg.norm(self.high - self.low))


def segment_across(objective: Objective, saddle: Array, rng: np.random.Generator) -> Edge:
    """A segment along the steepest unstable direction, off to a random stable side."""
    unstable = objective.unstable_directions(saddle)
    aside = rng.normal(size=objective.dim)
    aside -= unstable.T @ (unstable @ aside)
    if len(unstable) < objective.dim:
        aside *= rng.uniform(0.8, 1.0) / np.linalg.norm(aside)
    middle, half = saddle + objective.length * aside, 1.5 * objective.length * unstable[0]
    return Edge(middle - half, middle + half)


def narrow(
    edge: Edge,
    saddle: Array,
    trails_of: Callable[[Array], Array],
    *,
    width: float,
    cuts: int,
    rng: np.random.Generator,
) -> Edge | None:
    """Narrow the edge to `width`, or return None if all of it runs to one side of the saddle.

    `trails_of` runs a batch of starts, and may raise to end the search. It gives their positions at
    even intervals, of shape (m, n, d).
    """
    across = (edge.high - edge.low) / edge.width**2

    def runs(starts: Array) -> list[Array]:
        """How far each is across the saddle as it goes, in widths of the first edge."""
        return list(((np.vstack([starts[None], trails_of(starts)]) - saddle) @ across).T)

    ends: list[Array] = []
    guess, doubt = None, _FIRST_DOUBT
    while edge.width > width:
        # A cut on the manifold itself would never leave it.
        margin = max(doubt, 0.3 * width / edge.width) * rng.uniform(1, 1.5)
        shares = np.r_[0, _cuts(cuts, guess, margin, rng), 1]
        points = edge.low + shares[:, None] * (edge.high - edge.low)
        found = [ends[0], *runs(points[1:-1]), ends[1]] if ends else runs(points)
        changes = np.flatnonzero(np.diff([run[-1] > 0 for run in found]))
        if not changes.size:
            return None
        i = changes[0]
        edge, ends = Edge(points[i], points[i + 1]), found[i : i + 2]
        last, guess, kept = guess, _crossing(*ends), shares[i + 1] - shares[i]
        if last is not None:
            # A cut beside a wrong guess drops little, so the next one bisects.
            doubt = 2 * abs(shares[i] + (guess or 0.5) * kept - last) if kept < 0.75 else 1.0
    return edge


def _crossing(low: Array, high: Array) -> float | None:
    """The share of the edge at which the manifold lies, if close runs part linearly."""
    count = min(len(low), len(high))
    close = np.flatnonzero(np.maximum.accumulate(high[:count] - low[:count]) < _CLOSE)
    at = close[-1] if close.size else 0
    return float(low[at] / (low[at] - high[at])) if low[at] < 0 < high[at] else None


def _cuts(count: int, guess: float | None, margin: float, rng: np.random.Generator) -> Array:
    """One on each side of the guess, first that which could drop more, and the rest spread out."""
    aimed = []
    if guess is not None:
        inward = np.sign(0.5 - guess) or 1.0
        reach = max(abs(0.5 - guess), 1 / 4)
        aimed = [guess + inward * margin, guess - inward * margin][:count] if margin < reach else []
        aimed = [share for share in aimed if 0 < share < 1]
    rest = count - len(aimed)
    spread = (np.arange(1, rest + 1) + rng.uniform(-0.3, 0.3, rest)) / (rest + 1)
    return np.sort(np.r_[aimed, spread])
