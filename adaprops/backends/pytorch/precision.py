"""Seeing, and changing, the precision that an optimizer uses only inside its step."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_NARROW = (torch.bfloat16, torch.float16, torch.float32)
_CASTS = ("bfloat16", "half", "float")  # methods of a tensor


class Observed(TorchFunctionMode):
    """Sees every operation, and so the bfloat16 that an orthogonalization uses only inside."""

    eps = 0.0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_floating_point() and result.numel() > 1:
            self.eps = max(self.eps, torch.finfo(result.dtype).eps)
        return result


class Widened(TorchFunctionMode):
    """Gives float64 wherever a narrower dtype is asked for."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        dtypes = [v for v in (*args, *(kwargs or {}).values()) if type(v) is torch.dtype]
        name = getattr(func, "__name__", "")
        halves = name in _CASTS[:2] or any(dtype in _NARROW[:2] for dtype in dtypes)
        if name in _CASTS:
            func = torch.Tensor.double
        result = func(
            *map(_widen_dtype, args),
            **{k: _widen_dtype(value) for k, value in (kwargs or {}).items()},
        )
        # The real cast gives a copy, which the optimizer may go on to change in place.
        return result.clone() if halves and args and result is args[0] else result


def _widen_dtype(value: Any) -> Any:
    return torch.float64 if type(value) is torch.dtype and value in _NARROW else value
