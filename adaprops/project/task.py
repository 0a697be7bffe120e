"""One check on one optimizer, with all that is needed to run it in another process."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from hypothesis.strategies import SearchStrategy

from adaprops.backends import get_environment
from adaprops.backends.numpy import describe_missing_argument
from adaprops.backends.signatures import get_factory_target
from adaprops.base import search_path
from adaprops.base.containment import attempted, contained
from adaprops.base.errors import UsageError, describe_exception
from adaprops.base.imports import TARGET_PACKAGES, Address
from adaprops.base.news import News
from adaprops.base.profiles import profile_named
from adaprops.base.results import Result, Verdict
from adaprops.cases.checksums import hash_json
from adaprops.checks.base import Check, RunConfig
from adaprops.checks.contract.properties import ScenarioCheck
from adaprops.engine.runner import make_result, replay_case, replay_check, run_check
from adaprops.engine.theorem import mark_outside_theorem
from adaprops.objectives import Objective
from adaprops.objectives.source import has_only_loaded_functions
from adaprops.project import values
from adaprops.project.acceptance import AcceptedCause, find_accepted_cause
from adaprops.project.baseline import Entry
from adaprops.project.cache import CacheEntry
from adaprops.project.expectations import Expectation
from adaprops.project.migrations import migrate_counterexample, read_steps
from adaprops.project.selection import find_check_address, load_checks, load_objectives
from adaprops.project.settings import Settings
from adaprops.project.task_spec import ImportableName, TaskSpec
from adaprops.reproducers import Reproducer, write_reproducer
from adaprops.snapshots.same_steps import SnapshotCheck
from adaprops.targets import Target, convert_if_supported, load_target
from adaprops.targets.memory import evict_other_caches
from adaprops.tracking.origins import UntrackedInputError
from adaprops.tracking.tracker import get_tracker

_UPGRADE_NOTE = (
    "an earlier adaprops recorded the baseline with another search, so the upgrade may be the "
    "cause: on the last commit that was green, review this result and run --update"
)
_FACTORY_ADVICE = (
    "if the constructor needs other arguments, give them in the target, as in "
    "'module:Name(lr=0.1)', or write a factory, such as `def make(params): return Name(params, "
    "...)`, and check that"
)


@dataclass(frozen=True)
class Known:
    """The baseline's data for a task, from which its search starts."""

    counterexamples: tuple[dict[str, Any], ...] = ()
    every_kind: bool = False  # a failure may be expected, so the search continues after it
    steps: dict[str, str] | None = None  # for same_steps
    record: bool = False  # whether to record them, where they are missing or differ


