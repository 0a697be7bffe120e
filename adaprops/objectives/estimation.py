"""Verifies the saddles of a user's function, and estimates its length scale and smoothness."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.objectives.landscape import ZERO_CURVATURE_RATIO
from adaprops.objectives.minimum import find_local_minimum
from adaprops.objectives.validation import MAX_DIM

if TYPE_CHECKING:
    from adaprops.objectives.derivatives import Derivatives

SADDLE_START_RADIUS = 1.5  # the maximum distance of a far start from a saddle, in length scales
GIVEN_START_RADIUS = 0.25  # the same from a given `start`, if there are no saddles
# The maximum distance of a given saddle from the exact one, in length scales.
_SADDLE_TOLERANCE = 1e-6
_ROUNDING_TOLERANCE = 0.0051  # just above the relative error of rounding to 3 significant figures
_SMOOTHNESS_MARGIN = 1.25  # the sampled points may miss the largest curvature
_PROBE_DISTANCES = 2.0 ** np.arange(-29.5, 40)  # halfway between powers of two
_REPEAT_TOLERANCE = 1e-12  # relative; a multithreaded sum may round differently in each call
_MIN_RELATIVE_PROBE = 1e-9  # of the saddle's magnitude; rounding dominates a shorter probe
_MIN_RELATIVE_DESCENT = 1e-6  # of the start's norm; a start that moves less is at a minimum
_NULL_SPACE_CUTOFF = 1e-5  # relative; a smaller curvature is along an orbit of saddles
_POWER_ITERATIONS = 12  # a rough estimate suffices, given `_SMOOTHNESS_MARGIN`


def require_deterministic(f: Derivatives, point: Array) -> None:
    """Raise UsageError if repeated calls of `f` or its gradient differ.

    Points away from `point` are tested too, since all minibatches may agree at a saddle.
    """
    distances = np.array([0.0, 1e-6, 1e-3, 0.1, 1.0, 10.0])[:, None]
    for x in point + distances * np.random.default_rng(0).normal(size=(len(distances), len(point))):
        first, *later = (np.append(f.grad(x), f.value(x)) for _ in range(8))
        absolute_tolerance = _REPEAT_TOLERANCE * np.abs(first[:-1]).max()
        if not np.allclose(later, first, _REPEAT_TOLERANCE, absolute_tolerance, equal_nan=True):
            raise UsageError(
                "f gave different results at one point, as a minibatch loss or dropout does. The "
                "checks need exact gradients: fix the batch, or sum over all the data"
            )


def require_saddle(f: Derivatives, point: Array, length: float | None = None) -> None:
    """Raise UsageError unless `point` is a strict saddle. The gradient test needs `length`."""
    gradient_norm, curvatures = np.linalg.norm(f.grad(point)), np.linalg.eigvalsh(f.hessian(point))
    if not curvatures[0] < -ZERO_CURVATURE_RATIO * np.abs(curvatures).max():
        reason = "no eigenvalue is negative"
    elif length is not None and not gradient_norm <= _SADDLE_TOLERANCE * length * -curvatures[0]:
        reason = "the gradient is not 0"
    else:
        return
    raise UsageError(
        f"{_format_vector(point)} is no strict saddle of f, as {reason}: the gradient norm is "
        f"{gradient_norm:.4g}, and the Hessian's eigenvalues are {_format_vector(curvatures)}. "
        "Give a saddle to at least 3 figures, or make one with plant_saddle"
    )


def is_rounding_of(point: Array, saddle: Array, length: float) -> bool:
    """Return True if `point` equals `saddle` to 3 figures, at the length scale `length`."""
    return bool((np.abs(point - saddle) <= _ROUNDING_TOLERANCE * (np.abs(point) + length)).all())


def refine_saddle(f: Derivatives, point: Array) -> Array:
    """Return the saddle that `point` gives to 3 figures, or `point` if there is none."""
    saddle = point
    with suppress(np.linalg.LinAlgError, UsageError):
        # Near an orbit of saddles, the small curvature along it must be excluded from the inverse.
        for cutoff in (1e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-5, 1e-5):
            inverse = np.linalg.pinv(f.hessian(saddle), cutoff, hermitian=True)
            saddle = saddle - inverse @ f.grad(saddle)
        require_saddle(f, saddle)
        length = measure_length(f, saddle)
        gradient_norm = np.linalg.norm(f.grad(point))
        min_curvature = np.linalg.eigvalsh(f.hessian(point))[0]
        is_inexact = gradient_norm > _SADDLE_TOLERANCE * length * -min_curvature
        if is_inexact and is_rounding_of(point, saddle, length):
            return saddle
    return point


def polish_saddle(f: Derivatives, point: Array) -> Array:
    """Return the saddle that Newton's method reaches from `point`, which must be very close."""
    inverse = np.linalg.pinv(f.hessian(point), _NULL_SPACE_CUTOFF, hermitian=True)
    for _ in range(3):
        point = point - inverse @ f.grad(point)
    return point


