"""Measures time as a ratio to a reference workload, and tests ratios for a slowdown."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist, median

import numpy as np

from adaprops.backends.workload import StepObserver
from adaprops.bench.clocks import (
    Run,
    WaitCounter,
    can_count_waits,
    measure_step_seconds,
    measure_step_time,
)
from adaprops.bench.workloads import TIMED_STEPS

MIN_ROUNDS = 9  # with fewer, no slowdown could be significant
# Machine load changes a ratio by about 20%. Tripling a step's arithmetic may less than double its
# time.
_MIN_SLOWDOWN = 1.6

_MAX_ROUNDS = 21
_TIME_BUDGET = 0.3  # seconds, after which MIN_ROUNDS suffice
_SIGNIFICANCE = 0.002  # small, since a gate tests many dimensions of many optimizers


@dataclass(frozen=True)
class Timing:
    ratios: list[float]  # a run's time over the reference's, once for each round
    reference_seconds: float = 0.0  # for a step; release 0.1.0 did not record it


def measure_timing(
    run: Run, dim: int, *, counts_waits: bool, baseline_reference_seconds: float = 0.0
) -> Timing:
    """Time `run` and the reference workload in alternating rounds.

    Args:
        run: Takes the optimizer's steps.
        dim: The dimension of the reference workload, which should equal that of `run`.
        counts_waits: Also count occasional waits, where the platform allows it.
        baseline_reference_seconds: The baseline's `reference_seconds`, or 0 if there is none.
    """
    measure_step = (
        WaitCounter().measure_step_time if counts_waits and can_count_waits() else measure_step_time
    )
    reference = partial(_run_reference, dim)
    ratios, reference_times = list[float](), list[float]()
    deadline = time.perf_counter() + _TIME_BUDGET
    while len(ratios) < (MIN_ROUNDS if time.perf_counter() > deadline else _MAX_ROUNDS):
        step, reference_time = measure_step(run), measure_step_seconds(reference)
        # A faster processor shortens the reference but not a sleep.
        wait_ratio = step.waiting / max(reference_time, baseline_reference_seconds)
        ratios.append(step.cpu / reference_time + wait_ratio)
        reference_times.append(reference_time)
    return Timing(
        sorted(map(_round_significant, ratios)), _round_significant(median(reference_times))
    )


def detect_slowdown(baseline: Sequence[float], current: Sequence[float]) -> float | None:
    """Return the ratio of the medians if it is both large and significant, or else None."""
    factor = median(current) / median(baseline)
    is_slower = factor > _MIN_SLOWDOWN and compute_p_value(baseline, current) < _SIGNIFICANCE
    return factor if is_slower else None


def compute_p_value(baseline: Sequence[float], current: Sequence[float]) -> float:
    """Return the one-sided p-value of the Mann–Whitney test, by the normal approximation."""
    m, n = len(baseline), len(current)
    excess = float(np.sign(np.subtract.outer(current, baseline)).sum()) / 2
    return NormalDist(0, math.sqrt(m * n * (m + n + 1) / 12)).cdf(0.5 - excess)


def _round_significant(value: float) -> float:
    return float(f"{value:.3g}")


def _run_reference(dim: int, observe: StepObserver) -> None:
    """Run AdaGrad in plain NumPy. Changing this invalidates every speed baseline."""
    x, total = np.zeros(dim), np.ones(dim)
    for grad in observe([np.full(dim, 1.5)] * TIMED_STEPS):
        total = total + grad * grad
        x = x - grad / np.sqrt(total)
