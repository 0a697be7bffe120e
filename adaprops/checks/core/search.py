"""The search that the core checks share: the drawn problems and the late runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adaprops.backends import OptimizerSpec
from adaprops.base.errors import Undefined
from adaprops.base.profiles import Profile
from adaprops.base.results import Verdict
from adaprops.cases import show
from adaprops.cases.drawing import Draw
from adaprops.checks.base import CaseResult, Check, RunConfig
from adaprops.checks.fitting import PassSummary, update_summary
from adaprops.checks.problems import Evaluate, Pace, ProblemCase, Summarize, make_problem_check
from adaprops.measure.first_step import takes_a_step
from adaprops.measure.traits import Traits

_DECIDED = (Verdict.PASS, Verdict.FAIL)
_LONG_FAILURE_COST = 4  # a candidate whose failure takes a whole run counts as this many shrinks


def make_core_check(
    name: str,
    evaluate: Evaluate,
    summarize: Summarize,
    cause: str,
    *,
    before: Sequence[Pace] = (),
    after: Sequence[Pace] = (),
    has_long_failures: bool = False,
) -> Check:
    """The simplest problem is run at the paces `before` in place of its own, and `after` all."""

    def plan(profile: Profile, draws: list[Draw]) -> list[Draw]:
        if not profile.late_steps:
            return draws
        first, last = (
            [Draw(draws[0].case | {"pace": pace}, draws[0].source) for pace in paces]
            for paces in (before, after)
        )
        return [*first, *(draws[1:] if first else draws), *last]

    def evaluate_case(spec: OptimizerSpec, case: ProblemCase, config: RunConfig) -> CaseResult:
        result = _retry_without_decay(evaluate, spec, case, config)
        return update_summary(result, is_late=case.pace in after)

    def summarize_with_notes(summaries: Sequence[PassSummary[Any]]) -> str:
        notes = dict.fromkeys(summary.note for summary in summaries if summary.note)
        return "\n".join([summarize(summaries), *notes])

    return replace(
        make_problem_check(name, evaluate_case, summarize_with_notes, cause),
        plan=plan,
        shrinks=lambda profile: profile.shrinks // (_LONG_FAILURE_COST if has_long_failures else 1),
    )


def _retry_without_decay(
    evaluate: Evaluate, spec: OptimizerSpec, case: ProblemCase, config: RunConfig
) -> CaseResult:
    """Evaluate `case`. If weight decay leaves it open, evaluate it with the decay at 0."""

    def try_spec(spec: OptimizerSpec) -> CaseResult:
        try:
            return evaluate(spec, case, config)
        except Undefined as reason:
            return CaseResult(Verdict.UNDEFINED, str(reason))

    result = try_spec(spec)
    zero_decay = {
        name: 0.0
        for name, value in spec.arguments.items()
        if "weight_decay" in name and isinstance(value, float | int) and value is not True and value
    }
    if result.verdict in _DECIDED or not zero_decay:
        return result
    undecayed = spec.with_options(zero_decay)
    if not (Traits(spec, case.problem).drifts and takes_a_step(undecayed)):
        return result
    retried = try_spec(undecayed if spec.may_batch else undecayed.unbatched())
    if retried.verdict not in _DECIDED:
        return result
    note = f"weight decay stood in the way, so it was checked with {show(zero_decay)}"
    experiments = [replace(experiment, spec=undecayed) for experiment in retried.experiments]
    retried = replace(retried, message=f"{retried.message}\n{note}", experiments=experiments)
    return update_summary(retried, note=note)