def measure_length(f: Derivatives, saddle: Array) -> float:
    """Return the shortest distance along an unstable direction at which `f` flattens.

    There the slope is under a quarter of the quadratic model's. The result is rounded down to a
    power of two, so that scaling by it is exact.
    """
    curvatures, directions = np.linalg.eigh(f.hessian(saddle))
    unstable = np.flatnonzero(curvatures < -ZERO_CURVATURE_RATIO * np.abs(curvatures).max())
    distances = _PROBE_DISTANCES[_MIN_RELATIVE_PROBE * np.abs(saddle).max() <= _PROBE_DISTANCES]
    lengths = []
    for i in {*unstable[:4], unstable[-1]}:
        for direction in directions[:, i], -directions[:, i]:
            slopes = (f.grad(saddle + distances[:, None] * direction) - f.grad(saddle)) @ direction
            flattened = slopes > distances * curvatures[i] / 4
            if not flattened.any():
                require_saddle(f, saddle, 1.0)
                raise UsageError(
                    f"f keeps falling from {_format_vector(saddle)} along "
                    f"{_format_vector(direction)}, but the theory needs it bounded below and "
                    "finite: add a term such as 0.1 * sum(x**4)"
                )
            lengths.append(distances[flattened.argmax()])
    return float(2 ** np.floor(np.log2(min(lengths))))


def measure_distance_to_minimum(f: Derivatives, start: Array) -> float:
    """Return the distance from `start` to its local minimum, rounded down to a power of two."""
    norm = float(np.linalg.norm(start))
    distance = np.linalg.norm(find_local_minimum(f, start, 0.01 * (norm or 1)) - start)
    if not distance < _PROBE_DISTANCES[-1]:
        raise UsageError(
            f"f keeps falling from {_format_vector(start)}, but it must be bounded below"
        )
    if not distance > _MIN_RELATIVE_DESCENT * norm:
        raise UsageError(
            f"f does not fall from {_format_vector(start)}: give a start further uphill"
        )
    return float(2 ** np.floor(np.log2(distance)))


def measure_scale(f: Derivatives, saddles: Array, length: float) -> float:
    """Return the median gradient norm at distance `length` from `saddles`, as a power of two."""
    norms = np.linalg.norm(f.grad(_sample_around(saddles, length)), axis=1)
    return float(2 ** np.round(np.log2(_require_finite_positive(np.median(norms)))))


def estimate_smoothness(f: Derivatives, saddles: Array, length: float) -> float:
    """Return the largest curvature found where runs start and descend, times a safety margin."""
    radius = SADDLE_START_RADIUS * length
    points = np.vstack([_sample_around(saddles, radius), saddles])
    if saddles.shape[1] <= MAX_DIM:
        extremes = radius * np.linalg.eigh(f.hessian(saddles[0]))[1].T[[0, -1]]
        points = np.vstack([points, saddles[0] + extremes, saddles[0] - extremes])
    step = f.difference_step * length
    largest = _estimate_max_curvature(f, points, step)
    learning_rates = np.full((len(points), 1), 1 / largest)
    for steps in (4, 12, 48):
        for _ in range(steps):
            updated = points - learning_rates * f.grad(points)
            has_decreased = (f.value(updated) <= f.value(points))[:, None]
            points = np.where(has_decreased, updated, points)
            learning_rates = learning_rates * np.where(has_decreased, 1.2, 0.3)
        largest = max(largest, _estimate_max_curvature(f, points, step))
    return _SMOOTHNESS_MARGIN * largest


def _sample_around(saddles: Array, radius: float) -> Array:
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((max(16, len(saddles)), saddles.shape[1]))
    directions *= radius / np.linalg.norm(directions, axis=1, keepdims=True)
    return np.resize(saddles, directions.shape) + directions


def _estimate_max_curvature(f: Derivatives, points: Array, step: float) -> float:
    """Run power iteration at all `points`, on gradient differences over the distance `step`."""
    gradients = f.grad(points)
    directions: Array = np.random.default_rng(0).standard_normal(points.shape)
    for _ in range(_POWER_ITERATIONS):
        norms = np.linalg.norm(directions, axis=1, keepdims=True)
        probes = points + directions * (step / np.where(norms, norms, 1))
        directions = (f.grad(probes) - gradients) / step
    return _require_finite_positive(np.linalg.norm(directions, axis=1).max())


def _require_finite_positive(norm: float | np.floating) -> float:
    if not 0 < norm < np.inf:
        raise UsageError(
            "f's gradient is not finite, or all 0, a length or so from its saddles: f must be "
            "smooth everywhere and bounded below. If you gave length=, give a smaller one"
        )
    return float(norm)


def _format_vector(values: Array) -> str:
    elements = [f"{value + 0.0:.4g}" for value in values]
    shown = elements if len(elements) <= 12 else [*elements[:8], "...", *elements[-3:]]
    return f"({', '.join(shown)})"
