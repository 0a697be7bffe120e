"""The settings under which baseline entries were recorded, and their comparison with a run's."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from adaprops.backends import get_environment
from adaprops.backends.devices import get_device_type
from adaprops.base.errors import UsageError
from adaprops.base.formatting import format_count
from adaprops.base.imports import Address
from adaprops.checks import SETS
from adaprops.objectives import Objective
from adaprops.project.baseline import Baseline
from adaprops.project.selection import MATCHES_REFERENCE, SAME_STEPS
from adaprops.project.task import Task

# Another seed draws other problems, but a known failure is replayed, so verdicts still compare.
SEED = "seed"


def get_relevant_keys(check: str) -> set[str]:
    """Return the names of the settings that can affect the verdict of `check`."""
    keys = {"dtype", "device", "options", "shapes", "backend"}
    if check == SAME_STEPS:
        return keys
    if check in SETS["definition"]:
        return {"backend", "vary_options"}
    keys |= {"profile", SEED, "vary_options"}
    if check == MATCHES_REFERENCE:
        return keys | {"reference"}
    return keys if check in SETS["contract"] + SETS["claims"] else keys | {"objectives"}


def encode_settings(task: Task) -> dict[str, Any]:
    """Return the settings that can affect `task`, as JSON that is the same on any machine."""
    config, reference = task.setup, task.reference
    options = task.settings.options or {}
    values = {
        "dtype": task.target.subject.dtype,
        "device": get_device_type(task.target.subject.device),
        "options": {
            name: _strip_memory_addresses(repr(candidates))
            for name, candidates in sorted(options.items())
        },
        "shapes": ["x".join(map(str, shape)) for shape in config.shapes],
        "profile": config.profile.name,
        SEED: config.seed,
        "vary_options": config.vary_options,
        "reference": reference and (reference.spec or reference.name),
        "objectives": _describe_objectives(task),
    }
    if backend := get_environment(task.target.subject):
        values["backend"] = backend
    relevant_keys = get_relevant_keys(task.check.name)
    return {key: value for key, value in values.items() if key in relevant_keys}


def diff_settings(task: Task, baseline: Baseline) -> dict[str, str]:
    """Return "key old -> new" for each changed setting, by key. Schema 1 recorded none."""
    recorded = baseline.settings.get(task.recorded_as, {})
    return {
        key: f"{key} {_format_setting(recorded[key])} -> {_format_setting(value)}"
        for key, value in encode_settings(task).items()
        if recorded.get(key, value) != value
    }


def require_same_settings(tasks: Iterable[Task], baseline: Baseline) -> list[str]:
    """Raise UsageError if a setting differs from the baseline's. A changed seed gives a note."""
    notes = set()
    for task in tasks:
        changed = diff_settings(task, baseline) if task.recorded else {}
        if seed := changed.pop(SEED, None):
            notes.add(f"the baseline was made with another seed ({seed}), on other problems")
        if changed:
            raise UsageError(
                f"the baseline was made with other settings: for {task.check.name} on "
                f"{task.recorded_as}, {'; '.join(changed.values())}. Use the recorded ones, update "
                "them with `adaprops check --update`, or pass --no-baseline or baseline=False"
            )
    return sorted(notes)


def _describe_objectives(task: Task) -> str | None:
    """Identify a single objective by its values, since a test passes it without a name.

    Baselines store this text, so its wording and the sample point are fixed.
    """
    objectives = task.setup.objectives
    if isinstance(objectives, Objective):
        point = objectives.from_landscape(np.linspace(0.31, 0.73, objectives.dim))
        gradient_norm = np.linalg.norm(objectives.grad(point))
        dimensions = format_count(objectives.dim, "dimension")
        return (
            f"one in {dimensions}, of length {objectives.length:.3g} and slope {gradient_norm:.4g}"
        )
    if objectives is None:
        return None
    address = task.settings.objectives
    return address.spec if isinstance(address, Address) else "a strategy"


def _strip_memory_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def _format_setting(value: Any) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
