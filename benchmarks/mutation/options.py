"""Other values for an optimizer's arguments, from its signature and its source."""

import inspect
import re

import torch

_QUOTED = r"""['"](\w+)['"]"""


def alternatives(factory):
    """For each argument, some values beside its default. The optimizer may refuse any of them."""
    source = inspect.getsource(inspect.getmodule(factory))
    parameters = inspect.signature(factory).parameters
    found = {
        name: [value for value in _values(parameter, source) if value != parameter.default]
        for name, parameter in parameters.items()
        if parameter.default is not parameter.empty and "compile" not in name
    }
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        # Switches that are taken through **kwargs, and are off when absent.
        read = re.findall(rf"\.get\({_QUOTED}(?:, False)?\)", inspect.getsource(factory))
        found |= {name: [True] for name in read if name not in parameters}
    return {name: values for name, values in found.items() if values}


def _values(parameter, source):
    default, hint = parameter.default, str(parameter.annotation)
    if parameter.name.endswith("mask"):
        return [True, False]
    if "dtype" in parameter.name:
        return [torch.bfloat16 if "torch" in hint else "bfloat16"]
    if "Literal" in hint:
        return re.findall(_QUOTED, hint)
    if isinstance(default, str) or (default is None and re.search(r"\bstr\b", hint)):
        lines = [line for line in source.splitlines() if parameter.name in line]
        return sorted(set(re.findall(_QUOTED, " ".join(lines))) - {parameter.name})[:6]
    if default is None:
        if re.search(r"float|Scalar|ArrayLike", hint):
            return [0.1, 0.9]
        return [True, False] if "bool" in hint else [3] if re.search(r"\bint\b", hint) else []
    if type(default) is int and "float" in hint:
        default = float(default)
    return _beside(default)


def _beside(value):
    match value:
        case bool():
            return [not value]
        case int():
            return [2, 5, 0]
        case 0.0:
            return [0.1, 0.9, 1e-4]
        case float() if 0.5 <= value < 1:
            return [0.6, 0.0]
        case float():
            return [0.1, value * 10, 0.0] if abs(value) < 0.05 else [value / 4, value * 3, 0.0]
        case tuple() if value and all(isinstance(part, int | float) for part in value):
            other = tuple(_beside(part)[0] * (1 + i / 4) for i, part in enumerate(value))
            return [other, (0.0, *value[1:])]
    return []
