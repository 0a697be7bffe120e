"""Time and memory when one size grows tenfold."""

import tracemalloc
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import adaprops
from adaprops.backends import make_spec
from adaprops.base.profiles import PROFILES
from adaprops.checks import select
from adaprops.checks.base import RunConfig
from adaprops.engine.runner import run_check
from adaprops.objectives import Objective, Wells
from benchmarks.peers.timing import figure, one_core, race, section, times

_SWITCHED = """
import torch

class Switched(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, {arguments}):
        super().__init__(params, dict(lr=lr, {settings}))

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                rate = group["lr"]{lines}
                p.sub_(p.grad, alpha=rate)
"""


def _steps(kind, dim, steps, starts):
    rng, optimizer, x = np.random.default_rng(0), kind(), np.zeros((starts, dim))
    for _ in range(steps):
        x = optimizer.step(x, rng.uniform(-1, 1, x.shape))


def _core_checks(kind, dim, steps, starts):
    usual = PROFILES["default"]
    budget = usual.budget * steps // usual.steps
    profile = replace(usual, steps=steps, budget=budget, problems=starts)
    wells = Wells(np.linspace(1, 0.3, dim), np.resize([2.0, 0.0], dim))
    subject, setup = make_spec(kind), RunConfig(profile, objectives=Objective(wells))
    for check in select("core"):
        result = run_check(kind.__name__, subject, check, setup)
        assert result.ok, result


@one_core()
def scaling():
    usual = PROFILES["default"]
    loop = {"dim": 12, "steps": 1000, "starts": 8}
    core = {"dim": usual.max_dim, "steps": usual.steps, "starts": 2}
    rows = [
        _row("AdaDiag, steps", partial(_steps, adaprops.AdaDiag), loop, rounds=5),
        _row("AdaFull, steps", partial(_steps, adaprops.AdaFull), loop, rounds=3),
        _row("AdaDiag, checks", partial(_core_checks, adaprops.AdaDiag), core, rounds=2),
        _row("AdaFull, checks", partial(_core_checks, adaprops.AdaFull), core, rounds=1),
    ]
    method = (
        'How time and peak memory (by tracemalloc) grow, so here less is better. "Steps" is '
        f"{loop['steps']:,} steps on random gradients, with d = {loop['dim']} and {loop['starts']} "
        'starts. "Checks" is the core set at the default profile, on wells with '
        f"d = {core['dim']}. Its steps are the horizon, and its starts grow with its problems, "
        f"of which there are {core['starts']} at first. AdaFull keeps d² numbers for each start."
    )
    return section("Ten times the size", method, rows)


def _contract_checks(options, entries):
    """On a PyTorch optimizer with this many switches, each of which opens a line of its own."""
    switches = [f"switch{n}" for n in range(options)]
    source = _SWITCHED.format(
        arguments=", ".join(f"{name}=False" for name in switches),
        settings=", ".join(f"{name}={name}" for name in switches),
        lines="".join(f"\n{' ' * 16}if group['{s}']:\n{' ' * 20}rate *= 0.9" for s in switches),
    )
    with TemporaryDirectory() as folder, chdir(folder):
        Path(file := f"switched{options}.py").write_text(source)
        report = adaprops.check(f"{file}:Switched", "contract", shapes=[(entries // 100, 100)])
    assert report.ok, report


@one_core()
def contract_scaling():
    sizes = {"options": 2, "entries": 10_000}
    row = _row("the contract set", _contract_checks, sizes, rounds=2)
    method = (
        f"The same for gradient descent in PyTorch, with {sizes['options']} switches and a shape "
        f"of the user's that has {sizes['entries']:,} entries. tracemalloc sees NumPy's arrays, "
        "which the parameters share."
    )
    return section("Ten times the options and the tensor", method, [row])


def _row(name, work, sizes, rounds):
    runs = {"usual": partial(work, **sizes)}
    runs |= {size: partial(work, **sizes | {size: 10 * value}) for size, value in sizes.items()}
    seconds, _ = race(runs, rounds)
    peaks = {size: _peak_bytes(run) for size, run in runs.items()}
    time, peak = seconds["usual"], peaks["usual"]
    return {"work": name, "time, memory": f"{figure(1e3 * time)} ms, {figure(peak / 1e3)} kB"} | {
        f"10× {size}": f"{times(seconds[size] / time)}, {times(peaks[size] / peak)}"
        for size in sizes
    }


def _peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
