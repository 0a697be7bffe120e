"""Drawing slips from the lines that an optimizer runs."""

import ast
from collections import Counter
from itertools import accumulate

from benchmarks.mutation.edits import edits
from benchmarks.mutation.slips import Slip, definitions, live_function, source_of

_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript, ast.stmt)


def draw(slips, count, rng):
    """A sample, one slip to a place, in which rare kinds are not drowned by common ones."""
    sizes = Counter(slip.kind for slip in slips)
    order = sorted(slips, key=lambda slip: rng.expovariate(sizes[slip.kind] ** -0.5))
    places = {}
    for slip in order:
        places.setdefault((slip.module, slip.start, slip.end), slip)
    return list(places.values())[:count]


def slips_in(module, lines):
    """Every slip on these lines. A default counts as on the first line of its function."""
    source = source_of(module)
    starts = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
    for name, definition in definitions(source).items():
        function = live_function(module, name)
        if not function or (first := function.__code__.co_firstlineno) not in lines:
            continue
        inner = list(ast.walk(definition))
        bound = [(n.arg, 0) for n in ast.walk(definition.args) if type(n) is ast.arg]
        stores = [n for n in inner if type(n) is ast.Name and type(n.ctx) is ast.Store]
        bound += [(n.id, n.lineno) for n in stores]
        indices = [n.slice for n in inner if type(n) is ast.Subscript]
        keys = {n.value for n in indices if type(n) is ast.Constant and type(n.value) is str}
        defaults = [*definition.args.defaults, *filter(None, definition.args.kw_defaults)]
        for root in (*defaults, *definition.body):
            in_default = root in defaults
            for node, parent in _walk(root, definition):
                line = first if in_default else node.lineno
                if line not in lines:
                    continue
                start = starts[node.lineno - 1] + node.col_offset
                end = starts[node.end_lineno - 1] + node.end_col_offset
                names = {name for name, since in bound if since < line} - {"self"}
                enclosed = source[start - 1 : start] + source[end : end + 1] == b"()"
                for kind, new in edits(node, names, keys):
                    kind = "default" if in_default else kind
                    text = ast.unparse(new) if enclosed else _written(new, parent)
                    yield Slip(module, name, node.lineno, start, end, text, kind, in_default)


def _walk(node, parent):
    if _is_beside_the_step(node):
        return
    if isinstance(node, ast.expr | ast.stmt):
        yield node, parent
    for child in ast.iter_child_nodes(node):
        if child not in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            yield from _walk(child, node)


def _is_beside_the_step(node):
    """A slip in a message changes no step, and one in validation is too easy to catch."""
    match node:
        case ast.Raise() | ast.Assert() | ast.JoinedStr() | ast.If(body=[ast.Raise()], orelse=[]):
            return True
        case ast.Expr(ast.Call(function)):
            return any(word in ast.unparse(function) for word in ("valid", "warn", "super("))
    return False


def _written(node, parent):
    binds = isinstance(parent, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Compare | ast.Attribute)
    text = ast.unparse(node)
    bare = isinstance(node, _ATOMS) and not text.startswith("-")
    return f"({text})" if binds and not bare else text
