"""The fixed problems. Changing one invalidates every speed baseline."""

from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper
from adaprops.base.protocol import Array
from adaprops.bench.quadratic import IllConditionedQuadratic
from adaprops.measure.calibration import fit
from adaprops.objectives import Objective, Problem, Wells

GOALS = ("escape", "converge")
STEP_LIMIT = 5000

_DIM = 8
_WELLS = Wells(curvatures=np.linspace(1, 0.3, _DIM), depths=[2.0] + [0.0] * (_DIM - 1))
_SADDLE_DISTANCE = 1e-4  # in length scales; close enough that the escape is exponential growth
_CONVERGED_FRACTION = 1e-4  # of the initial gap to the minimum, as in the comparison


@dataclass(frozen=True)
class ProblemScale:
    """The gradient scale and the length scale of an optimizer's fixed problems."""

    scale: float
    length: float


@dataclass(frozen=True, eq=False)
class Goal:
    """Reduce `objective` from `start` to `target_value`."""

    objective: Objective
    start: Array
    target_value: float

    def count_steps(self, spec: OptimizerSpec) -> int | None:
        """Return the steps needed to reach `target_value`, or None beyond `STEP_LIMIT`."""
        x = self.start
        stepper = build_stepper(spec, x, self.objective)
        for steps in range(1, STEP_LIMIT + 1):
            x = stepper.step(x, self.objective.grad(x))
            if self.objective.value(x) <= self.target_value:
                return steps
        return None

    def run(self, spec: OptimizerSpec, steps: int) -> None:
        x = self.start
        stepper = build_stepper(spec, x, self.objective)
        for _ in range(steps):
            x = stepper.step(x, self.objective.grad(x))


def fit_size(spec: OptimizerSpec) -> ProblemScale:
    unit_goal = build_goal("converge", ProblemScale(1.0, 1.0))
    fitted = fit(
        spec, Problem(unit_goal.objective, unit_goal.start[None]), allow_decay=True
    ).objective
    return ProblemScale(fitted.scale, fitted.length)


def build_goal(name: str, size: ProblemScale) -> Goal:
    """Return goal `name` of `GOALS`, on one double well and seven quadratic terms, rotated."""
    normal = _generate_asymmetric_vector(_DIM) / np.linalg.norm(_generate_asymmetric_vector(_DIM))
    objective = Objective(
        _WELLS, np.eye(_DIM) - 2 * np.outer(normal, normal), None, size.scale, size.length
    )
    if name == "escape":
        start = objective.from_landscape(_SADDLE_DISTANCE * _generate_asymmetric_vector(_DIM))
        return Goal(objective, start, (objective.saddle_floor + objective.infimum) / 2)
    start = objective.from_landscape(2 * _generate_asymmetric_vector(_DIM))
    initial_gap = float(objective.value(start)) - objective.infimum
    return Goal(objective, start, objective.infimum + _CONVERGED_FRACTION * initial_gap)


def build_timing_problem(dim: int, size: ProblemScale) -> tuple[Objective, Array]:
    """Return the objective of the timed steps, and its starting point."""
    objective = Objective(IllConditionedQuadratic(dim), None, np.ones(dim), size.scale, size.length)
    return objective, objective.from_landscape(2 * _generate_asymmetric_vector(dim))


def _generate_asymmetric_vector(dim: int) -> Array:
    """Return a vector with no symmetry that, unlike a random one, is the same in every NumPy."""
    return np.sin(1.0 + 2.0 * np.arange(dim))
