"""Reads the files, counterexamples, failure kinds and steps that released versions stored."""

from typing import Any

from adaprops.project.migrations.counterexamples import migrate_counterexample
from adaprops.project.migrations.kinds import SCENARIO_REVISION, find_released_kind
from adaprops.project.migrations.steps import read_steps

__all__ = [
    "SCENARIO_REVISION",
    "find_released_kind",
    "migrate_baseline",
    "migrate_counterexample",
    "migrate_saved_failure",
    "read_steps",
]


def migrate_baseline(data: dict[str, Any], sections: tuple[str, ...]) -> dict[str, Any]:
    """Return `data` in the current `sections`. Schema 1 had one failure per check, no kind."""
    stored = data.get("counterexamples")
    if data["schema"] > 1 or not isinstance(stored, dict):
        return data
    failures = {
        optimizer: {check: [{"kind": None, "counterexample": case}] for check, case in row.items()}
        if isinstance(row, dict)
        else row
        for optimizer, row in stored.items()
    }
    empty: dict[str, Any] = {name: {} for name in sections}
    return empty | {"revision": 1, "verdicts": data.get("verdicts"), "failures": failures}


def migrate_saved_failure(data: dict[str, Any]) -> dict[str, Any]:
    """Return a counterexample file's data with the keys that schema 1 lacked."""
    return data | {"shapes": [], "options": {}} if data["schema"] == 1 else data
