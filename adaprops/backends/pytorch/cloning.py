"""A quick deep copy of a PyTorch optimizer and everything that hangs on it.

`copy.deepcopy` will not do. An optimizer's `__getstate__` drops attributes, its `__setstate__` can
damage the class, and a scheduler's closure would go on stepping the original.
"""

import copy
import weakref
from collections import OrderedDict, defaultdict
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from adaprops.base.scripting import opaque

_ATOMS = frozenset({type(None), bool, int, float, str, torch.dtype, torch.device, ModuleType})
_MAPPINGS = frozenset({dict, defaultdict, OrderedDict})


def clone_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Copies of the mutable ones. A scheduler writes to a learning rate that is a tensor."""
    mutable = torch.Tensor, list, tuple, dict
    return {k: clone(value, {}) for k, value in arguments.items() if isinstance(value, mutable)}


@opaque
def clone(thing: Any, memo: dict[int, Any]) -> Any:
    """A copy that shares nothing mutable. `memo` maps ids to copies, as for `copy.deepcopy`."""
    kind = type(thing)
    if kind in _ATOMS:
        return thing
    key = id(thing)
    if key in memo:
        return memo[key]
    twin: Any
    if kind in _MAPPINGS:
        twin = memo[key] = defaultdict(thing.default_factory) if kind is defaultdict else kind()
        for name, item in thing.items():
            twin[name if type(name) is str else _clone_key(name, memo)] = (
                item if type(item) in _ATOMS else clone(item, memo)
            )
    elif isinstance(thing, torch.Tensor):
        twin = thing.detach().clone()
        if kind is torch.nn.Parameter:
            twin = torch.nn.Parameter(twin, thing.requires_grad)
        memo[key] = twin
        if thing.__dict__:
            twin.__dict__.update(clone(thing.__dict__, memo))
    elif kind is list:
        twin = memo[key] = []
        twin.extend([clone(item, memo) for item in thing])
    elif kind is tuple:
        twin = tuple([clone(item, memo) for item in thing])
    elif kind is MethodType:
        twin = MethodType(thing.__func__, clone(thing.__self__, memo))
    elif kind is weakref.ref and thing() is not None:
        twin = weakref.ref(clone(thing(), memo))
    elif kind is FunctionType and thing.__closure__ and "<locals>" in thing.__code__.co_qualname:
        twin = _clone_closure(thing, memo)
    elif not isinstance(thing, type) and hasattr(thing, "step") and hasattr(thing, "__dict__"):
        twin = memo[key] = object.__new__(kind)
        twin.__dict__.update(clone(thing.__dict__, memo))
    else:
        twin = copy.deepcopy(thing, memo)
    return twin


def _clone_key(key: Any, memo: dict[int, Any]) -> Any:
    """State may be kept under a parameter's id."""
    return id(memo[key]) if type(key) is int and key in memo else clone(key, memo)


def _clone_closure(function: Any, memo: dict[int, Any]) -> Any:
    cells = function.__closure__
    new = [cell for cell in cells if id(cell) not in memo]
    memo.update({id(cell): CellType() for cell in new})
    twin = memo[id(function)] = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        tuple(memo[id(cell)] for cell in cells),
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__dict__.update(function.__dict__)
    for cell in new:
        held = cell.cell_contents
        memo[id(cell)].cell_contents = held if type(held) is FunctionType else clone(held, memo)
    return twin
