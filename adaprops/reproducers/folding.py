"""Shortening straight-line code: repetitions become loops, and two runs become one function."""

import ast
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from adaprops.reproducers.literals import choose_name

_MAX_PERIOD = 40  # statements in the body of a loop
_MAX_DIFFED_LENGTH = 500  # statements. Aligning two runs takes quadratic time.
_MAX_CONDITIONAL_LENGTH = 80  # of a statement with a conditional expression
_INTEGER = re.compile(r"(?<![\w.])\d+(?![\w.])")


def fold_loops(block: list[ast.stmt], taken: set[str]) -> list[ast.stmt]:
    """Fold statements that repeat, exactly or with integers in one arithmetic progression."""
    for statement in block:
        if isinstance(statement, ast.With | ast.If):
            statement.body = fold_loops(statement.body, taken)
        if isinstance(statement, ast.If):
            statement.orelse = fold_loops(statement.orelse, taken)
    patterns = [_INTEGER.sub("0", ast.unparse(statement)) for statement in block]
    integers = [[node.value for node in _list_integers(statement)] for statement in block]
    folded, start = list[ast.stmt](), 0
    while start < len(block):
        periods = range(1, min(_MAX_PERIOD, len(block) - start) + 1)
        loops = (_find_loop(patterns, integers, start, period) for period in periods)
        loop = max(loops, key=lambda loop: loop.period * (loop.count - 1))
        if loop.period * (loop.count - 1) > 1:
            folded.append(_make_loop(block[start : start + loop.period], loop, taken))
            start += loop.period * loop.count
        else:
            folded.append(block[start])
            start += 1
    return folded


@dataclass(frozen=True)
class _Loop:
    period: int
    count: int
    strides: list[int]  # of each integer in the body


def _list_integers(tree: ast.AST) -> list[Any]:
    return [n for n in ast.walk(tree) if isinstance(n, ast.Constant) and type(n.value) is int]


def _find_loop(patterns: list[str], integers: list[list[int]], start: int, period: int) -> _Loop:
    loop = _Loop(period, 1, [])
    for index in range(start + period, len(patterns), period):
        previous, current = slice(index - period, index), slice(index, index + period)
        if patterns[previous] != patterns[current]:
            break
        pairs = zip(integers[previous], integers[current], strict=True)
        strides = [b - a for old, new in pairs for a, b in zip(old, new, strict=True)]
        if len(set(strides) - {0}) > 1 or (loop.count > 1 and strides != loop.strides):
            break
        loop = _Loop(period, loop.count + 1, strides)
    return loop


def _make_loop(body: list[ast.stmt], loop: _Loop, taken: set[str]) -> ast.stmt:
    nodes = [node for statement in body for node in _list_integers(statement)]
    varying = [(node, stride) for node, stride in zip(nodes, loop.strides, strict=True) if stride]
    header = f"for _ in range({loop.count}): pass"
    if varying:
        name, stride = choose_name("seed", taken), varying[0][1]
        first = min(node.value for node, _ in varying)
        header = f"for {name} in range({first}, {first + loop.count * stride}, {stride}): pass"
        for node, _ in varying:
            offset = node.value - first
            _overwrite(node, _parse_expression(f"{name} + {offset}" if offset else name))
    statement: Any = ast.parse(header).body[0]
    statement.body = body
    return statement  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Function:
    """A block, and for each run that it stands for the value of each of its parameters."""

    block: list[ast.stmt]
    calls: dict[str, dict[str, str]]

    @property
    def parameters(self) -> list[str]:
        return list(next(iter(self.calls.values())))


def merge_functions(first: Function, second: Function, taken: set[str]) -> Function | None:
    """Return one function with a further parameter, or None if they cannot be aligned."""
    is_long = len(first.block) != len(second.block) and len(first.block) > _MAX_DIFFED_LENGTH
    if is_long or first.parameters != second.parameters:
        return None
    if list(map(ast.dump, first.block)) == list(map(ast.dump, second.block)):
        return Function(first.block, first.calls | second.calls)
    block, name, values = _merge_blocks(first.block, second.block, {*taken, *first.parameters})
    calls = {
        run: arguments | {name: value}
        for function, value in zip((first, second), values, strict=True)
        for run, arguments in function.calls.items()
    }
    return Function(block, calls)


