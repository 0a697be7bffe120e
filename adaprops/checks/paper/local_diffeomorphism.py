"""Proposition 3: while ‖Γ_t‖·L < 1, the step map's Jacobian has a positive determinant."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.cases import show
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.fitting import PassSummary, describe_problems, describe_source, make_pass
from adaprops.checks.paper.along_runs import judge_along_runs
from adaprops.checks.problems import ProblemCase, make_problem_check, require_hessian
from adaprops.measure.paper.determinants import DeterminantProbe
from adaprops.measure.paper.metered_run import MeteredRun
from adaprops.measure.pictures import series


class _Statistics(NamedTuple):
    point_count: int
    smallest_singular_value: float


def judge(subject: OptimizerSpec, case: ProblemCase, setup: RunConfig) -> CaseResult:
    require_hessian(case.problem)
    return judge_along_runs(subject, case, setup.profile, _inspect)


def _inspect(subject: OptimizerSpec, run: MeteredRun) -> CaseResult:
    problem, meter, horizon = run.problem, run.meter, run.horizon
    probe = DeterminantProbe(meter, horizon, subject.eps)
    run.before_step = probe.look
    seen: list[tuple[int, int, float]] = []  # step, run and smallest singular value
    for segment in run:
        doubt = segment.error.max(axis=-1) * problem.objective.smoothness
        holds = (segment.gamma_l + doubt < 1) & ~(segment.hidden & ~segment.idle).any(axis=-1)
        for i, step in enumerate(segment.steps.tolist()):
            if (look := probe.looks.pop(step, None)) is None:
                continue
            for row in np.flatnonzero(holds[i] & look.folded)[:1].tolist():
                message = (
                    f"the step map is no local diffeomorphism at step {step}: its Jacobian's "
                    f"determinant is {look.determinant[row]:.3g} at {show(segment.x[i, row])}, "
                    f"though ‖Γ‖·L = {segment.gamma_l[i, row]:.3g}\nΓ: {meter.how}"
                )
                # The first start sets the problem's length, so it stays.
                case = {"problem": problem.starting_at(problem.starts[sorted({0, row})])}
                return CaseResult(Verdict.FAIL, message, case, evidence=partial(_plot, seen, row))
            for row in np.flatnonzero(holds[i] & look.regular).tolist():
                seen.append((step, row, float(look.smallest[row])))
    run.judged = len(seen)
    least = min((smallest for _, _, smallest in seen), default=np.inf)
    return make_pass(problem, meter, partial(_plot, seen, 0), _Statistics(len(seen), least))


def _plot(seen: list[tuple[int, int, float]], row: int) -> dict[str, Any]:
    points = [(step, smallest) for step, run, smallest in seen if run == row]
    if not points:
        return {}
    steps, values = zip(*points, strict=True)
    lines = {"smallest singular value": (steps, values)}
    caption = "Along one run. At 0 the step would fold two nearby points onto one."
    return series("The step map's Jacobian, where it is regular", "singular value", lines, caption)


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    judged = sum(summary.statistics.point_count for summary in summaries)
    smallest = min(summary.statistics.smallest_singular_value for summary in summaries)
    return (
        f"the step map's Jacobian had a positive determinant at "
        f"{format_count(judged, 'point')} with ‖Γ‖·L < 1, "
        f"and no singular value below {smallest:.2g}, on {describe_problems(summaries)}\n"
        + describe_source(summaries)
    )


CHECK = make_problem_check(
    "local_diffeomorphism",
    judge,
    summarize,
    cause="a rate that changes steeply with the current gradient, or with x",
)
