"""A scenario as plain data, and back. Fields that have their default are left out."""

from dataclasses import MISSING, fields
from enum import Enum
from typing import Any, cast

from adaprops.scenarios import model
from adaprops.scenarios.model import Scenario

_TAG = "is"
_CLASSES = {
    cls.__name__: cls
    for cls in (
        *(model.Scenario, model.ParameterGroup, model.Parameter, model.View),
        *(model.Values, model.ExplicitValues, model.Pattern, model.RowFormat),
        *model.Operation.__value__.__args__,
    )
}
_MAPPING_FIELDS = ("options", "settings", "arrays")


def dump_scenario(scenario: Scenario) -> dict[str, Any]:
    """Return data that `cases.encode` takes."""
    data: dict[str, Any] = _dump(scenario)
    return data


def load_scenario(data: dict[str, Any]) -> Scenario:
    """Undo `dump_scenario`. Other data raises KeyError, TypeError or ValueError."""
    if not isinstance(scenario := _load(data), Scenario):
        raise TypeError("the data is not a scenario")
    return scenario


def _dump(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_dump, value))
    if _CLASSES.get(type(value).__name__) is not type(value):
        return value
    if isinstance(value, Enum):
        return {_TAG: type(value).__name__, "value": value.value}
    data: dict[str, Any] = {_TAG: type(value).__name__}
    for part in fields(cast(Any, value)):
        default = part.default if part.default_factory is MISSING else part.default_factory()
        if (item := getattr(value, part.name)) != default:
            data[part.name] = dict(item) if part.name in _MAPPING_FIELDS else _dump(item)
    return data


def _load(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(_load, data))
    if not isinstance(data, dict):
        return data
    parts = {k: v if k in _MAPPING_FIELDS else _load(v) for k, v in data.items() if k != _TAG}
    return _CLASSES[data[_TAG]](**parts)
