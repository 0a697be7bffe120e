"""The blocks of a Markdown report. Users' text goes only in code spans and code blocks."""

import re
from collections.abc import Sequence

from adaprops.report.summary import Json, build_footer

# GitHub drops a summary over 1 MiB. A report has at most seven sections that can grow.
MAX_SECTION_BYTES = 140_000
MAX_COMMAND_LENGTH = 8000  # a change of steps takes about 5,000 to replay, and cmd.exe allows 8,191
_MAX_CODE_BLOCK_LENGTH = 4000
_MAX_CODE_SPAN_LENGTH = 1000
MAX_EXPANDED_BLOCKS = 10  # the remaining blocks of a section are collapsed
STATUS_ICONS = {"ok": "✅", "mild": "🔷", "wrong": "❌"}


def join_blocks(*blocks: str) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def format_reasons(reasons: dict[str, str]) -> list[str]:
    """Return a block for each optimizer name in `reasons`."""
    return [
        f"{format_code_span(name)}\n\n{format_code_block(reason)}"
        for name, reason in reasons.items()
    ]


def format_section(
    title: str,
    blocks: Sequence[str],
    max_expanded: int = MAX_EXPANDED_BLOCKS,
    introduction: str = "",
    max_bytes: int = MAX_SECTION_BYTES,
) -> str:
    if not blocks:
        return ""
    included, truncation_note = truncate_blocks(blocks, max_bytes)
    body, collapsed = included[:max_expanded], included[max_expanded:]
    if collapsed:
        label = f"Show {len(collapsed):,}{' more' if body else ''}"
        body += [f"<details><summary>{label}</summary>", *collapsed, "</details>"]
    return join_blocks(f"### {title}", introduction, *body, truncation_note).rstrip()


def format_table(
    title: str,
    columns: list[str],
    rows: dict[str, list[str]],
    alignment: str,
    max_bytes: int = MAX_SECTION_BYTES,
) -> str:
    """`rows` maps an optimizer's name to its cells. `alignment` is ":--" or "--:"."""
    if not rows:
        return ""
    lines = [["optimizer", *columns], [":--", *[alignment] * len(columns)]]
    lines += [[format_cell_span(name), *cells] for name, cells in rows.items()]
    formatted = [f"| {' | '.join(line)} |" for line in lines]
    included, truncation_note = truncate_blocks(formatted, max_bytes)
    return join_blocks(f"### {title}", "\n".join(included), truncation_note).rstrip()


def truncate_blocks(blocks: Sequence[str], max_bytes: int) -> tuple[list[str], str]:
    """Return the leading blocks that fit in `max_bytes`, and a note if any are omitted."""
    byte_count = 0
    for index, block in enumerate(blocks):
        byte_count += len(f"{block}\n\n".encode(errors="backslashreplace"))
        if byte_count > max_bytes:
            note = f"{len(blocks) - index:,} more did not fit here: see the HTML or JSON report."
            return list(blocks[:index]), note
    return list(blocks), ""


def format_footer(data: Json) -> str:
    lines = (f"- {name}: {format_code_span(text)}" for name, text in build_footer(data).items())
    return "### This run\n\n" + "\n".join(lines)


def format_code_span(text: str) -> str:
    text = _truncate_text(" ".join(text.splitlines()), _MAX_CODE_SPAN_LENGTH) or " "
    delimiter = _choose_delimiter(text, min_length=1)
    padding = " " if text[0] in "` " or text[-1] in "` " else ""
    return f"{delimiter}{padding}{text}{padding}{delimiter}"


def format_cell_span(text: str) -> str:
    # A table row is split into cells before its code spans are parsed.
    return format_code_span(text).replace("|", r"\|")


def format_code_block(text: str, max_length: int = _MAX_CODE_BLOCK_LENGTH) -> str:
    text = _truncate_text(text, max_length)
    delimiter = _choose_delimiter(text, min_length=3)
    return f"{delimiter}text\n{text}\n{delimiter}"


def _choose_delimiter(text: str, min_length: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]} [cut short]"
