"""A contract or claims counterexample of schema 1 or 2, as scenarios.

Those held a start, each step's gradient, and a few keys that said what to do with them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, choose_shape
from adaprops.base.protocol import Array
from adaprops.cases import Case, decode, encode
from adaprops.checks.base import Check
from adaprops.checks.contract.properties import ScenarioCheck
from adaprops.checks.contract.quadratic import QUADRATIC, make_quadratic_scenario
from adaprops.engine.scenario_case import ScenarioCase
from adaprops.project.migrations.steps import make_inputs, make_uniform, read_steps
from adaprops.scenarios import edits
from adaprops.scenarios.model import (
    AddGroup,
    ExplicitValues,
    Operation,
    Parameter,
    ParameterGroup,
    Scenario,
    Step,
)
from adaprops.snapshots.same_steps import SnapshotCheck

# These choose their own values, so only a counterexample's shapes and step count matter.
_CHECKS_WITH_OWN_VALUES = ("any_shape", "descends", "follows_settings", "follows_features")


def migrate_counterexample(
    spec: OptimizerSpec, check: Check, stored: dict[str, Any]
) -> list[dict[str, Any]]:
    """Return counterexamples in the current format. The stored one fails if any of them does."""
    if isinstance(check, SnapshotCheck) and "recording" in stored:
        return [{"recording": read_steps(spec, stored["recording"])}]
    if not isinstance(check, ScenarioCheck) or "sample" not in stored:
        return [stored]
    return [encode(case.dump()) for case in _convert_to_scenarios(spec, check.name, decode(stored))]


def _convert_to_scenarios(
    spec: OptimizerSpec, check_name: str, trial: Case
) -> Iterator[ScenarioCase]:
    options = trial.get("options", {}) | trial.get("group", {})
    spec = spec.with_options({k: v for k, v in options.items() if k in spec.required})
    dtype = trial.get("kept dtype") or trial.get("dtype")
    dtype = None if dtype == spec.dtype else dtype
    if "bowl" in trial:
        scenario = make_quadratic_scenario(spec, trial["bowl"], trial["steps"], options)
        yield ScenarioCase(scenario, QUADRATIC.name, dtype)
        return
    if problem := trial.get("first move on"):
        shape = choose_shape(spec, problem.objective.dim)
        step = edits.make_steps(1, scale=problem.objective.scale)
        yield ScenarioCase(edits.make_scenario([shape], step, options=options), "direction", dtype)
        return
    if "scenario" in trial:
        trial = _expand_script(trial["scenario"])
        options |= trial["group"]
    scenario = replace(_read_steps(trial, dtype), options=options)
    if check_name in _CHECKS_WITH_OWN_VALUES:
        shapes = [parameter.shape for parameter in scenario.parameters]
        steps = edits.make_steps(scenario.step_count)
        scenario = edits.make_scenario(shapes, steps, options=options, dtype=dtype)
    if check_name == "respects_groups":
        yield from _apply_group_setting(_split_groups(scenario), trial["setting"])
    elif check_name == "descends":
        yield ScenarioCase(scenario, "direction")
    elif check_name == "resumes" or trial.get("late parameter") == "in a group of its own":
        yield ScenarioCase(_split_groups(scenario))
    elif trial.get("late parameter") == "in a group added later":
        yield ScenarioCase(_add_group_late(scenario))
    else:
        is_batch = trial.get("against") == "rows in a batch"
        yield ScenarioCase(scenario, "batch" if is_batch else trial.get("feature"))


def _read_steps(trial: Case, dtype: str | None) -> Scenario:
    def read_arrays(row: Any) -> dict[int, Array]:
        arrays = row if isinstance(row, list) else [row]
        return {key: _expand_array(array) for key, array in enumerate(arrays) if array is not None}

    start = read_arrays(trial["x"])
    dtypes: Sequence[str | None] = trial.get("dtypes") or [dtype] * len(start)
    parameters = tuple(
        Parameter(key, x.shape, dtypes[key % len(dtypes)], ExplicitValues({key: x}))
        for key, x in start.items()
    )
    steps: list[Operation] = []
    for gradients in map(read_arrays, trial["gradients"]):
        missing = tuple(key for key in start if key not in gradients)
        # A property may fill in a missing gradient, so there is an array for it too.
        steps.append(Step(ExplicitValues(start | gradients), trial.get("repeats", 1), missing))
    return Scenario((ParameterGroup(parameters),), tuple(steps))


def _expand_array(value: Array | Case) -> Array:
    """A large array was stored as the arguments of its generator."""
    if not isinstance(value, dict):
        return value
    uniform = make_uniform(value["stream"], *value["shape"])
    return np.asarray(value["scale"] * (1.5 * uniform + 0.5 * np.sign(uniform)))


def _expand_script(stored: Case) -> Case:
    start, *gradients = make_inputs(stored["script"], stored["shapes"], stored["steps"])
    return {
        "x": start,
        "gradients": gradients,
        "dtypes": stored["dtypes"],
        "group": stored["group"],
    }


def _split_groups(scenario: Scenario) -> Scenario:
    return replace(scenario, groups=tuple(ParameterGroup((p,)) for p in scenario.parameters))


def _apply_group_setting(scenario: Scenario, setting: dict[str, Any]) -> Iterator[ScenarioCase]:
    yield ScenarioCase(edits.add_options(scenario, setting), "group setting")
    for index in range(len(scenario.groups)):
        groups = [
            replace(g, settings=setting if i == index else {})
            for i, g in enumerate(scenario.groups)
        ]
        yield ScenarioCase(replace(scenario, groups=tuple(groups)), "leak")


def _add_group_late(scenario: Scenario) -> Scenario:
    first, late = _split_groups(scenario).groups
    delay = sum(bool(step.missing) for step in edits.list_steps(scenario))
    scenario = edits.update_steps(replace(scenario, groups=(first,)), missing=())
    return edits.insert_operations(scenario, delay + 1, AddGroup(late))
