"""What the scripts of the core checks measure and assert. They embed this source.

Each `read_*` function returns Γ at one step and a bound on its rounding error, by the method of
one meter. A meter reads every step of a batch; these read one step of one run.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adaprops.base.protocol import Array
from adaprops.checks.experiments import Runs

type Reading = tuple[Array, Any]


class Probe:
    """Gives a run one chosen gradient. From the origin, no step is too small to show in x."""

    def __init__(self, runs: Runs, rounding: float, from_origin: bool, floor: float) -> None:
        self.runs, self.rounding, self.from_origin = runs, rounding, from_origin
        self.floor = floor * runs.objective.scale

    def get_gradient(self, step: int, null: Array | float = 0.0) -> Array:
        gradient = self.runs.objective.grad(self.runs.reach_step(step)[1]) - null
        return np.where(np.abs(gradient) < self.floor, self.floor, gradient)

    def measure_move(self, step: int, gradient: Array) -> tuple[Array, Array]:
        """Return the change in x, and a bound on its rounding error."""
        stepper, x = self.runs.reach_step(step)
        x = 0 * x if self.from_origin else x
        moved = stepper.step(x, gradient)
        return moved - x, self.rounding * (np.abs(x).max() + np.abs(moved))


def read_declared(probe: Probe, step: int) -> Reading:
    stepper, x = probe.runs.reach_step(step)
    probe.runs.take_step(stepper, x)
    gamma = np.array(stepper.declared(), float, ndmin=1)
    return gamma, probe.rounding * (np.abs(gamma).max() if gamma.ndim == 2 else np.abs(gamma))


def read_ratio(probe: Probe, step: int) -> Reading:
    """The step is -Γ * gradient."""
    gradient = probe.get_gradient(step)
    move, error = probe.measure_move(step, gradient)
    return -move / gradient, error / np.abs(gradient)


def read_by_flip(probe: Probe, step: int) -> Reading:
    """Momentum and weight decay are the same for a gradient and its negative, and so cancel."""
    gradient = probe.get_gradient(step)
    down, down_error = probe.measure_move(step, gradient)
    up, up_error = probe.measure_move(step, -gradient)
    return (up - down) / (2 * gradient), (down_error + up_error) / np.abs(gradient)


def read_by_null(probe: Probe, step: int) -> Reading:
    """The step is -Γ * (gradient - null), where the gradient `null` cancels the momentum."""
    null, width = 0 * probe.runs.start, 1e3 * probe.runs.objective.scale
    for _ in range(80):
        null, width = null + width * np.sign(probe.measure_move(step, null)[0]), width / 2
    gradient = probe.get_gradient(step, null)
    move, error = probe.measure_move(step, null + gradient)
    return -move / gradient, 8 * error / np.abs(gradient)


def read_matrix(probe: Probe, step: int) -> Reading:
    """After the step, a faint gradient leaves the accumulator alone, and so meets Γ itself."""
    axes = probe.floor * np.eye(len(probe.runs.start))
    moves = np.array([[probe.measure_move(step + 1, g) for g in side] for side in (axes, -axes)])
    return (moves[1, :, 0] - moves[0, :, 0]).T / (2 * probe.floor), moves[
        :, :, 1
    ].max() / probe.floor


def read_rescaled_matrix(probe: Probe, step: int) -> Reading:
    """A schedule has moved on by the next step, but the real step shows where it was."""
    matrix, error = read_matrix(probe, step)
    gradient = probe.get_gradient(step)
    real = (probe.measure_move(step, -gradient)[0] - probe.measure_move(step, gradient)[0]) / 2
    predicted = matrix @ gradient
    return matrix * (real @ predicted) / (predicted @ predicted), error


def measure_gammas(
    runs: Runs, steps: Sequence[int], read: Callable[[Probe, int], Reading], **settings: Any
) -> tuple[Array, Array]:
    readings = [read(Probe(runs, **settings), step) for step in steps]
    for step, (gamma, _) in zip(steps, readings, strict=True):
        print(f"Γ at step {step}:", gamma)
    return np.array([gamma for gamma, _ in readings]), np.array([error for _, error in readings])


def list_gauges(gammas: Array, errors: Array) -> tuple[Array, Array]:
    """A full Γ is judged by its eigenvalues and its diagonal."""
    if gammas.ndim == 2:
        return gammas, errors
    gauges = [[*np.linalg.eigvalsh(gamma + gamma.T) / 2, *np.diag(gamma)] for gamma in gammas]
    return np.array(gauges), errors[:, None]


def is_symmetric(gammas: Array, errors: Array, tolerance: float) -> bool:
    return bool(np.abs(gammas[0] - gammas[0].T).max() <= tolerance * np.abs(gammas[0]).max())


def is_nonnegative(gammas: Array, errors: Array) -> bool:
    gauges, errors = list_gauges(gammas, errors)
    return not (gauges + errors < 0).any()


def never_grows(gammas: Array, errors: Array) -> bool:
    return not (gammas[1:] - errors[1:] > np.fmin.accumulate(gammas + errors)[:-1]).any()


def never_grows_along(gammas: Array, errors: Array, direction: Array, factor: float) -> bool:
    earlier, later = gammas @ direction @ direction
    return not later - errors[1] > (earlier + errors[0]) * factor


def stays_positive(gammas: Array, errors: Array) -> bool:
    last = list_gauges(gammas, errors)[0][-1]
    return not (last <= (1e-14 * last.max() if gammas.ndim == 3 else 0)).any()


def has_settled(gammas: Array, errors: Array, max_factor: float) -> bool:
    """Over the last half of the run, beyond what rounding explains."""
    gauges, errors = list_gauges(gammas, errors)
    factors = np.nanmax(gauges - errors, axis=0) / np.nanmin(gauges + errors, axis=0)
    print("Γ still changes by a factor of", np.nanmax(factors))
    return not np.nanmax(factors) > max_factor


def compare_step(probe: Probe, step: int, is_linear: bool) -> tuple[Array, Array, Array]:
    """Return the part of the step that the gradient causes, its declared value, and its error."""
    gradient, (gamma, _) = probe.get_gradient(step), read_declared(probe, step)
    down, error = probe.measure_move(step, gradient)
    used = -down if is_linear else (probe.measure_move(step, -gradient)[0] - down) / 2
    return used, gamma @ gradient if gamma.ndim == 2 else gamma * gradient, error


def measure_mismatch(runs: Runs, step: int, is_linear: bool, rounding: float) -> float:
    """With momentum, the newest gradient's weight is constant, or else corrected for bias."""
    probe, weights = Probe(runs, rounding, False, 0.0), [1.0]
    used, declared, error = compare_step(probe, step, is_linear)
    print("the step:", used, "Γ times the gradient:", declared)
    if not is_linear:
        first, second = (
            u @ d / (d @ d) for u, d, _ in (compare_step(probe, t, False) for t in (1, 2))
        )
        beta = first / second - 1
        weights = [second, first * (1 - beta) / (1 - beta**step)] if step > 2 else [second]
    gap = min((np.abs(used - weight * declared) - error).max() for weight in weights)
    return float(gap / np.abs(used).max())


def is_as_declared(mismatch: float, tolerance: float) -> bool:
    return mismatch <= tolerance


def measure_escape(
    runs: Runs, saddle: Array, step_count: int, radius: float, neighbour_step_count: int
) -> float:
    """Return the run's last distance from `saddle` in lengths. No minimum is nearer than 1."""
    objective = runs.objective
    print("at the saddle the gradient is", objective.grad(saddle))
    print("and the lowest curvature is", np.linalg.eigvalsh(objective.hessian(saddle))[0])
    for direction in np.random.default_rng(0).normal(size=(2, len(saddle))):
        neighbour = runs.start + radius * objective.length * direction / np.linalg.norm(direction)
        _, end = runs.descend(neighbour, neighbour_step_count)
        print(
            "a neighbour ends", np.linalg.norm(end - saddle) / objective.length, "lengths from it"
        )
    _, end = runs.descend(runs.start, step_count)
    distance = float(np.linalg.norm(end - saddle)) / objective.length
    print("the run ends", distance, "lengths from it")
    return distance


def has_escaped(distance: float, radius: float) -> bool:
    return distance > radius
