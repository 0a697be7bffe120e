"""A run on TARGETs, compared with the project's settings and its baseline."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from adaprops.base.errors import UsageError, unknown
from adaprops.base.results import Report, Result
from adaprops.project.expectations import require_known
from adaprops.project.plan import Mode, Plan, make_plan, require_shared_options
from adaprops.project.selection import SAME_STEPS
from adaprops.project.settings import Settings
from adaprops.project.task import Task
from adaprops.targets import FoundTargets, Guard, find_targets
from adaprops.targets.specs import (
    BUILT_INS,
    get_parent_module,
    is_bare_module,
    load_bare_module,
    load_factory,
    strip_dtype_tag,
)

_UPDATE_ADVICE = "if that is intended, run `adaprops check --update`"


@dataclass(frozen=True)
class Gate:
    plan: Plan
    found: FoundTargets = field(default_factory=FoundTargets)
    # The baseline's entries that this run selects but does not produce.
    missing_keys: list[tuple[str, str]] = field(default_factory=list)
    stale_unbuilt: list[str] = field(default_factory=list)  # now built, or removed

    def complaint_if_new(self, task: Task) -> str | None:
        """Return an error message if there is a baseline and it has no entry for `task`."""
        if self.plan.baseline is None or task.recorded is not None:
            return None
        return (
            f"{task.target.name}: {task.check.name} is new, not in the baseline; {_UPDATE_ADVICE}"
        )

    def complaints(self) -> list[str]:
        """Return the error messages that concern no single task."""
        unbuilt = self._list_new_unbuilt() if self.plan.recorded.revision > 1 else []
        complaints = [f"{name}: new, and not built; {_UPDATE_ADVICE}" for name in unbuilt]
        complaints += _format_problems(
            self.missing_keys, "in the baseline, but missing from the run"
        )
        if self.plan.baseline and not any(task.recorded for task in self.plan.tasks):
            complaints.append(f"nothing was compared with the baseline {self.plan.baseline}")
        return complaints

    def notes(self) -> list[str]:
        """Schema 1 did not record unbuilt optimizers, so a new one gives a note and no error."""
        unbuilt = self._list_new_unbuilt() if self.plan.recorded.revision == 1 else []
        return [f"--update would record as not built: {', '.join(unbuilt)}"] if unbuilt else []

    def compare(self, results: list[Result]) -> Report:
        """Return the report of `results`, with every mismatch against the baseline's keys."""
        new_keys = [task.key for task in self.plan.tasks if self.complaint_if_new(task)]
        return self.build_report(
            results, _format_problems(new_keys, "new, not in the baseline") + self.complaints()
        )

    def build_report(self, results: list[Result], problems: list[str]) -> Report:
        if len(results) < len(self.plan.tasks):
            problems = [*problems, f"interrupted after {len(results)} of {len(self.plan.tasks)}"]
        report = self.plan.build_report(results)
        notes = report.notes + self.notes()
        return replace(report, problems=problems, unbuilt=self.found.unbuilt, notes=notes)

    def _list_new_unbuilt(self) -> list[str]:
        known = self.plan.recorded.not_built
        return [name for name in self.found.unbuilt if self.plan.baseline and name not in known]


def project_targets(
    specs: Sequence[str], settings: Settings, dtype: str | None = None, guard: Guard | None = None
) -> FoundTargets:
    """Return the targets in `specs`, or else the project's, or else the built-ins."""
    if specs:
        return find_targets(specs, dtype=dtype, guard=guard)
    return find_targets(settings.targets or BUILT_INS, dtype=dtype, root=settings.root, guard=guard)


def open_gate(
    specs: Sequence[str],
    given: Settings,
    settings: Settings,
    mode: Mode = Mode.COMPARE,
    guard: Guard | None = None,
) -> Gate:
    """Load the targets and the baseline, and plan the run. Raises UsageError for invalid settings.

    Args:
        specs: TARGET strings. If there are none, the project's targets are used.
        given: The caller's flags, which override `settings`.
        settings: The project's settings, from pyproject.toml.
        mode: How the baseline is used.
        guard: As for `find_targets`.
    """
    found = project_targets(specs, settings, given.dtype, guard)
    plan = make_plan(found.targets, given, settings, mode, guard)
    if not plan.tasks and not plan.deferred:
        checks = ", ".join(check.name for check in plan.checks) or "none"
        raise UsageError(f"there would be no results: no selected check ({checks}) applies here")
    tasks, listed = plan.tasks + plan.deferred, settings.targets or []
    names = {target.name for target in found.targets} | {task.target.name for task in tasks}
    checks_run = {check.name for check in plan.checks}

    def is_selected(optimizer: str, check: str | None = None) -> bool:
        """Return True if this run covers the name, even if that no longer exists."""
        name = strip_dtype_tag(optimizer)
        if given.dtype and optimizer not in planned and name in map(strip_dtype_tag, planned):
            return False  # it is one of the target's other dtypes
        in_module = get_parent_module(name) in found.modules and name not in listed
        selects_all = given.checks is None and (check != SAME_STEPS or given.same_steps is None)
        return (not specs or name in names or in_module) and (
            check is None or selects_all or check in checks_run
        )

    planned, known = _group_checks(task.key for task in tasks), {*names, *listed}
    for optimizer, by_check in settings.expectations.items():
        name = strip_dtype_tag(optimizer)
        if is_selected(optimizer) or not _is_possible_target(name, listed, settings.root):
            require_known("optimizer", [optimizer], known, "pyproject.toml")
            expected = [check for check in by_check if is_selected(optimizer, check)]
            available_checks = planned.get(optimizer, [])
            require_known(f"check for {optimizer}:", expected, available_checks, "pyproject.toml")
    known |= {*found.modules, *filter(None, map(get_parent_module, known))}
    for name in settings.by_target.keys() - known:
        if is_selected(name) or not _is_possible_target(name, listed, settings.root):
            raise UsageError(f"in pyproject.toml, settings for an {unknown('target', name, known)}")
    if not specs:
        require_shared_options(found.targets, settings)
    keys = {task.key for task in tasks}
    missing_keys = [key for key in plan.recorded.entries if key not in keys and is_selected(*key)]
    foreign_names = [name for name, _ in missing_keys if name not in names]
    if foreign_names and not (specs or listed):
        raise UsageError(
            f"the baseline {plan.baseline} holds {foreign_names[0]}, but there are no targets: "
            "name them, or set `targets` under [tool.adaprops] in pyproject.toml"
        )
    stale_unbuilt = [name for name in plan.recorded.not_built if name not in found.unbuilt]
    return Gate(plan, found, missing_keys, list(filter(is_selected, stale_unbuilt)))


def _is_possible_target(optimizer: str, listed_specs: list[str], root: Path) -> bool:
    """Return True if another run could include `optimizer`, which this run omits."""
    if listed_specs:
        return optimizer in listed_specs or get_parent_module(optimizer) in listed_specs
    try:
        (load_bare_module if is_bare_module(optimizer) else load_factory)(optimizer, root)
    except UsageError:
        return False
    return True


def _format_problems(keys: list[tuple[str, str]], problem: str) -> list[str]:
    rows = _group_checks(keys).items()
    return [f"{name} ({', '.join(row)}): {problem}; {_UPDATE_ADVICE}" for name, row in rows]


def _group_checks(keys: Iterable[tuple[str, str]]) -> defaultdict[str, list[str]]:
    checks = defaultdict(list)
    for optimizer, check in keys:
        checks[optimizer].append(check)
    return checks
