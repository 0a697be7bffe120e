"""`adaprops.stable_manifold`: the starts from which an optimizer converges to a saddle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.backends import OptimizerSpec, isolate
from adaprops.base.errors import OptimizerError, UsageError
from adaprops.base.formatting import format_count
from adaprops.base.protocol import Array
from adaprops.cases import show
from adaprops.measure.batch import RunBatch
from adaprops.measure.pictures import saddle_plane
from adaprops.measure.run import Move, Run
from adaprops.measure.saddles.escape import NEAR
from adaprops.measure.saddles.manifold import NoEdge, edge_above
from adaprops.measure.traits import Traits
from adaprops.objectives import Objective, Problem
from adaprops.objectives.estimation import is_rounding_of
from adaprops.objectives.validation import validate_array, validate_integer, validate_number
from adaprops.targets import make_target

_STEP_MULTIPLE = 16  # runs are inspected at this interval, so `steps` is rounded up to it
_MIN_STEPS, _MAX_STEPS = 128, 2**24
_DEFAULT_POINT_COUNT = 9  # odd, so that the saddle itself is one of them
_SPAN_ATTEMPT_COUNT = 4  # the span of the default points is halved each time the search fails
_DEFAULT_ACCURACY = 1e-8  # in length scales
# A run from the manifold at least halves its distance to the saddle, up to this many `accuracy`.
_APPROACH_TOLERANCE = 10
# A run has passed the saddle once its loss is this far below it, relative to the objective's scale.
_PASSED_LOSS_MARGIN = 1e-4


@dataclass(frozen=True, eq=False)
class StableManifold:
    """Points of the graph: `points = feet + heights[:, None] * unstable`."""

    saddle: Array  # (d,)
    unstable: Array  # (d,): the Hessian's unit eigenvector of negative curvature
    feet: Array  # (m, d): in the hyperplane through the saddle that is orthogonal to `unstable`
    heights: Array  # (m,)
    accuracy: float  # a bound on the absolute error of each height
    closest: Array  # (m,): the minimum distance to the saddle along the run from each point

    @property
    def points(self) -> Array:
        return self.feet + self.heights[:, None] * self.unstable


def stable_manifold(
    optimizer: Any,
    objective: Objective,
    saddle: ArrayLike | None = None,
    *,
    at: ArrayLike | None = None,
    accuracy: float | None = None,
    steps: int = 16384,
    dtype: str | None = None,
    seed: int = 0,
) -> StableManifold:
    """Return points on the stable manifold of a saddle of index 1: the graph of Theorem 1.

    Each run uses a fresh optimizer, on `objective` without rescaling.

    Args:
        optimizer: A class, a factory or a TARGET, as for `adaprops.check`.
        objective: It must have at least two dimensions.
        saddle: A strict saddle of `objective`, of shape (d,). By default one is sampled.
        at: The (m, d) points above which the graph is located. By default nine along the most
            stable direction, within one length scale of the saddle, or less if the graph ends
            sooner.
        accuracy: A distance in x. By default 1e-8 length scales, or the finest that `dtype` allows.
        steps: The maximum length of a run, from 128 to 2**24.
        dtype: Of the parameters. By default it is the framework's widest.
        seed: From 0 to 2**32 - 1.
    """
    if not isinstance(objective, Objective):
        raise UsageError(
            f"expected an Objective, not {objective!r:.60}: make one with "
            "adaprops.objectives.from_function(f, saddles=[...])"
        )
    spec = make_target(optimizer, None, dtype=dtype).subject
    steps = validate_integer("steps", steps, _MIN_STEPS, _MAX_STEPS)
    steps += -steps % _STEP_MULTIPLE
    saddle_point = _select_saddle(objective, saddle, validate_integer("seed", seed, 0, 2**32 - 1))
    stable, unstable = (
        direction * np.sign(direction[np.abs(direction).argmax()])
        for direction in saddle_plane(objective, saddle_point)
    )
    offsets = objective.length * np.linspace(-1, 1, _DEFAULT_POINT_COUNT)[:, None] * stable
    point_sets = (
        [saddle_point + offsets / 2**k for k in range(_SPAN_ATTEMPT_COUNT)] if at is None else [at]
    )
    for point_set in point_sets:
        points = validate_array("at", point_set, None, objective.dim)
        feet = points - ((points - saddle_point) @ unstable)[:, None] * unstable
        try:
            return _compute_graph(
                spec, Problem(objective, feet, seed), saddle_point, unstable, accuracy, steps
            )
        except (NoEdge, OptimizerError) as error:
            reason = str(error)
    raise UsageError(f"no stable manifold was found: {reason}")


def _compute_graph(
    spec: OptimizerSpec,
    problem: Problem,
    saddle: Array,
    unstable: Array,
    accuracy: float | None,
    steps: int,
) -> StableManifold:
    """Return the graph above `problem.starts`."""
    feet, width = problem.starts, _resolve_accuracy(spec, problem, accuracy)
    edges = [edge_above(spec, problem, saddle, foot, width=width, steps=steps) for foot in feet]
    points = np.array([(edge.low + edge.high) / 2 for edge in edges])
    closest = _measure_closest_approach(spec, problem.starting_at(points), saddle, steps)
    # Runs also separate at a discontinuous step, and on other saddles' stable manifolds.
    max_distance = np.linalg.norm(points - saddle, axis=1) / 2 + _APPROACH_TOLERANCE * width
    for index in np.flatnonzero(closest > max_distance)[:1]:
        raise NoEdge(
            f"runs separate at {show(points[index])}, but come no closer than {closest[index]:.3g} "
            "to the saddle. They meet another saddle, or a discontinuous step: give points `at` "
            "closer to this one, a finer accuracy or a lower learning rate"
        )
    return StableManifold(saddle, unstable, feet, (points - feet) @ unstable, width, closest)


def _select_saddle(objective: Objective, requested: ArrayLike | None, seed: int) -> Array:
    if requested is None:
        saddle = objective.sample_saddle(np.random.default_rng(seed), lowest=True)
    else:
        point = validate_array("saddle", requested, objective.dim)
        saddle = objective.nearest_saddle(point)
        if not is_rounding_of(point, saddle, objective.length):
            raise UsageError(
                f"{show(point)} is not a strict saddle of this objective: the nearest is "
                f"{saddle.tolist()}. Give that, or leave `saddle` out"
            )
    index = len(objective.unstable_directions(saddle))
    if index != 1 or objective.dim == 1:
        raise UsageError(
            f"the saddle {show(saddle)} has index {index} in "
            f"{format_count(objective.dim, 'dimension')}, and edge "
            "search needs exactly one unstable direction and at least one other: choose another"
        )
    return saddle


def _resolve_accuracy(spec: OptimizerSpec, problem: Problem, requested: float | None) -> float:
    length = problem.objective.length
    finest = Traits(spec, problem).rounding_radius * length
    if finest > NEAR * length:
        raise UsageError("the rounding error of this dtype is too large: use float32 or float64")
    if requested is None:
        return max(_DEFAULT_ACCURACY * length, finest)
    if not finest <= validate_number("accuracy", requested) <= NEAR * length:
        raise UsageError(
            f"accuracy must be from {finest:.2g}, the rounding error of this dtype, to "
            f"{NEAR * length:.2g}, not {requested!r}"
        )
    return float(requested)


def _measure_closest_approach(
    spec: OptimizerSpec, problem: Problem, saddle: Array, steps: int
) -> Array:
    """Return each run's minimum distance to `saddle`, running until all have passed it."""
    objective, starts = problem.objective, problem.starts
    closest: Array = np.linalg.norm(starts - saddle, axis=1)
    loss_threshold = (
        objective.value(saddle) - _PASSED_LOSS_MARGIN * objective.scale * objective.length
    )

    def has_passed(update: Move) -> bool:
        np.fmin(closest, np.linalg.norm(update.moved - saddle, axis=1), out=closest)
        return bool((objective.value(update.moved) < loss_threshold).all())

    with isolate(spec, problem.seed):
        Run(RunBatch(spec, problem).step, starts, objective.grad, has_passed).take(steps)
    return closest
