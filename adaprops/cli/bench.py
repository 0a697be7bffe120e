"""`adaprops bench`."""

import sys
from argparse import Namespace
from pathlib import Path

from rich import box
from rich.table import Column, Table
from rich.text import Text

from adaprops import report
from adaprops.base.errors import UsageError, unknown
from adaprops.base.formatting import format_count
from adaprops.base.imports import Address
from adaprops.base.profiles import profile_named
from adaprops.base.results import printable
from adaprops.bench.gate import SpeedGate
from adaprops.bench.measuring import StepBenchmarkJob, StepMeasurements, measure_steps
from adaprops.bench.parts import DEFAULT_PARTS, PARTS, Design
from adaprops.bench.progress import BenchTask, ProgressTracker
from adaprops.bench.scheduling import run_measurements
from adaprops.bench.suite import build_empty_result
from adaprops.cli.outputs import (
    get_provenance,
    get_worker_count,
    validate_output_paths,
    write_outputs,
)
from adaprops.cli.progress import ProgressDisplay
from adaprops.cli.terminal import print_line, show_table
from adaprops.project import values
from adaprops.project.gate import project_targets
from adaprops.project.settings import Settings, read_settings
from adaprops.report.bench import summary
from adaprops.report.bench.sections import build_sections
from adaprops.report.summary import Json
from adaprops.workers.guard import guarded


def run_bench_command(arguments: Namespace) -> int:
    """Return 0 on success, 1 for a regression or an error, and 130 if interrupted."""
    settings, baseline, update = read_settings(), arguments.baseline, arguments.update
    if update and baseline is None:
        raise UsageError("--update needs --baseline FILE")
    validate_output_paths(arguments, baseline)
    timeout, jobs = settings.get_timeout(arguments.timeout), get_worker_count(arguments, settings)
    design = _build_design(arguments, settings)
    method = design.describe_method() | {"gated": bool(baseline)}
    gate = SpeedGate(baseline, update=update, partial=bool(arguments.targets)) if baseline else None
    print_line(
        f"adaprops: --profile {design.profile} --seed {design.seed}: {', '.join(design.parts)}"
    )
    with guarded(timeout) as guard:
        found = project_targets(arguments.targets, settings, guard=guard)
    for name, reason in found.unbuilt.items():
        print_line(f"not built: {name}: {reason}", "yellow")
    addresses = [target.address for target in found.targets if target.address]
    measured, is_complete = _run_benchmarks(
        addresses, design, gate, arguments.pytest_args, jobs, timeout
    )
    data = {"schema": 1, "results": measured.results, "regressions": measured.regressions}
    data |= {"profile": design.profile, "seed": design.seed, "method": method}
    data |= {} if is_complete else {"interrupted": True}
    ok, headline = summary.get_status(data)
    if update:
        headline += f"; {format_count(len(measured.recorded), 'optimizer')} recorded in {baseline}"
    elif baseline:
        headline += f"; the baseline is {baseline}"
    try:  # the figures are kept even if a file cannot be written
        if gate and update:
            gate.update(
                [address.spec for address in addresses],
                measured.recorded,
                get_provenance(arguments),
            )
    finally:
        _print_report(data)
        write_outputs(arguments, data, report.render_bench_markdown, report.render_bench_html)
    print_line(headline, "green" if ok else "red")
    return 130 if not is_complete else 0 if ok else 1


def _build_design(arguments: Namespace, settings: Settings) -> Design:
    for part in set(arguments.part or ()) - set(PARTS):
        raise unknown("part", part, PARTS)
    # A gate must be quick, but the JSON's figures come from the comparison.
    default_parts = ("compare",) * bool(arguments.json) if arguments.baseline else DEFAULT_PARTS
    parts = {*(arguments.part or (() if arguments.task else default_parts))}
    parts |= {"train"} if arguments.task else set()
    parts |= {"small"} if arguments.baseline or arguments.pytest_args else set()
    parts |= {"cost"} if arguments.shape else set()
    parts |= {"compare"} if arguments.objectives and "noise" not in parts else set()
    objectives = settings.objectives if isinstance(settings.objectives, Address) else None
    shapes = [values.parse_shape(text, sys.maxsize) for text in arguments.shape or ()]
    return Design(
        tuple(part for part in PARTS if part in parts),
        profile_named(arguments.profile or settings.profile or "default").name,
        settings.seed or 0 if arguments.seed is None else arguments.seed,
        Address(arguments.objectives, Path.cwd()) if arguments.objectives else objectives,
        tuple(shapes),
        tuple(Address(spec, Path.cwd()) for spec in dict.fromkeys(arguments.task or ())),
    )


def _run_benchmarks(
    addresses: list[Address],
    design: Design,
    gate: SpeedGate | None,
    pytest_args: list[str],
    jobs: int,
    timeout: float,
) -> tuple[StepMeasurements, bool]:
    """Return the measurements, and False if the run was interrupted."""
    # Steps are counted in parallel. Whatever is timed runs alone.
    small = design.list_measurements("small")
    parallel = design.list_measurements("compare", "noise", "saddles", "train")
    stages = [(parallel, min(jobs, len(addresses))), (design.list_measurements("cost"), 1)]
    expected_seconds = {
        BenchTask(address.spec, str(measurement)): design.estimate_seconds(measurement) / stage_jobs
        for measurements, stage_jobs in [(small, 1), *stages]
        for measurement in measurements
        for address in addresses
    }

    def print_paused(text: str, style: str = "") -> None:
        with display.paused():
            print_line(text, style)

    with ProgressDisplay(len(expected_seconds), print_line) as display:
        tracker = ProgressTracker(expected_seconds, display.show)
        if expected_seconds:  # before the frameworks load their compilers, which takes seconds
            tracker.update({next(iter(expected_seconds)): 0.0})
        measured = StepMeasurements(
            [build_empty_result(address.spec, None) for address in addresses]
        )
        if small:
            measured = measure_steps(
                StepBenchmarkJob(addresses, gate, pytest_args, print_paused, tracker), timeout
            )
        results = dict(zip(addresses, measured.results, strict=True))
        try:
            for measurements, stage_jobs in stages:
                run_measurements(results, design, measurements, stage_jobs, timeout, tracker)
        except KeyboardInterrupt:
            return measured, False
    return measured, True


def _print_report(data: Json) -> None:
    for section in build_sections(data):
        for content in section.tables:
            table = Table(
                Column("optimizer", overflow="fold"),
                *(Column(heading, justify="right", overflow="fold") for heading in content.columns),
                box=box.SIMPLE_HEAD,
                show_edge=False,
                pad_edge=False,
                collapse_padding=True,
            )
            for name, cells in content.rows.items():
                table.add_row(Text(printable(name)), *map(str, cells))
            print_line(f"\n{content.title}", "bold")
            show_table(table)
        for remark in section.remarks:
            print_line(f"{remark.names}: {remark.text}")
    print_line()
    for winners in summary.list_winners(data):
        print_line(f"{winners.metric}: {winners.describe()}")
    for name, error in summary.get_errors(data).items():
        print_line(f"{name}: {error}", "red")
    for regression in data["regressions"]:
        print_line(regression, "red")
