"""What a maintainer waits for: the default checks and the gate, on a whole library."""

import resource
import sys
import time
from collections import Counter
from contextlib import closing
from functools import partial
from statistics import mean

import torch

from adaprops.checks import SETS
from adaprops.project.gate import open_gate
from adaprops.project.settings import Settings
from adaprops.targets import find_targets
from adaprops.workers.jobs import run_tasks
from benchmarks.peers.product import plain_steps, standing
from benchmarks.peers.project import command, project
from benchmarks.peers.timing import figure, section

LIBRARY = "pytorch_optimizer"
OPTAX = ["optax:lbfgs", "optax:noisy_sgd"]
UPDATE = ["--update", "--record=error", "--record=undecided"]
EVERY = 27  # the gate is timed on one optimizer in so many
STEP_OF_TARGETS = 26e-6  # seconds for a plain Adam step, where the targets in seconds were set


def library():
    steps, seconds, shares = [], Counter(), Counter()
    total = _cpu_seconds(lambda: _time([LIBRARY], steps, seconds, shares))
    step, count = mean(steps), len(seconds)
    _time(OPTAX, [], in_optax := Counter(), Counter())
    rows = [
        _row(f"the mean of {count}, in plain Adam steps", total / count / step, 3e5, 1e5),
        _row("all of them, in CPU-minutes", total / 60),
    ]
    for times in seconds, in_optax:
        [(name, slowest)] = times.most_common(1)
        rows.append(_row(f"the slowest, `{name}`, in seconds", slowest))
        rows.append(_row("the same, scaled", slowest * STEP_OF_TARGETS / step, 90, 30))
    split = ", ".join(f"{part} {time / shares.total():.0%}" for part, time in shares.most_common())
    method = (
        f"The default checks on {LIBRARY}, and on optax's two costliest, as the command runs them "
        "with two workers. The mean is of the workers' CPU time, and the slowest go by their "
        "results' own seconds. Plain Adam steps are timed all through "
        f"the run, and took {1e6 * step:.1f} µs of CPU. The targets in seconds were set where one "
        f"takes {1e6 * STEP_OF_TARGETS:.0f} µs, so those rows are scaled to that. The time goes to "
        f"{split}. Less is better."
    )
    return section("A whole library", method, rows)


def _time(targets, steps, seconds, shares):
    """Add up the seconds by optimizer and by part, and time some plain steps for each optimizer."""
    gate = open_gate(targets, Settings(baseline=False, plots=False), Settings())
    with closing(run_tasks(gate.plan.tasks, jobs=2, limit=60)) as done:
        for task, result in done:
            print(*task.key, result.verdict, result.seconds, file=sys.stderr, flush=True)
            core = result.check in SETS["core"]
            seconds[result.optimizer] += result.seconds
            shares[f"`{result.check}`" if core else "the contract set"] += result.seconds
            if result.check == SETS["core"][0]:
                started = time.process_time()
                plain_steps(torch.optim.Adam, 1000)
                steps.append((time.process_time() - started) / 1000)


def gate():
    names = [target.name for target in find_targets([LIBRARY]).targets][::EVERY]
    run = partial(command, "check", *names, "--baseline=baseline.json")
    with project():
        first, again, cold = (
            _cpu_seconds(partial(run, *more)) for more in (UPDATE, [], ["--no-cache"])
        )
    rows = [
        _row("the first run, with `--update`, in CPU-seconds", first),
        _row("the gate with nothing changed, as a share of that", again / first, 0.5, 0.2),
        _row("the same where `.adaprops/cache` was not kept", cold / first),
    ]
    method = f"The command on every {EVERY}th optimizer of {LIBRARY}, {len(names)} in all."
    return section("Its gate", method, rows)


def _cpu_seconds(run):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _row(work, value, must=None, aim=None):
    target = f"{figure(must)} / {figure(aim)}: {standing(value, must, aim)}" if must else "–"
    shown = round(value, -3) if value > 1e4 else value
    return {"work": work, "measured": figure(shown), "must / aim": target}
