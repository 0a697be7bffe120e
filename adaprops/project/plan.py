"""Turns targets and settings into tasks, identically for the API, pytest and the CLI."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from inspect import Parameter
from pathlib import Path

from adaprops.backends.signatures import parameters
from adaprops.backends.spec import CPU
from adaprops.base.errors import UsageError, unknown
from adaprops.base.imports import Address
from adaprops.base.results import Report, Result
from adaprops.checks import check_names
from adaprops.checks.base import Check, RunConfig
from adaprops.engine.runner import applies
from adaprops.project import values
from adaprops.project.baseline import Baseline, read_baseline
from adaprops.project.cache import summarize_cache_use
from adaprops.project.conditions import get_relevant_keys, require_same_settings
from adaprops.project.expectations import Expectation, require_known
from adaprops.project.history import attach_baseline_entry, describe_update_additions, is_deferred
from adaprops.project.replay import save_counterexample
from adaprops.project.selection import (
    MATCHES_REFERENCE,
    SAME_STEPS,
    list_default_checks,
    list_selection,
    load_checks,
)
from adaprops.project.settings import Settings
from adaprops.project.task import Task, resolve_config
from adaprops.targets import Guard, Target, convert_if_supported, load_target, make_target
from adaprops.targets.specs import get_parent_module, strip_dtype_tag


class Mode(Enum):
    COMPARE = auto()  # the baseline must have every optimizer
    LENIENT = auto()  # it need not, since a test may check any optimizer
    UPDATE = auto()
    REPLAY = auto()  # the tasks only evaluate a saved counterexample


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]
    checks: list[Check]  # those selected, whether or not they apply
    setup: RunConfig  # what all its tasks share
    baseline: Path | None
    recorded: Baseline
    deferred: list[Task]  # not run until --update records them; the user did not select them
    notes: list[str]

    def build_report(self, results: list[Result]) -> Report:
        notes = self.notes + [note for result in results for note in self._list_notes(result)]
        notes += merge_notes(results) + summarize_cache_use(results)
        return Report(results, self.setup.seed, self.setup.profile.name, notes=notes)

    def _list_notes(self, result: Result) -> list[str]:
        entry = self.recorded.entries.get((result.optimizer, result.check))
        return entry.list_notes(result) if entry else []


def merge_notes(results: Sequence[Result]) -> list[str]:
    """Return each of the results' notes once, with the optimizers that it is about."""
    optimizers = defaultdict[str, dict[str, None]](dict)
    for result in results:
        for note in result.notes:
            optimizers[note][result.optimizer] = None
    return [f"{', '.join(names)}: {note}" for note, names in optimizers.items()]


