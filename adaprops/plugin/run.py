"""A pytest run that was given an --adaprops flag."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from adaprops.api.flags import PytestState
from adaprops.base.errors import UsageError
from adaprops.base.results import printable
from adaprops.plugin.items import COLLECTOR_ID, OurItems, Work
from adaprops.project.gate import open_gate, project_targets
from adaprops.project.replay import read_saved
from adaprops.project.selection import load_checks
from adaprops.project.settings import Settings, read_settings

_NOT_COMPARED = "nothing was compared with the baseline: name its targets with --adaprops=TARGET"
_NOT_CHECKED = "nothing was checked: no test that ran has the selected optimizers and checks"
_NOT_REPLAYED = (
    "nothing was replayed: no test that ran has the counterexample's optimizer and check"
)


class PytestRun:
    def __init__(self, config: pytest.Config, state: PytestState) -> None:
        self.config, self.state = config, state
        self.flags = Settings()
        self.work = Work()
        self.seed: int | None = None  # the flag's, or else the project's
        self.complaints: list[str] = []

    # Late, so that conftest files have defined their checks. Under xdist the controller comes
    # here too, and refuses a wrong call before any worker starts.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            settings = read_settings()
            self._read_flags(settings)
            self._plan(settings)
        except (UsageError, OSError) as error:
            raise pytest.UsageError(printable(f"adaprops: {error}")) from None
        if self.config.args_source != pytest.Config.ArgsSource.ARGS:
            if self.work:
                self.config.args = []
            elif self.state.replay is not None and self.state.replay.test:
                self.config.args = [self.state.replay.test]

    def pytest_report_header(self) -> str:
        gate = self.work.gate
        name = gate.plan.setup.profile.name if gate else self.flags.profile
        profile = f"--adaprops-profile={name} " if name else ""
        return f"adaprops: {profile}--adaprops-seed={self.seed or 0}"

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and self.work:
            ours = OurItems.from_parent(
                collector, name=COLLECTOR_ID, nodeid=COLLECTOR_ID, work=self.work
            )
            report.result.append(ours)
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        flags, state = self.flags, self.state
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["adaprops"] = state.compared, state.replayed, state.checked
        elif session.exitstatus == pytest.ExitCode.OK and not self.config.option.collectonly:
            self.complaints += [_NOT_COMPARED] if flags.baseline and not state.compared else []
            self.complaints += [_NOT_REPLAYED] if state.replay and not state.replayed else []
            self.complaints += [_NOT_CHECKED] if self._checked_nothing() else []
            if self.complaints:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.seed and not terminalreporter.showheader:
            terminalreporter.line(self.pytest_report_header())
        if self.work.gate:
            for name, why in self.work.gate.found.unbuilt.items():
                terminalreporter.line(printable(f"adaprops: not built: {name}: {why}"), yellow=True)
        for complaint in self.complaints:
            terminalreporter.line(f"adaprops: {complaint}", red=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["adaprops_seed"] = self.seed  # a random one is chosen once

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, log: Any) -> Any:
        """Replace only xdist's default mode, which would spread one optimizer over the workers."""
        if self.work.gate is None or self.config.getvalue("dist") != "load":
            return None
        from adaprops.plugin.scheduling import BatchScheduling

        return BatchScheduling(self.config, log, self.work.gate.plan.tasks)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        compared, replayed, checked = output.get("adaprops", (False, False, set()))
        self.state.checked |= checked
        self.state.compared |= compared
        self.state.replayed |= replayed

    def _checked_nothing(self) -> bool:
        flags, state = self.flags, self.state
        if state.replay is not None:
            return False
        if flags.checks:
            try:
                selected = load_checks(flags.checks, self.config.invocation_params.dir)
            except UsageError:  # under xdist, a test module's own checks are not loaded here
                return not state.checked
            return state.checked.isdisjoint(check.name for check in selected)
        return self.work.gate is not None and not state.checked

    def _read_flags(self, settings: Settings) -> None:
        option, state = self.config.option, self.state
        from_controller = getattr(self.config, "workerinput", {})
        given = settings.seed if option.adaprops_seed is None else option.adaprops_seed
        self.seed = from_controller.get("adaprops_seed", given)
        if option.adaprops_replay is not None:
            state.replay = read_saved(Path(option.adaprops_replay))
        baseline = option.adaprops_baseline
        self.flags = state.flags = Settings(
            # The first run may have had its check from --adaprops-check.
            checks=state.replay.checks() if state.replay else option.adaprops_check,
            profile=option.adaprops_profile,
            seed=None if option.adaprops_seed is None else self.seed,
            objectives=option.adaprops_objectives,
            dtypes=option.adaprops_dtype and [option.adaprops_dtype],
            device=option.adaprops_device,
            shapes=option.adaprops_shape,
            vary_options=option.adaprops_vary_options,
            baseline=None if baseline is None else Path(baseline).absolute(),
        )

    def _plan(self, settings: Settings) -> None:
        option, flags, state = self.config.option, self.flags, self.state
        if state.replay is not None:
            if state.replay.importable:
                self.work.replay = state.replay.task()
            return
        specs = [spec for spec in option.adaprops or [] if spec is not None]
        if option.adaprops and not (specs or settings.targets or flags.baseline):
            raise UsageError(
                "--adaprops with no =TARGET needs `targets` under [tool.adaprops] in pyproject.toml"
            )
        if option.adaprops_bench:
            self.work.timed = project_targets(specs, settings).targets
        targeted = option.adaprops or option.adaprops_bench or (flags.baseline and settings.targets)
        if targeted and (not option.adaprops_bench or flags.checks or flags.baseline):
            self.work.gate = open_gate(specs, replace(flags, seed=self.seed, plots=False), settings)
            state.notes += self.work.gate.plan.notes + self.work.gate.notes()
