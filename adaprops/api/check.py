"""`adaprops.check`, which runs checks from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from hypothesis.strategies import SearchStrategy

from adaprops.api.flags import ACTIVE
from adaprops.backends import clear_cache
from adaprops.base.errors import UsageError
from adaprops.base.results import Report, Result
from adaprops.objectives import Objective
from adaprops.project import updating
from adaprops.project.aliases import add_aliases
from adaprops.project.cache import CACHE_NOTE
from adaprops.project.expectations import parse_expectations
from adaprops.project.gate import Gate
from adaprops.project.plan import Mode, finalize_result, make_plan
from adaprops.project.replay import read_saved
from adaprops.project.selection import CheckSelection
from adaprops.project.settings import Settings, read_settings
from adaprops.project.task import Task
from adaprops.project.values import Options
from adaprops.targets import Target, make_target
from adaprops.tracking.tracker import Tracker, track_dependencies

# Consecutive tasks on one optimizer share its cached runs, and so their tracked inputs.
_last_tracked: tuple[Target, Tracker] | None = None


def check(
    optimizer: Any,
    checks: CheckSelection = None,
    *,
    seed: int | None = None,
    profile: str | None = None,
    expected: Mapping[str, Any] | None = None,
    objectives: Objective | SearchStrategy[Objective] | str | None = None,
    options: Options | None = None,
    vary_options: bool | None = None,
    shapes: Sequence[str | Sequence[int]] | None = None,
    dtype: str | None = None,
    device: str | None = None,
    reference: Any = None,
    algorithm: str | None = None,
    baseline: str | Path | Literal[False] | None = None,
    update: bool = False,
    name: str | None = None,
    replay: str | Path | None = None,
    coverage: bool = False,
) -> Report:
    """Run checks on one optimizer. Invalid arguments raise UsageError; a failure does not raise.

    An argument that is None takes its value from [tool.adaprops] in pyproject.toml.

    Args:
        optimizer: A class, a factory, or a TARGET as on the command line.
        checks: Checks, names of checks or sets, or `module:name` specs.
        seed: An integer, 0 or more. The default is 0.
        profile: "quick", "default" or "thorough".
        expected: Maps a check's name to a verdict, or to a verdict and a reason.
        objectives: An objective, a strategy of objectives, or a `module:name` spec of either.
        options: Maps the constructor's arguments to strategies, or to lists of values.
        vary_options: Whether every check or none varies the options. By default the contract does.
        shapes: Additional parameter shapes, each as "64x32" or (64, 32).
        dtype: Of the parameters, such as "float32".
        device: Of the parameters, such as "cuda".
        reference: The optimizer with which `matches_reference` compares.
        algorithm: The published algorithm for `matches_definition`.
        baseline: The file with which the run is compared, or False to ignore the project's.
        update: Write the results to the baseline instead of comparing them.
        name: The optimizer's name in the results and the baseline.
        replay: A counterexample file to evaluate instead of searching.
        coverage: Record the optimizer's unexecuted lines in `Report.coverage`.
    """
    flags = replace(ACTIVE[-1].flags or Settings(), checks=None)
    saved = None if replay is None else read_saved(Path(replay))
    if saved is not None and update:
        raise UsageError("replay= records nothing: leave out update=True")
    if saved is not None:
        checks, dtype = checks or saved.key[1], dtype or saved.spec.settings.dtype
        device = device or saved.spec.settings.device
    dtype = dtype or flags.dtype
    target = make_target(optimizer, name, dtype=dtype)
    settings = read_settings()
    if saved is None:
        given = flags.overlay(Settings(baseline=baseline))
        [target] = add_aliases([target], given, settings, update=update)
    if update and name is None and not isinstance(optimizer, str):
        if not (target.aliases or target.spec or isinstance(optimizer, type)):
            raise UsageError("the baseline needs a name for this optimizer: give name=")
        target = replace(target, name=next(iter(target.aliases), target.spec or target.name))
    by_check = expected or {}
    if isinstance(by_check, Mapping) and isinstance(by_check.get(target.name), Mapping):
        by_check = by_check[target.name]  # in the form that parametrize_with_checks takes
    keywords = Settings(
        checks=checks,
        profile=profile or None,
        seed=seed,
        expectations=parse_expectations({target.name: by_check}),
        objectives=objectives,
        options=options,
        coverage=coverage,
        vary_options=vary_options,
        shapes=shapes,
        dtypes=None if dtype is None else [dtype],
        device=device,
        reference=reference,
        algorithm=algorithm,
        baseline=baseline,
    )
    mode = Mode.COMPARE if baseline else Mode.LENIENT
    mode = Mode.REPLAY if saved else Mode.UPDATE if update else mode
    plan = make_plan([target], flags.overlay(keywords), settings, mode)
    if update:
        updating.require_consistent_settings(Gate(plan), plan.recorded)
        results = [run_tracked_task(task) for task in plan.tasks]
        report, changes = updating.update_baseline(Gate(plan), results, settings.record)
        return replace(report, notes=report.notes + changes)
    if saved is None:
        results = [run_tracked_task(task) for task in plan.tasks]
        return Gate(plan).compare(results) if baseline else plan.build_report(results)
    for task in plan.tasks:
        if task.check.name == saved.key[1]:
            return plan.build_report([saved.evaluate(task)])
    raise UsageError(f"{saved.path} is for {saved.key[1]}, which is not among the checks to run")


def run_tracked_task(task: Task) -> Result:
    """Call `run_task` with a new tracker, since the caller may have modified any module."""
    global _last_tracked
    last, _last_tracked = _last_tracked, None
    if not task.settings.cache:
        return run_task(task)
    previous = last[1] if last and last[0] is task.target else None
    if previous is None:  # runs that no tracker saw must not be reused
        for target in filter(None, (task.target, task.reference)):
            clear_cache(target.subject)
    with track_dependencies(previous) as tracker:
        _last_tracked = task.target, tracker
        return run_task(task)


def run_task(task: Task) -> Result:
    """Run a task in this process or, under --adaprops-replay, its saved counterexample."""
    state = ACTIVE[-1]
    if state.replay is not None and state.replay.key == task.key:
        state.replayed = True
        return state.replay.evaluate(task)
    state.checked.add(task.check.name)
    if task.recorded is not None:
        state.compared = True
    result = task.search()
    if result.cached and state.rootdir:
        state.notes.append(f"some {CACHE_NOTE}")
    if result.uncached_reason and state.rootdir:
        state.notes.append(f"some results cannot be cached: {result.uncached_reason}")
    return finalize_result(task, result, state.rootdir)
