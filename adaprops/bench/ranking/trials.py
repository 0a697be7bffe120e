"""One optimizer on every problem, at one level of noise."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, isolate
from adaprops.backends.workload import StepObserver
from adaprops.base.errors import OptimizerError
from adaprops.base.progress import track_progress
from adaprops.base.protocol import Array
from adaprops.bench.clocks import measure_step_seconds
from adaprops.bench.ranking.goals import BUDGET, build_convergence_goal, build_escape_goal
from adaprops.bench.ranking.instances import Instance
from adaprops.bench.ranking.learning_rates import configure_lr
from adaprops.bench.ranking.statistics import compute_confidence_interval, summarize_steps
from adaprops.bench.ranking.sweep import Goal, Sweep, SweepRunner
from adaprops.bench.ranking.tuning import TuningResult, tune_lr
from adaprops.measure.pictures import numbers
from adaprops.measure.run import fresh_run

START_COUNT = 4
_CURVE_STEPS = np.unique(np.geomspace(1, BUDGET, 40).round().astype(int))
_TIMED_STEP_COUNT = 20


@dataclass(frozen=True)
class Trial:
    instance: Instance
    tuned: TuningResult
    steps: dict[str, Array]  # by goal, for each start
    curves: Array  # (starts, steps shown)
    seconds_per_step: float


def run_comparison(spec: OptimizerSpec, instances: list[Instance], noise: float) -> dict[str, Any]:
    """Tune and run `spec` on each of `instances`, and return the JSON summary.

    `noise` is the norm of the gradient noise as a fraction of the typical gradient norm, or 0.
    """
    runner = SweepRunner(spec)
    trials = [_run_trial(runner, instance, noise) for instance in track_progress(instances)]
    if len(runner.errors) == runner.run_count:
        raise OptimizerError(runner.errors[0])
    curves = np.vstack([trial.curves for trial in trials])
    low, median, high = np.quantile(curves, [0.25, 0.5, 0.75], axis=0, method="lower")
    widths, strata = np.array([t.tuned.decades for t in trials]), [i.stratum for i in instances]
    decades, narrowest, widest = numbers(compute_confidence_interval(widths, strata), 3)
    return {
        "converge": _summarize_goal(trials, "converge"),
        "escape": _summarize_goal(trials, "escape"),
        "rates": {"decades": decades, "decades_interval": [max(narrowest, 0), widest]},
        "curve": {
            key: numbers(values, 4)
            for key, values in {
                "steps": _CURVE_STEPS,
                "low": low,
                "median": median,
                "high": high,
            }.items()
        },
        "runs": [
            {"rate": numbers(trial.tuned.lr, 3), "tuning_runs": trial.tuned.run_count}
            | {goal: numbers(steps) for goal, steps in trial.steps.items()}
            for trial in trials
        ],
        "raised": runner.summarize_errors(),
    }


def _run_trial(runner: SweepRunner, instance: Instance, noise: float) -> Trial:
    """Tune the learning rate, then measure from starts that tuning did not use.

    Escape uses the learning rate that converges fastest, since a larger one would escape sooner.
    """
    objective, seed = instance.objective, instance.seed
    tuned = tune_lr(runner, objective, noise, seed)
    goal = build_convergence_goal(objective, START_COUNT, noise, seed)
    sweep = runner.run_sweep(goal, [tuned.lr])
    steps = {"converge": sweep.steps[0]}
    if objective.landscape.has_saddles:
        escape_goal = build_escape_goal(objective, START_COUNT, noise, seed)
        steps["escape"] = runner.run_sweep(escape_goal, [tuned.lr]).steps[0]
    seconds = _time_step(runner.spec, goal, tuned.lr)
    return Trial(instance, tuned, steps, _compute_curves(sweep, goal), seconds)


def _compute_curves(sweep: Sweep, goal: Goal) -> Array:
    """Return the running minimum of the residual at `_CURVE_STEPS`, clipped at the target."""
    lowest = np.minimum.accumulate(sweep.history[:, 0]).clip(goal.target, 1)
    curves: Array = lowest[np.minimum(_CURVE_STEPS, len(lowest)) - 1].T
    return curves


def _time_step(spec: OptimizerSpec, goal: Goal, lr: float) -> float:
    """Return the seconds per step, including the gradient, of an unbatched run, or NaN."""
    config = configure_lr(spec, lr)
    objective, start = config.rescale(goal.objective), goal.starts[0] * config.length_factor

    def take_steps(observe: StepObserver) -> None:
        for _ in observe(range(_TIMED_STEP_COUNT)):
            run.take(1)

    with isolate(spec, 0), suppress(OptimizerError):
        run = fresh_run(config.spec, objective, start)
        run.take(2)  # the first may compile
        return measure_step_seconds(take_steps)
    return np.nan


def _summarize_goal(trials: list[Trial], goal: str) -> dict[str, Any]:
    if not (applicable := [trial for trial in trials if goal in trial.steps]):
        return {"steps": None, "seconds": None, "solved": None}
    steps = np.array([t.steps[goal] for t in applicable])
    seconds = np.array([t.seconds_per_step for t in applicable])
    return summarize_steps(steps, seconds, [trial.instance.stratum for trial in applicable], BUDGET)
