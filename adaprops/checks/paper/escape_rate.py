"""Theorem 1: a run leaves a saddle by a factor of 1 + |λ_min(ΓH)| a step, and ΓH has H's index."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.fitting import (
    BLURRED,
    PassSummary,
    describe_problems,
    describe_source,
    format_range,
    make_pass,
)
from adaprops.checks.paper.at_saddle import judge_at_saddle
from adaprops.checks.problems import ProblemCase, make_problem_check
from adaprops.measure import pictures
from adaprops.measure.calibration import fit
from adaprops.measure.paper.jacobian import jacobian, step_rounding
from adaprops.measure.paper.saddle_run import SaddleRun
from adaprops.measure.saddles.manifold import manifold_picture
from adaprops.objectives import Problem

_STEPS = 128  # the longest that a run is followed out
_LOOSE = 0.05  # an allowance, as a share of the rate, at which agreement means nothing


class _Statistics(NamedTuple):
    growth: float
    misfit: float
    saddle_index: int


def judge(subject: OptimizerSpec, case: ProblemCase, setup: RunConfig) -> CaseResult:
    def inspect(run: SaddleRun) -> CaseResult:
        finding = _miscount(run) or _follow_out(run)
        if finding.verdict == Verdict.FAIL:
            finding = replace(finding, message=f"{finding.message}\nΓ: {run.meter.how}")
        return replace(finding, evidence=partial(_pictures, subject, run.problem))

    return judge_at_saddle(subject, case, setup.profile, inspect)


def _miscount(run: SaddleRun) -> CaseResult | None:
    """Count the directions that the real step map stretches."""
    objective, saddle, last, width = run.objective, run.saddle, run.readings[-1], run.outer
    index, hessian = len(objective.unstable_directions(saddle)), run.hessian
    found = np.nan_to_num(jacobian(run.meter, saddle[None], width)[0])
    shifts = width * np.eye(objective.dim)
    bend = run.curvature_term(saddle + shifts) - run.curvature_term(saddle - shifts)
    rounding = step_rounding(np.abs(saddle) + objective.length, run.eps)
    error = (np.linalg.norm(bend) / 2 + rounding) / width + last.doubt * np.linalg.norm(hessian)
    if last.definite:
        # ΓH is symmetric in Γ's own metric, so an error moves its eigenvalues by √cond(Γ) at most.
        error *= np.sqrt(last.size / last.lowest)
    # Curvature that the objective counts as flat may yet be slightly negative.
    rates = np.sort(-np.linalg.eigvals(last.gamma @ hessian).real)[::-1]
    error += max([0.0, *rates[index:]]) * last.definite
    count = int((np.linalg.eigvals(found).real > 1 + error).sum())
    if count == index:
        return None
    if last.definite and rates[index - 1] <= 2 * error:
        return BLURRED
    return CaseResult(
        Verdict.FAIL,
        f"at step {last.step} the step map stretches {format_count(count, 'direction')} at a "
        f"saddle of index {index}; the smallest eigenvalue of Γ there is {last.lowest + 0.0:.3g}",
        cause="a coordinate that is frozen, or that steps uphill, on a small gradient",
    )


def _follow_out(run: SaddleRun) -> CaseResult:
    """Let go of the optimizer just off the saddle, and hold each step's growth against Γ's."""
    objective, saddle, last = run.objective, run.saddle, run.readings[-1]
    values, vectors = np.linalg.eig(run.hessian @ last.gamma.T)
    rate = -values.real.min()
    # A left eigenvector of ΓH reads off the unstable part of x, whatever else is in it.
    gauge = vectors[:, values.real.argmin()].real
    gauge, outward = gauge / np.linalg.norm(gauge), last.gamma @ gauge
    path = [saddle + run.inner * outward / np.linalg.norm(outward)]
    while len(path) <= _STEPS and np.linalg.norm(path[-1] - saddle) < run.outer:
        x = path[-1][None]
        path.append(run.meter.step(x, objective.grad(x))[0].astype(float))
    points = np.array(path)
    bend = np.abs(run.curvature_term(points[:-1]) @ gauge)
    later = run.read_at(0)
    drift = max(last.doubt, later.doubt) + later.gap(last)
    rounding = step_rounding(np.abs(points[:-1]) + objective.length, run.eps)
    stray = bend + drift * np.linalg.norm(objective.grad(points[:-1]), axis=-1) + rounding
    heights = (points - saddle) @ gauge
    growth, allowed = heights[1:] / heights[:-1], stray / np.abs(heights[:-1])
    misfit = np.abs(growth - 1 - rate)
    for i in np.flatnonzero(~(misfit <= allowed))[:1]:
        distance = np.linalg.norm(points[i] - saddle) / objective.length
        message = (
            f"{distance:.1g} lengths from a saddle, step {last.step + i + 1} grew the distance by "
            f"a factor of {growth[i]:.6g}, and 1 + |λ_min(ΓH)| is {1 + rate:.6g} (curvature, "
            f"rounding and the drift in Γ explain {allowed[i]:.1g})"
        )
        return CaseResult(Verdict.FAIL, message)
    if not allowed.min() <= _LOOSE * rate:
        return BLURRED
    factor, index = float(f"{1 + rate:.3g}"), len(objective.unstable_directions(saddle))
    best = float(misfit[allowed.argmin()])
    return make_pass(run.problem, run.meter, dict, _Statistics(factor, best, index))


def _pictures(subject: OptimizerSpec, problem: Problem) -> dict[str, Any]:
    """Real runs of a fresh optimizer, round a saddle of the lowest index."""
    problem = fit(subject, problem, allow_decay=True)
    saddle = problem.objective.sample_saddle(np.random.default_rng(problem.seed), lowest=True)
    return {
        "trajectories": manifold_picture(subject, problem, saddle),
        "escape": pictures.escape_times(subject, problem, saddle, 512),
    }


def summarize(summaries: Sequence[PassSummary[_Statistics]]) -> str:
    growths, misfits, indices = zip(*(summary.statistics for summary in summaries), strict=True)
    return (
        f"runs left saddles by a factor of {format_range(growths)} a step, within "
        f"{max(misfits):.1g} of 1 + |λ_min(ΓH)|, and the unstable directions numbered the index "
        f"({format_range(indices)}), on {describe_problems(summaries)}\n"
        + describe_source(summaries)
    )


CHECK = make_problem_check(
    "escape_rate",
    judge,
    summarize,
    cause="a step that is damped, boosted or skipped on a small gradient",
)
