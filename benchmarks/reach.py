"""How much of a library's step code the contract checks run: python -m benchmarks.reach MODULE

Step code is each `step`, and each function that it names, however indirectly. Lines that speak of
a GPU or of several processes are left out.
"""

import ast
import re
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import adaprops
from adaprops.targets import find_targets

ELSEWHERE = re.compile(r"cuda|\bdist\.|distributed|DTensor|dtensor|world_size|all_reduce")


def step_lines(files):
    """Each line of step code, with the name of its function."""
    root = Path(sysconfig.get_path("purelib"))
    trees = {file: ast.parse((root / file).read_bytes()) for file in files}
    functions = [
        (file, node)
        for file, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    ]
    names, lines = ["step"], {}
    for name in names:  # which grows
        for file, function in (pair for pair in functions if pair[1].name == name):
            nodes = list(ast.walk(function))
            used = {getattr(node, "attr", None) or getattr(node, "id", "") for node in nodes}
            names += sorted(one for one in used - {*names} if not one.startswith("__"))
            own = set(_span(function)) - {n for node in nodes for n in _elsewhere(node)}
            lines |= {(file, number): name for number in own}
    return lines


def _span(node):
    return range(node.lineno, node.end_lineno + 1)


def _elsewhere(node):
    if isinstance(node, ast.If) and ELSEWHERE.search(test := ast.unparse(node.test)):
        return [] if "not " in test else [n for line in node.body for n in _span(line)]
    simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
    return _span(node) if simple and ELSEWHERE.search(ast.unparse(node)) else []


def summary(ran):
    """`ran` says for each file and line whether any check ran it."""
    names = step_lines({file for file, _ in ran})
    lines = [line for line in ran if line in names]
    missed = Counter((Path(line[0]).name, names[line]) for line in lines if not ran[line])
    run = len(lines) - missed.total()
    worst = [f"{count:5} {file} {name}" for (file, name), count in missed.most_common(20)]
    return "\n".join([f"{run} of {len(lines)} lines, {run / len(lines):.1%}. Not run:", *worst])


def main(module):
    ran = {}
    for target in find_targets([module]).targets:
        for result in adaprops.check(target.name, checks=["contract"], coverage=True).results:
            own = {line: seen for line, seen in result.lines.items() if line[0].startswith(module)}
            ran |= {line: seen or ran.get(line, False) for line, seen in own.items()}
    print(summary(ran))


if __name__ == "__main__":
    main(*sys.argv[1:])