def _merge_blocks(
    first: list[ast.stmt], second: list[ast.stmt], taken: set[str]
) -> tuple[list[ast.stmt], str, tuple[str, str]]:
    """Return a block that runs as either, the variable that chooses, and its two values."""
    flag, block = choose_name("variant", taken), list[ast.stmt]()
    conditionals: list[tuple[ast.expr, str]] = []
    is_uniform = True  # whether only expressions differ
    for old, new in _align_blocks(copy.deepcopy(first), copy.deepcopy(second)):
        if list(map(ast.dump, old)) == list(map(ast.dump, new)):
            block += old
        elif len(old) == len(new) == 1 and (found := _insert_conditional(old[0], new[0], flag)):
            conditionals.append(found)
            block += old
        else:
            test = ast.Name(flag) if new else ast.UnaryOp(ast.Not(), ast.Name(flag))
            block.append(ast.If(test, new or old, old if new else []))
            is_uniform = False
    if is_uniform and len({ast.dump(node) for node, _ in conditionals}) == 1:
        node: Any = conditionals[0][0]
        if not _has_names(node.body) and not _has_names(node.orelse):
            name = choose_name(conditionals[0][1] or "value", taken)
            arguments = ast.unparse(node.orelse), ast.unparse(node.body)
            for conditional, _ in conditionals:
                _overwrite(conditional, ast.Name(name))
            return block, name, arguments
    return block, flag, ("False", "True")


def _align_blocks(
    first: list[ast.stmt], second: list[ast.stmt]
) -> Iterator[tuple[list[ast.stmt], list[ast.stmt]]]:
    spans = [(0, len(first), 0, len(second))]
    if len(first) <= _MAX_DIFFED_LENGTH:
        a, b = ([ast.unparse(statement) for statement in block] for block in (first, second))
        spans = [code[1:] for code in SequenceMatcher(None, a, b, autojunk=False).get_opcodes()]
    for start, end, other_start, other_end in spans:
        old, new = first[start:end], second[other_start:other_end]
        if len(old) == len(new):
            yield from (([a], [b]) for a, b in zip(old, new, strict=True))
        else:
            yield old, new


def _insert_conditional(old: ast.stmt, new: ast.stmt, flag: str) -> tuple[ast.expr, str] | None:
    """Replace the smallest expression of `old` that differs. Return it, and its keyword if any."""
    a: Any = old
    b: Any = new
    found, keyword = None, ""
    while True:
        if isinstance(b, ast.BinOp) and ast.dump(b) == ast.dump(ast.BinOp(b.left, ast.Mult(), a)):
            _overwrite(a, ast.BinOp(ast.Constant(1.0), ast.Mult(), copy.copy(a)))
            found = a.left, b.left, "factor"
            break
        if isinstance(a, ast.expr) and isinstance(b, ast.expr):
            if isinstance(getattr(a, "ctx", None), ast.Store):
                return None
            found = a, b, keyword
        children = [list(ast.iter_child_nodes(node)) for node in (a, b)]
        if _describe_node(a) != _describe_node(b) or len(children[0]) != len(children[1]):
            break
        pairs = [(x, y) for x, y in zip(*children, strict=True) if ast.dump(x) != ast.dump(y)]
        if len(pairs) != 1 or isinstance(a, ast.Tuple):
            break
        keyword, (a, b) = (a.arg if isinstance(a, ast.keyword) else None) or "", pairs[0]
        found = None if isinstance(a, ast.stmt) else found
    if found is None:
        return None
    is_literal = not _has_names(found[0]) and not _has_names(found[1])
    if not is_literal and len(ast.unparse(old) + ast.unparse(found[1])) > _MAX_CONDITIONAL_LENGTH:
        return None
    _overwrite(found[0], ast.IfExp(ast.Name(flag), found[1], copy.copy(found[0])))
    return found[0], found[2]


def _has_names(tree: ast.AST) -> bool:
    return any(isinstance(node, ast.Name) for node in ast.walk(tree))


def _describe_node(node: ast.AST) -> list[object]:
    """Return the type and the fields that are not nodes."""
    values = (value for _, value in ast.iter_fields(node))
    return [type(node), *(value for value in values if not isinstance(value, ast.AST | list))]


def _parse_expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def _overwrite(node: ast.AST, replacement: ast.AST) -> None:
    """Turn `node` into `replacement` in place, so that its parent need not be known."""
    node.__class__, node.__dict__ = type(replacement), dict(vars(replacement))
