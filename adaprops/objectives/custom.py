"""Objectives from a user's function."""

from collections.abc import Callable, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.base.shapes import Shapes
from adaprops.objectives import estimation
from adaprops.objectives.function import Function
from adaprops.objectives.objective import Objective
from adaprops.objectives.source import Source
from adaprops.objectives.validation import flatten_point, validate_array, validate_number


def from_function(
    f: Callable[..., Any],
    saddles: ArrayLike | Sequence[Sequence[ArrayLike]] = (),
    *,
    start: ArrayLike | Sequence[ArrayLike] | None = None,
    grad: Callable[..., Any] | None = None,
    length: float | None = None,
    smoothness: float | None = None,
    infimum: float | None = None,
) -> Objective:
    """Return an objective whose value is `f`. Give either `saddles` or `start`.

    Args:
        f: Maps a point, which is a vector or a list of arrays, to a scalar. It must be
            deterministic, and written in autograd.numpy unless `grad` is given.
        saddles: Strict saddles of `f`, to at least 3 significant figures. Each is verified.
        start: The point around which runs start, if there are no saddles.
        grad: Maps a point to the gradient of `f`, in the form of the point.
        length: The distance from a saddle or `start` to the nearest minimum, in units of x. Above
            0, and measured by default.
        smoothness: L, the gradient's Lipschitz constant. Above 0, and by default estimated over the
            region where runs start and descend.
        infimum: The greatest lower bound of `f`, if it is known.
    """
    has_saddles = not isinstance(saddles, Sized) or len(saddles) > 0
    if has_saddles == (start is not None):
        raise UsageError(
            "give either saddles, a list of points, or else start, one point to run from"
        )
    if start is not None:
        point, shapes = flatten_point("start", start)
        return _build_from_start(Source(f, None, shapes, grad), point, length, smoothness, infimum)
    points, shapes = _flatten_saddles(saddles)
    return _build_from_saddles(Source(f, None, shapes, grad), points, length, smoothness, infimum)


def _flatten_saddles(saddles: Any) -> tuple[ArrayLike, Shapes | None]:
    if not isinstance(saddles, list | tuple) or not isinstance(saddles[0], list | tuple):
        return saddles, None
    points, shapes = zip(*(flatten_point("each saddle", point) for point in saddles), strict=True)
    if len(set(shapes)) > 1:
        raise UsageError(f"all saddles must have the same shapes, not {shapes}")
    return points, shapes[0]


def plant_saddle(
    f: Callable[..., Any],
    at: ArrayLike,
    spectrum: ArrayLike,
    *,
    radius: float | None = None,
    length: float | None = None,
    smoothness: float | None = None,
    infimum: float | None = None,
) -> Objective:
    """Return `f`, perturbed near `at` to have gradient 0 and Hessian diag(`spectrum`) there.

    Args:
        f: Maps a vector to a scalar, in autograd.numpy.
        at: The position of the saddle, a vector of up to 1024 elements.
        spectrum: One eigenvalue for each coordinate. At least one must be negative.
        radius: The width of the perturbation's Gaussian window, in units of x. By default 1, or
            more if there is a large gradient to cancel.
        length: As in `from_function`, for the perturbed function. So are `smoothness` and
            `infimum`.
    """
    center = validate_array("at", at, None)
    curvatures = validate_array("spectrum", spectrum, len(center))
    if curvatures.min() >= 0:
        raise UsageError(f"a strict saddle needs a negative value in spectrum, not {spectrum!r}")
    if radius is None:
        gradient_norm = np.linalg.norm(Source(f).build_derivatives(center).grad(center))
        radius = max(1.0, float(2 * gradient_norm / -curvatures.min()))
    perturbation = {"spectrum": curvatures.tolist(), "radius": validate_number("radius", radius)}
    source = Source(f, {"at": center.tolist()} | perturbation)
    return _build_from_saddles(source, center[None], length, smoothness, infimum)


@np.errstate(all="ignore")  # f may overflow at distant probes
def _build_from_saddles(
    source: Source,
    saddles: ArrayLike,
    length: float | None,
    smoothness: float | None,
    infimum: float | None,
) -> Objective:
    points = validate_array("saddles, a list of points,", saddles, None, None)
    f = source.build_derivatives(points[0])
    points = np.array([estimation.refine_saddle(f, point) for point in points])
    for point in points:
        estimation.require_deterministic(f, point)
        estimation.require_saddle(f, point)
    measured_length = min(estimation.measure_length(f, point) for point in points)
    length = measured_length if length is None else validate_number("length", length)
    for point in points:
        estimation.require_saddle(f, point, length)
    points = np.array([estimation.polish_saddle(f, point) for point in points])
    scale = estimation.measure_scale(f, points, length)
    bound = estimation.estimate_smoothness(f, points, length) if smoothness is None else smoothness
    landscape = Function(source, points, length, scale, bound, smoothness is None, infimum)
    # The checks infer from the offset the rounding error of x near the saddles.
    return Objective(landscape, None, points[0] / length, scale, length, source.shapes)


@np.errstate(all="ignore")
def _build_from_start(
    source: Source,
    start: Array,
    length: float | None,
    smoothness: float | None,
    infimum: float | None,
) -> Objective:
    f, points = source.build_derivatives(start), start[None]
    measured_length = estimation.measure_distance_to_minimum(f, start)
    length = measured_length if length is None else validate_number("length", length)
    scale = estimation.measure_scale(f, points, estimation.GIVEN_START_RADIUS * length)
    spread = estimation.GIVEN_START_RADIUS / estimation.SADDLE_START_RADIUS * length
    bound = estimation.estimate_smoothness(f, points, spread) if smoothness is None else smoothness
    landscape = Function(source, [], length, scale, bound, smoothness is None, infimum, start)
    return Objective(landscape, None, start / length, scale, length, source.shapes)
