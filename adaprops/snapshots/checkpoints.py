"""Scenarios that resume from a stored checkpoint, one for each layout of the state."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adaprops.backends import Capability, OptimizerSpec, isolate
from adaprops.backends.trainer import StoredTensor
from adaprops.base.errors import OptimizerError
from adaprops.scenarios import edits
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import ExplicitValues, ImportState, Pattern, Scenario
from adaprops.snapshots.notation import format_value, is_literal
from adaprops.snapshots.traces import Trace, apply_required_options

_STEP_COUNT = 11  # a part of the state may be read only every 5 or 10 steps
_MAX_TEXT_LENGTH = 16_000  # of one checkpoint in the baseline
# Options multiply the layouts. Past this count, one is stored only if it has a new entry.
_MAX_LAYOUT_COUNT = 4

type _Path = tuple[str, ...]


def make_resuming_scenarios(
    spec: OptimizerSpec, traces: Sequence[Trace]
) -> tuple[list[Scenario], list[str]]:
    """Return them for the states in which `traces` end, and why any state has none."""
    scenarios: list[Scenario] = []
    layouts: set[frozenset[_Path]] = set()
    problems: dict[frozenset[_Path], str] = {}
    if Capability.EXPORTS not in spec.capabilities:
        return [], []
    for trace in sorted((t for t in traces if not t.failure), key=_is_large):
        built = apply_required_options(spec, trace.scenario)
        trajectory = get_trajectory(built, trace.scenario)
        if not trajectory.is_complete or trajectory.trainer is None:
            continue
        try:
            with isolate(spec, 0):
                state = trajectory.trainer.export_state()
        except OptimizerError as error:
            problems[frozenset()] = f"saving it raises {type(error.__cause__).__name__}"
            continue
        leaves = list(_list_leaves(state))
        layout = frozenset(path for path, _ in leaves)
        has_new_entry = not layout <= frozenset().union(*layouts)
        if layout in layouts or not (has_new_entry or len(layouts) < _MAX_LAYOUT_COUNT):
            continue
        scenario = _make_scenario(trajectory, state)
        if problem := _find_problem(built, scenario, state, [leaf for _, leaf in leaves]):
            problems[layout] = problem
        else:
            layouts.add(layout)
            scenarios.append(scenario)
    unstored = (text for layout, text in problems.items() if layout not in layouts)
    return scenarios, [f"a state has no checkpoint: {text}" for text in dict.fromkeys(unstored)]


def _is_large(trace: Trace) -> bool:
    return sum(parameter.size for parameter in trace.scenario.parameters) > 64


def _list_leaves(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Integer keys and list indices count parameters and groups, so a path omits them."""
    if isinstance(value, dict):
        for key, item in value.items():
            item_path = (*path, key) if isinstance(key, str) else path
            yield from _list_leaves(item if is_literal(key) else key, item_path)
    elif type(value) in (list, tuple):
        for item in value:
            yield from _list_leaves(item, path)
    else:
        yield path, value


def _make_scenario(trajectory: Trajectory, state: Any) -> Scenario:
    def start_from_end(parameter: Any) -> Any:
        values = {parameter.key: np.array(trajectory.values[parameter.key][-1])}
        return replace(parameter, initial=ExplicitValues(values))

    scenario = edits.map_parameters(edits.join_added_groups(trajectory.scenario), start_from_end)
    steps = edits.make_steps(_STEP_COUNT, Pattern.DRIFTING)
    return edits.set_operations(scenario, [ImportState(state), steps])


def _find_problem(
    spec: OptimizerSpec, scenario: Scenario, state: Any, leaves: Sequence[Any]
) -> str | None:
    for leaf in leaves:
        is_array = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc"
        if not (is_array or is_literal(leaf) or isinstance(leaf, StoredTensor)):
            return f"it holds a {type(leaf).__name__}, which only a pickle could store"
    if len(format_value([state, scenario.groups])) > _MAX_TEXT_LENGTH:
        return f"it takes more than {_MAX_TEXT_LENGTH:,} characters"
    if (run := get_trajectory(spec, scenario)).error and not run.step_count:
        return f"resuming from it raises {type(run.error.__cause__).__name__} already"
    return None
