"""Values, names and comments as source text, and the layout of a script's lines."""

import builtins
import io
import json
import keyword
import math
import re
import textwrap
import tokenize
from ast import literal_eval
from collections.abc import Callable, Container
from itertools import count
from typing import Any

import numpy as np

from adaprops.base.errors import UsageError

LINE_WIDTH = 100


class NoScript(UsageError):
    """This failure cannot be written as a script. The message says why."""


def _reject_value(value: Any) -> str:
    raise NoScript(f"a {type(value).__name__} cannot be written as source")


def format_literal(value: Any, format_other: Callable[[Any], str] = _reject_value) -> str:
    """Return an expression for `value`. `format_other` gets each part that has no literal."""

    def join(items: Any) -> str:
        return ", ".join(format_literal(item, format_other) for item in items)

    value = value.item() if type(value) in np.sctypeDict.values() else value
    kind = type(value)  # not isinstance, since an enum's member may be a number or a string too
    if kind is float and not math.isfinite(value):
        return f'float("{value}")'
    if kind is str:
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else ascii(value)
    if value is ...:
        return "..."
    if value is None or kind in (bool, int, float, complex, bytes):
        return repr(value)
    if kind is list:
        return f"[{join(value)}]"
    if kind is tuple:
        return f"({join(value)},)" if len(value) == 1 else f"({join(value)})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{join(value)}])"
    if kind is dict:
        return "{" + ", ".join(f"{join([k])}: {join([v])}" for k, v in value.items()) + "}"
    if kind is slice:
        return f"slice({join([value.start, value.stop, value.step])})"
    return format_other(value)


def format_comment(text: str) -> str:
    """Return `text` as comment lines, whatever characters it holds."""
    text = re.sub("coding(?=[:=])", "coding ", text)  # or Python would take it for an encoding
    wrapped = (textwrap.wrap(line, LINE_WIDTH - 2) for line in text.splitlines())
    lines = [line for parts in wrapped for line in parts or [""]]
    safe = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    return "\n".join(f"# {line}".rstrip() for line in safe)


def choose_name(hint: str, taken: Container[str]) -> str:
    """Return `hint` as an identifier, with a number if it is `taken` or reserved by Python."""
    stem = "".join(c if f"a{c}".isidentifier() else "_" for c in hint).strip("_")
    stem = stem if stem.isidentifier() else f"value{stem}"
    names = (stem if number == 1 else f"{stem}{number}" for number in count(1))
    return next(
        name
        for name in names
        if not (name in taken or keyword.iskeyword(name) or hasattr(builtins, name))
    )


def format_source(source: str) -> str:
    """Return the output of `ast.unparse` with double quotes, and with long lines wrapped."""
    return "\n".join(map(_format_line, source.replace(":\n\n", ":\n").split("\n")))


def _format_line(line: str) -> str:
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(line).readline))
    except tokenize.TokenError:  # part of a docstring
        return line
    pieces, start, depth = [""], 0, 0
    for token in (token for token in tokens if token.start[0] == 1):
        is_quoted = token.type == tokenize.STRING and token.string.startswith("'")
        text = format_literal(literal_eval(token.string)) if is_quoted else token.string
        pieces[-1] += line[start : token.start[1]] + text
        start = token.end[1]
        if token.type == tokenize.OP:
            depth += (text in "([{") - (text in ")]}")
            pieces += [""] if text == "," and depth > 0 else []
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    lines = pieces[:1]
    for piece in pieces[1:]:
        if len(lines[-1]) + len(piece) <= LINE_WIDTH:
            lines[-1] += piece
        else:
            lines.append(margin + piece.lstrip())
    return "\n".join(lines)