def make_plan(
    targets: Sequence[Target],
    given: Settings,
    project: Settings,
    mode: Mode = Mode.COMPARE,
    guard: Guard | None = None,
) -> Plan:
    """Return a task for each target, dtype and applicable check. Raises UsageError if invalid.

    Args:
        targets: The optimizers under test.
        given: The caller's flags or keywords, which override `project`.
        project: The settings from pyproject.toml.
        mode: How the baseline is used.
        guard: For loading a reference, as in `find_targets`.
    """
    is_update, is_lenient = mode is Mode.UPDATE, mode is Mode.LENIENT
    path = None if mode is Mode.REPLAY else project.overlay(given).baseline_path
    if is_update and path is None:
        raise UsageError("--update needs --baseline FILE, or a baseline under [tool.adaprops]")
    explicit_checks = list_selection(project.checks or [] if given.checks is None else given.checks)
    # It overrides `same_steps = false`.
    if SAME_STEPS in explicit_checks and given.checks is not None:
        project = replace(project, same_steps=None)
    settings_by_target = {target: _merge_layers(target, given, project) for target in targets}
    has_reference = any(settings.reference is not None for settings in settings_by_target.values())
    has_steps = (mode is Mode.REPLAY or path is not None) and given.same_steps is not False
    checks = _select_checks(given, project, explicit_checks, has_reference, has_steps)
    _validate_expectations(targets, checks, given, project)
    shared = project.overlay(given)
    if mode is not Mode.LENIENT:  # a flag of pytest reaches tests of every framework
        _require_device_support(targets, given.device)
    if not any("objectives" in get_relevant_keys(check.name) for check in checks):
        shared = replace(shared, objectives=given.objectives)  # the project's are not imported
    config = resolve_config(shared)
    baseline = Baseline() if path is None else read_baseline(path, to_update=is_update)
    # The project's list is for its own targets, and a test may be on any other.
    required = [] if is_lenient and given.checks is None else explicit_checks
    uses_cache = path is not None and shared.cache is not False
    compares_with_reference = any(check.name == MATCHES_REFERENCE for check in checks)
    tasks: list[Task] = []
    deferred: list[Task] = []
    for listed_target, merged in settings_by_target.items():
        settings = replace(merged, objectives=shared.objectives, cache=uses_cache)
        # An adapter that was built with a device keeps it, unless the caller names another.
        device = settings.device if listed_target.subject.device == CPU else given.device
        for typed_target in _expand_dtypes(listed_target, settings.dtypes, given.dtype):
            target = typed_target.on_device(device).with_algorithm(settings.algorithm)
            reference = None
            if given.reference is not None or compares_with_reference:
                reference = _load_reference(typed_target, settings, given, guard)
            target_config = resolve_config(settings, reference, config.objectives)
            is_disabled = {
                MATCHES_REFERENCE: reference is None,
                SAME_STEPS: settings.same_steps is False,
            }
            for check in checks:
                if is_disabled.get(check.name) or not applies(check, target.subject):
                    continue
                expectation = _find_expectation(target, check, given, project)
                task = Task(target, check, settings, target_config, reference, expectation)
                task = replace(task, accepted=project.accepted)
                task = attach_baseline_entry(task, baseline, is_update)
                if not (is_update or task.recorded):  # only a gate caches
                    task = replace(task, settings=replace(settings, cache=False))
                is_requested = is_update or path is None or check.name in required
                if not is_requested and is_deferred(task, baseline, is_lenient):
                    deferred.append(task)
                else:
                    tasks.append(task)
    notes = []
    if not is_update:
        notes += require_same_settings(tasks, baseline)
        notes += describe_update_additions(tasks, deferred, baseline)
    return Plan(tasks, checks, config, path, baseline, deferred, notes)


def finalize_result(task: Task, result: Result, rootdir: Path | None = None) -> Result:
    """Apply the task's expectations to `result`, and save each counterexample for replay."""
    marked = task.apply_expectations(result)
    others = tuple(save_counterexample(task, other, rootdir) for other in marked.also)
    return save_counterexample(task, replace(marked, also=others), rootdir)


def require_shared_options(targets: list[Target], project: Settings) -> None:
    """Raise UsageError if an option that is set for many targets is accepted by none of them."""
    tables = [(project, targets)] + [
        (table, [target for target in targets if get_parent_module(target.spec or "") == name])
        for name, table in project.by_target.items()
    ]
    for table, members in tables:
        for option in table.options or {}:
            if members and not any(_filter_options(target, {option: []}) for target in members):
                known = {name for one in members for name in parameters(one.subject.factory)}
                raise UsageError(f"in pyproject.toml, {unknown('option', option, known)}")


def _require_device_support(targets: Sequence[Target], device: str | None) -> None:
    """Frameworks without devices stay on the CPU, which must not be all that runs."""
    if device not in (None, CPU) and not any(one.subject.backend.has_devices for one in targets):
        raise UsageError(f"device is {device!r}, but no target's framework has devices")


def _merge_layers(target: Target, given: Settings, project: Settings) -> Settings:
    """Overlay the project's table with the module's, the target's own and then `given`."""
    tables = project.by_target
    modules = (get_parent_module(name) for name in (target.spec or "", *target.aliases))
    shared = project.overlay(next((tables[name] for name in modules if name in tables), Settings()))
    shared = replace(shared, options=_filter_options(target, shared.options or {}))
    target_layer = next((tables[name] for name in target.names if name in tables), Settings())
    # The caller's dtype selects among the project's, which keep their names.
    return shared.overlay(target_layer).overlay(replace(given, dtypes=None))


