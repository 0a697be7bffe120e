"""A benchmark run as Markdown."""

from adaprops.report import blocks, glossary
from adaprops.report.bench import summary
from adaprops.report.bench.sections import Section, build_sections
from adaprops.report.blocks import format_code_span
from adaprops.report.summary import Json, sanitize_data

# The tables and lists of remarks share what the problems and the errors leave of GitHub's limit.
_MAX_TOTAL_BYTES = 5 * blocks.MAX_SECTION_BYTES


def render_bench_markdown(data: Json) -> str:
    data = sanitize_data(data)
    ok, _ = summary.get_status(data)
    icon = blocks.STATUS_ICONS["ok" if ok else "wrong"]
    sections = build_sections(data)
    max_bytes = _MAX_TOTAL_BYTES // (sum(len(section.tables) + 1 for section in sections) or 1)
    built_ins = glossary.describe_built_ins(result["optimizer"] for result in data["results"])
    return blocks.join_blocks(
        f"## {icon} adaprops bench: {summary.format_headline(data, format_code_span)}",
        "\n".join(
            f"- {winners.metric}: {winners.describe(format_code_span)}"
            for winners in summary.list_winners(data)
        ),
        " ".join(f"{format_code_span(name)} {text}" for name, text in built_ins.items()),
        blocks.format_section("Problems", [*map(blocks.format_code_block, data["regressions"])]),
        blocks.format_section(
            "Could not be measured", blocks.format_reasons(summary.get_errors(data))
        ),
        *(_format_section(section, max_bytes) for section in sections),
        blocks.format_footer(data),
    )


def _format_section(section: Section, max_bytes: int) -> str:
    tables = []
    for table in section.tables:
        rows = {name: [*map(str, cells)] for name, cells in table.rows.items()}
        tables.append(blocks.format_table(table.title, table.columns, rows, "--:", max_bytes))
    remarks = [
        f"- {format_code_span(remark.names)}: {format_code_span(remark.text)}"
        for remark in section.remarks
    ]
    remarks, truncation_note = blocks.truncate_blocks(remarks, max_bytes)
    return blocks.join_blocks(
        *tables, "\n".join(remarks), truncation_note, *section.method
    ).rstrip()
