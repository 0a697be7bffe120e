"""The shapes and dtypes that scenarios give an optimizer's parameters."""

import math

from adaprops.backends import (
    EPS,
    Capability,
    OptimizerSpec,
    cache_per_spec,
    choose_shape,
    get_tracing_variant,
    needs_hessian,
)
from adaprops.scenarios.edits import make_scenario, make_steps
from adaprops.scenarios.interpreter import run_scenario
from adaprops.scenarios.model import Scenario, Shape, Values

LARGE_SIZE = 128  # elements, above which blocks, quantizers and factoring may apply

# The first that the optimizer accepts. Matrix methods often fall back on an elementwise rule
# unless both sides are 4 or more.
_USUAL_SHAPES: tuple[tuple[Shape, ...], ...] = (
    ((5, 4), (3,)),
    ((5, 4), (4, 4)),
    ((5,), (3,)),
    ((5, 4),),
    ((5,),),
)
# Unequal sides turn a wrong axis into a crash, and equal ones into a wrong result. 65 elements
# fill a vector register in any dtype, and leave a remainder.
_SMALL_SHAPES: tuple[Shape, ...] = (
    *((4, 6), (4, 4), (65,), (2, 3, 4), (3, 3, 3), (4, 3, 2, 2)),
    *((), (1,), (1, 5), (5, 1), (3, 2, 1, 1), (2, 2, 2, 2)),
)
# Quantizers start at 4,096 elements, in blocks of 2ⁿ. Factoring starts at 32 or 128 a side.
_LARGE_SHAPES: tuple[Shape, ...] = (
    *((40, 20), (33, 70), (16, 8, 3, 3), (64, 32)),
    *((64, 64), (4099,), (136, 129), (129, 136)),
)
_USUAL_VECTOR: Shape = (6,)
_SMALL_VECTORS: tuple[Shape, ...] = ((1,), (2,), (41,))
_LARGE_VECTOR: Shape = (1021,)

_MAX_DECOMPOSED_SIDE = 200  # of a matrix that a step may have to decompose
_PROBE_VECTOR, _PROBE_MATRIX = (23,), (6, 5)
_HALF_PRECISION_SCALE = 2.0**-8  # of x, so that a usual update is several times its spacing


@cache_per_spec
def get_usual_shapes(spec: OptimizerSpec) -> tuple[Shape, ...]:
    """Return the shapes of one or two small parameters that the optimizer accepts."""
    if Capability.SHAPES not in spec.capabilities:
        return (choose_shape(spec, *_USUAL_VECTOR),)
    tracing = get_tracing_variant(spec)
    accepted = (
        shapes
        for shapes in _USUAL_SHAPES
        if run_scenario(tracing, make_scenario(shapes, make_steps(2))).error is None
    )
    return next(accepted, _USUAL_SHAPES[0])


def list_small_shapes(spec: OptimizerSpec) -> list[Shape]:
    """Return ranks 0 to 4, wide and square matrices, and axes of size 1."""
    if Capability.SHAPES not in spec.capabilities:
        return [choose_shape(spec, *vector) for vector in _SMALL_VECTORS]
    shapes = (*_USUAL_SHAPES[0], *_SMALL_SHAPES)
    return [shape for shape in shapes if shape not in get_usual_shapes(spec)]


def list_large_shapes(spec: OptimizerSpec) -> list[Shape]:
    has_shapes = Capability.SHAPES in spec.capabilities
    shapes = _LARGE_SHAPES if has_shapes else (choose_shape(spec, *_LARGE_VECTOR),)
    return [shape for shape in shapes if is_affordable(spec, shape)]


def list_other_dtypes(spec: OptimizerSpec) -> list[str]:
    """Return float32 and bfloat16 where they are coarser than the spec's dtype, and it has them.

    A dtype that the user chose stands alone, except that float32 still gets bfloat16.
    """
    if spec.dtype not in ("float64", "float32"):
        return []
    return [d for d in ("float32", "bfloat16") if d in spec.dtypes and EPS[d] > spec.eps]


def get_eps(spec: OptimizerSpec, scenario: Scenario) -> float:
    """Return the machine epsilon of the scenario's coarsest parameter."""
    return max(EPS[parameter.dtype or spec.dtype] for parameter in scenario.parameters)


def is_half_precision(dtype: str) -> bool:
    return EPS[dtype] > EPS["float32"]


def choose_initial_values(dtype: str) -> Values:
    return Values(scale=_HALF_PRECISION_SCALE if is_half_precision(dtype) else 1.0)


def is_affordable(spec: OptimizerSpec, shape: Shape) -> bool:
    """Return False if a parameter of this shape would make the optimizer build a huge matrix."""
    if Capability.SHAPES in spec.capabilities and _keeps_full_matrix(spec, _PROBE_MATRIX):
        return math.prod(shape) <= _MAX_DECOMPOSED_SIDE
    is_short = max(shape, default=1) <= _MAX_DECOMPOSED_SIDE
    return is_short or not _keeps_full_matrix(spec, _PROBE_VECTOR)


@cache_per_spec
def _keeps_full_matrix(spec: OptimizerSpec, shape: Shape) -> bool:
    """Return True if it works with a matrix that has a row and a column for each element."""
    if needs_hessian(spec):
        return True
    trainer = run_scenario(spec, make_scenario([shape], make_steps(2))).trainer
    shapes = (tuple(getattr(leaf, "shape", ())) for leaf in (trainer.state() if trainer else ()))
    return any(state_shape.count(math.prod(shape)) > 1 for state_shape in shapes)
