"""The conditions that assertions state. Scripts embed their source, so they use NumPy alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from adaprops.base.protocol import Array


def is_finite(value: Array) -> bool:
    return bool(np.isfinite(value).all())


def is_close(expected: Array, actual: Array, tolerance: float) -> bool:
    return bool(np.abs(actual - expected).max() <= tolerance)


def is_equal(expected: Any, actual: Any) -> bool:
    return bool(np.array_equal(expected, actual))


def is_different(first: Array, second: Array) -> bool:
    return not np.array_equal(first, second)


def is_same_state(before: Mapping[str, Array], after: Mapping[str, Array]) -> bool:
    return all(np.array_equal(before[name], after.get(name, before[name])) for name in before)


def keeps_gradients(gradients: Sequence[tuple[Array, Array]]) -> bool:
    return all(np.array_equal(given, now, equal_nan=True) for given, now in gradients)


def is_downhill(forward: Array, backward: Array, gradient: Array) -> bool:
    """Weight decay and noise cancel between the runs on `gradient` and on its negative."""
    return bool(np.vdot(gradient, backward - forward).real > 0)


def rescale_update(start: Array, expected: Array, actual: Array) -> Array:
    """Return `actual`, moved along its update until that is as long as the expected one."""
    length = np.linalg.norm(actual - start)
    return start + (actual - start) * (np.linalg.norm(expected - start) / length if length else 1)


def is_parallel(start: Array, expected: Array, actual: Array, tolerance: float) -> bool:
    return is_close(expected, rescale_update(start, expected, actual), tolerance)


def has_mirrored_support(
    forward: Array,
    backward: Array,
    flipped_forward: Array,
    flipped_backward: Array,
    rounding: float,
) -> bool:
    """No element responds clearly in one orientation, and not at all in the other."""
    responses = np.abs([forward - backward, (flipped_forward - flipped_backward)[::-1]])
    is_clear = responses.max(axis=0) > max(0.01 * responses.max(), 16 * rounding)
    return not (is_clear & (responses.min(axis=0) <= rounding)).any()


def has_other_response(
    forward: Array,
    backward: Array,
    changed_forward: Array,
    changed_backward: Array,
    tolerance: float,
) -> bool:
    """The response to the gradients, in which decay and noise cancel, depends on the change."""
    return not is_close(forward - backward, changed_forward - changed_backward, tolerance)


def is_inward(
    forward: Array, backward: Array, decayed_forward: Array, decayed_backward: Array
) -> bool:
    """What weight decay adds to the mean of both runs does not point away from 0."""
    mean, pull = forward + backward, decayed_forward + decayed_backward - forward - backward
    return bool(np.vdot(mean, pull).real <= np.linalg.norm(mean) * np.linalg.norm(pull) / 2)


def moves_every_block(forward: Array, backward: Array) -> bool:
    """No three adjacent elements fail to respond. Rounding may hide one, but never a stretch."""
    return bool((np.convolve((forward == backward).ravel(), np.ones(3), "same") < 3).all())


def is_moving_average(path: Array, value: Array, momentum: float, tolerance: float) -> bool:
    """The average may begin at the start or after the first step, as nothing says which."""
    averages = path[:2]
    for x in path[1:]:
        averages = momentum * averages + (1 - momentum) * x
    return any(is_close(average, value, tolerance) for average in averages)


def ignores_sign(forward: Array, backward: Array) -> bool:
    return bool(np.array_equal(forward, backward))
