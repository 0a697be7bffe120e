"""The `adaprops check` and `adaprops replay` commands."""

import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from functools import partial

from adaprops.base.causes import Cause, find_unexpected_causes
from adaprops.base.errors import UsageError
from adaprops.base.formatting import format_list
from adaprops.base.news import News
from adaprops.base.results import Result, Verdict
from adaprops.cli import terminal
from adaprops.cli.annotations import print_annotations
from adaprops.cli.findings import FindingPrinter
from adaprops.cli.next_steps import build_record_command, show_next_steps
from adaprops.cli.outputs import get_worker_count, validate_output_paths, write_outputs
from adaprops.cli.progress import ProgressDisplay
from adaprops.project.acceptance import format_entry
from adaprops.project.gate import open_gate
from adaprops.project.plan import Mode, finalize_result
from adaprops.project.replay import read_saved
from adaprops.project.settings import Settings, read_settings
from adaprops.project.task import Task
from adaprops.project.updating import require_consistent_settings, update_baseline
from adaprops.report import markdown, render_html
from adaprops.report.triage import Triage
from adaprops.tracking.tracker import track_dependencies
from adaprops.workers.guard import guarded
from adaprops.workers.jobs import run_tasks

_MAX_DETAILED_COUNT = 4  # for more optimizers, each cause gets one line, so that all fit a screen
_MAX_TABLE_ROW_COUNT = 12  # for more optimizers, only -v prints the table of verdicts


def run_check_command(arguments: Namespace) -> int:
    """Return 0 if every verdict is as expected, 1 if not, and 130 if interrupted."""
    started, settings = time.monotonic(), read_settings()
    jobs = get_worker_count(arguments, settings)
    timeout = settings.get_timeout(arguments.timeout, arguments.profile)
    if arguments.record and not arguments.update:
        raise UsageError("--record goes with --update")
    for flag, path in settings.reports.items():
        setattr(arguments, flag, getattr(arguments, flag) or path)
    validate_output_paths(arguments, arguments.baseline or settings.baseline_path)
    given = Settings(
        checks=arguments.check,
        profile=arguments.profile,
        seed=arguments.seed,
        objectives=arguments.objectives,
        vary_options=arguments.vary_options,
        dtypes=arguments.dtype and [arguments.dtype],
        device=arguments.device,
        reference=arguments.reference,
        algorithm=arguments.algorithm,
        shapes=arguments.shape,
        same_steps=False if arguments.no_same_steps else None,
        baseline=arguments.baseline or (False if arguments.no_baseline else None),
        plots=bool(arguments.json or arguments.html or arguments.figures),
        cache=False if arguments.no_cache else None,
        scripts=bool(arguments.html),
        coverage=bool(arguments.json or arguments.html or arguments.markdown),
    )
    merged, mode = settings.overlay(given), Mode.UPDATE if arguments.update else Mode.COMPARE
    uses_cache = merged.baseline_path is not None and merged.cache is not False
    with track_dependencies() if uses_cache else nullcontext():
        with guarded(timeout) as guard:
            gate = open_gate(arguments.targets, given, settings, mode, guard)
        plan, profile = gate.plan, gate.plan.setup.profile.name
        terminal.print_line(f"adaprops: --profile {profile} --seed {plan.setup.seed}\n")
        if not (arguments.targets or settings.targets):
            terminal.print_line(
                "no targets are given or set in pyproject.toml: checking the built-ins\n"
            )
        if arguments.update:
            require_consistent_settings(gate, plan.recorded)
        is_verbose = bool(arguments.verbose or settings.verbose)
        optimizer_count = len({task.target.name for task in plan.tasks})
        printer = FindingPrinter(is_compact=optimizer_count > _MAX_DETAILED_COUNT)
        results = _collect_results(plan.tasks, jobs, timeout, None if is_verbose else printer)
    update_error = None
    if arguments.update:
        try:
            report, changes = update_baseline(gate, results, arguments.record or settings.record)
        except UsageError as error:
            report, changes, update_error = gate.build_report(results, [str(error)]), [], error
    else:
        report, changes = gate.compare(results), []
    data = report.to_json()
    causes = find_unexpected_causes(data["results"])
    triage, is_first_run = (
        Triage.from_results(data["results"]),
        not (arguments.baseline or settings.baseline),
    )
    # A baseline cannot overrule a stated expectation.
    is_recordable = is_first_run and triage.by_news and News.CHANGE not in triage.by_news
    record_command = build_record_command(arguments, report) if is_recordable else None
    try:  # the verdicts are shown even if a file cannot be written
        write_outputs(arguments, data | {"record": record_command}, markdown, render_html)
    finally:
        if is_verbose:
            terminal.show_details(report.results)
            _show_accept_entries(causes)
        else:
            printer.print_remaining(report.results, causes)
        print_annotations(causes)
        if is_verbose or optimizer_count <= _MAX_TABLE_ROW_COUNT:
            terminal.show_verdicts(report)
        terminal.show_problems(report)
        for change in changes:
            terminal.print_line(change)
        terminal.show_summary(report, time.monotonic() - started)
        show_next_steps(report, record_command, is_verbose=is_verbose)
    if update_error:
        raise update_error
    return 130 if len(results) < len(plan.tasks) else 0 if report.ok else 1


def run_replay_command(arguments: Namespace) -> int:
    """Return 0 if the case passes or, with --script, if the script reproduces the failure."""
    saved = read_saved(arguments.file)
    if arguments.script:
        script = saved.build_reproducer(saved.task())
        terminal.print_verbatim(script.text)
        if not script.shows_failure:
            print("adaprops: this script did not show the failure when tried", file=sys.stderr)
        return 0 if script.shows_failure else 1
    result = saved.evaluate(saved.task())
    terminal.print_line(str(result))
    return 0 if result.verdict == Verdict.PASS else 1


def _show_accept_entries(causes: list[Cause]) -> None:
    for cause in causes:
        if cause.worst.source and cause.worst.news is not News.CHANGE:
            terminal.print_line(
                f"To accept {cause.worst.location}, give a reason in pyproject.toml:"
            )
            terminal.print_line(format_entry(cause.worst.check, cause.worst.source) + "\n")


def _show_running(progress: ProgressDisplay, tasks: Sequence[Task]) -> None:
    names = [f"{task.check.name} on {task.target.name}" for task in tasks]
    progress.show_running(format_list(names, max_items=2))


def _collect_results(
    tasks: list[Task], jobs: int, timeout: float, printer: FindingPrinter | None
) -> list[Result]:
    """Return the results in the order of `tasks`. After Ctrl-C, only the finished ones."""
    results: dict[Task, Result] = {}
    with (
        suppress(KeyboardInterrupt),
        ProgressDisplay(len(tasks)) as progress,
        closing(run_tasks(tasks, jobs, timeout, partial(_show_running, progress))) as finished,
    ):
        for task, result in finished:
            results[task] = finalize_result(task, result)
            progress.advance()
            if printer and not results[task].ok:
                with progress.paused():
                    printer.print_urgent(results[task])
    return [results[task] for task in tasks if task in results]