@dataclass(frozen=True, eq=False)
class Task:
    target: Target
    check: Check
    settings: Settings  # all layers for this target, merged
    setup: RunConfig  # the same, resolved
    reference: Target | None = None
    expectation: Expectation | None = None  # from the settings; it takes precedence
    recorded: Entry | None = None  # in the baseline
    known: Known = Known()
    recorded_as: str = ""  # the optimizer's name in the baseline
    accepted: Sequence[AcceptedCause] = ()

    @property
    def key(self) -> tuple[str, str]:
        return self.target.name, self.check.name

    def search(self) -> Result:
        """Return the result before expectations apply, cached if possible.

        Raises only UsageError.
        """
        evict_other_caches(self.target.subject)
        if not self.settings.cache or isinstance(self.check, SnapshotCheck):
            return self._run()
        result = None
        try:
            with search_path.extend_sys_path():  # where a module that the check imports is located
                entry = self._locate_cache_entry()
                if (cached := entry.read()) and self._agrees_with_baseline(cached):
                    return cached
                result = self._run()
                # A search that stopped at its first failure may hide a second.
                is_complete = result.verdict != Verdict.FAIL or self.known.every_kind
                if is_complete and result.verdict != Verdict.ERROR:
                    entry.write(result)
                return result
        except UntrackedInputError as error:
            return replace(result or self._run(), uncached_reason=str(error))

    def replay(self, case: dict[str, Any]) -> Result:
        """Evaluate the stored counterexample `case`, without a search."""
        name, spec = self.target.name, self.target.subject
        return _run_contained(
            lambda: replay_check(name, spec, self.check, self.setup, self._migrate_case(case))
        )

    def build_reproducer(self, case: dict[str, Any]) -> Reproducer:
        """Return a script for `case`. Raises NoScript if it passes, or if its failure has none."""
        with contained():
            return write_reproducer(
                self.target, self.check, self.setup, self._migrate_case(case), self.reference
            )

    def error(self, message: str) -> Result:
        """Return a result for this task with the verdict `error`."""
        return Result(*self.key, Verdict.ERROR, message)

    def apply_expectations(self, result: Result) -> Result:
        """Return `result` with each failure marked as expected or not, the unexpected first."""
        if result.verdict != Verdict.FAIL:
            return self._explain_upgrade(self._apply_expectation(result, []))
        failures = result.failures
        marked = [self._apply_expectation(one, failures[:i]) for i, one in enumerate(failures)]
        first, *others = sorted(marked, key=lambda one: (one.ok, one.news is News.DESIGN))
        shared = {name: getattr(result, name) for name in ("seconds", "output", "lines", "notes")}
        others = [replace(other, output="") for other in others]
        return self._explain_upgrade(replace(first, also=tuple(others), **shared))

    def to_spec(self) -> TaskSpec:
        settings, reference = self.settings, self.reference
        options = settings.options or {}
        return TaskSpec(
            ImportableName(self.target.name, self.target.address),
            ImportableName(self.check.name, find_check_address(self.check)),
            ImportableName(reference.name, reference.address) if reference else None,
            Settings(
                dtypes=[self.target.subject.dtype],
                device=self.target.subject.device,
                algorithm=settings.algorithm,
                profile=self.setup.profile.name,
                seed=self.setup.seed,
                vary_options=settings.vary_options,
                shapes=self.setup.shapes,
                # A strategy cannot be saved, but a counterexample holds the values that it needs.
                options={name: value for name, value in options.items() if isinstance(value, list)},
                objectives=address if isinstance(address := settings.objectives, Address) else None,
                cache=settings.cache,
                coverage=settings.coverage,
                scripts=settings.scripts,
                plots=settings.plots,
            ),
        )

    @classmethod
    def from_spec(cls, spec: TaskSpec) -> Self:
        """Import each part of `spec`, which must be importable."""
        settings = spec.settings

        def import_target(part: ImportableName, dtype: str | None) -> Target:
            name, root = part.get_location()
            target = load_target(name, dtype=dtype, root=root)
            return replace(convert_if_supported(target, settings.dtype), name=part.name)

        reference = spec.reference and import_target(spec.reference, None)
        config = resolve_config(settings, reference)
        [check] = load_checks(*spec.check.get_location())
        target = import_target(spec.optimizer, settings.dtype).on_device(settings.device)
        target = target.with_algorithm(settings.algorithm)
        return cls(target, check, settings, config, reference)

    def _run(self) -> Result:
        result = _run_contained(self._search_or_error)
        return self._attach_script(result) if self.settings.scripts else result

    def _locate_cache_entry(self) -> CacheEntry:
        """Raises UntrackedInputError unless `to_spec` describes this task in full."""
        spec, settings = self.to_spec(), self.settings
        if (tracker := get_tracker()) is None:
            raise UntrackedInputError("the run is not tracked")
        if not spec.is_importable or settings.objectives is not spec.settings.objectives:
            raise UntrackedInputError(
                "an optimizer, a check or an objective has no importable name"
            )
        if not all(isinstance(value, list) for value in (settings.options or {}).values()):
            raise UntrackedInputError("an option is a Hypothesis strategy")
        try:
            description = spec.to_json()
        except UsageError:
            raise UntrackedInputError("an option's value is not plain data") from None
        optimizers = [target.subject for target in (self.target, self.reference) if target]
        factories = [optimizer.factory for optimizer in optimizers]
        modules = (
            str(getattr(get_factory_target(factory), "__module__", "")) for factory in factories
        )
        TARGET_PACKAGES.update(module.partition(".")[0] for module in modules)
        backends = [(type(item.backend).__name__, get_environment(item)) for item in optimizers]
        # A run with a report and one without each have their own file.
        contents = bool(settings.coverage), bool(settings.scripts), settings.plots is not False
        roots = [*factories, getattr(self.check, "function", None)]
        key = [description, backends, self.setup.shaped_objectives]
        return CacheEntry.locate(tracker, [*self.key, *contents], key, roots)

    def _agrees_with_baseline(self, result: Result) -> bool:
        """Return True if `result` has exactly the baseline's counterexamples, which run first."""
        found = (failure.counterexample for failure in result.failures)
        return set(map(hash_json, found)) == set(map(hash_json, self.known.counterexamples))

    def _attach_script(self, result: Result) -> Result:
        """Attach a reproducer to each failure, if it reproduces. No verdict depends on it."""
        result = replace(result, also=tuple(map(self._attach_script, result.also)))
        if result.counterexample is not None:
            with attempted():
                script = self.build_reproducer(result.counterexample)
                return replace(result, script=script.text if script.shows_failure else None)
        return result

    def _search_or_error(self) -> Result:
        try:
            return self._search()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # includes pytest's Skipped, which would pass
            # Stored cases may be for an older check or a removed objective, so retry without them.
            if self.known.counterexamples:
                return replace(
                    self, known=replace(self.known, counterexamples=())
                )._search_or_error()
            if isinstance(error, UsageError):
                raise
            return self.error(f"the check stopped on {describe_exception(error)}")

    def _search(self) -> Result:
        target, known = self.target, self.known
        if isinstance(self.check, SnapshotCheck):
            return self._run_snapshot(self.check)
        # A baseline must not cause an import.
        cases = filter(has_only_loaded_functions, known.counterexamples)
        result = run_check(
            target.name,
            target.subject,
            self.check,
            self.setup,
            [
                case
                for stored in cases
                for case in migrate_counterexample(target.subject, self.check, stored)
            ],
            every_kind=known.every_kind,
            coverage=bool(self.settings.coverage),
            plots=self.settings.plots is not False,
        )
        advice = describe_missing_argument(target.subject, self.setup.options)
        if result.verdict == Verdict.ERROR and (advice or result.is_build_error):
            advice = advice or _FACTORY_ADVICE
            return replace(result, message=f"{result.message}\n{advice}", notes=[advice])
        return mark_outside_theorem(target.subject, self.setup, result)

    def _run_snapshot(self, check: SnapshotCheck) -> Result:
        started, spec, known = time.perf_counter(), self.target.subject, self.known
        try:
            record = read_steps(spec, known.steps) if known.steps else None
        except UsageError:
            if not known.record:
                raise
            record = None  # an update replaces damaged lines
        # The baseline records no other setting for this check, so none may affect it.
        config = RunConfig(options=self.setup.options, shapes=self.setup.shapes)
        outcome, lines = check.run(spec, config, record, update=known.record)
        result = make_result(self.target.name, check, outcome, started)
        return replace(result, recording=lines) if known.record else result

    def _apply_expectation(self, result: Result, earlier: list[Result]) -> Result:
        """Mark a failure as expected if the settings and the baseline, if any, both permit it."""
        expectation, recorded = self.expectation, self.recorded
        is_failure = result.verdict == Verdict.FAIL
        cause = find_accepted_cause(self.accepted, result) if is_failure else None
        if cause and (recorded is None or recorded.verdict == Verdict.FAIL):
            expectation = Expectation(Verdict.FAIL, cause.reason, (str(result.kind),))
        is_permitted = expectation is None or expectation.permits(str(result.kind), self.check)
        if expectation is None and recorded is not None:
            expectation = Expectation(recorded.verdict, "in the baseline")
        if expectation is None:
            return result
        is_new = is_failure and expectation.verdict == Verdict.FAIL
        is_new &= not (is_permitted and (recorded is None or recorded.permits(result, earlier)))
        return replace(
            result, expected=expectation.verdict, reason=expectation.reason, unexcused=is_new
        )

    def _migrate_case(self, stored: dict[str, Any]) -> dict[str, Any]:
        """Return a stored counterexample in the current format; of several, one that fails."""
        spec = self.target.subject
        *others, last = migrate_counterexample(spec, self.check, stored)
        results = ((case, replay_case(spec, self.check, self.setup, case)) for case in others)
        return next((case for case, result in results if result.verdict == Verdict.FAIL), last)

    def _explain_upgrade(self, result: Result) -> Result:
        """An entry from before the scenario engine was made by a narrower search."""
        entry = self.recorded
        if result.ok or not (
            entry and entry.predates_scenarios and isinstance(self.check, ScenarioCheck)
        ):
            return result
        was_undefined = entry.verdict == Verdict.UNDEFINED and self.expectation is None
        if was_undefined and result.verdict == Verdict.PASS:
            return replace(result, expected=Verdict.PASS, reason="undefined in an earlier baseline")
        message, notes = f"{result.message}\n{_UPGRADE_NOTE}", [*result.notes, _UPGRADE_NOTE]
        return replace(result, message=message, notes=notes)


def resolve_config(
    settings: Settings,
    reference: Target | None = None,
    objectives: Objective | SearchStrategy[Objective] | None = None,
) -> RunConfig:
    """Fill in the defaults. Pass `objectives` if they are already loaded, to share their draws."""
    if objectives is None:
        given: Any = settings.objectives
        objectives = load_objectives(given) if isinstance(given, Address) else given
    return RunConfig(
        profile=profile_named(settings.profile or "default"),
        seed=settings.seed or 0,
        objectives=objectives,
        options=values.make_strategies(settings.options or {}),
        vary_options=settings.vary_options,
        shapes=settings.shapes or (),
        reference=reference.subject if reference else None,
    )


def _run_contained(run: Callable[[], Result]) -> Result:
    with contained() as output:
        result = run()
        return result if result.verdict == Verdict.PASS else replace(result, output=output.text())
