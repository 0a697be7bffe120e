"""How much Γ still moves, over doubling windows of a run."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from adaprops.base.protocol import Array
from adaprops.measure.gamma.readings import Readings
from adaprops.measure.gamma.spectrum import eigenvalues, spread
from adaprops.measure.rounding import Mask

_BLURRED = 1e-2  # a relative error in Γ at which it decides nothing


@dataclass(frozen=True)
class Span:
    """Some positive numbers that together pin Γ down, over a stretch of steps. Each is (n, k)."""

    first: Array
    last: Array
    surely_above: Array  # the highest that each certainly reached, given its error
    surely_below: Array  # the lowest
    blur: Array  # the smallest relative error
    energy: Array  # (n, d): Σg² over the stretch

    def __add__(self, later: Span) -> Span:
        return Span(
            self.first,
            later.last,
            np.fmax(self.surely_above, later.surely_above),
            np.fmin(self.surely_below, later.surely_below),
            np.fmin(self.blur, later.blur),
            self.energy + later.energy,
        )

    @property
    def vanished(self) -> Mask:
        return ~(self.surely_below > 0)

    @property
    def range(self) -> Array:
        """The range of the logarithm, beyond what error explains."""
        ratio = np.where(self.vanished, np.inf, self.surely_above / self.surely_below)
        size: Array = np.log(np.fmax(ratio, 1.0))  # what is out of sight is not seen to move
        return size

    @property
    def drift(self) -> Array:
        """The net change of the logarithm."""
        change: Array = np.log(self.last / self.first)
        return change


class Settling:
    """Keeps four spans for each doubling of the run."""

    def __init__(self) -> None:
        self._spans: dict[int, Span] = {}
        self._full = False
        self._carried: tuple[Array, Array] | None = None

    def add(self, readings: Readings, energy: Array, end: int) -> None:
        """Take in the readings and the Σg² since the last call, up to step `end`."""
        if len(readings.steps):
            self._full = readings.full
            values, errors = _gauges(readings, energy.shape[-1])
            if self._carried is not None and self._carried[0].shape[1:] == values.shape[1:]:
                # Each span starts from the reading before it, so that no jump falls between two.
                values = np.concatenate([self._carried[0], values])
                errors = np.concatenate([self._carried[1], errors])
            elif self._carried is not None:
                self._spans.clear()  # Γ has changed form, and only the new form has a limit
            self._carried = values[-1:].copy(), errors[-1:].copy()
        else:
            assert self._carried is not None
            values, errors = self._carried[0], np.full_like(self._carried[1], np.inf)
        blur = np.where(errors == 0, 0.0, errors / np.abs(values)).min(axis=0)
        above, below = (values - errors).max(axis=0), (values + errors).min(axis=0)
        # Copies, since a view would keep every reading alive.
        span = Span(values[0].copy(), values[-1].copy(), above, below, blur, energy)
        width = max((1 << (end - 1).bit_length()) // 8, 1)
        key = -(-end // width) * width
        self._spans[key] = self._spans[key] + span if key in self._spans else span

    def between(self, start: int, end: int) -> Span:
        spans = [span for key, span in self._spans.items() if start < key <= end]
        return reduce(Span.__add__, spans or list(self._spans.values())[:1])

    def blurred(self, horizon: int) -> bool:
        """Whether some part of Γ that was once in sight is too uncertain by the end."""
        ever, lately = (
            self.between(start, horizon).blur <= _BLURRED for start in (0, horizon // 2)
        )
        return bool((ever & ~lately).any() or not self.in_sight(horizon // 2, horizon))

    def in_sight(self, start: int, end: int) -> bool:
        clear = self.between(start, end).blur <= _BLURRED
        # A matrix is known only as well as its least certain direction.
        return bool(clear.all() if self._full else clear.any(axis=-1).all())


def _gauges(readings: Readings, dim: int) -> tuple[Array, Array]:
    """A diagonal's entries; or a matrix's eigenvalues, then its size along fixed directions."""
    gamma, error = readings.gamma, readings.error
    if not readings.full:
        shape = (*gamma.shape[:2], dim)
        return np.broadcast_to(gamma, shape), np.broadcast_to(error, shape)
    # Two neighbouring steps are enough to catch a swing of period two.
    taken = np.unique(np.r_[0 : len(gamma) : 23, -2 % len(gamma), len(gamma) - 1])
    values = eigenvalues(gamma[taken], readings.eps)
    ratios = spread(values)
    # The error is that of the largest eigenvalue. Smaller ones come from larger ones of G.
    share = (ratios / np.maximum(ratios.max(axis=-1, keepdims=True), 1.0)) ** 2
    relative = readings.floor[taken][..., None] + error[taken][..., None] * share
    spectrum, spectrum_error = np.zeros(gamma.shape[:3]), np.full(gamma.shape[:3], np.inf)
    spectrum[taken], spectrum[0] = values, values[0]
    rounding = 4 * dim * readings.eps * np.abs(values).max(axis=-1, keepdims=True)
    spectrum_error[taken] = np.where(values == 0, 0.0, relative * np.abs(values) + rounding)
    # Eigenvectors can turn while the eigenvalues stand still.
    directions = np.cos(np.outer(np.arange(1, dim + 1), np.arange(1, dim + 1) ** 1.5))
    directions /= np.linalg.norm(directions, axis=0)
    sizes = ((gamma @ directions) * directions).sum(axis=-2)
    return (
        np.concatenate([spectrum, sizes], axis=-1),
        np.concatenate([spectrum_error, error[..., None] * np.abs(sizes)], axis=-1),
    )
