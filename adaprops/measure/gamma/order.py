"""Looking for the first step at which Γ leaves the Löwner order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adaprops.base.protocol import Array
from adaprops.cases import show
from adaprops.measure.gamma.readings import Readings
from adaprops.measure.gamma.spectrum import symmetric_part


@dataclass(frozen=True)
class Breach:
    step: int
    row: int
    since: int  # the step whose Γ it exceeds
    message: str
    size: float = 1.0  # relative to Γ, where a matrix's rounding might have caused it
    what: str = "rises"  # or it is "negative", or "asymmetric"
    direction: Array | None = None  # in which a matrix grew
    factor: float = 1.0  # by which it grew
    lowest: Array | float = np.inf  # each entry's lowest Γ before; a matrix's along `direction`


class DiagonalOrder:
    """Holds each entry against the lowest so far, so that no rise is too slow to show."""

    def __init__(self) -> None:
        self._kept: Array | None = None  # (3, 1, n, k): the lowest Γ, its error and its step

    def breach(self, readings: Readings) -> Breach | None:
        steps = readings.steps[:, None, None]
        table = np.array(np.broadcast_arrays(readings.gamma, readings.error, steps))
        kept = table[:, :1] if self._kept is None else self._kept
        width = max(table.shape[-1], kept.shape[-1])
        table = np.concatenate(
            [np.broadcast_to(t, (*t.shape[:3], width)) for t in (kept, table)], 1
        )
        gamma, error, _ = table
        ceiling = gamma + error
        lowest = np.fmin.accumulate(ceiling, axis=0)
        best = np.nan_to_num(ceiling, nan=np.inf, posinf=np.inf).argmin(axis=0)
        self._kept = np.take_along_axis(table, best[None, None], axis=1)
        wrong = ~(ceiling[1:] >= 0) | (gamma[1:] - error[1:] > lowest[:-1])
        if not wrong.any():
            return None
        i, row, entry = np.argwhere(wrong)[0].tolist()
        step, now = int(readings.steps[i]), gamma[i + 1, row, entry]
        along = "" if width == 1 else f", along {_axis(entry, width)}"
        if not ceiling[i + 1, row, entry] >= 0:
            return Breach(step, int(row), step, _negative(step, along, now), what="negative")
        before, doubt, since = table[:, np.nanargmin(ceiling[: i + 1, row, entry]), row, entry]
        bound = doubt + error[i + 1, row, entry]
        message = _grew(step, int(since), along, before, now, bound)
        factor = float(now / before) if before > doubt else np.inf
        return Breach(step, int(row), int(since), message, factor=factor, lowest=lowest[i, row])


class MatrixOrder:
    """Holds each Γ against the one before, and now and then against much earlier ones."""

    def __init__(self) -> None:
        self._last: tuple[int, Array, Array] | None = None
        self._anchors: list[tuple[int, Array, Array]] = []
        self._anchored = 0  # the last step that was held against them

    def breach(self, readings: Readings) -> Breach | None:
        steps, gamma, error = readings.steps, readings.gamma, readings.error
        last = self._last or (int(steps[0]), gamma[0], error[0])
        # Copies, since a view would keep every reading alive.
        self._last = final = (int(steps[-1]), gamma[-1].copy(), error[-1].copy())
        earlier = (
            np.append(last[0], steps[:-1]),
            np.concatenate([last[1][None], gamma[:-1]]),
            np.concatenate([last[2][None], error[:-1]]),
        )
        found = [_malformed(readings), _rise(earlier, (steps, gamma, error), readings.eps)]
        if self._anchors and final[0] - self._anchored >= min(self._anchored, 64):
            self._anchored = final[0]
            anchors = tuple(np.array(part) for part in zip(*self._anchors, strict=True))
            latest = tuple(np.array([part] * len(self._anchors)) for part in final)
            found.append(_rise(anchors, latest, readings.eps))
        if not self._anchors or final[0] >= 1.25 * self._anchors[-1][0]:
            self._anchors.append(final)
        return min(filter(None, found), key=lambda breach: breach.step, default=None)


def _malformed(readings: Readings) -> Breach | None:
    gamma = readings.gamma
    size = np.abs(gamma).max(axis=(-2, -1))
    skew = np.abs(gamma - gamma.swapaxes(-1, -2)).max(axis=(-2, -1))
    lopsided = ~(skew <= 2 * readings.error * size)
    if lopsided.any():
        i, row = np.argwhere(lopsided)[0].tolist()
        step = int(readings.steps[i])
        message = f"Γ is not symmetric at step {step}: it is {skew[i, row]:.2g} from its transpose"
        message = message if np.isfinite(size[i, row]) else f"Γ is not finite at step {step}"
        return Breach(
            step, int(row), step, message, float(skew[i, row] / size[i, row]), "asymmetric"
        )
    if found := _indefinite(gamma + _rounding(gamma, readings.eps)):
        i, row, direction = found
        step, value = int(readings.steps[i]), direction @ gamma[i, row] @ direction
        return Breach(
            step, row, step, _negative(step, f", along {_unit(direction)}", value), what="negative"
        )
    return None


def _rise(earlier: tuple[Any, ...], later: tuple[Any, ...], eps: float) -> Breach | None:
    (since, old, old_error), (steps, new, new_error) = earlier, later
    slack = (old_error + new_error)[..., None, None] * old + _rounding(old, eps)
    if not (found := _indefinite(old - new + slack)):
        return None
    i, row, direction = found
    before, now, bound = (direction @ part[i, row] @ direction for part in (old, new, slack))
    along = f", along {_unit(direction)}"
    step, since_step = int(steps[i]), int(since[i])
    message = _grew(step, since_step, along, before, now, bound)
    factor = float(now / before) if before > 0 else np.inf
    return Breach(
        step, row, since_step, message, factor - 1, "rises", direction, factor, before + bound
    )


def _rounding(gamma: Array, eps: float) -> Array:
    dim = gamma.shape[-1]
    size = np.abs(gamma).max(axis=(-2, -1), keepdims=True)
    shift: Array = (16 * dim * eps * size + 1e-300) * np.eye(dim)
    return shift


def _indefinite(matrices: Array) -> tuple[int, int, Array] | None:
    """The first of these (m, n) matrices with a negative eigenvalue, and its eigenvector."""
    matrices = symmetric_part(matrices)
    try:
        np.linalg.cholesky(matrices)  # much quicker than the eigenvalues, and nearly always enough
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        for i, row in np.argwhere(values[..., 0] < 0)[:1]:
            return int(i), int(row), vectors[i, row, :, 0]
    return None


def _grew(step: int, since: int, along: str, before: float, now: float, bound: float) -> str:
    when = f"at step {step}" if since == step - 1 else f"from step {since} to step {step}"
    change = f"{show(before)} -> {show(now)}"
    if f"{before:.4g}" == f"{now:.4g}":
        change = f"{before:.4g} rose by {now - before:.2g}"
    return f"Γ grew {when}{along}: {change} (rounding bound {bound:.1g})"


def _negative(step: int, along: str, value: float) -> str:
    return f"Γ is not positive semidefinite at step {step}{along}: it is {value:.4g}"


def _axis(entry: int, dim: int) -> str:
    return show(np.eye(dim)[entry]) if dim <= 4 else f"coordinate {entry}"


def _unit(direction: Array) -> str:
    largest = int(np.abs(direction).argmax())
    if len(direction) > 8:  # too long to print
        return f"a direction with {abs(direction[largest]):.2f} of coordinate {largest}"
    return show(np.round(direction * np.sign(direction[largest]), 3))
