"""The trials that an optimizer must pass before its runs may share a batch.

A batch could hide a fault as well as cause one: a stop on a small norm never fires while another
row's gradient is large.
"""

from contextlib import suppress

import numpy as np

from adaprops.backends import (
    OptimizerSpec,
    Stepper,
    build_batch_stepper,
    build_stepper,
    cache_per_spec,
    isolate,
)
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.base.shapes import Layout, count_elements
from adaprops.measure.rounding import eps_of, row_size
from adaprops.measure.run import Run, given, positions, responses
from adaprops.objectives import bowl

_PATH_STEPS, _SHORT_SWEEP, _LONG_SWEEP = 30, 48, 1024
FAINTEST_GRADIENT, _LARGEST, _LOUD = 1e-18, 1e3, 1e5
_SCALES = np.array([[1e-3], [1.0], [_LARGEST], [_LOUD]])
_RISING_STEPS = 16


@cache_per_spec
def rows_are_independent(subject: OptimizerSpec, layout: Layout) -> bool:
    """Whether rows in a batch match solo runs. What begins late is sought in one dimension only."""
    with isolate(subject, 0), suppress(OptimizerError):
        return (
            _paths_agree(subject, layout)
            and _ignores_others(subject, layout, _SHORT_SWEEP)
            # A step can be small beside another row's x only if that row is quiet.
            and _ignores_others(subject, layout, _RISING_STEPS, other=FAINTEST_GRADIENT)
            and _ignores_others(subject, 2, _LONG_SWEEP)
        )
    return False


def _paths_agree(subject: OptimizerSpec, layout: Layout) -> bool:
    rng, objective = np.random.default_rng(0), bowl(layout)
    starts = rng.normal(size=(len(_SCALES), objective.dim))
    if (batch := build_batch_stepper(subject, starts, objective)) is None:
        return False
    gradients = rng.normal(size=(_PATH_STEPS, *starts.shape)) * _SCALES
    # The loud row is there only to disturb the others. A full matrix could not match on it.
    together, starts = _path(batch, starts, gradients)[:, :-1], starts[:-1]
    paths = [
        _path(build_stepper(subject, x, objective), x, gradients[:, i])
        for i, x in enumerate(starts)
    ]
    return are_paths_equal(np.stack(paths, axis=1), together, starts)


def are_paths_equal(alone: Array, together: Array, starts: Array) -> bool:
    """Compare up to rounding, since a batched matrix product may be summed in another order."""
    eps, travelled = eps_of(alone), row_size(alone - starts).max(axis=0)
    bound = 64 * eps * row_size(alone) + eps**0.5 * travelled
    return bool((np.abs(alone - together) <= bound).all())


@cache_per_spec
def _ignores_others(
    subject: OptimizerSpec, layout: Layout, steps: int, other: float = _LOUD
) -> bool:
    """Whether a row steps as it does alone, while its gradient crosses every threshold.

    One neighbour is far out, with gradients of size `other`, and one is faint. Each of the row's
    own steps is from the origin, where the faintest is not rounded away.
    """
    objective, dim = bowl(layout), count_elements(layout)
    x = np.array([[_LARGEST], [0.0], [0.0]]) * np.ones(dim)
    if (batch := build_batch_stepper(subject, x, objective)) is None:
        return False
    sizes = np.tile([[other], [0.0], [FAINTEST_GRADIENT]], (steps, 1, 1))
    sizes[:_RISING_STEPS, 1, 0] = np.geomspace(FAINTEST_GRADIENT, _LARGEST, _RISING_STEPS)
    sizes[_RISING_STEPS:, 1, 0] = np.geomspace(_LARGEST, FAINTEST_GRADIENT, steps - _RISING_STEPS)
    gradients = sizes * np.random.default_rng(0).normal(size=(steps, 3, dim))
    alone = responses(subject, objective, x[1], gradients[:, 1])
    run = Run(lambda _, grad: batch.step(x, grad), x, given(gradients))
    together = positions(run.take(steps))[:, 1]
    # Loosely, since a full matrix is ill-conditioned on such gradients.
    bound = max(1e-4, 64 * subject.eps) * row_size(alone)
    same = (np.abs(alone - together) <= bound) | ~(np.isfinite(alone) | np.isfinite(together))
    return bool(same.all())


def _path(stepper: Stepper, x: Array, gradients: Array) -> Array:
    return positions(Run(stepper.step, x, given(gradients)).take(len(gradients)))
