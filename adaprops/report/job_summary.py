"""The verdicts as Markdown, for a CI job summary."""

from collections import defaultdict

from adaprops.base.causes import Cause, find_unexpected_causes
from adaprops.base.news import MEANINGS, News, classify_result
from adaprops.report import blocks, glossary
from adaprops.report.summary import (
    Json,
    build_grid,
    describe_expectation,
    describe_unexecuted_lines,
    get_status_class,
    list_cell_labels,
    sanitize_data,
)

_TITLES = {
    News.CHANGE: "Changes",
    News.DEFECT: "Defects",
    News.DESIGN: "Design",
    News.NOT_RUN: "Could not run",
    News.OUTSIDE: "Outside the theorem",
    News.NO_ANSWER: "No answer",
}


def markdown(data: Json) -> str:
    """Render the JSON report of `adaprops check`."""
    data = sanitize_data(data)
    grid = build_grid(data)
    rows = {
        name: [_format_cell(row.get(check)) for check in grid.checks]
        for name, row in grid.rows.items()
    }
    expected_non_passes = [
        result for result in data["results"] if result["ok"] and describe_expectation(result)
    ]
    return blocks.join_blocks(
        f"## {blocks.STATUS_ICONS[grid.status]} adaprops: {grid.headline}",
        grid.totals,
        blocks.format_section(
            "Problems", [blocks.format_code_block(problem) for problem in data["problems"]]
        ),
        blocks.format_section(
            "Notes", [blocks.format_code_block(note) for note in data.get("notes", [])]
        ),
        *_format_findings(data["results"], grid.triage.is_severe),
        _format_record_command(data.get("record")),
        blocks.format_table(
            "Verdicts", [blocks.format_cell_span(check) for check in grid.checks], rows, ":--"
        ),
        blocks.format_section(
            "Expected, but not a pass",
            [_format_result(result) for result in expected_non_passes],
            max_expanded=0,
        ),
        blocks.format_section(
            "What the checks ask", _list_glossary_entries(grid.checks), max_expanded=0
        ),
        blocks.format_section(
            "Could not be built", blocks.format_reasons(data["unbuilt"]), max_expanded=0
        ),
        blocks.format_section(
            "Lines that no contract check ran",
            blocks.format_reasons(describe_unexecuted_lines(data)),
            max_expanded=0,
        ),
        blocks.format_footer(data),
    )


def _format_findings(results: list[Json], has_severe_results: bool) -> list[str]:
    """Return a section for each category, with one entry for each cause."""
    entries = defaultdict[News | None, list[tuple[str, str]]](list)
    for cause in find_unexpected_causes(results):
        entries[cause.worst.news].append((cause.worst.check, _format_cause(cause)))
    for result in (r for r in results if not r["ok"] and r["verdict"] != "fail"):
        entries[classify_result(result)].append((result["check"], _format_result(result)))
    sections = []
    for news in (news for news in News if news in entries):
        checks, texts = zip(*entries[news], strict=True)
        questions = "".join(
            f"\n- {blocks.format_code_span(check)}: {glossary.describe_check(check).question}"
            for check in dict.fromkeys(checks)
        )
        expanded = blocks.MAX_EXPANDED_BLOCKS if news.is_severe or not has_severe_results else 0
        max_bytes = blocks.MAX_SECTION_BYTES // len(entries)
        introduction = MEANINGS[news] + questions
        sections.append(
            blocks.format_section(_TITLES[news], texts, expanded, introduction, max_bytes)
        )
    return sections


def _format_cause(cause: Cause) -> str:
    worst, span = cause.worst, blocks.format_code_span
    heading = f"{span(worst.optimizer)} on {span(worst.check)}: **fail**"
    heading += f" ({span(worst.verdict_phrase)})" if worst.news is News.CHANGE else ""
    heading += f" with {span(worst.conditions)}" if worst.conditions else ""
    heading += f", at {span(worst.location)}" if worst.location else ""
    others = ", ".join(map(span, cause.optimizers[1:]))
    return blocks.join_blocks(
        heading,
        f"The same line fails in {others}." if others else "",
        blocks.format_code_block(worst.message),
        f"It printed:\n\n{blocks.format_code_block(worst.output)}" if worst.output else "",
        _format_replay(worst.replay),
    ).rstrip()


def _format_replay(command: str | None) -> str:
    block = command and blocks.format_code_block(command, blocks.MAX_COMMAND_LENGTH)
    return f"Replay:\n\n{block}" if block else ""


def _format_record_command(command: str | None) -> str:
    introduction = "To record these verdicts, so that only a change fails:"
    return f"{introduction}\n\n{blocks.format_code_block(command)}" if command else ""


def _list_glossary_entries(checks: list[str]) -> list[str]:
    entries = [
        f"{blocks.format_code_span(check)}: {' '.join(glossary.describe_check(check))}"
        for check in checks
    ]
    return entries + glossary.list_definitions(
        *(" ".join(glossary.describe_check(check)) for check in checks)
    )


def _format_cell(result: Json | None) -> str:
    if result is None:
        return "–"
    verdict, status = result["verdict"], get_status_class(result)
    marked = {"wrong": f"❌ **{verdict}**", "mild": f"🔷 {verdict}"}.get(status, f"✓ {verdict}")
    return ", ".join([marked, *list_cell_labels(result)])


def _format_result(result: Json) -> str:
    optimizer, check = (blocks.format_code_span(result[key]) for key in ("optimizer", "check"))
    heading = f"{optimizer} on {check}: "
    heading += f"**{result['verdict']}**, {describe_expectation(result)}"
    heading += f" ({blocks.format_code_span(result['reason'])})" if result["reason"] else ""
    replay = _format_replay(result["replay"])
    output = (
        f"It printed:\n\n{blocks.format_code_block(result['output'])}"
        if result.get("output")
        else ""
    )
    others = (
        f"And besides:\n\n{blocks.format_code_block(other['message'])}"
        for other in result.get("also", [])
    )
    return blocks.join_blocks(
        heading, blocks.format_code_block(result["message"]), output, replay, *others
    ).rstrip()
