"""The null gradient: the one that cancels a momentum, so that a coordinate does not move.

If a step is −Γ_t times something linear in the gradients, it is −w·Γ_t·(grad − null), where w is
the newest gradient's weight. That holds whatever Γ_t itself depends on.
"""

from collections.abc import Callable

import numpy as np

from adaprops.backends import OptimizerSpec, cache_per_spec, isolate
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.branching import Branching
from adaprops.measure.gamma.pilots import coupled_problem
from adaprops.measure.gamma.readings import Unidentified
from adaprops.measure.rounding import Mask, eps_of, row_size

Descent = Callable[[Array], Array]  # how far a copy of the optimizer steps down on this gradient
_PILOT_STEPS = (3, 7, 12)


def descent_from(run: Branching, x: Array) -> Descent:
    return lambda grad: x - run.trial(x, grad).astype(float)


def null_gradient(
    descent: Descent, grad: Array, reach: Array, noise: Array, half: Mask
) -> tuple[Array, Array]:
    """It and its uncertainty. The search begins within `reach`, and steps are known to `noise`."""
    null, doubt = np.zeros_like(grad), np.zeros_like(grad)
    for sought in (half, ~half):
        root, width = _root(lambda g, s=sought: descent(np.where(s, g, grad)), sought, reach, noise)  # type: ignore[misc]
        width = width + 1e-9 * np.abs(root)
        null[sought], doubt[sought] = root[sought], width[sought]
        for side in (-1, 1):
            beside = descent(np.where(sought, root + 2 * side * width, 0.5 * grad))
            if not (side * beside >= -16 * noise)[sought].all():
                raise Unidentified("what stills one coordinate depends on another's gradient")
    return null, doubt


def _root(descent: Descent, sought: Mask, reach: Array, noise: Array) -> tuple[Array, Array]:
    """Regula falsi in every sought entry at once, with bisection where that is slow."""
    high = reach * np.ones(sought.shape)
    for _ in range(12):
        below, above = descent(-high), descent(high)
        if not (short := sought & ~((below <= noise) & (above >= -noise))).any():
            break
        high = np.where(short, 16 * high, high)
    else:
        raise Unidentified("no gradient holds a coordinate still")
    low, root, done = -high, np.zeros_like(high), ~sought
    was_up, repeats = np.zeros_like(done), np.zeros(sought.shape)
    for _ in range(90):
        value = descent(root)
        still, up = ~done & (np.abs(value) <= noise), value > 0
        low, high = (
            np.where(still | ~done & ~up, root, low),
            np.where(still | ~done & up, root, high),
        )
        repeats, was_up = np.where(up == was_up, repeats + 1, 0), up
        stale = np.where(repeats > 0, 0.5, 1.0)  # the end that stays put loses weight
        below, above = np.where(up, stale * below, value), np.where(up, value, stale * above)
        done |= high - low <= 1e-11 * reach
        if done.all():
            break
        share = np.nan_to_num(below / (below - above), nan=0.5).clip(0, 1)
        root = np.where(done, root, low + np.where(repeats > 2, 0.5, share) * (high - low))
    return root, high - low


def pilot_tolerance(eps: float) -> float:
    return max(1e-7, 1e3 * eps)


@cache_per_spec
def why_not_linear(subject: OptimizerSpec, dim: int, scale: float, length: float) -> str | None:
    """What is wrong, unless its null gradient is one linear mix of the history in all coordinates.

    The third coordinate's x and gradients are a mix of the first two's, so its null must be too.
    """
    dim = max(dim, 3)
    problem, rng, mix = coupled_problem(dim, scale, length), np.random.default_rng(0), [0.75, -0.5]
    shape = (_PILOT_STEPS[-1], 1, dim)
    places = problem.starts * rng.normal(1, 0.02, shape)
    gradients = scale * rng.normal(0.5, 1, shape)
    for history in (places, gradients):
        history[..., 2] = history[..., :2] @ mix
    half = np.arange(dim)[None] % 2 == 0
    try:
        with isolate(subject, 0):
            run = Branching(subject, problem.starting_at(places[0]))
            for step, (x, grad) in enumerate(zip(places, gradients, strict=True), 1):
                if step in _PILOT_STEPS:
                    eps = max(subject.eps, eps_of(run.trial(x, grad)), run.batch.state_eps())
                    descent, noise = descent_from(run, x), 4 * eps * row_size(x)
                    null, doubt = null_gradient(descent, grad, 8 * row_size(grad), noise, half)
                    size = np.abs(null).max() + scale
                    blur = noise / _slope(descent, grad, null, half, eps**0.25 * size) + doubt
                    misfit = abs(null[0, :2] @ mix - null[0, 2])
                    if not misfit <= pilot_tolerance(eps) * size + blur[0, :3].sum():
                        return "the step has a part that Γ does not multiply"
                run.step(x, grad)
    except (Unidentified, OptimizerError) as reason:
        return str(reason).splitlines()[0]
    return None


def _slope(descent: Descent, grad: Array, null: Array, half: Mask, nudge: float) -> Array:
    """The step's slope at the null gradient, which must be the same close by on either side."""
    slopes = np.array(
        [
            np.where(half, *(descent(np.where(s, null + size, grad)) for s in (half, ~half))) / size
            for size in (nudge, -nudge, 4 * nudge)
        ]
    )
    if not (np.abs(slopes - slopes[0]) < 0.2 * slopes[0]).all():
        raise Unidentified("the step is not proportional to its momentum, as a sign is not")
    slope: Array = slopes[0]
    return slope
