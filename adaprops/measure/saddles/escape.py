"""How far a run is from the saddles, and whether it is on its way out."""

from enum import Enum, auto

import numpy as np

from adaprops.base.protocol import Array
from adaprops.measure.doublings import persists, still_to_come
from adaprops.measure.rounding import Mask
from adaprops.objectives import Objective

NEAR = 0.3  # lengths from a saddle; no minimum is closer than 1


class Fate(Enum):
    ESCAPED = auto()
    LEAVING = auto()  # still beside a saddle, and moving away at a rate that will get it out
    STUCK = auto()  # beside a saddle, and shrinking toward it, frozen or summably creeping


def saddle_distance(objective: Objective, x: Array) -> Array:
    """The distance to the nearest strict saddle, in lengths."""
    distance: Array = np.linalg.norm(x - objective.nearest_saddle(x), axis=-1) / objective.length
    return distance


def unstable_size(objective: Objective, beside: Array, offsets: Array) -> Array:
    """The offsets' size, in lengths, along the unstable directions of the saddle by `beside`."""
    directions = objective.unstable_directions(objective.nearest_saddle(beside))
    size: Array = np.linalg.norm(offsets @ directions.T, axis=-1) / objective.length
    return size


def unstable_distance(objective: Objective, path: Array) -> Array:
    return unstable_size(objective, path[-1], path - objective.nearest_saddle(path))


def growth_by_doubling(distances: Array) -> tuple[float, float]:
    """How far the log of a distance, sampled evenly over a run, rose in its last two doublings."""
    count = len(distances)
    peaks = [distances[count // 2 ** (k + 1) : count // 2**k].max() for k in (2, 1, 0)]
    before, last = np.diff(np.log(np.maximum(peaks, 1e-300)))
    return float(before), float(last)


def jitters(distances: Array) -> bool:
    """Whether it goes back and forth in its last doubling by far more than it gains or loses."""
    path = np.log(np.maximum(distances[len(distances) // 2 :], 1e-300))
    return bool(np.abs(np.diff(path)).sum() > 4 * abs(growth_by_doubling(distances)[1]) + 1e-9)


def grows(distances: Array, *, final: bool) -> bool:
    """Whether a distance, sampled evenly over a run, is on course to reach NEAR.

    Unless the answer is `final`, slowing down at the very end is enough for suspicion.
    """
    before, last = growth_by_doubling(distances)
    path = np.log(np.maximum(distances[len(distances) // 2 :], 1e-300))
    if last <= 1e-9:
        return False
    if jitters(distances):  # so only a clear rise counts
        return bool(last > 0.5)
    eighth = max(len(path) // 8, 1)
    if not final and (path[-1] - path[-1 - eighth]) / eighth < 0.4 * last / len(path):
        return False
    # After a drop in the rate, steady growth shows only within the last doubling. A rate of 1/t
    # gains 0.71 times as much in its second half as in its first.
    middle = path[len(path) // 2]
    if persists([before, last]) or path[-1] - middle >= 0.7 * (middle - path[0]) > 0:
        return True
    # Growth that was exponential and is now at a top speed has slowed, but will never stop.
    gains = np.diff(np.exp([path[0], middle, path[-1]]))
    if gains[0] > 0 and persists(list(gains)):
        return True
    return bool(path.max() + still_to_come(before, last) > np.log(NEAR))


def in_transit(objective: Objective, path: Array) -> bool:
    """Whether it goes downhill as fast as ever, so that it has yet to arrive anywhere."""
    values = objective.value(path[len(path) // 4 - 1 :])
    first, middle, last = values[[0, len(path) // 4, -1]]
    return bool((np.diff(values) < 0).all() and middle - last >= 1.8 * (first - middle))


def clear(objective: Objective, x: Array) -> Mask:
    """The rows away from every saddle, and below them all, so that descent cannot lead back."""
    below: Mask = objective.value(x) < objective.saddle_floor
    return below & (saddle_distance(objective, x) > NEAR) if below.any() else below


def fate_of(objective: Objective, path: Array, final: bool) -> Fate:
    distances = saddle_distance(objective, path[len(path) // 2 :])
    near = distances <= NEAR
    if not near[-2:].any():
        return Fate.ESCAPED
    if not near.all():
        # Passing by or hopping between wells is no trap, but arriving to stay may be one.
        return Fate.LEAVING if near[-len(near) // 4 :].all() else Fate.ESCAPED
    return Fate.LEAVING if grows(unstable_distance(objective, path), final=final) else Fate.STUCK
