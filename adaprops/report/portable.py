"""Removes from a report's data what would hold only on the machine that wrote it."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from adaprops.base.paths import shorten_paths
from adaprops.report.summary import Json

# These hold exact data or code, in which any path is already relative.
_EXACT_KEYS = ("counterexample", "evidence", "replay", "script", "source")


def remove_absolute_paths(data: Json, *, keep_names: bool) -> Json:
    """With `keep_names`, each optimizer's name stays as typed, since programs look it up."""
    names = dict.fromkeys(
        [*(one["optimizer"] for one in data["results"]), *data.get("unbuilt", ())]
    )
    new_names: dict[str, str] = {}
    for name in names:
        stem = name if keep_names else shorten_paths(name)
        candidates = (stem if number == 1 else f"{stem} ({number})" for number in count(1))
        new_names[name] = next(
            one for one in candidates if one == name or one not in (*names, *new_names.values())
        )
    shortened: Json = _shorten_strings(data, new_names)
    return shortened


def _shorten_strings(value: Any, new_names: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        return new_names.get(value) or shorten_paths(value)
    if isinstance(value, list):
        return [_shorten_strings(item, new_names) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        _shorten_strings(key, new_names): (
            item if key in _EXACT_KEYS else _shorten_strings(item, new_names)
        )
        for key, item in value.items()
    }


def replace_replay_commands(data: Json, convert: Callable[[str], str | None]) -> Json:
    def replace_command(failure: Json) -> Json:
        changes = {"replay": convert(failure["replay"])} if failure.get("replay") else {}
        others = {"also": [*map(replace_command, failure["also"])]} if "also" in failure else {}
        return failure | changes | others

    return data | {"results": [*map(replace_command, data["results"])]}
