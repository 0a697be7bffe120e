"""Traced statements, and the compiler passes that turn them into readable source.

Statements are text in which each variable is a marker. A temporary is assigned once. A state
variable stands for an attribute of the traced object, and may be assigned many times.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from textwrap import indent

from adaprops.reproducers.literals import choose_name

type Variable = str
type Block = list[Statement]

ASSIGNMENT = "{target} = {source}"
DEFINITION = "def {target}({source}):"
WITH = "with {source} as {target}:"

_MARKER = re.compile("\ue000[0-9]+\ue001")  # private-use characters, which literals escape
_MAX_INLINED_LENGTH = 92  # leaves room for two levels of indentation


@dataclass(eq=False)
class Statement:
    target: str
    source: str
    has_effect: bool = False  # it is kept even if its target is never read
    syntax: str = ASSIGNMENT
    body: Block = field(default_factory=list)
    is_fresh: bool = False  # its result is an array that shares memory with no other
    copied: Variable | None = None  # its result is an exact copy of this array

    def list_mentions(self) -> list[Variable]:
        return [v for part in walk([self]) for v in find_variables(part.target + part.source)]

    def substitute(self, variable: Variable, text: str) -> None:
        for part in walk([self]):
            part.target = part.target.replace(variable, text)
            part.source = part.source.replace(variable, text)


@dataclass
class Variables:
    hints: dict[Variable, str] = field(default_factory=dict)  # the preferred name, or ""
    state: set[Variable] = field(default_factory=set)

    def create(self, hint: str = "") -> Variable:
        variable = f"\ue000{len(self.hints)}\ue001"
        self.hints[variable] = hint
        return variable


def find_variables(text: str) -> list[Variable]:
    return _MARKER.findall(text)


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        yield from walk(statement.body)


def simplify(block: Block, variables: Variables) -> None:
    _remove_dead_code(block)
    for run_pass in (
        _remove_copies,
        _propagate_aliases,
        _coalesce_assignments,
        _inline_temporaries,
    ):
        read_counts = Counter(v for part in walk(block) for v in find_variables(part.source))
        read_once = {variable for variable, count in read_counts.items() if count == 1}
        for body in [block, *(statement.body for statement in walk(block) if statement.body)]:
            run_pass(body, read_once - variables.state, variables.state)
        _remove_dead_code(block)


def _remove_dead_code(block: Block) -> None:
    definitions = defaultdict[Variable, Block](list)
    for statement in walk(block):
        for variable in find_variables(statement.target):
            definitions[variable].append(statement)
    parents = {child: parent for parent in walk(block) for child in parent.body}
    live, read, pending = set[Statement](), set[Variable](), list(_list_effects(block))
    while pending:
        if (statement := pending.pop()) in live:
            continue
        live.add(statement)
        if statement.syntax == DEFINITION:
            pending += _list_effects(statement.body)
        if statement in parents and parents[statement].syntax == WITH:
            pending.append(parents[statement])
        for variable in set(find_variables(statement.source)) - read:
            read.add(variable)
            pending += definitions[variable]
    for body in [block, *(statement.body for statement in live)]:
        body[:] = [statement for statement in body if statement in live]
    for statement in live:
        unread = set(find_variables(statement.target)) - read
        for variable in unread:
            statement.target = statement.target.replace(variable, "_")


def _list_effects(block: Block) -> Iterator[Statement]:
    for statement in block:
        if statement.has_effect:
            yield statement
        elif statement.syntax == WITH:
            yield from _list_effects(statement.body)


def _remove_copies(block: Block, read_once: Set[Variable], state: Set[Variable]) -> None:
    """Use a fresh array itself, where nothing else reads it."""
    fresh = {statement.target for statement in block if statement.is_fresh}
    for statement in block:
        if statement.copied in fresh and statement.copied in read_once:
            statement.source = statement.copied
            fresh.add(statement.target)


def _propagate_aliases(block: Block, read_once: Set[Variable], state: Set[Variable]) -> None:
    """Where one temporary is assigned to another, read the first."""
    originals: dict[Variable, Variable] = {}
    for statement in walk(block):
        statement.source = _MARKER.sub(lambda m: originals.get(m[0], m[0]), statement.source)
        pair = statement.target, statement.source
        is_alias = statement.syntax == ASSIGNMENT and all(map(_MARKER.fullmatch, pair))
        if is_alias and state.isdisjoint(pair):
            originals[statement.target] = statement.source


def _coalesce_assignments(block: Block, read_once: Set[Variable], state: Set[Variable]) -> None:
    """Turn `temporary = f(); ...; variable = temporary` into `variable = f(); ...`."""
    kept: Block = []
    indices: dict[Variable, int] = {}
    last_readers = {v: statement for statement in block for v in statement.list_mentions()}
    for statement in block:
        variable, temporary = statement.target, statement.source
        is_last_use = temporary not in state and last_readers.get(temporary) is statement
        if variable in state and temporary in indices and is_last_use:
            span = kept[indices[temporary] :]
            executed = (part for part in span[1:] if part.syntax != DEFINITION)
            if not any(variable in part.list_mentions() for part in executed):
                for part in span:
                    part.substitute(temporary, variable)
                continue
        indices |= dict.fromkeys(find_variables(statement.target), len(kept))
        kept.append(statement)
    block[:] = kept


def _inline_temporaries(block: Block, read_once: Set[Variable], state: Set[Variable]) -> None:
    """Move an expression to its only reader, unless that would cross an effect."""
    kept: Block = []
    for reader in block:
        for index in reversed(range(len(kept))):
            earlier = kept[index]
            is_barrier = (
                earlier.has_effect
                or earlier.syntax == WITH
                or not state.isdisjoint(find_variables(earlier.target))
            )
            if _can_inline(earlier, reader, read_once):
                if is_barrier and earlier is not kept[-1]:
                    break
                reader.source = reader.source.replace(earlier.target, earlier.source)
                reader.has_effect |= earlier.has_effect
                del kept[index]
            elif is_barrier:
                break
        kept.append(reader)
    block[:] = kept


def _can_inline(earlier: Statement, reader: Statement, read_once: Set[Variable]) -> bool:
    if earlier.syntax != ASSIGNMENT or earlier.target not in read_once:
        return False
    line = f"{reader.target} = {reader.source.replace(earlier.target, earlier.source)}"
    # Seeds count as two digits, so that each iteration of a loop is laid out alike.
    length = len(re.sub(r"(?<![.\d])\d\d+", "00", _MARKER.sub("value", line)))
    is_alias = reader.source == earlier.target or _MARKER.fullmatch(earlier.source)
    return earlier.target in reader.source and bool(is_alias or length <= _MAX_INLINED_LENGTH)


def render(block: Block, variables: Variables, taken: Set[str], state_prefix: str = "") -> str:
    """Return the source of `block`, whose variables get names that are not `taken`."""
    names: dict[Variable, str] = {}
    mentioned = dict.fromkeys(v for statement in block for v in statement.list_mentions())
    for variable in filter(variables.state.__contains__, mentioned):
        unavailable = {*names.values(), *(() if state_prefix else taken)}
        names[variable] = choose_name(variables.hints[variable], unavailable)
    reserved = taken if state_prefix else taken | set(names.values())
    names = {variable: state_prefix + name for variable, name in names.items()}
    _name_temporaries(block, [], variables, names, reserved, taken)
    nonlocals = set() if state_prefix else variables.state
    return _MARKER.sub(lambda match: names[match[0]], _format_block(block, nonlocals))


def _name_temporaries(
    block: Block,
    parameters: list[Variable],
    variables: Variables,
    names: dict[Variable, str],
    reserved: Set[str],
    taken: Set[str],
) -> None:
    """Allocate names in one scope by linear scan, so that each iteration reuses the same ones."""
    statements = list(_flatten_scope(block))
    last_uses = {v: index for index, part in enumerate(statements) for v in part.list_mentions()}
    functions = [statement for statement in statements if statement.syntax == DEFINITION]
    for function in functions:
        for captured in function.list_mentions():
            last_uses[captured] = max(last_uses[captured], last_uses.get(function.target, 0))
    live: list[Variable] = []
    for index, defined in enumerate([parameters, *(find_variables(s.target) for s in statements)]):
        live = [variable for variable in live if last_uses.get(variable, 0) >= index]
        for variable in (variable for variable in defined if variable not in names):
            unavailable = reserved | {names[other] for other in live}
            names[variable] = choose_name(variables.hints[variable] or "value", unavailable)
            live.append(variable)
    for function in functions:
        outer = {names[variable] for variable in function.list_mentions() if variable in names}
        inner = find_variables(function.source)
        _name_temporaries(function.body, inner, variables, names, taken | outer, taken)


def _flatten_scope(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if statement.syntax == WITH:
            yield from _flatten_scope(statement.body)


def _format_block(block: Block, nonlocals: Set[Variable]) -> str:
    lines = []
    for statement in block:
        syntax = statement.syntax
        if statement.target in ("", "_"):
            syntax = syntax.replace("{target} = ", "").replace(" as {target}", "")
        lines.append(syntax.format(target=statement.target, source=statement.source))
        if syntax == DEFINITION:
            targets = (find_variables(part.target) for part in _flatten_scope(statement.body))
            assigned = dict.fromkeys(v for group in targets for v in group if v in nonlocals)
            lines += [f"    nonlocal {variable}" for variable in assigned]
        if syntax.endswith(":"):
            lines.append(indent(_format_block(statement.body, nonlocals) or "pass", "    "))
    return "\n".join(lines)
