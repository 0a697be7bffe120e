"""The statements that write a parameter, a gradient or an entry of the state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, Trainer
from adaprops.base.locations import Location
from adaprops.base.protocol import Array
from adaprops.locating.expressions import list_assigned_names, list_called_names
from adaprops.locating.tracer import (
    CONSTRUCTION,
    Listener,
    Statement,
    get_last_steps,
    trace_scenario,
)
from adaprops.scenarios.model import Scenario

type Reader = Callable[[Trainer], Mapping[str, Any]]

_PARAMETER = ""  # its name among the keys of its state


@dataclass(frozen=True)
class _Write:
    name: str
    value: Any
    location: Location


def locate_change(
    spec: OptimizerSpec, scenario: Scenario, read: Callable[[Trainer], Any]
) -> Location | None:
    """Return the first statement of the last step that changes `read(trainer)` for good."""
    listener = _WriteListener(lambda trainer: {"": read(trainer)})
    trace_scenario(spec, scenario, [scenario.step_count], listener)
    initial, first = listener.initial.get(""), None
    for write in listener.writes:
        first = None if _is_equal(write.value, initial) else first or write.location
    return first


def locate_update(spec: OptimizerSpec, scenario: Scenario, key: int) -> Location | None:
    """Return the first statement of the last step that changes parameter `key`."""
    index = scenario.get_index(key)
    return locate_change(spec, scenario, lambda trainer: trainer.values()[index])


def locate_assignment(spec: OptimizerSpec, scenario: Scenario, name: str) -> Location | None:
    """Return the last statement that assigns the key or attribute `name`."""
    listener = _MatchListener(lambda one: name in list_assigned_names(one.node, one.frame))
    trace_scenario(spec, scenario, {CONSTRUCTION, 1, *get_last_steps(scenario)}, listener)
    return next(reversed(listener.locations), None)


def locate_call(spec: OptimizerSpec, scenario: Scenario, name: str) -> Location | None:
    """Return the first statement of the last step that calls the variable `name`."""
    listener = _MatchListener(lambda one: name in list_called_names(one.node))
    trace_scenario(spec, scenario, [scenario.step_count], listener)
    return next(iter(listener.locations), None)


def locate_state_difference(
    spec: OptimizerSpec, expected: Scenario, actual: Scenario, key: int, tolerance: float
) -> Location | None:
    """For two code paths: return the first write of `actual` that `expected` never matches.

    That is a write to the state of parameter `key`, or else to the parameter itself. It must be in
    the last step, in a statement that only `actual` runs. `tolerance` is relative.
    """
    index = actual.get_index(key)

    def list_writes(scenario: Scenario) -> list[_Write]:
        listener = _WriteListener(
            lambda trainer: {
                **trainer.get_parameter_state(index),
                _PARAMETER: trainer.values()[index],
            }
        )
        trace_scenario(spec, scenario, [scenario.step_count], listener)
        return listener.writes

    expected_writes, unmatched = list_writes(expected), dict[str, Location]()
    for write in list_writes(actual):
        references = [other.value for other in expected_writes if other.name == write.name]
        if any(has_close_magnitudes(write.value, reference, tolerance) for reference in references):
            unmatched.pop(write.name, None)  # the paths only took other intermediate values
        elif references:
            unmatched.setdefault(write.name, replace(write.location, state=write.name))
    shared = {write.location for write in expected_writes}
    own = (one for one in unmatched.values() if replace(one, state="") not in shared)
    return next(own, None)


def has_close_magnitudes(first: Array, second: Array, tolerance: float) -> bool:
    """Signs are ignored, since a path that maximizes may hold every value negated."""
    if first.size != second.size:
        return False
    first, second = np.abs(first).ravel(), np.abs(second).ravel()
    scale = np.nan_to_num(second, posinf=0).max(initial=0)
    return bool(np.allclose(first, second, rtol=0, atol=tolerance * scale, equal_nan=True))


def _is_equal(first: Any, second: Any) -> bool:
    return np.shape(first) == np.shape(second) and (
        np.asarray(first).tobytes() == np.asarray(second).tobytes()
    )


class _WriteListener(Listener):
    def __init__(self, read: Reader) -> None:
        self._read = read
        self._current: Mapping[str, Any] = {}
        self.initial: Mapping[str, Any] = {}
        self.writes: list[_Write] = []

    def begin_statement(self, statement: Statement, caller: Statement | None) -> None:
        self._record(statement, caller)

    def end_statement(self, statement: Statement, returned: object) -> None:
        self._record(statement, statement)

    def _record(self, statement: Statement, writer: Statement | None) -> None:
        """With no `writer`, whatever has changed was written from outside the optimizer."""
        assert statement.trainer is not None
        previous, self._current = self._current, self._read(statement.trainer)
        if writer is None and not self.writes:
            self.initial = self._current
        for name, value in self._current.items():
            if writer and not _is_equal(value, previous.get(name)):
                self.writes.append(_Write(name, value, writer.location))


class _MatchListener(Listener):
    def __init__(self, matches: Callable[[Statement], bool]) -> None:
        self._matches = matches
        self.locations: list[Location] = []

    def begin_statement(self, statement: Statement, caller: Statement | None) -> None:
        if self._matches(statement):
            self.locations.append(statement.location)
