"""Recording the NumPy operations of a function once, to replay them on other inputs.

Recording fails on anything that could make the operations depend on the input, such as a branch.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from autograd.core import VSpace, sparse_add
from autograd.tracer import Box, Node, trace
from autograd.util import subvals, toposort

from adaprops.base.protocol import Array

Function = Callable[..., Any]
Call = tuple[Function, Sequence[Any]]  # an Operation among the operands stands for its result


class Operation(Node):  # type: ignore[misc]
    """One call that autograd traced. `traced_indices` are the `args` that depend on the input."""

    def __init__(
        self,
        value: Any,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        traced_indices: tuple[int, ...],
        parents: tuple[Operation, ...],
    ) -> None:
        self.value, self.function, self.args, self.kwargs = value, function, args, kwargs
        self.traced_indices, self.parents = traced_indices, parents
        self.operands = subvals(args, zip(traced_indices, parents, strict=True))
        self.tape: list[Operation] = parents[0].tape
        self.tape.append(self)

    def initialize_root(self) -> None:
        self.parents, self.tape = (), [self]


def record_function(
    function: Function, point: Array, rewrite: Callable[[Operation], Call], *, strict: bool
) -> Function | None:
    """Return `function` with `rewrite` applied to each operation, or None if either raises.

    Args:
        function: A function of one array, in autograd.numpy.
        point: The input on which it is recorded.
        rewrite: Maps a recorded operation to the call that replaces it.
        strict: Also return None if a result is unused, since it may have affected control flow.
    """
    try:
        with _track_truth_tests() as tested_values:
            _, last = trace(Operation.new_root(), function, point)
        used = set(toposort(last))
        if tested_values or (strict and len(used) < len(last.tape)):
            return None
        # In the order in which they ran, since some work in place.
        root, *operations = (operation for operation in last.tape if operation in used)
        calls = [rewrite(operation) for operation in operations]
    except Exception:  # the caller falls back on the function itself, which reports real errors
        return None

    constants = [arg for _, args in calls for arg in args if not isinstance(arg, Operation)]
    result_indices = {
        operation: len(constants) + i for i, operation in enumerate([root, *operations])
    }
    constant_indices = iter(range(len(constants)))

    def assign_index(arg: Any) -> int:
        return result_indices[arg] if isinstance(arg, Operation) else next(constant_indices)

    program = [(call, [assign_index(arg) for arg in args]) for call, args in calls]

    def replay(x: Any) -> Any:
        values = [*constants, x]
        get_value = values.__getitem__
        for call, operand_indices in program:
            values.append(call(*map(get_value, operand_indices)))
        return values[-1]

    return replay


@contextmanager
def _track_truth_tests() -> Iterator[list[Box]]:
    """Yield a list of the traced values converted to bool, which autograd does not record."""
    tested_values, original_bool = [], Box.__bool__

    def record_bool(box: Box) -> bool:
        tested_values.append(box)
        return bool(original_bool(box))

    Box.__bool__ = record_bool
    try:
        yield tested_values
    finally:
        Box.__bool__ = original_bool


def to_numpy_call(operation: Operation) -> Call:
    """Return the call without autograd's wrapper, which dominates the time on small arrays."""
    function, operands = operation.function, operation.operands
    if function in (sparse_add, VSpace.mut_add) and isinstance(operands[1], np.ndarray):
        raise NotImplementedError  # it would add to a constant in place, at every replay
    return partial(function.fun, **operation.kwargs) if operation.kwargs else function.fun, operands
