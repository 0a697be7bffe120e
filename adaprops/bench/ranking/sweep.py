"""Simultaneous runs of one optimizer toward a goal, at several learning rates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, Stepper, build_batch_stepper, build_stepper, isolate
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.bench.ranking.learning_rates import LearningRateConfig, configure_lr
from adaprops.measure.run import Move, Run
from adaprops.measure.traits import Traits
from adaprops.objectives import Objective, Problem

HOLD_STEPS = 5  # consecutive steps at the target, since an unstable run may pass through it
_DIVERGENCE_RESIDUAL = 1e9  # a run with a larger residual has diverged


@dataclass(frozen=True, eq=False)
class Goal:
    objective: Objective
    starts: Array  # (n, d)
    compute_residual: Callable[[Array], Array]  # maps points (learning rates, n, d) to residuals
    target: float  # the residual to reach
    budget: int  # of steps
    noise: float = 0.0  # the norm of what is added to each gradient
    seed: tuple[int, ...] = (0,)


class Sweep:
    """Every start at every learning rate, with the same noise. Arrays are (rates, starts)."""

    def __init__(
        self,
        spec: OptimizerSpec,
        goal: Goal,
        learning_rates: Sequence[float],
        max_step_ratio: float,
    ) -> None:
        """Run until `max_step_ratio` times the steps of the first learning rate to finish."""
        self._goal, self._max_step_ratio = goal, max_step_ratio
        self._configs = [configure_lr(spec, lr) for lr in learning_rates for _ in goal.starts]
        self._starts = np.tile(goal.starts, (len(learning_rates), 1))
        self._length_factors: Array = np.array([[config.length_factor] for config in self._configs])
        self._shape = (len(learning_rates), len(goal.starts))
        first_spec, problem = self._configs[0].spec, Problem(goal.objective, goal.starts)
        shares_spec = all(config.spec is first_spec for config in self._configs)
        # Whether rows are independent does not depend on the rate, so it is tested only once.
        batches = shares_spec and Traits(configure_lr(spec, 0.1).spec, problem).batches
        self.errors: list[str] = []
        with isolate(spec, sum(goal.seed)):
            try:
                self._run(batches)
            except OptimizerError:  # only a batch raises, so find which of its runs failed
                self._run(batched=False)

    @property
    def steps(self) -> Array:
        """The steps to reach the target, or NaN."""
        return self._steps.reshape(self._shape)

    @property
    def history(self) -> Array:
        """The residual after each step, with the step as the first axis."""
        return np.reshape(self._history, (-1, *self._shape))

    def _run(self, batched: bool) -> None:
        goal, count = self._goal, len(self._starts)
        self._steps, self._steps_at_target = np.full(count, np.nan), np.zeros(count)
        self._running, self._history = np.ones(count, bool), list[Array]()
        self._step_limit, self._rng = float(goal.budget), np.random.default_rng([*goal.seed, 1])
        self._steppers: dict[int, Stepper] = {}
        self._batch = None
        if batched:
            spec = self._configs[0].spec
            self._batch = build_batch_stepper(
                spec, self._starts * self._length_factors, goal.objective
            )
        run = Run(self._step, self._starts, self._compute_gradients, self._observe)
        run.take(goal.budget + HOLD_STEPS - 1)

    def _compute_gradients(self, x: Array) -> Array:
        goal = self._goal
        grad = goal.objective.grad(x)
        if not goal.noise:
            return grad
        noise = self._rng.normal(0, goal.noise / goal.objective.dim**0.5, goal.starts.shape)
        noisy: Array = (grad.reshape(*self._shape, -1) + noise).reshape(x.shape)
        return noisy

    def _step(self, x: Array, grad: Array) -> Array:
        x = x * self._length_factors
        if self._batch is not None:
            return np.asarray(self._batch.step(x, grad) / self._length_factors)
        for row in np.flatnonzero(self._running).tolist():
            try:
                x[row] = self._get_stepper(row, self._configs[row], x[row]).step(x[row], grad[row])
            except OptimizerError as error:
                self.errors.append(str(error))
                x[row] = np.nan
        return np.asarray(x / self._length_factors)

    def _get_stepper(self, row: int, config: LearningRateConfig, x: Array) -> Stepper:
        if row not in self._steppers:
            self._steppers[row] = build_stepper(
                config.spec, x.copy(), config.rescale(self._goal.objective)
            )
        return self._steppers[row]

    def _observe(self, move: Move) -> bool:
        goal, running = self._goal, self._running
        residual = goal.compute_residual(move.moved.reshape(*self._shape, -1)).ravel()
        running &= np.abs(residual) < _DIVERGENCE_RESIDUAL
        self._steps_at_target = (self._steps_at_target + 1) * (running & (residual <= goal.target))
        self._history.append(np.where(running, residual, np.inf))
        if self._steps_at_target.max() == HOLD_STEPS:
            has_converged = self._steps_at_target == HOLD_STEPS
            self._steps[has_converged], running[has_converged] = move.step - HOLD_STEPS + 1, False
            if (slowest := self.steps.max(axis=1)[~np.isnan(self.steps).any(axis=1)]).size:
                self._step_limit = min(
                    self._step_limit, self._max_step_ratio * float(slowest.min())
                )
        # A batch keeps stepping finished runs, so reset them to their starts to stay finite.
        move.moved[~running] = self._starts[~running]
        return bool(move.step >= self._step_limit + HOLD_STEPS - 1 or not running.any())


class SweepRunner:
    """Runs one optimizer's sweeps and collects their errors. A run that raises is unsolved."""

    def __init__(self, spec: OptimizerSpec) -> None:
        self.spec, self.run_count, self.errors = spec, 0, list[str]()

    def run_sweep(
        self, goal: Goal, learning_rates: Sequence[float], max_step_ratio: float = np.inf
    ) -> Sweep:
        sweep = Sweep(self.spec, goal, learning_rates, max_step_ratio)
        self.run_count += sweep.steps.size
        self.errors += sweep.errors
        return sweep

    def summarize_errors(self) -> dict[str, Any] | None:
        first = self.errors[0].partition("\n")[0] if self.errors else None
        return {"runs": len(self.errors), "of": self.run_count, "first": first} if first else None
