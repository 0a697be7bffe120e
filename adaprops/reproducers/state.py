"""Giving each attribute of the traced object one variable, which lasts from step to step."""

from collections.abc import Hashable, Iterator
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.reproducers.program import Statement, Variable, find_variables
from adaprops.reproducers.proxy import Proxy, Recorder

type Path = tuple[Hashable, ...]  # attribute names, indices and keys


class StateTracker:
    def __init__(self, tracer: Recorder) -> None:
        self.root: object = None
        self._tracer = tracer
        self._variables: dict[Path, Variable] = {}
        self._holders: dict[Variable, Proxy] = {}

    def commit(self) -> None:
        """Assign each attribute of `root` that has changed to its variable."""
        changes = self.find_changes(self.root)
        for variable in changes:
            if (previous := self._holders.get(variable)) is not None:  # it may still be read
                self._move(previous, self._tracer.variables.create())
        for variable, proxy in changes.items():
            self._move(proxy, variable)
            self._holders[variable] = proxy

    def find_changes(self, root: object) -> dict[Variable, Proxy]:
        """Return the attributes of `root` that their variables do not hold."""
        leaves = {
            self._get_variable(path, hint): proxy
            for path, hint, proxy in self._list_leaves(root, (), "state", set())
        }
        seen = {id(proxy) for v, proxy in leaves.items() if self._holders.get(v) is proxy}
        changes = {}
        for variable, proxy in leaves.items():
            if id(proxy) not in seen:
                changes[variable] = proxy
                seen.add(id(proxy))
        return changes

    def _move(self, proxy: Proxy, variable: Variable) -> None:
        self._tracer.block.append(Statement(variable, proxy._source))
        object.__setattr__(proxy, "_source", variable)

    def _get_variable(self, path: Path, hint: str) -> Variable:
        if path not in self._variables:
            self._variables[path] = self._tracer.variables.create(hint)
            self._tracer.variables.state.add(self._variables[path])
        return self._variables[path]

    def _list_leaves(
        self, value: Any, path: Path, hint: str, visited: set[int]
    ) -> Iterator[tuple[Path, str, Proxy]]:
        if type(value) is Proxy:
            if find_variables(value._source):
                yield path, hint, value
        elif isinstance(value, list | tuple | dict):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._list_leaves(item, (*path, key), hint.removesuffix("s"), visited)
        elif self._tracer.is_traced(value) and not isinstance(value, OptimizerSpec):
            attributes = {} if id(value) in visited else getattr(value, "__dict__", {})
            visited.add(id(value))
            for name, item in attributes.items():
                yield from self._list_leaves(item, (*path, name), name, visited)
