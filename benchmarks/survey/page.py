"""The stored results as one page, with a picture and a script for each mechanism."""

import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from adaprops.base.files import write_text
from adaprops.checks import SETS
from benchmarks.survey.cells import cell, is_shown, what
from benchmarks.survey.mechanisms import MECHANISMS, UNLABELLED
from benchmarks.survey.picture import picture

SADDLES, MONOTONE, LIMIT = SETS["core"]
_ORDER = ("torch.optim", "optax", "optax.contrib", "pytorch_optimizer", "torch_optimizer")


def write_page(results, path):
    rows, results = defaultdict(dict), [r for r in results if r["check"] in SETS["core"]]
    for result in sorted(results, key=_place):
        rows[result["optimizer"]][result["check"]] = result
    saddles = {name: row[SADDLES] for name, row in rows.items() if SADDLES in row}
    trapped = [name for name, result in saddles.items() if what(result) == "trapped"]
    labelled = {name for mechanism in MECHANISMS for name in mechanism.members}
    unlabelled = UNLABELLED._replace(members=[name for name in trapped if name not in labelled])
    groups = [m._replace(members=[n for n in m.members if n in trapped]) for m in MECHANISMS]
    groups = [group for group in (*groups, unlabelled) if group.members]

    folder = path.with_suffix("")
    shutil.rmtree(folder, ignore_errors=True)
    for group in groups:
        example = saddles[group.members[0]]
        write_text(folder / f"{group.file}.svg", picture(example))
        write_text(folder / f"{group.file}.py", example["script"])

    failures = [result for result in results if result["verdict"] == "fail"]
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=cell, what=what, anchor=_anchor, gist=_gist)
    page = environment.from_string(Path(__file__).with_name("page.md").read_text()).render(
        rows=rows,
        checks=SETS["core"],
        saddles=saddles,
        groups=groups,
        group_of={name: group for group in groups for name in group.members},
        counts={c: Counter(what(r) for r in results if r["check"] == c) for c in SETS["core"]},
        verdicts={
            c: Counter(r["verdict"] for r in results if r["check"] == c) for c in SETS["core"]
        },
        all_three=[
            n for n, row in rows.items() if [r["verdict"] for r in row.values()] == ["pass"] * 3
        ],
        missing=3 * len(rows) - len(results),
        failures=failures,
        unshown=[result for result in failures if not is_shown(result)],
        quick=Counter(
            r["check"] for r in results if r["profile"] == "quick" and r["verdict"] == "pass"
        ),
        versions={k: v for r in results for k, v in r["provenance"]["versions"].items()},
        folder=folder.name,
    )
    write_text(path, page + "\n")


def _place(result):
    module, _, name = result["optimizer"].partition(":")
    return (*_ORDER, module).index(module), module, name.lower(), name, result["check"]


def _anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _gist(result):
    return result["message"].partition("\n")[0].replace("|", "\\|")[:110]
