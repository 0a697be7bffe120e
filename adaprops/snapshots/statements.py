"""The statement whose edit changed the steps, from checksums of the source that was recorded."""

import ast
import base64
import binascii
import linecache
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from adaprops.backends import OptimizerSpec, get_tracing_variant
from adaprops.base.locations import Location
from adaprops.scenarios import coverage
from adaprops.scenarios.model import Scenario
from adaprops.snapshots.traces import Trace, apply_required_options, compute_outcome

_CHECKSUM_LENGTH = 4  # characters of base 64: 24 bits


@dataclass(frozen=True)
class _Statement:
    file: str
    scope: str  # the qualified name of its function or class, or "" in the module
    code: str  # of a compound statement, the header
    lines: range
    is_global: bool  # it ran when the module was imported

    @property
    def checksum(self) -> str:
        return _compute_checksum(f"{self.scope} {self.code}")


def compute_source_checksums(spec: OptimizerSpec, traces: Sequence[Trace]) -> str:
    """Return a checksum of each function that `traces` run, and of each of its statements."""
    executed = set().union(*(_list_executed(spec, trace.scenario) for trace in traces))
    functions = {(statement.file, statement.scope) for statement in executed}
    statements = [s for s in _list_neighbours(executed) if (s.file, s.scope) in functions]
    checksums = {s.checksum for s in statements} | {_compute_checksum(s.scope) for s in statements}
    return "".join(sorted(checksums))


def locate_edit(
    spec: OptimizerSpec,
    checksums: str,
    changed: Sequence[Scenario],
    unchanged: Sequence[Scenario],
) -> Location | None:
    """Return the start of the edit that accounts for the `changed` scenarios, or None if unknown.

    An edit is a block of consecutive statements. It is the only one that `changed[0]` runs, or else
    the only one that runs in every changed scenario and in no other. A deletion has no location.
    """
    starts = range(0, len(checksums), _CHECKSUM_LENGTH)
    recorded = {checksums[start : start + _CHECKSUM_LENGTH] for start in starts}

    def list_edited(statements: Iterable[_Statement]) -> set[_Statement]:
        # A function that is new to the record may be old code. The edit is then in its caller.
        known = (s for s in statements if _compute_checksum(s.scope) in recorded)
        return {statement for statement in known if statement.checksum not in recorded}

    if not recorded or not (suspects := list_edited(_list_executed(spec, changed[0]))):
        return None
    in_changed = [_list_executed(spec, scenario) for scenario in changed]
    in_unchanged = set().union(*(_list_executed(spec, scenario) for scenario in unchanged))
    current = _list_neighbours(in_unchanged.union(*in_changed))
    missing = recorded - {c for s in current for c in (s.checksum, _compute_checksum(s.scope))}
    if not _is_one_block(suspects):
        suspects = suspects.intersection(*in_changed) - in_unchanged
    if not _is_one_block(suspects) or len(missing) > len(list_edited(current)):
        return None
    first = min(suspects, key=lambda statement: statement.lines.start)
    return Location.from_line(first.file, first.lines.start, _get_function_name(first))


def _is_one_block(statements: Collection[_Statement]) -> bool:
    """Return True if `statements` are consecutive in one function, and there is at least one."""
    if len({(statement.file, statement.scope) for statement in statements}) != 1:
        return False
    indices = [i for i, one in enumerate(_list_neighbours(statements)) if one in statements]
    return indices[-1] - indices[0] < len(indices)


def _get_function_name(statement: _Statement) -> str:
    modules = list(sys.modules.items())
    files = {
        getattr(module, "__dict__", {}).get("__file__"): name for name, module in modules[::-1]
    }
    return f"{files.get(statement.file)}:{statement.scope or '<module>'}"


def _list_executed(spec: OptimizerSpec, scenario: Scenario) -> set[_Statement]:
    """Return the statements that run, with their functions' headers and their modules' globals."""
    with coverage.recording(spec) as seen:
        tracing = get_tracing_variant(apply_required_options(spec, scenario))
        compute_outcome(tracing, Trace(scenario, ()))
    numbers = {file: set[int]() for file, _ in seen.lines}
    for file, number in seen.lines:
        numbers[file].add(number)
    return {
        statement
        for file, executed in numbers.items()
        for statement in _read_statements(file)
        if statement.is_global or not executed.isdisjoint(statement.lines)
    }


def _list_neighbours(statements: Collection[_Statement]) -> list[_Statement]:
    """Return every statement of the files that hold `statements`."""
    return [s for file in {s.file for s in statements} for s in _read_statements(file)]


def _read_statements(file: str) -> list[_Statement]:
    linecache.checkcache(file)
    return _parse_statements(file, "".join(linecache.getlines(file)))


@lru_cache(maxsize=32)
def _parse_statements(file: str, source: str) -> list[_Statement]:
    try:
        return list(_walk_statements(file, ast.parse(source), "", is_global=True))
    except SyntaxError, ValueError:  # the file has changed since it was imported
        return []


def _walk_statements(
    file: str, parent: ast.AST, scope: str, *, is_global: bool
) -> Iterator[_Statement]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ExceptHandler | ast.match_case):
            yield from _walk_statements(file, node, scope, is_global=is_global)
        if not isinstance(node, ast.stmt) or _is_docstring(node):
            continue
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        name = f"{scope}.{getattr(node, 'name', '')}".lstrip(".")
        if isinstance(node, ast.FunctionDef):
            header = " ".join(map(ast.unparse, [*node.decorator_list, node.args]))
            yield _Statement(file, name, header, lines, is_global=False)
            yield from _walk_statements(file, node, name, is_global=False)
        elif isinstance(node, ast.ClassDef):
            yield from _walk_statements(file, node, name, is_global=is_global)
        else:
            yield _Statement(file, scope, ast.unparse(node).partition("\n")[0], lines, is_global)
            yield from _walk_statements(file, node, scope, is_global=is_global)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _compute_checksum(text: str) -> str:
    return base64.b64encode(binascii.crc32(text.encode()).to_bytes(4)[1:]).decode()
