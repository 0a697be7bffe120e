"""A slip: one small edit to an installed module, and how to put it in force in memory."""

import ast
import inspect
import linecache
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from types import CodeType


@dataclass(frozen=True)
class Slip:
    module: str
    function: str  # the qualified name of the outermost function around it
    line: int
    start: int  # the span of the module's bytes that `text` replaces
    end: int
    text: str
    kind: str
    in_default: bool = False

    def source(self):
        old = source_of(self.module)
        return old[: self.start] + self.text.encode() + old[self.end :]

    def diff(self):
        """The lines that it touches, before and after."""
        old = source_of(self.module)
        head = old[: self.start].rpartition(b"\n")[2]
        tail = old[self.end :].partition(b"\n")[0]
        versions = {"-": old[self.start : self.end], "+": self.text.encode()}
        return "\n".join(
            f"{sign} {line.strip()}"
            for sign, middle in versions.items()
            for line in (head + middle + tail).decode().splitlines()
        )

    def __str__(self):
        return f"{self.module}:{self.line}, in {self.function} ({self.kind})"


@cache
def source_of(module):
    return Path(import_module(module).__file__).read_bytes()


def definitions(source):
    """A module's functions and methods by qualified name. Of overloads, the last is kept."""
    found = {}
    for node in ast.parse(source).body:
        prefix, body = (f"{node.name}.", node.body) if type(node) is ast.ClassDef else ("", [node])
        found |= {prefix + item.name: item for item in body if type(item) is ast.FunctionDef}
    return found


def live_function(module, name):
    """The function under its decorators, or None if they hide it."""
    thing = reduce(lambda at, part: getattr(at, part, None), name.split("."), import_module(module))
    thing = inspect.unwrap(getattr(thing, "__func__", thing))
    return thing if inspect.isfunction(thing) and thing.__code__.co_qualname == name else None


def apply(slip):
    """Change the function in place, so that every reference to it has the slip."""
    function, source = live_function(slip.module, slip.function), slip.source()
    old = function.__code__
    whole = compile(source, old.co_filename, "exec", dont_inherit=True)
    place = old.co_qualname, old.co_firstlineno
    [function.__code__] = [c for c in _codes(whole) if (c.co_qualname, c.co_firstlineno) == place]
    if slip.in_default:
        arguments = definitions(source)[slip.function].args

        def value(node):
            return eval(ast.unparse(node), function.__globals__)

        keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        function.__defaults__ = tuple(map(value, arguments.defaults))
        function.__kwdefaults__ = {name.arg: value(node) for name, node in keywords if node}
    # Whatever reads the source should find the slip there too.
    lines = source.decode().splitlines(keepends=True)
    linecache.cache[old.co_filename] = len(source), None, lines, old.co_filename


@contextmanager
def applied(slip):
    function = live_function(slip.module, slip.function)
    before = function.__code__, function.__defaults__, function.__kwdefaults__
    try:
        apply(slip)
        yield
    finally:
        function.__code__, function.__defaults__, function.__kwdefaults__ = before
        linecache.cache.pop(function.__code__.co_filename, None)


def _codes(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)
