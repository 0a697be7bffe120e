"""The one-token mistakes that people make, as rewrites of one node of a syntax tree."""

import ast
from copy import copy
from difflib import get_close_matches

OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mod, ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
}
COMPARISONS = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq, ast.GtE],
    ast.NotEq: [ast.Eq, ast.Gt],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
_TWINS = (
    "min/max minimum/maximum clamp_min/clamp_max mean/sum any/all zeros/ones zeros_like/ones_like "
    "add/sub mul/div addcmul/addcdiv sqrt/rsqrt floor/ceil sin/cos triu/tril sign/abs"
)
TWINS = {a: b for pair in _TWINS.split() for a, b in (pair.split("/"), pair.split("/")[::-1])}
IN_PLACE = {"add", "sub", "mul", "div", "pow", "sqrt", "rsqrt", "abs", "neg", "sign", "lerp"}
IN_PLACE |= {"clamp", "square", "addcmul", "addcdiv"}
DROPPABLE = {"clone", "abs", "sqrt", "sqrt_", "conj", "t", "float", "neg", "square", "sign"}


def edits(node, names, keys):
    """Each kind of slip here, with the new node. `names` and `keys` are those of the function."""
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op):
            for other in OPERATORS.get(type(op), ()):
                yield "operator", _with(node, op=other())
            if type(node) is ast.AugAssign:
                yield "dropped statement", ast.Pass()
            elif type(op) in (ast.Add, ast.Sub):
                yield "dropped term", node.left
        case ast.Compare(ops=[op]):
            for other in COMPARISONS[type(op)]:
                yield "comparison", _with(node, ops=[other()])
        case ast.BoolOp(op=op):
            yield "and/or", _with(node, op=ast.Or() if type(op) is ast.And else ast.And())
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            yield "dropped not or minus", operand
        case ast.Constant(bool(value)):
            yield "constant", ast.Constant(not value)
        case ast.Constant(int(value)):
            yield from (("off by one", ast.Constant(value + by)) for by in (1, -1))
        case ast.Constant(float(value)):
            yield from (("constant", ast.Constant(float(f"{v:.12g}"))) for v in _near(value))
        case ast.Continue():
            yield "continue/break", ast.Break()
        case ast.Expr(ast.Call()):
            yield "dropped statement", ast.Pass()
        case ast.Assign([ast.Subscript() | ast.Attribute()]):
            yield "dropped statement", ast.Pass()
        case ast.Assign([ast.Name(name)], value) if name in _names_in(value):
            yield "dropped statement", ast.Pass()
        case ast.Name(name, ast.Load()) if name in names:
            yield from (("similar name", ast.Name(other)) for other in _similar(name, names))
        case ast.Subscript(slice=ast.Constant(str(key)), ctx=ast.Load()):
            for other in _similar(key, keys):
                yield "similar name", _with(node, slice=ast.Constant(other))
        case ast.Call():
            yield from _call_edits(node)


def _call_edits(call):
    for dropped in call.keywords:
        if dropped.arg:
            kept = [word for word in call.keywords if word is not dropped]
            yield "dropped keyword", _with(call, keywords=kept)
    match call.func:
        case ast.Name(name) if name in TWINS:
            yield "similar function", _with(call, func=ast.Name(TWINS[name]))
        case ast.Attribute(owner, name):

            def renamed(new):
                return _with(call, func=ast.Attribute(owner, new))

            stem = name.removeprefix("_foreach_").removesuffix("_")
            if stem in TWINS:
                yield "similar function", renamed(name.replace(stem, TWINS[stem]))
            if name.endswith("_") and stem in IN_PLACE:
                yield "in place", renamed(name[:-1])
            elif stem in IN_PLACE and ast.unparse(owner) not in ("math", "jnp", "np"):
                yield "in place", renamed(name + "_")
            if name in DROPPABLE and len(call.args) <= 1:
                yield "dropped call", call.args[0] if call.args else owner


def _near(value):
    if value == 0:
        return [1.0, 1e-3]
    if 0.5 < value < 1:  # a decay rate, with a 9 more
        return [1 - (1 - value) / 10, value * 0.99]
    return [value * 10, value / 10] if abs(value) < 0.5 else [value * 2, value / 2]


def _similar(name, others):
    return get_close_matches(name, sorted(others - {name}), n=1, cutoff=0.7 if name[2:] else 0.5)


def _names_in(tree):
    return {node.id for node in ast.walk(tree) if type(node) is ast.Name}


def _with(node, **fields):
    changed = copy(node)
    vars(changed).update(fields)
    return changed
