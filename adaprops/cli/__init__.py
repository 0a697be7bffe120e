"""The `adaprops` command: its arguments and its exit status."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from adaprops.api.flags import parse_seed
from adaprops.base.errors import UsageError, describe_exception
from adaprops.base.results import MAX_MESSAGE_LENGTH, printable
from adaprops.workers import linux
from adaprops.workers.supervisor import supervised

_TARGETS_HELP = """\
adanorm, adadiag or adafull; package.module:Name or path/file.py:Name, with or without
literal arguments, as in 'torch.optim:Adagrad(lr=0.1)'; or a bare module, for every optimizer in it.
The default is the targets under [tool.adaprops] in pyproject.toml, else the three built-ins"""
# Each command's module and function. They are imported on demand, so that --help is fast.
_HANDLERS = {
    "check": ("commands", "run_check_command"),
    "replay": ("commands", "run_replay_command"),
    "bench": ("bench", "run_bench_command"),
    "identify": ("identification", "run_identify_command"),
}
# Allocations between collections. Collecting torch's modules as they load takes a second.
_GC_THRESHOLD = 5000
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to `sys.argv[1:]`.

    Return 0 if every verdict is as expected, 1 if not, 2 for a usage error and 130 if interrupted.
    """
    command_argv = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parse_arguments(command_argv)
    except OSError as error:
        return _report_error(f"cannot write to standard output: {error.strerror}")
    if argv is None:  # run as a program, so process-wide settings may change
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)  # skips the equally slow collection at exit
        _open_closed_streams()
    # Must precede NumPy's import. Workers are processes, and small matrices need no threads.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every console can show Γ
    # CI cancels a job with SIGTERM. Handle it like Ctrl-C, to keep the finished results.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if argv is None and linux.AVAILABLE:
            return supervised(partial(_run_command, arguments), _report_error)
        return _run_command(arguments)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _run_command(arguments: argparse.Namespace) -> int:
    try:
        module, function = _HANDLERS[arguments.command]
        status: int = getattr(import_module(f"adaprops.cli.{module}"), function)(arguments)
        import_module("adaprops.cli.terminal").require_stdout_written()
        return status
    except UsageError as error:
        return _report_error(str(error))
    except KeyboardInterrupt:
        _print_stderr("interrupted")
        return 130
    except BaseException as error:  # includes SystemExit, whose status of 0 would pass a gate
        if sys.flags.dev_mode:
            traceback.print_exc()
        return _report_error(f"stopped by {describe_exception(error)}")


def _report_error(message: str) -> int:
    _print_stderr(f"error: {message}")
    return 2


def _print_stderr(text: str) -> None:
    with suppress(OSError):  # the exit status still reports the error
        print(printable(f"adaprops: {text}", MAX_MESSAGE_LENGTH), file=sys.stderr, flush=True)


def _open_closed_streams() -> None:
    """Open closed standard descriptors on os.devnull, or the next opened file would get one."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _parse_arguments(argv: list[str]) -> argparse.Namespace:
    root_parser = argparse.ArgumentParser(
        prog="adaprops", description="Property-based tests and benchmarks for adaptive optimizers."
    )
    root_parser.add_argument("--version", action="store_true", help="print the version")
    commands = root_parser.add_subparsers(title="commands")
    parsers = {
        name: commands.add_parser(
            name, help=description, description=description, allow_abbrev=False
        )
        for name, description in {
            "check": "run the checks, and compare the verdicts with the expected ones",
            "bench": "compare and time optimizers; --benchmark-* options go to pytest-benchmark",
            "identify": "print the published update rule that each optimizer follows",
            "replay": "evaluate a saved counterexample again",
        }.items()
    }
    _add_check_options(parsers["check"])
    _add_run_options(parsers["check"])
    _add_bench_options(parsers["bench"])
    _add_run_options(parsers["bench"])
    parsers["identify"].add_argument(
        "targets", nargs="+", metavar="TARGET", help="as for check; two are also compared"
    )
    parsers["identify"].add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="for one step, 0 for no limit (default: 60)",
    )
    parsers["replay"].add_argument(
        "file", type=Path, metavar="FILE", help="a file under .adaprops/, or a report's data:..."
    )
    parsers["replay"].add_argument(
        "--script", action="store_true", help="print a plain script that shows the failure"
    )
    if not argv or argv[0] not in parsers:
        if root_parser.parse_args(argv).version:
            from importlib.metadata import version

            print(f"adaprops {version('adaprops')}", flush=True)
            root_parser.exit()
        root_parser.error("give a command: check, bench, identify or replay")
    command, *rest = argv
    pytest_args = [
        argument for argument in rest if command == "bench" and argument.startswith("--benchmark-")
    ]
    return parsers[command].parse_intermixed_args(
        [argument for argument in rest if argument not in pytest_args],
        argparse.Namespace(command=command, argv=argv, pytest_args=pytest_args),
    )


def _add_check_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--check",
        action="append",
        metavar="NAME",
        help="a check, a set (core, contract, definition, paper, claims) or your module:name; "
        "repeatable (default: core, contract, definition, and same_steps with a baseline)",
    )
    add("--dtype", metavar="NAME", help="the dtype of the parameters, such as float32")
    add(
        "--device", metavar="NAME", help="the device of the parameters, such as cuda (default: cpu)"
    )
    add("--shape", action="append", metavar="64x32", help="try this shape too; repeatable")
    add(
        "--vary-options",
        action=argparse.BooleanOptionalAction,
        help="vary the constructor's options in every check, or in none (default: in the contract)",
    )
    add("--algorithm", metavar="NAME", help="the published algorithm for matches_definition")
    add("--reference", metavar="TARGET", help="the optimizer for matches_reference")
    add(
        "--record",
        action="append",
        default=[],
        choices=["error", "undecided"],
        help="let --update record this verdict too; repeatable",
    )
    add("--no-baseline", action="store_true", help="ignore the baseline in pyproject.toml")
    add("--no-same-steps", action="store_true", help="gate the verdicts, and not the steps")
    add("--no-cache", action="store_true", help="run the checks on unchanged code too")
    add("-v", "--verbose", action="store_true", help="print the message of every result")


def _add_bench_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--part",
        action="append",
        metavar="NAME",
        help="compare, noise, saddles, cost, small or train; repeatable (default: all but train, "
        "or with --baseline only small, which the gate needs, and compare for --json)",
    )
    add("--shape", action="append", metavar="64x32", help="a tensor of your model; repeatable")
    add("--task", action="append", metavar="module:name", help="your TrainingTask; repeatable")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET", help=_TARGETS_HELP)
    add("--profile", metavar="quick|default|thorough", help="the number of examples and steps")
    add("--seed", type=parse_seed, metavar="N", help="a number, or 'random' (default: 0)")
    add("--jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    add("--objectives", metavar="module:name", help="an objective of your own, or a strategy")
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="the timeout for one step or round, 0 for no limit "
        "(default: 60, or 900 for --profile thorough)",
    )
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")
    add("--html", type=Path, metavar="FILE", help="write a report that opens offline")
    add("--figures", type=Path, metavar="DIRECTORY", help="write each plot as SVG and CSV")
    add("--markdown", type=Path, metavar="FILE", help="write a summary for a CI job")
    add("--baseline", type=Path, metavar="FILE", help="compare the run with this file")
    add("--update", action="store_true", help="write the baseline instead")
