"""Short trials that say which probes suit an optimizer."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper, cache_per_spec, isolate
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.branching import Branching
from adaprops.measure.calibration import fit
from adaprops.measure.gamma.readings import on_schedule
from adaprops.measure.rounding import eps_of, row_size
from adaprops.measure.run import Run, responses
from adaprops.measure.traits import Traits
from adaprops.objectives import Objective, Problem, Wells, bowl

_BLIND_STEPS = 512


@cache_per_spec
def reads_only_sizes(subject: OptimizerSpec) -> bool:
    """Whether its response to a gradient owes nothing to x, or to the signs of earlier gradients.

    Then any gradient is one that it could meet. Otherwise a made-up one may be taken for curvature.
    """
    rng, shape = np.random.default_rng(0), (_BLIND_STEPS, 1, 2)
    try:
        problem = fit(subject, Problem(bowl(2), np.array([[1.0, -0.7]])), allow_decay=True)
        steady = problem.objective.scale * (1 + 0.1 * rng.normal(size=shape))
        signs, spread = rng.choice([-1.0, 1.0], (_BLIND_STEPS, 1, 1)), rng.normal(size=shape)
        # A secant is long in the first history, and short in the second.
        histories = (
            _flips(subject, problem, problem.starts * places, steady * sign, steady)
            for places, sign in ((3 * spread, 1.0), (1 + 1e-4 * spread, signs))
        )
        return all(
            (np.abs(one - other) <= 1e-4 * row_size(one) + doubt + other_doubt).all()
            for (one, doubt), (other, other_doubt) in zip(*histories, strict=True)
        )
    except OptimizerError:
        return False


def _flips(
    subject: OptimizerSpec, problem: Problem, places: Array, gradients: Array, probes: Array
) -> Iterator[tuple[Array, Array]]:
    """Along a history, what negating a probe changes in the step, and the rounding in that."""
    with isolate(subject, 0):
        run = Branching(subject, problem)
    due = [step for step in range(len(places)) if on_schedule(step + 1, 2)]
    for done, step in pairwise([0, *due]):
        with isolate(subject, step):
            for x, grad in zip(places[done:step], gradients[done:step], strict=True):
                run.step(x, grad)
            x, probe = places[step], probes[step]
            down, up = run.trial(x, probe), run.trial(x, -probe)
            eps = max(eps_of(down), subject.eps, run.batch.state_eps())
            found = up - down, 64 * eps * (np.abs(x) + np.abs(up) + np.abs(down))
        yield found


@cache_per_spec
def remembers_smoothly(subject: OptimizerSpec) -> bool:
    """Whether earlier signs enter its step as in a momentum or a sum, and not through a switch."""
    for scale in (1.0, 1e2, 1e-2):
        objective, x = bowl(2, scale), np.zeros(2)
        *history, last = scale * np.random.default_rng(0).normal(size=(4, 2))
        try:
            if Traits(subject, Problem(objective, x[None])).momentum:
                low, middle, high = (
                    responses(subject, objective, x, np.array([*history, size * last]))[-1]
                    for size in (-1e-3, 1e-9, 1e-3)  # a sparse method would skip a gradient of 0
                )
                return bool(np.abs(low - 2 * middle + high).max() < 0.02 * np.abs(high - low).max())
        except OptimizerError:
            break
    return False


def may_have_momentum(subject: OptimizerSpec, problem: Problem) -> bool:
    """Real steps are tried too, since holding x still can stop a secant rate, or make it raise."""
    traits = Traits(subject, problem)
    try:
        with isolate(subject, problem.seed):
            stepper = build_stepper(subject, problem.starts[0], problem.objective)
            x = Run(stepper.step, problem.starts[0], problem.objective.grad).take(3)[-1].moved
            coasts = bool((stepper.step(x, 0 * x) != x).any())
        return (coasts and not traits.drifts) or traits.momentum
    except OptimizerError:
        return True


def coupled_problem(dim: int, scale: float, length: float) -> Problem:
    """A bowl whose Hessian mixes all coordinates. On the axes, a second gradient looks diagonal."""
    rng = np.random.default_rng(0)
    landscape = Wells(np.linspace(1.0, 0.2, dim), np.zeros(dim))
    objective = Objective(
        landscape, np.linalg.qr(rng.normal(size=(dim, dim))).Q, None, scale, length
    )
    return Problem(objective, length * rng.uniform(1, 2, (1, dim)))


@cache_per_spec
def searches_along_its_gradient(
    subject: OptimizerSpec, dim: int, scale: float, length: float
) -> bool:
    """Whether a coordinate with no gradient stays still, even where the Hessian mixes them."""
    problem = coupled_problem(dim, scale, length)
    x, silent = subject.rounded(problem.starts[0]), np.arange(dim) % 2 == 1
    gradients = np.tile(problem.objective.grad(x), (3, 1))
    gradients[-1, silent] = 0.0
    moved = responses(subject, problem.objective, x, gradients)[-1]
    return bool((np.abs(moved - x) <= subject.eps * np.abs(x))[silent].all())
