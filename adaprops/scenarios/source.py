"""What an optimizer's source shows about its arguments, beyond its signature."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from inspect import Parameter
from typing import Any

from adaprops.backends import OptimizerSpec, cache_per_spec
from adaprops.backends.signatures import get_factory_target, parameters
from adaprops.scenarios.coverage import is_own, own_packages

_VARIADIC = (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)


@cache_per_spec
def keywords(subject: OptimizerSpec) -> dict[str, Parameter]:
    """The constructor's arguments, with those that it takes through **kwargs."""
    signature = subject.parameters
    found = {name: p for name, p in signature.items() if p.kind not in _VARIADIC}
    if not any(p.kind is Parameter.VAR_KEYWORD for p in signature.values()):
        return found
    for owner in _owners(subject)[1:]:
        inherited = parameters(owner).items()
        found |= {k: p for k, p in inherited if k not in found and p.default is not p.empty}
    nodes = [node for owner in _owners(subject) for node in _definition(owner)]
    # A key that the code itself writes, such as a group's step count, is state and no argument.
    written = {_name(n) for n in nodes if isinstance(n, ast.Subscript) and type(n.ctx) is ast.Store}
    for name, default in _lookups(nodes):
        if name not in found and name not in written:
            found[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=default)
    return found


def string_choices(subject: OptimizerSpec, name: str) -> list[str]:
    """The strings that the code compares this argument with, or lists beside it."""
    choices: list[str] = []
    for owner in _owners(subject):
        nodes = _parse_source(sys.modules.get(owner.__module__))
        assigned = {
            _name(target): node.value
            for node in nodes
            if isinstance(node, ast.Assign | ast.AnnAssign)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        }
        for other in (other for node in nodes for other in _set_against(node, name)):
            choices += _strings(other) or _strings(assigned.get(_name(other)))
    return list(dict.fromkeys(choice for choice in choices if choice != name))


def optional_keys(subject: OptimizerSpec) -> list[dict[str, Any]]:
    """For each `if "rank" in group:`, the keys that its body needs, which **kwargs may supply.

    A key that is handed on to a function has that one's default, and any other has None.
    """
    if not any(p.kind is Parameter.VAR_KEYWORD for p in subject.parameters.values()):
        return []
    found = []
    for owner in _owners(subject):
        scope = vars(sys.modules[owner.__module__])
        for node in (node for node in _definition(owner) if isinstance(node, ast.If)):
            if tested := [key for part in ast.walk(node.test) if (key := _key_in_group(part))]:
                body = [part for line in node.body for part in ast.walk(line)]
                found.append(dict.fromkeys(tested) | dict(_handed_on(body, scope)))
    nodes = [node for owner in _owners(subject) for node in _definition(owner)]
    # What the code itself puts in a group is state or a named argument.
    own = {_name(n) for n in nodes if isinstance(n, ast.Subscript) and type(n.ctx) is ast.Store}
    own |= {key for node in nodes if isinstance(node, ast.Dict) for key in _strings(node)}
    found = [{key: value for key, value in keys.items() if key not in own} for keys in found]
    return [keys for keys in found if not any(keys.keys() < more.keys() for more in found)]


def _key_in_group(node: ast.AST) -> str | None:
    match node:
        case ast.Compare(ast.Constant(str(key)), [ast.In()], [ast.Name("group")]):
            return key
    return None


def _handed_on(nodes: list[ast.AST], scope: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        takes = parameters(scope[_name(call.func)]) if _name(call.func) in scope else {}
        for keyword in call.keywords:
            match keyword:
                case ast.keyword(str(name), ast.Subscript(ast.Name("group"))) if name in takes:
                    default = takes[name].default
                    yield _name(keyword.value), None if default is Parameter.empty else default


def documented(subject: OptimizerSpec, name: str) -> str:
    """The first line that a docstring has on this argument, which tends to open with its type."""
    texts = (owner.__doc__ or "" for owner in _owners(subject))
    found = (re.search(rf"(?m)^\s*{re.escape(name)}\s*[:(](.*)", text) for text in texts)
    return next((match[1] for match in found if match), "")


def _owners(subject: OptimizerSpec) -> list[Any]:
    """The function, or the class and those of its bases that are in its library."""
    target, packages = get_factory_target(subject.factory), own_packages(subject)
    owners = target.__mro__ if isinstance(target, type) else [target]
    return [o for o in owners if is_own(getattr(o, "__module__", None), packages)]


@lru_cache(maxsize=16)
def _parse_source(definition: Any) -> list[ast.AST]:
    """Return every node of a module, a class or a function."""
    with suppress(OSError, TypeError, SyntaxError):  # typed at a prompt, or compiled
        source = inspect.getsource(definition)
        is_indented = not inspect.ismodule(definition) and source[:1].isspace()
        return list(ast.walk(ast.parse(f"if 1:\n{source}" if is_indented else source)))
    return []


def _definition(owner: Any) -> Iterator[ast.AST]:
    """Read only `owner`, so that a cached result does not depend on the rest of its module."""
    is_definition = inspect.isclass(owner) or inspect.isfunction(owner)
    for node in _parse_source(owner) if is_definition else ():
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == owner.__name__:
            yield from ast.walk(node)


def _lookups(nodes: list[ast.AST]) -> Iterator[tuple[str, Any]]:
    """The key and the default in each `kwargs.get("key", default)`, or a group's."""
    for node in nodes:
        match node:
            case ast.Call(
                ast.Attribute(holder, "get" | "pop"), [ast.Constant(str(key)), *rest]
            ) if _name(holder).endswith(("kwargs", "group", "defaults")) and key.isidentifier():
                with suppress(ValueError):  # a default that is no literal
                    yield key, ast.literal_eval(rest[0]) if rest else False


def _set_against(node: ast.AST, name: str) -> list[Any]:
    sides: list[Any]
    match node:
        case ast.Compare(left, _, others):
            sides = [left, *others]
        case ast.Call(_, [first, *others]):  # a validator, given the choices
            sides = [first, *(other for other in others if not isinstance(other, ast.Constant))]
        case ast.Subscript(table, key):
            sides = [key, table] if not isinstance(key, ast.Constant) else []
        case ast.Match(value, cases):
            patterns = (part for case in cases for part in ast.walk(case.pattern))
            sides = [value, *(part for part in patterns if isinstance(part, ast.Constant))]
        case _:
            sides = []
    rest = [side for side in sides if _name(side) != name]
    return rest if len(rest) < len(sides) else []


def _name(node: ast.AST) -> str:
    """`mode`, for mode, self.mode, self._mode, group["mode"], group.get("mode") or mode.lower()."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return name.lstrip("_")
        case ast.Call(ast.Attribute(_, "get"), [ast.Constant(str(name)), *_]):
            return name
        case ast.Call(ast.Attribute(value, _), []):
            return _name(value)
    return ""


def _strings(node: ast.AST | None) -> list[str]:
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Dict(items):
            return [text for item in items for text in _strings(item)]
    return []
