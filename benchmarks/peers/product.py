"""What the checks cost beside the optimizer, and the plugin beside pytest."""

from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

import adaprops
from benchmarks.peers.timing import figure, one_core, python, race, section

PLAIN_STEPS, SEEDS = 5000, 5
MUST, AIM = 100_000, 10_000
# The set, the optimizer, whether the targets apply, and what makes the others slower.
WORK = (
    ("core", torch.optim.Adagrad, True, ""),
    ("contract", torch.optim.Adam, True, ""),
    ("paper", torch.optim.Adagrad, False, ""),
    ("core", torch.optim.Adam, False, ", where a failure takes the full budget"),
    ("core", torch.optim.Adafactor, False, ", whose runs cannot share a tensor"),
)


@one_core()
def checks():
    rows = []
    for name, kind, targeted, remark in WORK:
        plain = {"plain": partial(plain_steps, kind)}
        costs, times, passed = [], [], []
        for seed in range(SEEDS if targeted else 1):
            with TemporaryDirectory() as folder, chdir(folder):
                step = race(plain, rounds=3)[0]["plain"] / PLAIN_STEPS
                seconds, ran = race({name: partial(adaprops.check, kind, name, seed=seed)}, 1)
            costs.append(round(seconds[name] / step, -2))
            times.append(seconds[name])
            passed += [result.ok for result in ran[name].results]
        verdict = standing(max(costs), MUST, AIM)
        rows.append(
            {
                "work": f"{name} set on {kind.__name__}{remark}",
                "passed": f"{sum(passed)} of {len(passed)}",
                "seconds": figure(median(times)),
                "in plain steps": figure(median(costs)),
                "at worst": figure(max(costs)) if targeted else "–",
                "must / aim": f"{MUST:,} / {AIM:,}: {verdict}" if targeted else "–",
            }
        )
    method = (
        "`adaprops.check` at the default profile, with torch already imported. A plain step is "
        "`optimizer.step()` alone, on 8 parameters. "
        f"Rows with a target give the median of {SEEDS} "
        "seeds, each run once, and are judged by the worst. The first run also imports the checks "
        "and Hypothesis. The other rows are one run."
    )
    return section("The checks on PyTorch optimizers", method, rows)


def standing(cost, must, aim):
    return "aim met" if cost <= aim else "met" if cost <= must else "**missed**"


def plain_steps(kind, count=PLAIN_STEPS):
    x = torch.ones(8, dtype=torch.float64)
    x.grad, optimizer = torch.ones_like(x), kind([x])
    for _ in range(count):
        optimizer.step()


def plugin():
    with TemporaryDirectory() as folder:
        Path(folder, "test_nothing.py").write_text("def test_nothing():\n    pass\n")
        # With cached bytecode, as after any install, even where the environment forbids it.
        cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(folder, ".cache"))}
        pytest = partial(python, "-m", "pytest", "-q", cwd=folder, **cached)
        seconds, _ = race({"on": pytest, "off": partial(pytest, "-p", "no:adaprops")}, rounds=20)
    extra = 1e3 * (seconds["on"] - seconds["off"])
    row = {
        "`-p no:adaprops`": figure(1e3 * seconds["off"]),
        "with the plugin": figure(1e3 * seconds["on"]),
        "more": f"{extra:.1f}",
        "must": f"under 10: {'met' if extra < 10 else '**missed**'}",
    }
    return section("The plugin", "ms for `pytest` on an unrelated project with one test.", [row])
