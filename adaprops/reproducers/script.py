"""The end of a script, which prints what it saw and asserts on it, and the trial of the whole."""

import ast
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from unittest.mock import patch

from adaprops.base.progress import send_heartbeat
from adaprops.reproducers.literals import format_literal
from adaprops.reproducers.namespace import Namespace, format_call, parse_definition

_MAX_INLINED_LENGTH = 72  # of a condition, which leaves room for the assertion's message
_MODULE_NAME = "reproducer_script"


@dataclass(frozen=True)
class Ending:
    statements: list[str]
    condition: str  # false while the fault is there
    variables: list[str]  # that hold what the script saw


def write_crash_ending(namespace: Namespace, calls: Sequence[str]) -> Ending:
    error, printer = namespace.reserve("error"), namespace.refer(traceback, "")
    statements = [f"{error} = None", "try:", *(f"    {call}" for call in calls)]
    statements += [
        "except Exception as caught:",
        f"    {printer}.print_exception({error} := caught)",
    ]
    return Ending(statements, f"{error} is None", [error])


def write_condition(
    namespace: Namespace, predicate: Callable[..., Any], arguments: Mapping[str, str]
) -> str:
    """Return the predicate's own expression if it is short, or else a call of the predicate."""
    definition: Any = parse_definition(predicate, namespace)
    match definition.body:
        case [ast.Return(ast.Call(ast.Name("bool"), [value]))] | [ast.Return(ast.expr() as value)]:
            names = [node for node in ast.walk(value) if isinstance(node, ast.Name)]
            bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
            for node in names:
                node.id = arguments.get(node.id, node.id)
            is_safe = bound.isdisjoint([*arguments, *arguments.values()])
            if is_safe and len(source := ast.unparse(value)) <= _MAX_INLINED_LENGTH:
                return source
    parameters = [argument.arg for argument in definition.args.args]
    return format_call(namespace.refer(predicate), [arguments[p] for p in parameters], {}, str)


def write_assertion(ending: Ending, message: str) -> str:
    return f"assert {ending.condition}, {format_literal(message)}"


def try_script(source: str, ending: Ending) -> list[Any] | None:
    """Run `source` up to its assertion. Return what it saw, or None unless the assertion fails."""
    tree, module = ast.parse(source), ModuleType(_MODULE_NAME)
    del tree.body[-1]
    for loop in [node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While)]:
        loop.body += ast.parse("send_heartbeat_()").body  # so that a long run is no hang
    scope = vars(module)
    scope["send_heartbeat_"] = send_heartbeat
    # Pickles and dataclasses look their module up by name.
    sys.modules[_MODULE_NAME] = module
    try:
        with patch.object(sys, "path", list(sys.path)), suppress(Exception):
            exec(compile(tree, "<script>", "exec"), scope)
            if not eval(ending.condition, scope):
                return [scope[variable] for variable in ending.variables]
    finally:
        del sys.modules[_MODULE_NAME]
    return None
