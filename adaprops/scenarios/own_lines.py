"""The lines of an optimizer's own code, and which of them a recording saw."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from adaprops.backends import OptimizerSpec
from adaprops.backends.signatures import get_factory_target
from adaprops.base.lines import LinesRun
from adaprops.base.paths import shorten_path
from adaprops.scenarios.coverage import Coverage, Line, is_own, own_packages


def lines_run(subject: OptimizerSpec, seen: Coverage) -> LinesRun:
    """Its own code is its class or function, and each function of its library that it entered."""
    functions = {code for code in seen.functions.values() if code.co_flags & inspect.CO_OPTIMIZED}
    known = {line for code in functions | _defined(subject) for line in _lines_in(code)}
    names = {file: shorten_path(Path(file)) for file in {line.file for line in known}}
    ran = seen.lines
    return {(names[line.file], line.number): line in ran for line in known}


def _defined(subject: OptimizerSpec) -> set[CodeType]:
    target = get_factory_target(subject.factory)
    if not is_own(getattr(target, "__module__", None), own_packages(subject)):
        return set()
    members = vars(target).values() if isinstance(target, type) else [target]
    functions = (inspect.unwrap(member) for member in members if callable(member))
    return {function.__code__ for function in functions if inspect.isfunction(function)}


def _lines_in(code: CodeType) -> Iterator[Line]:
    # Nothing runs on the line that opens a function.
    numbers = {number for _, _, number in code.co_lines() if number} - {code.co_firstlineno}
    yield from (Line(code.co_filename, number) for number in numbers)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _lines_in(inner)
