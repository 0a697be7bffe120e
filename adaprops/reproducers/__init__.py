"""A failure as a plain script, which needs only NumPy and the optimizer's own library."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, choose_shape, isolate
from adaprops.base.containment import contained
from adaprops.base.errors import OptimizerError
from adaprops.base.paths import shorten_paths
from adaprops.base.results import CRASH, Verdict
from adaprops.cases import decode
from adaprops.checks.base import CaseResult, Check, RunConfig
from adaprops.checks.experiments import Experiment, reproduce_crash
from adaprops.engine.runner import replay_case
from adaprops.objectives import Problem
from adaprops.reproducers import script
from adaprops.reproducers.backends import Draft, list_environment
from adaprops.reproducers.experiments import write_measurement
from adaprops.reproducers.literals import NoScript, format_comment
from adaprops.reproducers.namespace import Namespace
from adaprops.reproducers.scenarios import write_runs
from adaprops.reproducers.script import Ending
from adaprops.scenarios.assertions import Assertion, Run
from adaprops.scenarios.interpreter import configure_spec
from adaprops.scenarios.model import Parameter, ParameterGroup, Scenario, Step
from adaprops.targets import Target

__all__ = ["NoScript", "Reproducer", "write_reproducer"]

_FIRST_LINE = "Written by adaprops. The last line fails while the fault is there."
_MAX_DISAGREEMENT = 1e-3  # relative, between what a short script and the check saw


@dataclass(frozen=True)
class Reproducer:
    text: str
    shows_failure: bool  # when it was tried, its assertion failed


@dataclass(frozen=True)
class _Candidate:
    specs: Sequence[OptimizerSpec]
    write: Callable[[Draft], Ending]
    # Whether the script saw what the check saw, given `Draft.is_exact` and the ending's variables.
    confirms: Callable[[bool, list[Any]], bool]


def write_reproducer(
    target: Target,
    check: Check,
    config: RunConfig,
    stored: dict[str, Any],
    reference: Target | None,
) -> Reproducer:
    """Evaluate the counterexample again, and return the first script that shows its failure."""
    result = replay_case(target.subject, check, config, stored)
    if result.verdict != Verdict.FAIL:
        raise NoScript("the counterexample no longer fails")
    targets = [target, *([reference] if reference else [])]
    candidates = list(_list_candidates(target.subject, config, decode(stored), result))
    heading = _write_heading(target, check, result)
    first, error = None, NoScript(f"this failure of {check.name} has no script")
    for is_exact in (False, True):
        for candidate in candidates:
            draft = Draft(Namespace(targets), targets, is_exact)
            try:
                body, shows_failure = _try_candidate(candidate, draft, f"it fails {check.name}")
            except NoScript as raised:
                error = raised
                continue
            if shows_failure:
                return Reproducer(heading + body, True)
            first = first or Reproducer(heading + body, False)
    if first is None:
        raise error
    return first


def _try_candidate(candidate: _Candidate, draft: Draft, message: str) -> tuple[str, bool]:
    try:
        ending = candidate.write(draft)
    except (OptimizerError, TypeError, AttributeError, SyntaxError) as error:
        raise NoScript(f"its trainer could not be traced: {error}") from error
    main = "\n".join([*ending.statements, script.write_assertion(ending, message)])
    body = draft.namespace.render(main, list_environment([s.backend for s in candidate.specs]))
    # A script's own settings cannot override those of `isolate`, so the widest dtype is used.
    with contained(), isolate(min(candidate.specs, key=lambda spec: spec.eps), 1):
        seen = script.try_script(body, ending)
    return body, seen is not None and candidate.confirms(draft.is_exact, seen)


def _list_candidates(
    spec: OptimizerSpec, config: RunConfig, case: dict[str, Any], result: CaseResult
) -> Iterator[_Candidate]:
    kind, _, exception = result.kind.partition(": ")
    assertion, experiments = result.assertion, result.experiments
    if assertion is None:
        spec = spec.with_options(case.get("options", {}))
    if kind == CRASH and assertion is None:
        problems = [value for value in (result.case or {}).values() if isinstance(value, Problem)]
        horizons = config.profile.steps, config.profile.budget
        experiments = [reproduce_crash(p, horizon) for p in problems[:1] for horizon in horizons]
        if not problems:  # the first step failed
            group = ParameterGroup((Parameter(shape=choose_shape(spec, 4)),))
            assertion = Assertion(None, {"run": Run(spec, Scenario((group,), (Step(),)))})

    def is_same_error(is_exact: bool, seen: list[Any]) -> bool:
        return kind != CRASH or exception in ("", type(seen[0]).__name__)

    if assertion is not None:
        runs = [run for run in assertion.arguments.values() if isinstance(run, Run)]
        specs = [configure_spec(run.spec, run.scenario) for run in runs] or [spec]
        confirms = partial(_agrees, runs) if assertion.predicate else is_same_error
        yield _Candidate(specs, partial(_write_assertion, assertion), confirms)
    for experiment in experiments:
        confirms = partial(_confirms, experiment) if experiment.predicate else is_same_error
        own = experiment.spec or spec
        yield _Candidate([own], partial(_write_experiment, own, experiment), confirms)


def _write_assertion(assertion: Assertion, draft: Draft) -> Ending:
    functions, expressions = write_runs(draft, assertion)
    statements, namespace = [f"{function}\n" for function in functions], draft.namespace
    names = [name for name, value in assertion.arguments.items() if isinstance(value, Run)]
    if assertion.predicate is None:
        ending = script.write_crash_ending(namespace, [expressions[name] for name in names])
        return Ending(statements + ending.statements, ending.condition, ending.variables)
    variables = {name: namespace.reserve(name) for name in names}
    statements += [f"{variable} = {expressions[name]}" for name, variable in variables.items()]
    printed = ", ".join(f'"{name}:", {variable}' for name, variable in variables.items())
    if printed:
        statements.append(f'print({printed}, sep="\\n")')
    condition = script.write_condition(namespace, assertion.predicate, expressions | variables)
    return Ending(statements, condition, list(variables.values()))


def _write_experiment(spec: OptimizerSpec, experiment: Experiment, draft: Draft) -> Ending:
    (definition, call), namespace = write_measurement(draft, spec, experiment), draft.namespace
    if experiment.predicate is None:
        ending = script.write_crash_ending(namespace, [call])
        return Ending([definition, *ending.statements], ending.condition, ending.variables)
    limits = {name: namespace.refer(value, name) for name, value in experiment.limits.items()}
    names = inspect.signature(experiment.predicate).parameters
    variables = {name: namespace.reserve(name) for name in names if name not in limits}
    condition = script.write_condition(namespace, experiment.predicate, limits | variables)
    statements = [definition, f"{', '.join(variables.values())} = {call}"]
    return Ending(statements, condition, list(variables.values()))


def _confirms(experiment: Experiment, is_exact: bool, seen: list[Any]) -> bool:
    with contained():
        return experiment.confirms(*seen)


def _agrees(runs: Sequence[Run], is_exact: bool, seen: list[Any]) -> bool:
    """An exact script need not agree, as an optimizer may draw from a generator of its own."""
    for run, actual in zip(runs, seen, strict=True):
        with suppress(OptimizerError):
            if not is_exact and isinstance(expected := run.observe(), np.ndarray):
                tolerance = _MAX_DISAGREEMENT * np.abs(expected[np.isfinite(expected)]).max(
                    initial=0
                )
                is_alike = np.shape(actual) == expected.shape
                if not (is_alike and np.allclose(actual, expected, 0, tolerance, equal_nan=True)):
                    return False
    return True


def _write_heading(target: Target, check: Check, result: CaseResult) -> str:
    message = result.message.partition("\n" if result.assertion else "\n  File ")[0]
    cause = f"\nusual cause: {cause}" if (cause := result.cause or check.cause) else ""
    description = shorten_paths(f"{target.name} fails {check.name}: {message}{cause}")
    return format_comment(f"{_FIRST_LINE}\n{description}") + "\n"
