"""Fitting a problem to an optimizer, whose learning rate stays as its author gave it."""

from collections.abc import Callable

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper, cache_per_spec, isolate
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.protocol import Array
from adaprops.base.shapes import Layout, count_elements
from adaprops.measure.rounding import SINGLE, eps_of
from adaprops.measure.run import Move, fresh_run, positions, responses
from adaprops.measure.traits import Traits
from adaprops.objectives import Objective, Problem, bowl

_CROSSING_STEPS = (64, 1024)  # the second is for a long warm-up
_CROSSED = 0.03  # of the distance to the minimum
_RUNGS = range(-36, 25)  # lengths of 10^(rung/2)
_STRONG_DECAY = 0.02  # of the objective's curvature
_OTHER_DECADES = (-1, -2, 2, -3, -4, 4, -5, -6, 6, -7, -8, 8)


def fit(subject: OptimizerSpec, problem: Problem, *, allow_decay: bool = False) -> Problem:
    """The problem at the longest length that the optimizer crosses in about 60 steps.

    The gradient scale moves too, but only where rounding would swamp a full matrix, or where weight
    decay would swamp the objective. Raises Undefined if decay is too strong at every scale.
    """
    objective = problem.objective
    layout, steepness = objective.layout, objective.landscape.smoothness
    others = (objective.scale * 10.0**decade for decade in _OTHER_DECADES)
    scales = [objective.scale, *(scale for scale in others if 1e-7 < scale < 1e9)]

    for forgive_rounding in (False, True):
        for scale in scales:
            if not forgive_rounding and _ill_conditioned(subject, layout, scale * steepness):
                continue
            if not allow_decay and _decay(subject, layout, scale * steepness) > _STRONG_DECAY:
                continue
            # Where it does not move at all, borrow a length: standing still must be seen.
            lengths = (_crossed_length(subject, layout, s * steepness) for s in (scale, 1.0, 1e-2))
            return problem.rescaled(scale=scale, length=next(filter(None, lengths), 1.0))
    raise Undefined(
        "weight decay pulls x toward the origin too strongly to neglect at any gradient scale, "
        "so the optimizer minimizes another objective: check it with the decay switched off"
    )


def decay_share(subject: OptimizerSpec, objective: Objective) -> float:
    """Weight decay's pull as a share of the curvature, at the length that `fit` gives."""
    scale = objective.scale * objective.landscape.smoothness
    return _decay(subject, objective.layout, scale)


def outrun(subject: OptimizerSpec, objective: Objective) -> bool:
    """Whether it has a fixed top rate that is unstable here, which clipping hid from the fit."""
    layout, scale = objective.layout, objective.scale * objective.landscape.smoothness
    fitted = _crossed_length(subject, layout, scale) is not None
    return fitted and _top_rate(subject, layout, scale) * objective.smoothness > 1


@cache_per_spec
def _top_rate(subject: OptimizerSpec, layout: Layout, scale: float) -> float:
    """Its response to faint gradients if that is linear and owes nothing to the history, or 0."""
    objective, origin, way = bowl(layout, scale), np.zeros(count_elements(layout)), _generic(layout)

    def rate(earlier: float, probe: float) -> float:
        history = earlier * np.resize([1.0, -1.0], 16)
        down, up = (
            responses(subject, objective, origin, np.outer([*history, size], way))[-1]
            for size in (probe, -probe)
        )
        return float(np.abs((up - down) / way).max() / (2 * probe))

    try:
        rates = rate(scale, 1e-5), rate(1e-7, 1e-5), rate(1e-7, 1e-7)
    except OptimizerError:  # as a secant may, on two gradients at one point
        return 0.0
    return min(rates) if max(rates) <= 1.1 * min(rates) else 0.0


@cache_per_spec
def _crossed_length(subject: OptimizerSpec, layout: Layout, scale: float) -> float | None:
    # The start lies between the origin and the minimum, so that weight decay cannot carry it over.
    offset = -2 * np.sign(_generic(layout))
    for steps in _CROSSING_STEPS:

        def crosses(rung: int, steps: int = steps) -> bool:
            return _crosses(subject, bowl(layout, scale, 10 ** (rung / 2), offset), steps)

        rung = _last_rung(crosses)
        if rung is not None:
            # Newton's method has no length of its own, and nor has a rate that tunes itself. At
            # the longest that such a one crosses, its first steps would be rounded away.
            adapts = rung > 8 and _calm(subject, bowl(layout, scale, 1.0, offset), steps)
            return 1.0 if adapts or rung == _RUNGS[-1] else float(10 ** (rung / 2))
    return None


