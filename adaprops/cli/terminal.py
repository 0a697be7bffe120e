"""Terminal output. User text is wrapped in Text, so that rich parses no markup in it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from adaprops.base.errors import UsageError
from adaprops.base.news import News
from adaprops.base.results import MAX_MESSAGE_LENGTH, Report, Result, Verdict, printable

_LOG_WIDTH = 200  # columns; wide enough that a table in a log does not wrap
_MAX_OPTIMIZER_COLUMNS = 4  # more would not fit a terminal, so each optimizer gets a row

_write_errors: list[OSError] = []


class _TolerantConsole(Console):
    """Continues after a broken pipe or a full disk, so that the reports are still written."""

    def print(self, *objects: Any, **options: Any) -> None:
        try:
            super().print(*objects, **options)
        except OSError as error:
            _write_errors.append(error)
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        with suppress(SystemExit):
            super().on_broken_pipe()


def require_stdout_written() -> None:
    """Raise UsageError if a write to stdout failed. Call it at the end of a run."""
    if _write_errors:
        cause = _write_errors[0].strerror
        _write_errors.clear()
        raise UsageError(f"cannot write to standard output: {cause}")


def print_line(text: str = "", style: str = "") -> None:
    """Print without wrapping, so that a command can be copied."""
    _TolerantConsole().print(Text(printable(text, 2 * MAX_MESSAGE_LENGTH), style), soft_wrap=True)


def print_verbatim(source: str) -> None:
    """Print `source` without escaping, truncation or a trailing newline."""
    _TolerantConsole().out(source, end="", highlight=False)


def show_table(table: Table) -> None:
    console = _TolerantConsole()
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    console.print(table)


def show_verdicts(report: Report) -> None:
    rows: dict[str, dict[str, Result]] = {}
    for result in report.results:
        rows.setdefault(result.optimizer, {})[result.check] = result
    if rows:
        is_narrow = len(rows) <= _MAX_OPTIMIZER_COLUMNS
        show_table(_build_table_by_check(rows) if is_narrow else _build_table_by_optimizer(rows))
        print_line()


def show_problems(report: Report) -> None:
    for name, reason in report.unbuilt.items():
        print_line(f"not built: {name}: {reason}", "yellow")
    for problem in report.problems:
        print_line(problem, "red")
    for note in report.notes:
        print_line(f"note: {note}", "yellow")


def show_summary(report: Report, seconds: float) -> None:
    counts = Counter(result.verdict for result in report.results)
    totals = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    unexpected_count = sum(not result.ok for result in report.results)
    outcome = (
        f"{unexpected_count} not as expected"
        if unexpected_count
        else "ok"
        if report.ok
        else "not ok"
    )
    colors = {get_color(result.news) for result in report.results if not result.ok}
    is_minor = colors == {"cyan"} and not report.problems
    color = "green" if report.ok else "cyan" if is_minor else "red"
    print_line(f"{totals or 'no results'} in {seconds:.1f} s: {outcome}", color)


def show_details(results: Sequence[Result]) -> None:
    """Print each result in full. One crash can stop many checks, and is printed once."""
    groups: dict[tuple[str, str | None], list[Result]] = {}
    for result in sorted(results, key=lambda result: [*News, None].index(result.news)):
        if result.verdict in (Verdict.ERROR, Verdict.UNDEFINED):
            cause = result.message
        else:
            cause = result.site if result.site and not result.also else result.check
        groups.setdefault((result.optimizer, cause), []).append(result)
    for first, *others in groups.values():
        for part in first.failures or [first]:
            heading, _, body = str(part).partition("\n")
            print_line(heading, "bold" if part.ok else f"bold {get_color(part.news)}")
            print_line(body)
        if others:
            print_line(f"  the same for {', '.join(result.check for result in others)}")
        print_line()


def get_color(news: News | None) -> str:
    return "green" if news is None else "red" if news.is_severe else "cyan"


def _build_table_by_check(rows: dict[str, dict[str, Result]]) -> Table:
    table = _create_table("check", *rows)
    for check in dict.fromkeys(check for row in rows.values() for check in row):
        cells = [_format_cell(row[check]) if check in row else Text("-") for row in rows.values()]
        table.add_row(_format_label(check), *cells)
    return table


def _build_table_by_optimizer(rows: dict[str, dict[str, Result]]) -> Table:
    table = _create_table("optimizer", "pass", "the rest")
    for name, row in rows.items():
        others = [
            result for result in row.values() if result.verdict != Verdict.PASS or not result.ok
        ]
        cells = [
            Text.assemble(_format_label(result.check), " ", _format_cell(result))
            for result in others
        ]
        if (
            len(others) == len(row) > 1
            and len({_format_cell(result).plain for result in others}) == 1
        ):
            cells = [Text.assemble("all ", _format_cell(others[0]))]
        table.add_row(
            _format_label(name), f"{len(row) - len(others)}/{len(row)}", Text(", ").join(cells)
        )
    return table


def _create_table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(_format_label(heading), overflow="fold")
    return table


def _format_label(name: str) -> Text:
    return Text(" ".join(printable(name).splitlines()))


def _format_cell(result: Result) -> Text:
    if result.expected == Verdict.PASS:
        has_category = result.news in (News.CHANGE, News.DEFECT, News.DESIGN, News.OUTSIDE)
        suffix = f" ({result.news})" if has_category else ""
        return Text(f"{result.verdict}{suffix}", get_color(result.news))
    if result.unexcused:
        return Text(f"{result.verdict} (in a new way)", "red")
    if result.ok:
        return Text(f"{result.verdict} (expected)", "yellow")
    return Text(f"{result.verdict} (expected {result.expected})", "red")
