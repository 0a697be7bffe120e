"""`adaprops.parametrize_with_checks`: one pytest item for each optimizer and check."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pytest
from hypothesis.strategies import SearchStrategy

from adaprops.api.check import run_tracked_task
from adaprops.api.flags import ACTIVE
from adaprops.base.errors import UsageError
from adaprops.base.results import Result, printable
from adaprops.objectives import Objective
from adaprops.project.aliases import add_aliases
from adaprops.project.expectations import parse_expectations
from adaprops.project.gate import Gate
from adaprops.project.plan import Mode, make_plan
from adaprops.project.selection import CheckSelection, load_checks
from adaprops.project.settings import Settings, read_settings
from adaprops.project.task import Task
from adaprops.project.values import Options
from adaprops.targets import Target, find_targets, make_target
from adaprops.targets.specs import strip_dtype_tag


@dataclass(frozen=True, repr=False)
class BoundCheck:
    """The test's `check` argument. Calling it fails the test unless the verdict is as expected."""

    task: Task
    optimizer: Any
    dtype: str | None
    baseline_error: str | None  # set if the test's own baseline has no entry for the task

    @property
    def name(self) -> str:
        return self.task.check.name

    def __call__(self, optimizer: Any) -> Result:
        __tracebackhide__ = True
        task = self.task
        if optimizer is not self.optimizer:  # the test wrapped it
            wrapped = make_target(optimizer, task.target.name, dtype=self.dtype)
            task = replace(task, target=wrapped.on_device(task.settings.device))
        result = run_tracked_task(task)
        if self.baseline_error:
            raise AssertionError(f"{printable(self.baseline_error)}\n{result}")
        if not result.ok:
            raise AssertionError(str(result))
        return result

    def __repr__(self) -> str:
        return f"<check {self.name}>"


def parametrize_with_checks(
    optimizers: Mapping[str, Any] | Iterable[Any],
    checks: CheckSelection = None,
    *,
    seed: int | None = None,
    profile: str | None = None,
    expected: Mapping[str, Mapping[str, Any]] | None = None,
    objectives: Objective | SearchStrategy[Objective] | str | None = None,
    options: Options | None = None,
    vary_options: bool | None = None,
    shapes: Sequence[str | Sequence[int]] | None = None,
    dtype: str | None = None,
    device: str | None = None,
    reference: Any = None,
    algorithm: str | None = None,
    baseline: str | Path | Literal[False] | None = None,
) -> pytest.MarkDecorator:
    """Parametrize a test's `optimizer` and `check` arguments, for it to call `check(optimizer)`.

    `optimizers` maps ids to factories, or lists them. `expected` is keyed by id, then by check.
    The other keywords are those of `adaprops.check`. pytest's --adaprops-* flags override them.
    """
    __tracebackhide__ = True
    state = ACTIVE[-1]
    flags = state.flags or Settings()
    dtype = flags.dtype or dtype
    try:
        given = _make_targets(optimizers, dtype)
        if state.replay is not None and all(
            target.name != strip_dtype_tag(state.replay.key[0]) for target in given
        ):
            checks = []
        keywords = Settings(
            profile=profile,
            seed=seed,
            objectives=objectives,
            options=options,
            vary_options=vary_options,
            shapes=shapes,
            dtypes=None if dtype is None else [dtype],
            device=device,
            reference=reference,
            algorithm=algorithm,
            baseline=baseline,
            plots=False,
        )
        layer = replace(
            keywords.overlay(flags),
            checks=flags.checks if checks is None else checks,
            expectations=parse_expectations(expected or {}),
        )
        mode = Mode.REPLAY if state.replay else Mode.COMPARE if baseline else Mode.LENIENT
        project = read_settings()
        if not state.replay:
            given = dict(zip(add_aliases(list(given), layer, project), given.values(), strict=True))
        plan = make_plan(list(given), layer, project, mode)
        tasks = plan.tasks
        state.notes += plan.notes
        if state.replay is not None:
            tasks = [task for task in tasks if task.key == state.replay.key]
        elif flags.checks:
            selected_names = [check.name for check in load_checks(flags.checks, Path.cwd())]
            tasks = [task for task in tasks if task.check.name in selected_names]
        elif not tasks:
            raise UsageError("there would be no results: no check applies to these optimizers")
    except UsageError as error:
        raise error.with_traceback(None) from None
    items = []
    for task in tasks:
        origin = task.target.origin
        optimizer = given[origin or task.target]
        baseline_error = Gate(plan).complaint_if_new(task) if baseline else None
        check = BoundCheck(
            task, optimizer, task.target.subject.dtype if origin else dtype, baseline_error
        )
        items.append(pytest.param(optimizer, check, id="-".join(task.key)))
    return pytest.mark.parametrize(("optimizer", "check"), items)


def _make_targets(optimizers: Any, dtype: str | None) -> dict[Target, Any]:
    """Map each target, uniquely named, to the `optimizer` argument that its test receives."""
    if isinstance(optimizers, Mapping):
        return {
            make_target(optimizer, str(name), dtype=dtype): optimizer
            for name, optimizer in optimizers.items()
        }
    if not isinstance(optimizers, Iterable) or isinstance(optimizers, str):
        raise UsageError("give a list of optimizers, or a mapping from ids to optimizers")
    pairs: list[tuple[Target, Any]] = []
    for optimizer in optimizers:
        if isinstance(optimizer, str):
            pairs += [
                (target, target.name) for target in find_targets([optimizer], dtype=dtype).targets
            ]
        else:
            pairs.append((make_target(optimizer, dtype=dtype), optimizer))
    name_counts: Counter[str] = Counter()
    targets = {}
    for target, optimizer in pairs:
        name_counts[target.name] += 1
        count = name_counts[target.name]
        targets[replace(target, name=f"{target.name}-{count}") if count > 1 else target] = optimizer
    return targets
