"""Geometric means of step counts and times, with confidence intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adaprops.base.protocol import Array

UNSOLVED_PENALTY = 2  # a run that does not reach its goal counts as this many times the budget


def summarize_steps(
    steps: Array, seconds: Array, strata: Sequence[int], budget: int
) -> dict[str, Any]:
    """Return the JSON of the mean steps and seconds to the goal, and the fraction solved.

    Args:
        steps: (problems, starts), with NaN where the goal was not reached.
        seconds: The time per step on each problem.
        strata: The kind of each problem, as an integer label.
        budget: The step limit of a run.
    """
    solved = np.isfinite(steps)
    log_steps = np.log(np.where(solved, steps, UNSOLVED_PENALTY * budget)).mean(axis=1)
    summary: dict[str, Any] = {
        "steps": None,
        "seconds": None,
        "solved": round(float(solved.mean()), 4),
    }
    for key, logs in (("steps", log_steps), ("seconds", log_steps + np.log(seconds))):
        if solved.any() and np.isfinite(logs).all():
            mean, *bounds = (
                float(f"{math.exp(value):.4g}")
                for value in compute_confidence_interval(logs, strata)
            )
            summary |= {key: mean, f"{key}_interval": bounds}
    return summary


def compute_confidence_interval(values: Array, strata: Sequence[int]) -> tuple[float, float, float]:
    """Return the mean, and its 95% interval over other draws of the same kinds of problem.

    The kinds are fixed, so only the variance within each stratum contributes.
    """
    groups = [values[np.equal(strata, stratum)] for stratum in set(strata)]
    groups = [group for group in groups if len(group) > 1]
    variances = np.array([len(group) * group.var(ddof=1) for group in groups]) / len(values) ** 2
    mean, margin = float(values.mean()), 0.0
    if variances.any():
        # Welch's degrees of freedom, and a close fit to Student's t.
        degrees = variances.sum() ** 2 / (variances**2 / [len(group) - 1 for group in groups]).sum()
        t = 1.96 + 2.37 / degrees + 2.8 / degrees**2 + 5.6 / degrees**4
        margin = t * math.sqrt(variances.sum())
    return mean, mean - margin, mean + margin
