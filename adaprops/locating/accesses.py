"""Every value that a run's statements read and write, keyed so that two runs can be aligned."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.locations import Location
from adaprops.base.protocol import Array
from adaprops.locating.expressions import read_references
from adaprops.locating.tracer import Listener, Statement, read_results, trace_scenario
from adaprops.scenarios.model import Scenario

_UNINITIALIZED = re.compile(r"empty(_like)?\(")  # such an array differs between any two runs


@dataclass(frozen=True)
class Access:
    step: int
    location: Location
    repetition: int  # of that statement in that step
    text: str
    is_operand: bool  # the statement read it, and otherwise it wrote it


def record_accesses(spec: OptimizerSpec, scenario: Scenario, steps: range) -> dict[Access, Array]:
    """Return the values in the order of execution."""
    listener = _AccessListener()
    trace_scenario(spec, scenario, steps, listener)
    return listener.values


class _AccessListener(Listener):
    def __init__(self) -> None:
        self.values: dict[Access, Array] = {}
        self._repetitions = Counter[Location]()
        self._operands: list[dict[str, Array]] = []

    def begin_step(self, step: int) -> None:
        if self.values and next(reversed(self.values)).step >= step:
            self.values = {key: value for key, value in self.values.items() if key.step < step}
        self._repetitions.clear()

    def begin_statement(self, statement: Statement, caller: Statement | None) -> None:
        self._repetitions[statement.location] += 1
        self._operands.append(operands := read_references(statement.node, statement.frame))
        self._record(statement, operands, is_operand=True)

    def end_statement(self, statement: Statement, returned: object) -> None:
        operands = self._operands.pop()
        if _UNINITIALIZED.search(statement.location.code):
            return
        written = {
            text: value
            for text, value in read_results(statement, returned).items()
            if text not in operands or not np.array_equal(value, operands[text], equal_nan=True)
        }
        self._record(statement, written, is_operand=False)

    def _record(self, statement: Statement, values: dict[str, Array], *, is_operand: bool) -> None:
        step, location = statement.step, statement.location
        repetition = self._repetitions[location]
        for text, value in values.items():
            self.values[Access(step, location, repetition, text, is_operand)] = value
