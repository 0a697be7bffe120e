"""Proposition 2: the step map less I − ΓH has a Lipschitz constant that vanishes at the saddle."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import Undefined
from adaprops.base.protocol import Array
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.fitting import (
    PassSummary,
    describe_problems,
    describe_source,
    format_range,
    make_pass,
)
from adaprops.checks.paper.at_saddle import judge_at_saddle
from adaprops.checks.problems import ProblemCase, make_problem_check
from adaprops.measure.paper.jacobian import step_map, step_rounding
from adaprops.measure.paper.saddle_run import SaddleRun
from adaprops.measure.pictures import series

_POINTS = 3  # on each sphere round the saddle


class _Statistics(NamedTuple):
    step_count: int
    wide_lipschitz: float
    narrow_lipschitz: float


def judge(subject: OptimizerSpec, case: ProblemCase, setup: RunConfig) -> CaseResult:
    samples: dict[int, tuple[Array, Array]] = {}

    def sample(run: SaddleRun) -> None:
        ways = run.rng.normal(size=(len(_radii(run)), _POINTS, run.objective.dim))
        ways *= run.rng.uniform(0.5, 1, (*ways.shape[:2], 1))
        ways /= np.linalg.norm(ways, axis=-1).max(axis=-1)[:, None, None]
        x = run.saddle + _radii(run)[:, None, None] * ways
        moved = [[step_map(run.meter, point[None])[0] for point in ball] for ball in x]
        samples[run.readings[-1].step] = x, np.array(moved)

    return judge_at_saddle(subject, case, setup.profile, lambda p: _inspect(p, samples), sample)


def _radii(run: SaddleRun) -> Array:
    """From a third of a length down to where rounding takes over. The last four are judged."""
    wide = np.geomspace(run.objective.length / 3, run.outer, 4)[:-1]
    return np.concatenate([wide, np.geomspace(run.outer, run.inner, 4)])


def _inspect(run: SaddleRun, samples: dict[int, tuple[Array, Array]]) -> CaseResult:
    objective, last = run.objective, run.readings[-1]
    if not last.definite:
        raise Undefined("the premise that Γ is positive definite does not hold beside a saddle")
    radii = _radii(run) / objective.length
    constants = {h.step: _quotients(run, *samples[h.step]) for h in run.readings[-3:]}

    def plot() -> dict[str, Any]:
        lines = {f"step {step}": (radii, found.max(axis=1)) for step, found in constants.items()}
        caption = (
            "How far the real step differs from the linear one, in balls round the saddle. It "
            "should fall with the radius, until rounding or a drift in Γ takes over."
        )
        return series("The remainder η", "Lipschitz constant", lines, caption, "radius, in lengths")

    found, allowed = constants[last.step], _explained(run, samples[last.step][0])
    wrong = ~(found <= allowed) & (_radii(run) <= run.outer)[:, None]
    for ball, pair in np.argwhere(wrong)[-1:]:
        message = (
            f"the remainder η does not vanish: within {radii[ball]:.1g} lengths of a saddle, at "
            f"step {last.step}, its Lipschitz constant is at least {found[ball, pair]:.3g}, where "
            f"curvature, rounding and the drift in Γ explain {allowed[ball, pair]:.1g}\n"
            f"Γ: {run.meter.how}"
        )
        return CaseResult(Verdict.FAIL, message, evidence=plot)
    wide, narrow = constants[run.readings[-3].step][0].max(), found.max(axis=1).min()
    return make_pass(
        run.problem, run.meter, plot, _Statistics(last.step, float(wide), float(narrow))
    )


def _between(values: Array) -> Array:
    """The distance from each point's value to that of the next on its sphere."""
    distance: Array = np.linalg.norm(values - np.roll(values, 1, axis=1), axis=-1)
    return distance


def _quotients(run: SaddleRun, x: Array, moved: Array) -> Array:
    """‖η(x) − η(y)‖/‖x − y‖, with the latest Γ as the limit."""
    pull = run.readings[-1].gamma @ run.hessian
    return _between(moved - x + (x - run.saddle) @ pull.T) / _between(x)


def _explained(run: SaddleRun, x: Array) -> Array:
    points = x.reshape(-1, run.objective.dim)
    steepness = np.linalg.norm(run.objective.grad(points), axis=-1)
    each = run.readings[-1].doubt * steepness + step_rounding(points, run.eps)
    each = each.reshape(x.shape[:2]) + 8 * run.eps * run.objective.length
    curvature = _between(run.curvature_term(points).reshape(x.shape))
    bound: Array = (curvature + each + np.roll(each, 1, axis=1)) / _between(x)
    return bound


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    step_counts, wide, narrow = zip(*(summary.statistics for summary in summaries), strict=True)
    return (
        f"the Lipschitz constant of η fell from at most {max(wide):.2g} to at most "
        f"{max(narrow):.1g} as the ball shrank, by step {format_range(step_counts)}, on "
        f"{describe_problems(summaries)}\n{describe_source(summaries)}"
    )


CHECK = make_problem_check(
    "small_remainder",
    judge,
    summarize,
    cause="a dead zone, a threshold or rounding in the step, or a rate set by the gradient's signs",
)
