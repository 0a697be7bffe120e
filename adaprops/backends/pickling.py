"""`pickle.dumps` and `loads` within one process, so that local classes and lambdas need no name."""

import io
import pickle
import sys
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from adaprops.base.scripting import opaque
from adaprops.objectives import Objective


@dataclass(frozen=True)
class Pickle:
    data: bytes
    references: list[Any]


@opaque
def dumps(value: Any) -> Pickle:
    references: list[Any] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if _is_float8(part):
                references.append(part.clone())
            elif isinstance(part, type | FunctionType | ModuleType | Objective):
                references.append(part)
            else:
                return None
            return len(references) - 1

    file = io.BytesIO()
    Pickler(file).dump(value)
    return Pickle(file.getvalue(), references)


@opaque
def loads(saved: Pickle) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            part = saved.references[index]
            return part.clone() if _is_float8(part) else part

    return Unpickler(io.BytesIO(saved.data)).load()


def _is_float8(part: Any) -> bool:
    """torch.save takes such a tensor, but its pickle does not load."""
    is_tensor = type(part) is getattr(sys.modules.get("torch"), "Tensor", None)
    return is_tensor and part.is_floating_point() and part.itemsize == 1
