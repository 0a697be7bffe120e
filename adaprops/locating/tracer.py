"""Running a scenario one statement of the optimizer's own code at a time."""

import ast
import sys
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from adaprops.backends import OptimizerSpec, Trainer
from adaprops.base.locations import Location, find_statement
from adaprops.base.progress import send_heartbeat
from adaprops.base.protocol import Array
from adaprops.locating.expressions import convert_to_array, read_references
from adaprops.scenarios.coverage import is_own, own_packages
from adaprops.scenarios.interpreter import run_scenario
from adaprops.scenarios.model import Scenario

CONSTRUCTION = 0  # the step number of the constructor
RETURN_VALUE = "return_value"  # its name among the values of a statement
MAX_TRACED_STEP_COUNT = 16  # a traced step takes some hundred times as long as a plain one
_MAX_STATEMENT_COUNT = 50_000  # past this, tracing stops and the rest runs at full speed


@dataclass(frozen=True, eq=False)
class Statement:
    """One execution of a statement."""

    node: ast.stmt
    frame: FrameType
    location: Location
    step: int
    trainer: Trainer | None  # None in the constructor


class Listener:
    """The statements of a called function begin and end within the statement that calls it."""

    def begin_step(self, step: int) -> None:
        """Handle the start of a step. After a rollback, a number occurs again."""

    def begin_statement(self, statement: Statement, caller: Statement | None) -> None:
        """Handle `statement` before it runs."""

    def end_statement(self, statement: Statement, returned: object) -> None:
        """Handle `statement` after it has run. `returned` is None unless it left a function."""


def trace_scenario(
    spec: OptimizerSpec, scenario: Scenario, steps: Container[int], listener: Listener
) -> bool:
    """Pass each statement of the given `steps` to `listener`. Return False if some were left out.

    It runs uncompiled, since a compiled step executes no statement.
    """
    tracer, previous = _Tracer(own_packages(spec), listener), sys.gettrace()
    eager = {**scenario.trainer_options, **spec.backend.eager_options}

    def select_step(trainer: Trainer | None, step: int) -> None:
        tracer.trainer, tracer.step = trainer, step
        listener.begin_step(step)
        sys.settrace(tracer.on_call if step in steps else previous)

    try:
        select_step(None, CONSTRUCTION)
        run_scenario(spec, replace(scenario, trainer_options=eager), before_step=select_step)
    finally:
        sys.settrace(previous)
    return tracer.statement_count <= _MAX_STATEMENT_COUNT


def read_results(statement: Statement, returned: object) -> dict[str, Array]:
    """Return the values that `statement` names once it has run, and what it returned."""
    values = read_references(statement.node, statement.frame)
    if returned is not None:
        with suppress(Exception):  # it is no number
            values[RETURN_VALUE] = convert_to_array(returned)
    return values


def get_last_steps(scenario: Scenario) -> range:
    return range(max(1, scenario.step_count + 1 - MAX_TRACED_STEP_COUNT), scenario.step_count + 1)


class _Tracer:
    def __init__(self, packages: tuple[str, ...], listener: Listener) -> None:
        self._packages, self._listener = packages, listener
        self._running: list[Statement] = []  # one for each active frame
        self._sources: dict[tuple[object, int], tuple[ast.stmt | None, Location]] = {}
        self.trainer: Trainer | None = None
        self.step, self.statement_count = CONSTRUCTION, 0

    def on_call(self, frame: FrameType, event: str, argument: object) -> Callable[..., Any] | None:
        is_traced = is_own(frame.f_globals.get("__name__"), self._packages)
        return self._on_event if is_traced else None

    def _on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if event != "exception" and self.statement_count <= _MAX_STATEMENT_COUNT:
            self._advance(frame, event, argument)
        return self._on_event

    def _advance(self, frame: FrameType, event: str, argument: object) -> None:
        node, location = self._get_source(frame)
        if self._running and self._running[-1].frame is frame:
            if event == "line" and node is self._running[-1].node:  # another of its lines
                return
            self._listener.end_statement(self._running.pop(), argument)
        if event == "line" and node:
            send_heartbeat()
            self.statement_count += 1
            statement = Statement(node, frame, location, self.step, self.trainer)
            self._listener.begin_statement(statement, self._running[-1] if self._running else None)
            self._running.append(statement)

    def _get_source(self, frame: FrameType) -> tuple[ast.stmt | None, Location]:
        code, line = frame.f_code, frame.f_lineno or 0
        if (key := (id(code), line)) not in self._sources:
            self._sources[key] = (
                find_statement(code.co_filename, line),
                Location.from_frame(frame, line),
            )
        return self._sources[key]
