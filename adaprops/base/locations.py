"""The statement of an optimizer's source at which a failure was seen to arise."""

import ast
import linecache
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Self

from adaprops.base.paths import shorten_path

_MAX_CODE_LENGTH = 200  # of a statement's text, which reports and pyproject.toml hold


@dataclass(frozen=True)
class Location:
    """`function` and `code` identify the statement even after its line has moved."""

    path: str
    line: int
    function: str  # as "module:Class.method"
    code: str  # the statement, or the header of a compound one, on one line
    state: str = ""  # the key or attribute that is lost or that differs, if that is the cause

    @classmethod
    def from_frame(cls, frame: FrameType, line: int) -> Self:
        """Return the location of the statement that contains `line` in the frame's file."""
        function = f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}"
        return cls.from_line(frame.f_code.co_filename, line, function)

    @classmethod
    def from_line(cls, file: str, line: int, function: str) -> Self:
        linecache.checkcache(file)
        if statement := find_statement(file, line):
            line, code = statement.lineno, ast.unparse(statement).partition("\n")[0]
        else:
            code = linecache.getline(file, line).strip()
        return cls(shorten_path(Path(file)), line, function, code[:_MAX_CODE_LENGTH])

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


def find_statement(file: str, line: int) -> ast.stmt | None:
    """Return the innermost statement that contains `line`, or None if there is no source."""
    return _index_statements("".join(linecache.getlines(file))).get(line) if file else None


@lru_cache(maxsize=32)
def _index_statements(source: str) -> dict[int, ast.stmt]:
    try:
        nodes = ast.walk(ast.parse(source))  # breadth first, so an inner statement comes last
    except SyntaxError, ValueError:  # the file has changed since it was imported
        return {}
    return {
        line: node
        for node in nodes
        if isinstance(node, ast.stmt)
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
