"""What an optimizer's state tells about it, in any framework."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from adaprops.base.errors import unknown
from adaprops.objectives import Objective

EPS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
EPS["complex64"] = EPS["float32"]
_MAX_ITEMS = 32  # items of a list that are looked at: a history is all of one kind


def dtype_name(dtype: Any) -> str:
    """The name of a dtype of any framework."""
    name = str(getattr(dtype, "__name__", "float64" if dtype is None else dtype))
    name = _strip_module(name)
    if name not in EPS:
        raise unknown("dtype", name, EPS)
    return name


def leaves(value: Any, depth: int = 6) -> Iterator[Any]:
    """Everything that is held in its attributes and containers."""
    if value is None or isinstance(value, int | str | type | Objective):
        return
    if isinstance(value, list | tuple | deque):
        parts: Iterable[Any] = list(value)[:_MAX_ITEMS]
    elif isinstance(value, dict):
        parts = value.values()
    else:
        yield value
        parts = () if callable(value) else getattr(value, "__dict__", {}).values()
    for part in parts if depth else ():
        yield from leaves(part, depth - 1)


def coarsest_eps(state: Iterable[Any]) -> float:
    eps = EPS["float64"]
    for leaf in state:
        own = EPS.get(_strip_module(getattr(leaf, "dtype", "")), 0.0)
        if own > eps and not _is_step_count(leaf):
            eps = own
    return eps


def holds_generator(state: Iterable[Any]) -> bool:
    """Whether it has a random generator or a JAX key of its own, which no global seed reaches."""
    return any(
        type(leaf).__name__ in ("Generator", "RandomState", "Random", "SeedGenerator")
        or _strip_module(getattr(leaf, "dtype", "")).startswith(("key<", "uint32"))
        for leaf in state
    )


def _strip_module(dtype: Any) -> str:
    """float32, for torch.float32 or mlx.core.float32."""
    return str(dtype).rpartition(".")[2]


def _is_step_count(leaf: Any) -> bool:
    is_tensor = str(leaf.dtype).startswith("torch.")
    return is_tensor and leaf.numel() == 1 and abs(leaf.item()) % 1 == 0
