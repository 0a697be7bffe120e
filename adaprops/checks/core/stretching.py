"""The longer and shorter problems that a case's pace derives from the fitted one."""

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.checks.problems import Pace, ProblemCase
from adaprops.measure.calibration import decay_share
from adaprops.measure.saddles.escape import saddle_distance, unstable_distance
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem

_SADDLE_STRETCHES: dict[Pace | None, float] = {Pace.SLOW: 100, Pace.LATE_AND_SLOW: 4000}
# These are smaller, since a longer x leaves fewer digits of each update to measure Γ.
GAMMA_STRETCHES: dict[Pace | None, float] = {
    Pace.SLOW: 30,
    Pace.ABRUPT: 1 / 16,
    Pace.LATE_AND_SLOW: 300,
}
_MAX_PERTURBATION = 0.02  # of rounding in lengths, or of weight decay relative to the curvature


def stretch_for_gamma(drawn: Problem, pace: Pace | None, fitted: Problem) -> Problem:
    length = fitted.objective.length * GAMMA_STRETCHES[pace]
    return drawn.rescaled(scale=fitted.objective.scale, length=length)


def stretch_for_saddles(
    spec: OptimizerSpec, case: ProblemCase, fitted: Problem, start_count: int
) -> tuple[Problem, float]:
    """Return the starts nearest a saddle on a longer problem, and the rounding radius there."""
    objective, radius = fitted.objective, Traits(spec, fitted).rounding_radius
    # Stretching magnifies rounding and weight decay, and either could then trap a run.
    max_stretch = _MAX_PERTURBATION / max(radius, decay_share(spec, objective))
    stretch = max(1, min(_SADDLE_STRETCHES[case.pace], max_stretch))
    problem = case.problem.rescaled(scale=objective.scale, length=stretch * objective.length)
    problem = drop_starts_within(problem, stretch * radius)
    nearest = np.argsort(saddle_distance(problem.objective, problem.starts))[:start_count]
    return problem.starting_at(problem.starts[nearest]), stretch * radius


def drop_starts_within(problem: Problem, radius: float) -> Problem:
    """Drop the starts within `radius` lengths of a stable manifold, unless all of them are."""
    offsets = [unstable_distance(problem.objective, start[None])[0] for start in problem.starts]
    is_kept = np.array(offsets) > radius
    return problem.starting_at(problem.starts[is_kept]) if is_kept.any() else problem
