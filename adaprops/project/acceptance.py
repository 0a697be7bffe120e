"""Causes that a project accepts, for every optimizer that shares them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from adaprops.base.errors import UsageError, unknown
from adaprops.base.results import Result

_TABLE_HEADER = "[[tool.adaprops.accept]]"


@dataclass(frozen=True)
class AcceptedCause:
    """Identifies a statement by its function and its text, so that its line number may change."""

    check: str
    function: str
    code: str
    reason: str

    def matches(self, failure: Result) -> bool:
        location = failure.location
        return bool(
            location
            and (self.check, self.function) == (failure.check, location.function)
            and _normalize_code(self.code) == _normalize_code(location.code)
        )


def find_accepted_cause(causes: Iterable[AcceptedCause], failure: Result) -> AcceptedCause | None:
    return next((cause for cause in causes if cause.matches(failure)), None)


def parse_accepted_causes(entries: Any) -> list[AcceptedCause]:
    keys = [field.name for field in fields(AcceptedCause)]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UsageError(f"accept must be a list of tables: write each under {_TABLE_HEADER}")
    for number, entry in enumerate(entries, 1):
        for key in entry.keys() - set(keys):
            raise UsageError(f"in entry {number} of accept, {unknown('key', key, keys)}")
        for key in keys:
            if not (isinstance(entry.get(key), str) and entry[key].strip()):
                raise UsageError(f"entry {number} of accept needs {key}, as a nonempty string")
    return [AcceptedCause(**entry) for entry in entries]


def format_entry(check: str, source: Mapping[str, str]) -> str:
    """Return the TOML table that accepts a cause, with an empty `reason` to be filled in."""
    values = {"check": check, "function": source["function"], "code": source["code"], "reason": ""}
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
    return "\n".join([_TABLE_HEADER, *lines])


def _normalize_code(code: str) -> str:
    """Remove the differences that a formatter makes: whitespace and the quote character."""
    return "".join(code.replace('"', "'").split())
