"""Exports charts as SVG and CSV files, for `--figures DIRECTORY`. See also templates/export.js."""

import csv
import io
import re
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from adaprops.base.files import write_text
from adaprops.report.bench.charts import BenchCharts
from adaprops.report.bench.sections import build_sections
from adaprops.report.charts import build_result_charts
from adaprops.report.summary import Json, sanitize_data
from adaprops.report.svg import Chart, render_svg

_MAX_STEM_BYTES = 200  # file systems allow 255 in a name
_EXPORT_SCALE = 5 / 8  # pixels for each SVG unit, which gives text of the usual size


def write_figures(directory: Path, data: Json) -> None:
    """Write the plots of a `check` or `bench` report. Names depend only on the plots' titles."""
    data, stems = sanitize_data(data), set[str]()
    is_benchmark = "regressions" in data
    for chart in _list_bench_charts(data) if is_benchmark else _list_check_charts(data):
        stem = _choose_stem(chart.full_title, stems)
        stems.add(stem)
        write_text(directory / f"{stem}.svg", render_svg_file(chart))
        write_text(directory / f"{stem}.csv", _format_csv(chart))


def render_svg_file(chart: Chart) -> str:
    """Return a standalone SVG document, with the title, the legend, the styles and a background."""
    svg = render_svg(chart).replace(' display="none"', "", 1)
    [view_box] = re.findall(r'<g class="export start" data-box="([^"]*)"', svg)
    _, top, width, height = map(int, view_box.split())
    size = f'width="{int(width * _EXPORT_SCALE)}" height="{int(height * _EXPORT_SCALE)}"'
    svg = re.sub(r'viewBox="[^"]*"', f'viewBox="{view_box}" {size}', svg, count=1)
    styles = (files("adaprops.report") / "templates" / "plot.css").read_text(encoding="utf-8")
    background = f'<rect y="{top}" width="100%" height="100%" fill="#fff"/>'
    title = f"<title>{escape(chart.full_title)}</title>"
    return svg.replace(">", f">{title}<style>{styles}</style>{background}", 1) + "\n"


def serialize_series(chart: Chart) -> list[list[str]]:
    """Return the CSV header, then each line's name and comma-separated columns.

    An x column that equals the previous line's is "", which keeps a page small.
    """
    band_headings = ["low", "high"] if any(line.band for line in chart.lines) else []
    rows = [["series", chart.x.label, chart.y.label, *band_headings]]
    previous_x = None
    for line in chart.lines:
        if name := line.name or line.label:
            x, *columns = map(_format_column, (line.x, line.y, *(line.band or ())))
            rows.append([name, "" if x == previous_x else x, *columns])
            previous_x = x
    return rows


def _list_check_charts(data: Json) -> Iterator[Chart]:
    for result in data["results"]:
        yield from build_result_charts(result)


def _list_bench_charts(data: Json) -> Iterator[Chart]:
    charts = BenchCharts(data)
    for section in build_sections(data):
        yield from charts.build_charts(section.key)


def _choose_stem(title: str, used: set[str]) -> str:
    slug = "-".join(re.findall(r"\w+", title.replace("Γ", "gamma").lower()))
    slug = slug.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    candidates = (slug if number == 1 else f"{slug}-{number}" for number in count(1))
    return next(stem for stem in candidates if stem not in used)


def _format_csv(chart: Chart) -> str:
    """Return one row for each point."""
    headings, *lines = serialize_series(chart)
    output, x = io.StringIO(), ""
    writer = csv.DictWriter(output, range(len(headings)), lineterminator="\n")
    writer.writerow(dict(enumerate(map(_escape_formula, headings))))
    for name, own_x, *columns in lines:
        x = own_x or x
        for point in zip(*(column.split(",") for column in (x, *columns)), strict=False):
            writer.writerow(dict(enumerate((_escape_formula(name), *point))))
    return output.getvalue()


def _format_column(column: ArrayLike) -> str:
    values = np.array(column, dtype=float).tolist()
    return ",".join(f"{value:.8g}" if np.isfinite(value) else "" for value in values)


def _escape_formula(text: str) -> str:
    """A spreadsheet evaluates a cell that starts with one of these characters."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text
