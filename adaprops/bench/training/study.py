"""One optimizer on one task: a search for the learning rate, then runs with fresh seeds."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from adaprops.backends import Capability, OptimizerSpec, accepts_shapes, needs_hessian
from adaprops.base.errors import OptimizerError
from adaprops.base.progress import FractionDone, tell
from adaprops.bench.cost.models import count_parameters
from adaprops.bench.cost.resource_limits import find_resource_problem
from adaprops.bench.cost.timing import build_skipped_result
from adaprops.bench.ranking.statistics import summarize_steps
from adaprops.bench.training.loop import WARMUP_FRACTION, TrainingRun, get_evaluation_steps, train
from adaprops.bench.training.task import TrainingTask
from adaprops.measure.pictures import numbers

# As powers of ten. Lion's best learning rate is near 1e-3, and Adadelta's near 10.
_GRID_SPACING = 0.5
_GRID = np.arange(-4, 2.1, _GRID_SPACING).tolist()
# For each profile: the rounds that halve the spacing around the best rate, and the fresh seeds.
REFINEMENTS = {"quick": 1, "default": 2, "thorough": 3}
SEED_COUNTS = {"quick": 4, "default": 10, "thorough": 30}


def describe_method(tasks: dict[str, TrainingTask], profile: str) -> dict[str, Any]:
    """Return the settings that are the same for every optimizer, for the JSON report."""
    descriptions = {}
    for name, task in tasks.items():
        parameters = task.create_parameters(np.random.default_rng(0))
        descriptions[name] = {
            "parameters": sum(parameter.size for parameter in parameters),
            "steps": int(task.steps),
            "initial_loss": numbers(task.compute_validation_loss(parameters), 4),
            "target_loss": float(task.target_loss),
        }
    return {
        "tasks": descriptions,
        "warmup": WARMUP_FRACTION,
        "tuning_runs": _count_tuning_runs(profile),
        "seeds": SEED_COUNTS[profile],
    }


def study_task(spec: OptimizerSpec, task: TrainingTask, profile: str, seed: int) -> dict[str, Any]:
    """Return the task's entry in the optimizer's JSON result."""
    spec = spec.with_dtype("float32")
    if reason := _get_skip_reason(spec, task):
        return build_skipped_result(reason)
    rng = np.random.default_rng(seed)
    tuning_seed, *seeds = rng.integers(2**31, size=1 + SEED_COUNTS[profile]).tolist()
    run_numbers, run_count = count(), _count_tuning_runs(profile) + len(seeds)

    def run_training(exponent: float, run_seed: int = tuning_seed) -> TrainingRun:
        tell(FractionDone(next(run_numbers) / run_count))
        return train(spec, task, 10**exponent, run_seed)

    trials = _tune(run_training, REFINEMENTS[profile])
    errors = [run.error for run in trials.values() if run.error]
    if len(errors) == len(trials):
        return build_skipped_result(errors[0])
    best = _select_exponent(trials)
    runs = [run_training(best, run_seed) for run_seed in seeds]
    errors += [run.error for run in runs if run.error]
    steps = np.array([[run.steps_to_target] for run in runs])
    seconds = np.array([run.seconds_per_step for run in runs])
    losses = np.sort([run.losses for run in runs], axis=0)
    working = [10**power for power, run in trials.items() if math.isfinite(run.steps_to_target)]
    return {
        "skipped": None,
        **summarize_steps(steps, seconds, [0] * len(runs), task.steps),
        "rate": numbers(10**best, 3),
        "working_rates": numbers([min(working), max(working)], 3) if working else None,
        "sweep": {
            "rates": numbers(10 ** np.array(list(trials)), 3),
            "losses": numbers([run.losses[-1] for run in trials.values()], 4),
        },
        "curve": {
            "steps": get_evaluation_steps(task),
            "low": numbers(losses[len(runs) // 4], 4),
            "median": numbers(np.median(losses, axis=0), 4),
            "high": numbers(losses[-1 - len(runs) // 4], 4),
        },
        "notes": _list_notes(spec, runs[0], best, errors),
    }


def _count_tuning_runs(profile: str) -> int:
    return len(_GRID) + 2 * REFINEMENTS[profile]


def _tune(
    run_training: Callable[[float], TrainingRun], refinements: int
) -> dict[float, TrainingRun]:
    """Return the run for each exponent of the learning rate that was tried, in ascending order."""
    trials = {exponent: run_training(exponent) for exponent in _GRID}
    for halvings in range(1, refinements + 1):
        best, spacing = _select_exponent(trials), _GRID_SPACING / 2**halvings
        for exponent in (best - spacing, best + spacing):
            trials[exponent] = run_training(exponent)
    return dict(sorted(trials.items()))


def _select_exponent(trials: dict[float, TrainingRun]) -> float:
    """Select by the fewest steps to the target, or else by the lowest final loss."""

    def get_rank(exponent: float) -> tuple[float, float]:
        run = trials[exponent]
        return np.nan_to_num(run.steps_to_target, nan=np.inf), run.losses[-1]

    return min(trials, key=get_rank)


def _get_skip_reason(spec: OptimizerSpec, task: TrainingTask) -> str | None:
    if needs_hessian(spec) or "objective" in spec.parameters:
        return "it needs a Hessian or a fixed objective, which a minibatch loss does not provide"
    shapes = [parameter.shape for parameter in task.create_parameters(np.random.default_rng(0))]
    if not accepts_shapes(spec):
        shapes = [(count_parameters(shapes),)]
    elif Capability.SHAPES not in spec.capabilities:  # an instance takes one tensor
        shapes = [max(shapes, key=math.prod)]
    try:
        # A full matrix over thousands of parameters would take hours for the thousands of steps.
        return find_resource_problem(spec, shapes, allow_dense=False)
    except OptimizerError:  # it may reject only the smaller shapes, and the runs report any error
        return None


def _list_notes(spec: OptimizerSpec, run: TrainingRun, best: float, errors: list[str]) -> list[str]:
    notes = []
    if not accepts_shapes(spec):
        notes.append("it gets all the parameters as one vector")
    if run.scales_updates:
        notes.append("its learning rate cannot be set between steps, so its updates are scaled")
    if not _GRID[0] < best < _GRID[-1]:
        notes.append("its best learning rate is at an end of the range that was searched")
    if errors:
        notes.append(f"{len(errors)} of its runs raised, which counts as failure: {errors[0]}")
    return notes
