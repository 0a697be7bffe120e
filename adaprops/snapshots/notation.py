"""Values as short text, in Python's own notation. Parsing it evaluates nothing."""

import ast
import base64
import json
import math
from dataclasses import MISSING, fields
from enum import StrEnum
from typing import Any

import numpy as np

from adaprops.backends.trainer import StoredTensor
from adaprops.cases import Named, decode, fingerprint
from adaprops.scenarios import model

# Baselines depend on these names, and on the order of the fields.
_CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        *(model.ParameterGroup, model.Parameter, model.Values, model.ExplicitValues),
        *(model.Step, model.SetHyperparameter, model.AddGroup, model.Assign),
        *(model.Save, model.Restore, model.ImportState, model.Minimize, StoredTensor),
    )
}


def is_literal(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(is_literal, value))
    return value is None or type(value) in (bool, int, float, str, Named)


def format_value(value: Any) -> str:
    """Raises UsageError for a value that is not plain data."""
    if type(value) in (tuple, list):
        items = ",".join(map(format_value, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        pairs = (f"{format_value(key)}:{format_value(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        data = base64.b64encode(value.tobytes()).decode()
        return f"array({value.dtype.str!r},{format_value(value.shape)},{data!r})"
    if type(value) in _CLASSES.values():
        return _format_dataclass(value)
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, Named):
        return value.name
    return repr(value) if is_literal(value) else f"json({fingerprint(value)!r})"


def parse_value(text: str) -> Any:
    """Undo `format_value`. Other text raises ValueError, SyntaxError or TypeError."""
    return read_node(ast.parse(text, mode="eval").body)


def read_node(node: Any) -> Any:
    match node:
        case ast.Name(name):
            return Named(name)
        case ast.Tuple(items):
            return tuple(map(read_node, items))
        case ast.List(items):
            return list(map(read_node, items))
        case ast.Dict(keys, items):
            return dict(zip(map(read_node, keys), map(read_node, items), strict=True))
        case ast.Call(ast.Name("float"), [ast.Constant(str(text))]):
            return float(text)
        case ast.Call(ast.Name("json"), [ast.Constant(str(text))]):
            return decode(json.loads(text))
        case ast.Call(ast.Name("array"), [dtype, shape, data]):
            flat = np.frombuffer(base64.b64decode(read_node(data)), read_node(dtype))
            return flat.reshape(read_node(shape)).copy()
        case ast.Call(ast.Name(name)) if name in _CLASSES:
            return _read_dataclass(_CLASSES[name], node)
    return ast.literal_eval(node)


def _format_dataclass(value: Any) -> str:
    """Fields that have their default are omitted, and those after the first omission are named."""
    arguments: list[str] = []
    for index, part in enumerate(fields(value)):
        item = getattr(value, part.name)
        default = part.default if part.default_factory is MISSING else part.default_factory()
        if default is MISSING or item != default:
            text = format_value(item.value if isinstance(item, StrEnum) else item)
            arguments.append(text if len(arguments) == index else f"{part.name}={text}")
    return f"{type(value).__name__}({','.join(arguments)})"


def _read_dataclass(cls: Any, call: ast.Call) -> Any:
    defaults = {part.name: part.default for part in fields(cls)}
    given = dict(zip(defaults, map(read_node, call.args), strict=False))
    given |= {str(keyword.arg): read_node(keyword.value) for keyword in call.keywords}
    enums = {name: type(item) for name, item in defaults.items() if isinstance(item, StrEnum)}
    return cls(**given | {name: enums[name](given[name]) for name in given.keys() & enums.keys()})
