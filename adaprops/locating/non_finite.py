"""The statement that makes a NaN or an infinity from finite operands."""

from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.locations import Location
from adaprops.base.protocol import Array
from adaprops.locating.expressions import read_references
from adaprops.locating.tracer import (
    Listener,
    Statement,
    get_last_steps,
    read_results,
    trace_scenario,
)
from adaprops.scenarios.model import Scenario


def locate_non_finite(spec: OptimizerSpec, scenario: Scenario) -> Location | None:
    """`scenario` ends with the first step after which a parameter is not finite.

    Code may make such a value and discard it, as with `where`. So the result is the last
    statement that makes one before the parameter receives it.
    """
    listener = _OriginListener()
    is_complete = trace_scenario(spec, scenario, get_last_steps(scenario), listener)
    return listener.origin if is_complete else None


@dataclass(frozen=True)
class _Operands:
    values: dict[str, Array]
    sighting_count: int  # so far, which tells whether a called function has seen such a value


class _OriginListener(Listener):
    def __init__(self) -> None:
        self.origin: Location | None = None
        self._sighting_count = 0
        self._operands: list[_Operands] = []
        self._limits: set[str] = set()  # scalars that are infinite on purpose, as max_norm=inf is
        self._has_reached_parameter = False

    def begin_statement(self, statement: Statement, caller: Statement | None) -> None:
        values = read_references(statement.node, statement.frame)
        if self.origin is None:
            self._add_limits(values)
        self._operands.append(_Operands(values, self._sighting_count))

    def end_statement(self, statement: Statement, returned: object) -> None:
        operands, results = self._operands.pop(), read_results(statement, returned)
        if operands.values.keys() <= self._limits:  # it computes nothing from data
            self._add_limits(results)
        if self._has_reached_parameter or not self._has_non_finite(results):
            return
        is_nested = operands.sighting_count != self._sighting_count
        if not (is_nested or self._has_non_finite(operands.values)):
            self.origin = statement.location
        self._sighting_count += 1
        values = statement.trainer.values() if statement.trainer else []
        self._has_reached_parameter = not all(np.isfinite(value).all() for value in values)

    def _add_limits(self, values: dict[str, Array]) -> None:
        self._limits |= {text for text, one in values.items() if one.size == 1 and np.isinf(one)}

    def _has_non_finite(self, values: dict[str, Array]) -> bool:
        return any(not np.isfinite(values[text]).all() for text in values.keys() - self._limits)
