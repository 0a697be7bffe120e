"""Whether an optimizer is a matrix method: one whose update depends on a parameter's shape."""

import numpy as np

from adaprops.backends import OptimizerSpec, accepts_shapes, cache_per_spec
from adaprops.backends.requirements import MATRIX
from adaprops.base.errors import OptimizerError
from adaprops.measure.rounding import eps_of
from adaprops.measure.run import responses
from adaprops.objectives import bowl

_ROWS, _COLUMNS = 2, 4
_STEPS = 32  # a preconditioner may start only after some steps


@cache_per_spec
def is_matrix_method(spec: OptimizerSpec) -> bool:
    if MATRIX in spec.requirements:
        return True
    if not accepts_shapes(spec):
        return False
    size = _ROWS * _COLUMNS
    x, *gradients = np.random.default_rng(0).normal(size=(1 + _STEPS, size))
    try:
        on_matrix, on_vector = (
            responses(spec, bowl((shape,)), x, np.array(gradients))
            for shape in ((_ROWS, _COLUMNS), (size,))
        )
    except OptimizerError:  # the contract checks report it
        return False
    tolerance = 16 * max(spec.eps, eps_of(on_vector)) * np.abs(on_vector).max()
    tolerance += 1e-4 * np.abs(on_vector - x).max()  # a reduction may sum in another order
    return bool(np.abs(on_matrix - on_vector).max() > tolerance)
