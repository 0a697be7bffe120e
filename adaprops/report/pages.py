"""The HTML pages. Each is one file that loads nothing, and is readable without JavaScript."""

import json
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from adaprops.base.formatting import format_count
from adaprops.base.news import MEANINGS, classify_result
from adaprops.report import glossary, summary
from adaprops.report.bench import summary as bench_summary
from adaprops.report.bench.charts import BenchCharts
from adaprops.report.bench.sections import build_sections
from adaprops.report.cause_list import group_unexpected_entries, list_expected_entries
from adaprops.report.charts import build_result_charts
from adaprops.report.figures import serialize_series
from adaprops.report.summary import Json
from adaprops.report.svg import render_legend_icon, render_svg

_MAX_CASE_LENGTH = 20_000  # characters; a rotation in 64 dimensions alone takes four times that
_STATUS_ICONS = {"ok": "✓", "known": "✓", "mild": "◆", "wrong": "✗"}


def render_verdict_page(data: Json) -> str:
    data = summary.sanitize_data(data)
    grid = summary.build_grid(data)
    return _render(
        "verdicts.html",
        data,
        status=grid.status,
        headline=grid.headline,
        unexpected=group_unexpected_entries(data["results"]),
        expected=list_expected_entries(data["results"]),
        grid=grid,
    )


def render_bench_page(data: Json) -> str:
    data = summary.sanitize_data(data)
    ok, _ = bench_summary.get_status(data)
    return _render(
        "bench.html",
        data,
        status="ok" if ok else "wrong",
        headline=bench_summary.format_headline(data),
        all_winners=bench_summary.list_winners(data),
        sections=build_sections(data),
        charts=BenchCharts(data),
        errors=bench_summary.get_errors(data),
    )


def _render(template: str, data: Json, **values: object) -> str:
    footer = summary.build_footer(data)
    return _ENVIRONMENT.get_template(template).render(values, data=data, footer=footer)


def _format_panel_id(optimizer: str, check: str) -> str:
    """Depends only on the names, so that a link to a result works in the next report too.

    A browser decodes a fragment that matches no id, so a link may be percent-encoded or not.
    """
    return f"{optimizer}/{check.replace('%', '%25').replace('/', '%2F')}"


def _format_panel_link(optimizer: str, check: str) -> str:
    return "#" + quote(_format_panel_id(optimizer, check), safe=":/()=,")


def _format_case(counterexample: Json) -> str:
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in counterexample.items())
    text = "{\n" + ",\n".join(lines) + "\n}"
    if len(text) > _MAX_CASE_LENGTH:
        return f"{text[:_MAX_CASE_LENGTH]}\n[cut short: the JSON report holds all of it]"
    return text


_ENVIRONMENT = Environment(
    loader=PackageLoader("adaprops.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals.update(
    glossary=glossary,
    meanings=MEANINGS,
    status_icons=_STATUS_ICONS,
    format_panel_id=_format_panel_id,
    format_panel_link=_format_panel_link,
)
_ENVIRONMENT.filters.update(
    build_result_charts=build_result_charts,
    classify_result=classify_result,
    format_case=_format_case,
    format_count=format_count,
    render_legend_icon=lambda style: Markup(render_legend_icon(style)),
    render_svg=lambda chart: Markup(render_svg(chart)),
    serialize_series=serialize_series,
    describe_expectation=summary.describe_expectation,
    describe_unexecuted_lines=summary.describe_unexecuted_lines,
    list_cell_labels=summary.list_cell_labels,
    get_status_class=summary.get_status_class,
    get_severity_rank=summary.get_severity_rank,
)
