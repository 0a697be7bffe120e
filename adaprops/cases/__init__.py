"""JSON encoding and display of cases. A case is one generated input to a check."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.formatting import format_count
from adaprops.objectives import FAMILIES, Objective, Problem

Case = dict[str, Any]

# Limits that keep a value in a failure message to about one line.
_MAX_SHOWN_MATRIX_SIZE = 12
_MAX_SHOWN_ITEM_COUNT = 8


@dataclass(frozen=True)
class Named:
    """An option value that is stored by name: a dtype, or a member of the default's enum."""

    name: str

    def __str__(self) -> str:
        return self.name


def encode(value: Any) -> Any:
    """Return `value` losslessly as strict JSON. Non-JSON types become {"type": ..., ...}."""
    match value:
        case np.ndarray():
            return {"type": "array", "dtype": value.dtype.name, "shape": list(value.shape)} | {
                "values": encode(value.ravel().tolist())
            }
        case np.generic():
            return encode(value.item())
        case float() if not math.isfinite(value):
            return {"type": "float", "value": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"type": "tuple", "items": encode(list(value))}
        case dict() if "type" not in value and all(isinstance(key, str) for key in value):
            return {key: encode(item) for key, item in value.items()}
        case dict():
            return {"type": "dict", "items": [encode(list(pair)) for pair in value.items()]}
        case Named(name):
            return {"type": "named", "name": name}
        case Problem():
            parts = {"objective": value.objective, "starts": value.starts, "seed": value.seed}
            return {"type": "problem", **encode(parts)}
        case Objective(landscape, rotation, offset, scale, length):
            frame: dict[str, Any] = {
                "rotation": rotation,
                "offset": offset,
                "scale": scale,
                "length": length,
            }
            frame |= {"shapes": [*map(list, value.shapes)]} if value.shapes else {}
            family = {"family": landscape.family, "parameters": landscape.parameters()}
            return {"type": "objective", **family, **encode(frame)}
    raise UsageError(
        f"a drawn {type(value).__name__} cannot be saved for replay: draw numbers, strings, "
        "arrays, objectives, problems, and lists, tuples or dicts of them"
    )


def decode(data: Any) -> Any:
    """Invert `encode`. Malformed `data` raises KeyError, TypeError or ValueError."""
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    match data.get("type"):
        case None:
            return {key: decode(item) for key, item in data.items()}
        case "array":
            return np.array(decode(data["values"]), dtype=data["dtype"]).reshape(data["shape"])
        case "float":
            return float(data["value"])
        case "tuple":
            return tuple(decode(data["items"]))
        case "dict":
            return dict(decode(data["items"]))
        case "named":
            return Named(data["name"])
        case "problem":
            return Problem(decode(data["objective"]), decode(data["starts"]), data["seed"])
        case "objective":
            return Objective(
                FAMILIES[data["family"]].from_parameters(data["parameters"]),
                **{key: decode(data[key]) for key in ("rotation", "offset", "scale", "length")},
                shapes=data.get("shapes"),
            )
    raise ValueError(f"unknown type {data['type']!r}")


def fingerprint(value: Any) -> str:
    """Return a string that is equal for values with equal encodings."""
    return json.dumps(encode(value))


def show(value: Any) -> str:
    """Format `value` for a failure message: abbreviated, with four significant digits."""
    match value:
        case np.ndarray() if value.ndim == 0:
            return show(value.item())
        case np.ndarray() if value.ndim > 1 and value.size > _MAX_SHOWN_MATRIX_SIZE:
            return f"an array of shape {value.shape}"
        case np.ndarray() | list() | tuple():
            ellipsis = ", ..." if len(value) > _MAX_SHOWN_ITEM_COUNT else ""
            return f"({', '.join(show(item) for item in value[:_MAX_SHOWN_ITEM_COUNT])}{ellipsis})"
        case float() | np.floating():
            return f"{value + 0.0:.4g}"
        case dict():
            return ", ".join(f"{key}={show(item)}" for key, item in value.items())
        case Objective():
            return value.describe()
        case Problem(objective, starts) if len(starts) == 1:
            return f"{show(objective)}, start {show(starts[0])}"
        case Problem(objective, starts):
            return f"{show(objective)}, {format_count(len(starts), 'start')}"
    return str(value)
