"""Turning a function of one point into a function of many, with a last axis for the batch."""

from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.util import subvals

from adaprops.base.protocol import Array
from adaprops.objectives.recording import Call, Function, Operation, record_function

_REDUCTIONS = (np.sum, np.mean, np.prod, np.max, np.min, np.linalg.norm)


def vectorize(function: Function, point: Array) -> Function | None:
    """Return `function` as a map from (d, n) to (n,), or None if it branches on its input."""
    return record_function(
        function, point, lambda op: _build_batched_call(op) or _build_looped_call(op), strict=True
    )


def _build_batched_call(operation: Operation) -> Call | None:
    """Return one call for the whole batch, or None if `operation` has no batching rule."""
    function, args, kwargs = operation.function, operation.args, operation.kwargs
    shape, first = np.shape(operation.value), operation.operands[:1]
    if function.fun in _REDUCTIONS and len(args) == 1 and set(kwargs) <= {"axis"}:
        axes = np.arange(np.ndim(args[0]))
        axes = axes if kwargs.get("axis") is None else np.ravel(axes.take(kwargs["axis"]))
        return partial(function, axis=int(axes[0]) if len(axes) == 1 else (*axes.tolist(),)), first
    if kwargs:
        return None
    if function in (anp.dot, anp.matmul):
        return _build_batched_product(operation)
    elementwise = isinstance(function.fun, np.ufunc) and function.fun.signature is None
    if elementwise or (function.fun is np.where and len(args) == 3):
        return function, _add_batch_axes(operation)
    if operation.traced_indices != (0,):
        return None
    if function is ArrayBox.__getitem__:
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        return function, [*first, (*index, slice(None))]
    if (function, len(args)) in ((anp.ravel, 1), (anp.reshape, 2)):
        return anp.reshape, [*first, (*shape, -1)]
    if function is anp.transpose and len(args) == 1:
        return function, [*first, (*reversed(range(len(shape))), len(shape))]
    return None


def _build_batched_product(operation: Operation) -> Call | None:
    left, right = map(np.asarray, operation.args)
    if not {left.ndim, right.ndim} <= {1, 2}:
        return None
    if operation.traced_indices == (1,) and right.ndim == 1:
        return anp.matmul, [left, *operation.parents]
    if operation.traced_indices == (0,) and left.ndim == 1:
        return anp.matmul, [right.T, *operation.parents]
    if right.ndim == 1:
        return lambda a, b: anp.sum(a * b, axis=-2), _add_batch_axes(operation)
    return lambda a, b: anp.sum(a[..., None, :] * b, axis=-3), _add_batch_axes(operation)


def _add_batch_axes(operation: Operation) -> list[Any]:
    """Return the operands, with a batch axis on each constant array."""
    return [
        operand
        if isinstance(operand, Operation) or np.isscalar(operand)
        else np.asarray(operand)[..., None]
        for operand in operation.operands
    ]


def _build_looped_call(operation: Operation) -> Call:
    """Return a call that applies `operation` to each point of the batch separately."""
    function = partial(operation.function, **operation.kwargs)
    args, traced_indices = operation.args, operation.traced_indices
    # With a mask or an index that depends on the input, shapes could differ between points.
    if any(
        np.result_type(v).kind != "f" for v in (operation.value, *(args[i] for i in traced_indices))
    ):
        raise NotImplementedError
    # A user-defined primitive, or its derivative, may have untraced dependencies.
    if not str(operation.function.fun.__module__).startswith(("numpy", "scipy", "autograd")):
        raise NotImplementedError

    def call_per_point(*batches: Any) -> Any:
        points = ([batch[..., i] for batch in batches] for i in range(batches[0].shape[-1]))
        results = [
            function(*subvals(args, zip(traced_indices, values, strict=True))) for values in points
        ]
        return anp.moveaxis(anp.array_from_args((), {}, *results), 0, -1)

    return call_per_point, operation.parents