def _last_rung(crosses: Callable[[int], bool]) -> int | None:
    """Gallop from length 1 to a change of answer, and bisect."""
    first = crosses(0)
    near, stride = 0, 2 if first else -2
    while True:
        far = min(max(near + stride, _RUNGS[0]), _RUNGS[-1])
        if far == near:
            return near if first else None
        if crosses(far) != first:
            break
        near, stride = far, 2 * stride
    low, high = sorted((near, far))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if crosses(middle) else (low, middle)
    return low


def _crosses(subject: OptimizerSpec, objective: Objective, steps: int) -> bool:
    """Whether any coordinate reaches the minimum. The fastest one decides what is stable."""
    origin = _generic(objective.dim)
    with isolate(subject, 0):
        run = fresh_run(subject, objective, objective.from_landscape(origin))
        paths = (positions(run.take(8)) for _ in range(steps // 8))
        return not all((objective.to_landscape(path) / origin > _CROSSED).all() for path in paths)


def _calm(subject: OptimizerSpec, objective: Objective, steps: int) -> bool:
    """Whether it stays near the bowl, and never overshoots by far."""

    def far(move: Move) -> bool:
        return not np.abs(objective.to_landscape(move.moved)).max() < 10

    with isolate(subject, 0):
        x = objective.from_landscape(_generic(objective.dim))
        return not far(fresh_run(subject, objective, x, far).take(steps)[-1])


@cache_per_spec
def _decay(subject: OptimizerSpec, layout: Layout, scale: float) -> float:
    """The pull toward the origin, as a share of the bowl's curvature."""
    length = _crossed_length(subject, layout, scale)
    if length is None:
        return 0.0
    offset, steps = 10.0, _CROSSING_STEPS[0]
    objective = bowl(layout, scale, length, offset)
    x = objective.from_landscape(1e-3 * _generic(layout))
    if not Traits(subject, Problem(objective, x[None])).decays:
        return 0.0
    with isolate(subject, 0):
        path = positions(fresh_run(subject, objective, x).take(steps))
    shift = objective.to_landscape(path[steps // 2 :]).mean(axis=1) / offset
    return float(np.nan_to_num(np.abs(shift), nan=np.inf).max())


@cache_per_spec
def _ill_conditioned(subject: OptimizerSpec, layout: Layout, scale: float) -> bool:
    """Whether Γ is a full matrix that rounding would swamp on gradients of this size."""
    objective, origin, grad = (
        bowl(layout, scale),
        np.zeros(count_elements(layout)),
        scale * _generic(layout),
    )

    def last_step(*gradients: Array) -> tuple[Array, float]:
        with isolate(subject, 0):
            stepper = build_stepper(subject, origin, objective)
            moved = [stepper.step(origin, gradient) for gradient in gradients][-1]
        return moved, max(eps_of(moved), stepper.state_eps())

    # Γ's condition after one step is its response to a faint gradient over that to the real one.
    real, eps = last_step(grad)
    try:
        faint, _ = last_step(1e-12 * grad)
    except OptimizerError:  # it may take so faint a gradient for 0, and refuse that
        return False
    condition = 1e12 * np.abs(faint).max() / np.abs(real).max()
    # A slow run may add up some 10,000 times as much, and G must stay positive even then.
    tolerable_eps = 2e-6 / condition**2
    if not real.any() or max(eps, SINGLE) < tolerable_eps:
        return False
    axis = scale * np.eye(1, objective.dim)[0]
    try:
        if not (last_step(grad, axis)[0] - last_step(grad, -axis)[0])[1:].any():
            return False
    except OptimizerError:  # no run meets two gradients at one point
        return False
    # Arithmetic in float32 shows only on gradients that it can cope with.
    if not eps < tolerable_eps:
        return True
    gentle = Traits(subject, Problem(bowl(layout, float(scale / condition)), origin[None]))
    return not gentle.working_eps < tolerable_eps


def _generic(layout: Layout) -> Array:
    """About 1 in each coordinate, with mixed signs and no symmetry."""
    index = np.arange(count_elements(layout))
    return (1 + 0.2 * np.sin(1.0 + 2.0 * index)) * np.where(index % 3 == 1, -1.0, 1.0)
