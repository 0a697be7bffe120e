"""Reading the numbers that a statement names, without calling any of the optimizer's code."""

import ast
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from numbers import Number
from types import FrameType
from typing import Any

import numpy as np

from adaprops.base.protocol import Array

type Reference = ast.Name | ast.Attribute | ast.Subscript

_MAX_ITEM_COUNT = 32  # of a list that is read


def read_references(statement: ast.stmt, frame: FrameType) -> dict[str, Array]:
    """Return a copy of each value that `statement` names, by its text, such as "state['step']"."""
    values = {}
    for chain in _list_chains(statement):
        for text, reference in chain:
            with suppress(Exception):  # a name that is not bound yet, or a missing key
                values[text] = convert_to_array(_evaluate(reference, frame))
                break
    return values


def convert_to_array(value: Any) -> Array:
    """Return a number, any framework's array or a list of them, flat. Raises for other values."""
    if isinstance(value, list | tuple | deque):
        items = [convert_to_array(item) for item in list(value)[:_MAX_ITEM_COUNT]]
        return np.concatenate(items) if items else np.empty(0)
    if value is None:
        return np.empty(0)
    if not isinstance(value, Number | np.ndarray):
        value = value.tolist() if hasattr(value, "tolist") else value.numpy()
    return np.ravel(value) * 1.0


def list_assigned_names(statement: ast.stmt, frame: FrameType) -> Iterator[str]:
    """Yield the attributes and string keys that `statement` assigns, or puts in a new dict."""
    for node in _walk_header(statement):
        match node:
            case ast.Attribute(_, name, ast.Store()):
                yield name
            case ast.Subscript(_, key, ast.Store()):
                with suppress(Exception):  # it is computed
                    if isinstance(name := _evaluate(key, frame), str):
                        yield name
            case ast.Dict(keys):
                yield from (str(key.value) for key in keys if isinstance(key, ast.Constant))
            case ast.Call(ast.Name("dict") | ast.Attribute(_, "update"), _, keywords):
                yield from (keyword.arg for keyword in keywords if keyword.arg)
            case ast.Call(ast.Attribute(_, "setdefault"), [ast.Constant(str(name)), *_]):
                yield name


def list_called_names(statement: ast.stmt) -> Iterator[str]:
    for node in _walk_header(statement):
        match node:
            case ast.Call(ast.Name(name)):
                yield name


def get_state_name(text: str) -> str | None:
    """Return "k" for "self.k" or "state['k']", and None for a variable."""
    match ast.parse(text, mode="eval").body:
        case ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return name
        case ast.Subscript(container):
            return get_state_name(ast.unparse(container))
    return None


@lru_cache(maxsize=4096)
def _list_chains(statement: ast.stmt) -> list[list[tuple[str, Reference]]]:
    """Return each longest reference with its prefixes: `p.grad.add_`, `p.grad`, `p`."""
    chains, prefixes = [], set[ast.AST]()
    for node in _walk_header(statement):
        chain, part = [], _convert_get_call(node)
        while node not in prefixes and isinstance(part, ast.Name | ast.Attribute | ast.Subscript):
            chain.append((ast.unparse(part), part))
            if isinstance(part, ast.Name):
                break
            prefixes.add(part := part.value)
        chains += [chain] if chain else []
    return chains


def _convert_get_call(node: ast.AST) -> ast.AST:
    match node:
        case ast.Call(ast.Attribute(container, "get"), [key, *_]):
            return ast.Subscript(container, key)
    return node


def _walk_header(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield the statement's nodes, parents first, without those of the statements in its body."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr | ast.withitem):
            yield from ast.walk(child)


def _evaluate(node: ast.AST, frame: FrameType) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return frame.f_locals[name] if name in frame.f_locals else frame.f_globals[name]
        case ast.Attribute(owner, name):
            return getattr(_evaluate(owner, frame), name)
        case ast.Subscript(owner, index):
            container, key = _evaluate(owner, frame), _evaluate(index, frame)
            # A defaultdict would insert a missing key.
            if not isinstance(container, Mapping) or key in container:
                return container[key]
    raise LookupError(ast.unparse(node))
