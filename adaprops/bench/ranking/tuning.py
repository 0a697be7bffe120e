"""Tunes the learning rate for one problem. Every optimizer gets the same trials."""

import math
from dataclasses import dataclass

import numpy as np

from adaprops.bench.ranking.goals import build_convergence_goal
from adaprops.bench.ranking.sweep import HOLD_STEPS, Sweep, SweepRunner
from adaprops.objectives import Objective

MAX_STEP_RATIO = 4  # a learning rate works if it takes at most this multiple of the fewest steps
_NEIGHBOURS = 10 ** (np.arange(-2, 3) / 6)
_FINE_STARTS = 2
_FINE_STEP_RATIO = 1.5  # the fine sweep needs only its best learning rate, so it stops early


@dataclass(frozen=True)
class TuningResult:
    lr: float
    decades: float  # the width of the range of learning rates that work
    smallest_lr: float  # the smallest of those, or else `lr`
    run_count: int


def tune_lr(
    runner: SweepRunner, objective: Objective, noise: float, seed: tuple[int, ...]
) -> TuningResult:
    """Search half decades from one start, then the best one's neighbours from two others."""
    coarse = _build_grid(objective)
    coarse_goal = build_convergence_goal(objective, 1, noise, (*seed, 1))
    coarse_sweep = runner.run_sweep(coarse_goal, coarse, MAX_STEP_RATIO)
    fine = (coarse[_select_best_index(coarse_sweep)] * _NEIGHBOURS).tolist()
    fine_goal = build_convergence_goal(objective, _FINE_STARTS, noise, (*seed, 2))
    fine_sweep = runner.run_sweep(fine_goal, fine, _FINE_STEP_RATIO)
    working = [
        lr for lr, [steps] in zip(coarse, coarse_sweep.steps, strict=True) if np.isfinite(steps)
    ]
    best = fine[_select_best_index(fine_sweep)]
    run_count = coarse_sweep.steps.size + fine_sweep.steps.size
    return TuningResult(best, len(working) / 2, min(working, default=best), run_count)


def _build_grid(objective: Objective) -> list[float]:
    """Return half decades from 1e-4 to 1e3, or further if `objective` is far from unit scale."""
    low = min(1e-4, 1e-3 * objective.length, 0.1 / objective.smoothness)
    high = max(1e3, 100 * objective.length, 10 / objective.smoothness)
    bounds = round(2 * math.log10(low)), round(2 * math.log10(high))
    return [10 ** (half / 2) for half in range(bounds[0], bounds[1] + 1)]


def _select_best_index(sweep: Sweep) -> int:
    """Rank by the most starts solved, then the fewest steps, then the lowest final residual."""
    solved = np.isfinite(sweep.steps)
    steps = np.log(np.where(solved, sweep.steps, 1)).sum(axis=1)
    residual = np.where(solved, 0, sweep.history[-HOLD_STEPS:].max(axis=0)).sum(axis=1)
    return int(np.lexsort((residual, steps, -solved.sum(axis=1)))[0])
