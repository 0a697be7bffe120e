"""How many bytes of arrays something holds, in any framework."""

from collections import deque
from collections.abc import Hashable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from adaprops.objectives import Objective

_NO_STATE = (str, type, ModuleType, FunctionType, MethodType, Objective)
# The accessors of the dense tensors that make up each of PyTorch's sparse layouts.
_SPARSE_COMPONENTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


def array_bytes(holder: Any, without: Any = None) -> int:
    """Memory that several arrays share counts once, and not at all if `without` holds it too."""
    excluded = _find_buffers(without)
    return sum(size for key, size in _find_buffers(holder).items() if key not in excluded)


def _find_buffers(holder: Any) -> dict[Hashable, int]:
    """Return the size of each buffer that `holder` refers to, by its identity."""
    buffers: dict[Hashable, int] = {}
    visited: dict[int, Any] = {}  # keeps each object alive, so that ids stay unique
    stack = [holder]
    while stack:
        if id(value := stack.pop()) in visited or isinstance(value, _NO_STATE):
            continue
        visited[id(value)] = value
        if isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
            stack.append(value.base)
        elif components := _SPARSE_COMPONENTS.get(str(getattr(value, "layout", ""))):
            stack += (getattr(value.detach(), name)() for name in components)
        elif hasattr(value, "untyped_storage"):
            buffers |= _get_tensor_storage(value)
            stack += _get_attributes(value)  # where a subclass keeps its codes and scales
        elif isinstance(size := getattr(value, "nbytes", None), int):
            buffers["array", id(value)] = size
        elif isinstance(value, dict | list | tuple | set | deque):
            stack += value.values() if isinstance(value, dict) else value
        else:
            stack += _get_attributes(value)
    return buffers


def _get_tensor_storage(tensor: Any) -> dict[Hashable, int]:
    try:
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
    except RuntimeError:  # a wrapper subclass has no storage, and an opaque layout hides its own
        return {("array", id(tensor)): tensor.nbytes} if tensor.is_mkldnn else {}
    return {address: storage.nbytes()} if address else {}


def _get_attributes(value: Any) -> list[Any]:
    slots = (name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ()))
    in_slots = (getattr(value, name, None) for name in slots)
    return [*getattr(value, "__dict__", {}).values(), *in_slots]