def _filter_options(target: Target, options: values.Options) -> values.Options:
    """Keep the options that the target's constructor names."""
    accepted = parameters(target.subject.factory) if options else {}
    return {
        name: candidates
        for name, candidates in options.items()
        if name in accepted and accepted[name].kind is not Parameter.VAR_KEYWORD
    }


def _expand_dtypes(
    target: Target, dtypes: list[str] | None, given_dtype: str | None
) -> Iterator[Target]:
    """Yield the target in each dtype. All but the first are named `name[dtype]`."""
    # A list for many targets may name one that this framework lacks.
    supported = [dtype for dtype in dtypes or () if dtype in target.subject.dtypes]
    first, *others = supported or dtypes or [target.subject.dtype]
    # The caller gave one, or the adapter was built with one.
    is_fixed = given_dtype is not None or target.subject.dtype != target.subject.dtypes[0]
    for dtype in [target.subject.dtype] if is_fixed else [first, *others]:
        yield target.with_dtype(dtype, tagged=dtype in others)


def _load_reference(
    target: Target, settings: Settings, given: Settings, guard: Guard | None
) -> Target | None:
    if settings.reference is None:
        return None
    if isinstance(address := settings.reference, Address):
        reference = load_target(address.spec, root=address.root, guard=guard)
    else:
        reference = make_target(settings.reference)
    keeps_dtype = given.reference is not None and not (target.origin or given.dtype)
    return reference if keeps_dtype else convert_if_supported(reference, target.subject.dtype)


def _find_expectation(target: Target, check: Check, *layers: Settings) -> Expectation | None:
    candidates = (
        layer.expectations.get(name, {}).get(check.name)
        for layer in layers
        for name in target.names + (target.origin or target).names
    )
    return next(filter(None, candidates), None)


def _select_checks(
    given: Settings,
    project: Settings,
    explicit_checks: list[str],
    has_reference: bool,
    has_steps: bool,
) -> list[Check]:
    # The project's own checks are loaded in any case, so that they can be asked for by name.
    load_checks(list_default_checks(project.checks, user_defined_only=True), project.root)
    if given.checks is None:
        extra = [MATCHES_REFERENCE] * has_reference + [SAME_STEPS] * has_steps
        checks = load_checks(list_default_checks(project.checks) + extra, project.root)
    else:
        checks = load_checks(explicit_checks, Path.cwd())
    if MATCHES_REFERENCE in explicit_checks and not has_reference:
        raise UsageError(
            f"{MATCHES_REFERENCE} needs an optimizer to compare with: give --reference TARGET on "
            "the command line, reference= in Python, or a reference in pyproject.toml"
        )
    skips_steps = given.checks is None and (given.baseline is False or given.same_steps is False)
    if SAME_STEPS in explicit_checks and not has_steps and not skips_steps:
        raise UsageError(
            f"{SAME_STEPS} compares the steps with a baseline, and none is in use: give "
            "--baseline FILE or set one under [tool.adaprops], and write it with --update"
        )
    is_unavailable = {MATCHES_REFERENCE: not has_reference, SAME_STEPS: not has_steps}
    return [check for check in checks if not is_unavailable.get(check.name)]  # from a set


def _validate_expectations(
    targets: Sequence[Target], checks: list[Check], given: Settings, project: Settings
) -> None:
    names = [target.name for target in targets]
    require_known("optimizer", map(strip_dtype_tag, given.expectations), names, "expected=")
    known = {*check_names(), *(check.name for check in checks)}
    for by_check in given.expectations.values():
        require_known("check", by_check, known, "expected=")
    for cause in project.accepted:
        if cause.check == SAME_STEPS or cause.check not in known:
            error = unknown("check", cause.check, known - {SAME_STEPS})
            raise UsageError(f"under accept in pyproject.toml, {error}")
    for by_check in project.expectations.values():
        require_known("check", by_check, known, "pyproject.toml")
