"""The closing lines of a failed run: its headline, and the command that records its verdicts."""

from argparse import Namespace

from adaprops.base.news import MEANINGS, News
from adaprops.base.results import Report, Verdict
from adaprops.base.shell import format_command
from adaprops.cli.terminal import print_line
from adaprops.report.triage import Triage

_DEFAULT_BASELINE = "adaprops-baseline.json"
_OMITTED_FLAGS = ("--json", "--html", "--markdown", "--seed")  # each takes a value


def build_record_command(arguments: Namespace, report: Report) -> str:
    """Return this run's command, modified to write all of its verdicts to a baseline."""
    argv, remaining = ["adaprops"], iter(arguments.argv)
    for argument in remaining:
        if argument in _OMITTED_FLAGS:
            next(remaining)
        elif argument.partition("=")[0] not in (*_OMITTED_FLAGS, "--no-baseline"):
            argv.append(argument)
    flags = ["--seed", str(report.seed)] if arguments.seed is not None else []
    flags += ["--baseline", _DEFAULT_BASELINE, "--update"]
    # An optimizer that cannot be built needs a factory. A recorded error would check nothing.
    built = [result for result in report.results if not result.is_build_error]
    for verdict in (Verdict.ERROR, Verdict.UNDECIDED):
        if any(result.verdict == verdict and not result.ok for result in built):
            flags += ["--record", verdict]
    end = argv.index("--") if "--" in argv else len(argv)
    return format_command([*argv[:end], *flags, *argv[end:]])


def show_next_steps(report: Report, record_command: str | None, *, is_verbose: bool) -> None:
    triage = Triage.from_results([result.to_json() for result in report.results])
    if not triage.by_news:
        return
    print_line(
        f"{triage.format_headline()}.{'' if is_verbose else ' -v prints the details of each.'}",
        "bold",
    )
    if News.OUTSIDE in triage.by_news:
        print_line(f"Outside the theorem: {MEANINGS[News.OUTSIDE]}")
    if record_command:
        print_line("To record these verdicts, so that only a change fails:")
        print_line(f"  {record_command}", "bold")
