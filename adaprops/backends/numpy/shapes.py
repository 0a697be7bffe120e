"""NumPy optimizers that are written for matrices: detecting them, and giving them real shapes."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from adaprops.base.protocol import Array
from adaprops.base.shapes import Shape, Shapes, count_elements, split_vector

# Code for vectors may run on a matrix by accident, with another meaning of `len` or `norm`.
# Code for matrices uses one of these attributes or functions.
_MATRIX_OPERATIONS = frozenset(
    {"ndim", "reshape", "T", "mT", "transpose", "swapaxes", "moveaxis", "atleast_2d"}
    | {"svd", "einsum", "tensordot"}
)
_PROBE_SHAPE, _PROBE_STEPS = (3, 4), 32  # a preconditioner may start only after some steps


class PerParameter:
    """A flat optimizer that gives each parameter, in its own shape, to a separate instance."""

    def __init__(self, build: Callable[[], Any], shapes: Shapes) -> None:
        self.shapes = shapes
        self.optimizers = [build() for _ in shapes]

    def step(self, x: Array, grad: Array) -> Array:
        results = []
        values, gradients = split_vector(x, self.shapes), split_vector(grad, self.shapes)
        for optimizer, value, gradient in zip(self.optimizers, values, gradients, strict=True):
            results.append(optimizer.step(value, gradient))
            if np.shape(results[-1]) != value.shape:
                raise ValueError(f"step() returned {results[-1]!r} for x of shape {value.shape}")
        return np.concatenate(results, axis=None)

    def preconditioner(self) -> Array | None:
        """Return Γ on the flat vector, or None unless every instance declares its block of it."""
        if not hasattr(self.optimizers[0], "preconditioner"):
            return None
        size = count_elements(self.shapes)
        gamma, end = np.zeros((size, size)), 0
        for optimizer, shape in zip(self.optimizers, self.shapes, strict=True):
            count = count_elements([shape])
            block, end = np.asarray(optimizer.preconditioner()), end + count
            if block.shape in ((), (count,)):
                block = block * np.eye(count, dtype=block.dtype)
            if block.shape != (count, count):  # such as one Kronecker factor
                return None
            gamma = gamma.astype(np.result_type(block, np.float16), copy=False)
            gamma[end - count : end, end - count : end] = block
        return gamma


def runs_on(build: Callable[[], Any], shape: Shape) -> bool:
    return _run_probe(build, shape, 1) is not None


def is_written_for_matrices(build: Callable[[], Any]) -> bool:
    """Whether it uses a matrix operation, and steps differently on a matrix than on a vector."""
    names: set[str] = set()

    def record_names(frame: FrameType, event: str, argument: Any) -> None:
        module = frame.f_globals.get("__name__", "")
        if event == "call" and not module.startswith(("numpy", "scipy", "adaprops.")):
            names.update(frame.f_code.co_names)

    previous = sys.getprofile()
    sys.setprofile(record_names)
    try:
        on_matrix = _run_probe(build, _PROBE_SHAPE, _PROBE_STEPS)
    finally:
        sys.setprofile(previous)
    if on_matrix is None or not names & _MATRIX_OPERATIONS:
        return False
    on_vector = _run_probe(build, (on_matrix.size,), _PROBE_STEPS)
    return on_vector is None or not np.allclose(on_matrix, on_vector, rtol=1e-9, atol=0)


def _run_probe(build: Callable[[], Any], shape: Shape, steps: int) -> Array | None:
    """Return the flattened x after `steps` steps, or None if the optimizer rejects `shape`."""
    rng = np.random.default_rng(0)
    x, *gradients = rng.normal(size=(1 + steps, count_elements([shape])))
    try:
        optimizer = PerParameter(build, (shape,))
        for gradient in gradients:
            x = np.asarray(optimizer.step(x, gradient))
    except Exception:
        return None
    return np.asarray(x)
