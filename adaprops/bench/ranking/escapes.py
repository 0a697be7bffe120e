"""The steps to escape a saddle, as one of its properties varies at a time."""

from dataclasses import replace
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import OptimizerError
from adaprops.base.progress import track_progress
from adaprops.base.protocol import Array
from adaprops.bench.ranking.goals import SADDLE_DISTANCE, build_convergence_goal, sample_directions
from adaprops.bench.ranking.learning_rates import configure_lr
from adaprops.bench.ranking.sweep import Goal, SweepRunner
from adaprops.bench.ranking.tuning import MAX_STEP_RATIO, tune_lr
from adaprops.measure.pictures import numbers
from adaprops.measure.run import responses
from adaprops.objectives import Objective, Wells, bowl, saddle_chain
from adaprops.strategies.objective import sample_rotation

BUDGET = 4000
RADIUS = 0.3  # lengths along the unstable direction, within which the saddle is nearly quadratic
_START_COUNT, _CONTRACTION, _CHAIN_OFFSET = 8, 0.5, 0.05
DEFAULT_SADDLE: dict[str, Any] = {"distance": SADDLE_DISTANCE, "curvature": 0.3, "dimension": 16}
_SWEEPS: dict[str, list[Any]] = {
    "distance": [1e-8, 1e-6, 1e-4, 1e-2],
    "curvature": [0.01, 0.03, 0.1, 0.3, 1.0],
    "dimension": [4, 16, 64, 256],
    "links": [1, 2, 3, 4, 5, 6],
}
_GAMMA_TOLERANCE = 0.01  # relative; changes the predicted steps by about as much
_MAX_STABLE_GAMMA = 2  # gradient descent diverges above 2/L, and L is 1 here


def measure_escapes(spec: OptimizerSpec, seed: int) -> dict[str, Any]:
    """Return the JSON of measured and predicted escape steps for each of `_SWEEPS`."""
    runner = SweepRunner(spec)
    default_objective = _build_saddle_goal(seed, **DEFAULT_SADDLE)[0].objective
    lr = _find_smallest_working_lr(runner, default_objective, seed)
    gamma, sweeps = _estimate_constant_gamma(spec, lr), {}
    for name, values in track_progress([*_SWEEPS.items()]):
        measured, theory = [], []
        for value in values:
            goal, curvature, growth_factors = (
                _build_chain_goal(seed, value)
                if name == "links"
                else _build_saddle_goal(seed, **DEFAULT_SADDLE | {name: value})
            )
            steps = np.nan_to_num(runner.run_sweep(goal, [lr]).steps[0], nan=np.inf)
            measured.append(np.quantile(steps, [0.25, 0.5, 0.75], method="lower"))
            predicted = _predict_steps(gamma * curvature, growth_factors)
            theory.append(np.quantile(predicted, 0.5, method="lower"))
        low, median, high = numbers(np.transpose(measured))
        sweeps[name] = {"x": values, "low": low, "median": median, "high": high}
        sweeps[name]["theory"] = None if np.isnan(gamma) else numbers(theory)
    return {"rate": numbers(lr, 3), "gamma": numbers(gamma), "sweeps": sweeps}


def _find_smallest_working_lr(runner: SweepRunner, objective: Objective, seed: int) -> float:
    """The fastest learning rate is at the edge of stability, where the theory does not apply."""
    tuned = tune_lr(runner, objective, 0.0, (seed,))
    learning_rates = np.append(tuned.smallest_lr * 10 ** (np.arange(-6, 4) / 12), tuned.lr)
    goal = build_convergence_goal(objective, 2, 0.0, (seed,))
    sweep = runner.run_sweep(goal, learning_rates.tolist(), MAX_STEP_RATIO)
    is_working = np.isfinite(sweep.steps).all(axis=1)
    return float(min(learning_rates[is_working], default=tuned.smallest_lr))


def _build_saddle_goal(
    seed: int, distance: float, curvature: float, dimension: int
) -> tuple[Goal, float, Array]:
    """Return the goal, the negative curvature, and the factor by which each start must grow."""
    rng = np.random.default_rng([seed, dimension])
    wells = Wells([curvature, *np.linspace(1, 0.3, dimension - 1)], [2] + [0] * (dimension - 1))
    rotation = sample_rotation(dimension, rng)
    starts = distance * sample_directions(rng, _START_COUNT, dimension)
    unstable_direction = rotation[0]

    def compute_residual(x: Array) -> Array:
        return np.asarray(-np.abs(x @ unstable_direction))

    goal = Goal(Objective(wells, rotation), starts, compute_residual, -RADIUS, BUDGET, seed=(seed,))
    return goal, curvature, RADIUS / np.abs(starts @ unstable_direction)[:, None]


def _build_chain_goal(seed: int, links: int) -> tuple[Goal, float, Array]:
    """Like `_build_saddle_goal`, with a target halfway from the last saddle to the minimum.

    All chains have the curvature at which the longest one has smoothness 1.
    """
    max_links = max(_SWEEPS["links"])
    curvature = 1 / saddle_chain(max_links, _CONTRACTION).smoothness
    objective = replace(saddle_chain(links, _CONTRACTION), scale=curvature)
    rng = np.random.default_rng(seed)
    starts = _CHAIN_OFFSET * rng.uniform(0.5, 1, (_START_COUNT, max_links))[:, :links]

    def compute_residual(x: Array) -> Array:
        return objective.value(x) - objective.infimum

    goal = Goal(objective, starts, compute_residual, curvature / 4, BUDGET, seed=(seed,))
    return goal, curvature, 1 / starts


def _predict_steps(growth_rate: float, growth_factors: Array) -> Array:
    """Return the predicted escape steps of each start, for `growth_rate` = Γ·|λ|.

    Each coordinate grows by 1 + Γ·|λ| per step, after contracting while the earlier ones grew.
    """
    steps = np.zeros(len(growth_factors))
    for growth in growth_factors.T:
        log_contraction = steps * np.log1p(-_CONTRACTION * growth_rate)
        steps += (np.log(growth) - log_contraction) / np.log1p(growth_rate)
    return np.ceil(steps)


def _estimate_constant_gamma(spec: OptimizerSpec, lr: float) -> float:
    """Return γ if the update for small gradients is −γ·gradient with a stable γ, or else NaN."""
    config, rng = configure_lr(spec, lr), np.random.default_rng(0)
    gradients = np.geomspace(1e-8, 1e-3, 16)[:, None] * rng.choice([-1, 1, -2, 2], (16, 16))
    try:
        updates = responses(config.spec, config.rescale(bowl(16)), np.zeros(16), gradients)
    except OptimizerError:
        return np.nan
    gammas = -updates / config.length_factor / gradients
    is_constant = (
        np.ptp(gammas) < _GAMMA_TOLERANCE * gammas.min() and gammas.max() < _MAX_STABLE_GAMMA
    )
    return float(gammas[0, 0]) if is_constant else np.nan
