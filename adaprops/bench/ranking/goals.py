"""The goals of the comparison: convergence, and escape from a saddle."""

import numpy as np

from adaprops.base.protocol import Array
from adaprops.bench.ranking.sweep import Goal
from adaprops.objectives import Objective
from adaprops.objectives.function import Function
from adaprops.objectives.minimum import find_local_minimum

BUDGET = 1000
# The factor by which f − min f must decrease. Noise limits it for any constant learning rate.
LOSS_REDUCTION, NOISY_LOSS_REDUCTION = 1e4, 1e2
SADDLE_DISTANCE = 1e-4  # of an escape's start, in length scales


def build_convergence_goal(
    objective: Objective, count: int, noise: float, seed: tuple[int, ...]
) -> Goal:
    """Return the goal of reducing f − min f by `LOSS_REDUCTION`, from `count` far starts.

    `noise` is the norm of the gradient noise as a fraction of the typical gradient norm. Above 0,
    the factor is `NOISY_LOSS_REDUCTION`.
    """
    rng = np.random.default_rng(seed)
    far_points = np.array([objective.landscape.sample_far(rng) for _ in range(count)])
    starts = objective.from_landscape(far_points)
    target = 1 / (NOISY_LOSS_REDUCTION if noise else LOSS_REDUCTION)
    minimum_values = _find_minimum_values(objective, starts)
    return _build_descent_goal(objective, starts, minimum_values, target, noise, seed)


def build_escape_goal(
    objective: Objective, count: int, noise: float, seed: tuple[int, ...]
) -> Goal:
    """Return the goal of descending from near a saddle halfway to the next minimum.

    The arguments are those of `build_convergence_goal`.
    """
    rng = np.random.default_rng(seed)
    saddles = np.array([objective.sample_saddle(rng, lowest=True) for _ in range(count)])
    directions = sample_directions(rng, count, objective.dim)
    starts = saddles + SADDLE_DISTANCE * objective.length * directions
    minimum_values = _find_minimum_values(objective, starts)
    # On a chain, the infimum is several saddles down.
    if not isinstance(objective.landscape, Function):
        minimum_values += objective.value(saddles) - objective.saddle_floor
    return _build_descent_goal(objective, starts, minimum_values, 0.5, noise, seed)


def sample_directions(rng: np.random.Generator, count: int, dim: int) -> Array:
    directions = rng.standard_normal((count, dim))
    unit: Array = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return unit


def _find_minimum_values(objective: Objective, starts: Array) -> Array:
    """Return each start's minimum value, which for a user's function is the local one."""
    if not isinstance(objective.landscape, Function):
        return np.full(len(starts), objective.infimum)
    step_length = 0.01 * objective.length
    minima = [find_local_minimum(objective, x, step_length) for x in starts]
    return objective.value(np.array(minima))


def _build_descent_goal(
    objective: Objective,
    starts: Array,
    minimum_values: Array,
    target: float,
    noise: float,
    seed: tuple[int, ...],
) -> Goal:
    initial_gaps = objective.value(starts) - minimum_values

    def compute_residual(x: Array) -> Array:
        values = objective.value(x.reshape(-1, objective.dim)).reshape(x.shape[:2])
        fraction: Array = (values - minimum_values) / initial_gaps
        return fraction

    # The gradient vanishes near a saddle, so the noise is scaled by the gradient at far points.
    rng = np.random.default_rng(0)
    far_points = np.array([objective.landscape.sample_far(rng) for _ in range(16)])
    gradients = objective.grad(objective.from_landscape(far_points))
    noise_norm = noise * float(np.linalg.norm(gradients, axis=1).mean())
    return Goal(objective, starts, compute_residual, target, BUDGET, noise_norm, seed)
