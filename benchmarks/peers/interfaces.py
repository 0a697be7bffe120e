"""Each feature through each interface, from the start of a process to its exit."""

from dataclasses import replace
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path

import adaprops
from adaprops import Verdict, report
from adaprops.base.files import write_json
from adaprops.project.baseline import Baseline, Entry, write_baseline
from adaprops.report.provenance import collect_provenance
from benchmarks.peers.project import MANY, command, project, pytest, script
from benchmarks.peers.timing import figure, race, section, times

COLUMNS = ("command", "pytest", "pytest -n auto", "Python")
NO_XDIST = ("command", "pytest", "Python")
CHEAP = "descends"  # the check for the runs on many optimizers


@project()
def interfaces():
    failing = {"targets": ["mine:Leaky"], "check": "loewner_monotone"}
    command("check", "mine:Leaky", "--check=loewner_monotone", "--baseline=green.json", "--update")
    write_baseline(
        Path("red.json"),
        Baseline({("mine:Leaky", "loewner_monotone"): Entry(Verdict.PASS, revision=1)}),
    )
    [saved] = map(str, Path(".adaprops").glob("*.json"))
    steps = {"targets": ["torch.optim:Adam"], "check": "same_steps", "baseline": "steps.json"}
    command("check", "torch.optim:Adam", "--check=same_steps", "--baseline=steps.json", "--update")
    bench = ["--adaprops=mine:AdaGrad", "--adaprops-bench", "--benchmark-max-time=0.1"]
    brief = {
        "`--help`": {"command": partial(command, "--help")},
        "a misspelt target": _ways(["adanrom"], COLUMNS[:2], (2, 4)),
        "a failing `loewner_monotone`": _ways(**failing, statuses=(1, 1)),
        "its replay": {
            "command": partial(command, "replay", saved, status=1),
            "pytest": partial(pytest, f"--adaprops-replay={saved}", status=1),
            "Python": partial(script, f"adaprops.check('mine:Leaky', replay={saved!r})"),
        },
        "its script": {"command": partial(command, "replay", saved, "--script")},
        "that check in a green gate": _ways(**failing, baseline="green.json"),
        "that check in a red gate": _ways(**failing, statuses=(1, 1), baseline="red.json"),
        "collecting 300 optimizers": {"pytest": partial(pytest, "--adaprops=numpy_300", "--co")},
    }
    long = {
        "the three built-ins": _ways(["adanorm", "adadiag", "adafull"], COLUMNS),
        "the same, `--jobs 1`": {"command": partial(command, "check", "--jobs=1")},
        "a NumPy AdaGrad": _ways(["mine:AdaGrad"]),
        "`torch.optim:Adam`": _ways(["torch.optim:Adam"], statuses=(1, 1)),
        "its `same_steps`": _ways(**steps),
        "`optax:adagrad`": _ways(["optax:adagrad"]),
        "`mlx.optimizers:Adam`": _ways(["mlx.optimizers:Adam"], statuses=(1, 1)),
        "`keras.optimizers:Adam`, core set": _ways(
            ["keras.optimizers:Adam"], statuses=(1, 1), check="core"
        ),
        f"all of `torch.optim`, `{CHEAP}`": _ways(["torch.optim"], COLUMNS[:2], check=CHEAP),
        "`bench --part small` on one": {
            "command": partial(command, "bench", "mine:AdaGrad", "--part=small"),
            "pytest": partial(pytest, *bench),
        },
    }
    rows = [_row(feature, ways, rounds=2) for feature, ways in brief.items()]
    rows += [_row(feature, ways, rounds=1) for feature, ways in long.items()]
    method = (
        "Seconds for a whole process, imports included, with the default checks and profile unless "
        "a row names a check. The command and `-n auto` use all cores. Each of the longer rows is "
        "one run. A dash was not timed."
    )
    return section("Each feature through each interface", method, rows) + "\n" + _reports()


def _row(feature, ways, rounds):
    seconds, _ = race(ways, rounds)
    return {"feature": feature} | {c: figure(seconds[c]) if c in ways else "–" for c in COLUMNS}


def _ways(targets, columns=NO_XDIST, statuses=(0, 0), **options):
    """The same run through each of these interfaces. `statuses` are the command's and pytest's."""
    words = [*targets, *(f"--{key}={value}" for key, value in options.items())]
    flags = [f"--adaprops={target}" for target in targets]
    flags += [f"--adaprops-{key}={value}" for key, value in options.items()]
    loop = (
        "from adaprops.targets import find_targets\n"
        f"for target in find_targets({targets!r}).targets:\n"
        f"    ok = adaprops.check(target.name, {options.get('check')!r}, "
        f"baseline={options.get('baseline')!r}).ok\n"
        f"    assert ok == {statuses[0] == 0}"
    )
    ways = (
        partial(command, "check", *words, status=statuses[0]),
        partial(pytest, *flags, status=statuses[1]),
        partial(pytest, *flags, "-n", "auto", status=statuses[1]),
        partial(script, loop),
    )
    return {column: way for column, way in zip(COLUMNS, ways, strict=True) if column in columns}


def _reports():
    ran = adaprops.check("adadiag(lr=0.5)", profile="quick")
    rows = []
    for count in (3, 300, 3000):
        results = [
            replace(result, optimizer=f"optimizer {n // len(ran.results)}")
            for n, result in zip(range(count), cycle(ran.results))
        ]
        data = replace(ran, results=results).to_json() | {
            "provenance": collect_provenance("adaprops")
        }
        writers = {
            "JSON": partial(write_json, Path("report.json"), data),
            "Markdown": partial(report.markdown, data),
            "HTML": partial(report.html, data),
        }
        seconds, _ = race(writers, rounds=2)
        rows.append({"results": figure(count)} | {k: figure(1e3 * s) for k, s in seconds.items()})
    return section("Reports", "ms to write each format, on copies of one run's results.", rows)


@project()
def many_optimizers():
    rows = []
    for kind, (_, _, counts) in MANY.items():
        for column in NO_XDIST if kind == "numpy" else ("command", "Python"):
            runs = {n: _ways([f"{kind}_{n}"], [column], check=CHEAP)[column] for n in counts}
            seconds, peaks = race(runs, rounds=1)
            rows += [
                {
                    "optimizers": f"{kind}, {few} to {many}",
                    "through": column,
                    "seconds": f"{figure(seconds[few])} to {figure(seconds[many])}",
                    "time": times(seconds[many] / seconds[few]),
                    "MB": f"{figure(peaks[few] / 1e6)} to {figure(peaks[many] / 1e6)}",
                    "memory": times(peaks[many] / peaks[few]),
                }
                for few, many in pairwise(counts)
            ]
    method = (
        f"`{CHEAP}` on AdaGrads that differ in their rate, in one whole process for each figure, "
        "so here less is better. Memory is the peak of the resident sizes of the process and its "
        "workers together, in which what they share counts for each. It is read from Linux's /proc."
    )
    return section("Ten times the optimizers", method, rows)
