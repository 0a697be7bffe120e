"""Renders a chart as compact SVG with integer coordinates. templates/plot.css styles it.

A report on a library holds about a thousand charts, so each may cost only about a millisecond
and a few kilobytes.
"""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, cast

import numpy as np
from contourpy import contour_generator
from numpy.typing import ArrayLike

from adaprops.report.axes import Axis, Floats, Scale

if TYPE_CHECKING:
    from contourpy._contourpy import FillReturn_OuterOffset

COLOUR_COUNT = 16  # the classes c0 to c15 in plot.css

_WIDTH, _HEIGHT = 880, 560  # about twice the size on screen
_TOP_MARGIN, _RIGHT_MARGIN, _BOTTOM_MARGIN = 40, 28, 88
_CHARACTER_WIDTH = 14
_LINE_HEIGHT = 34  # of the title and the legend
_TEXT_INDENT = 24
_SWATCH_WIDTH = 48
_MAX_ROW_LENGTH = 56  # characters of a title or a label that fit in the width
_MAX_OVERSHOOT = 100  # in widths of the plot area; bounds the digits of a clipped point
# With quantiles as levels, steep regions do not take all the contours.
_CONTOUR_QUANTILES = np.linspace(0.05, 0.95, 10)


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike  # a missing value leaves a gap
    style: str  # CSS classes; with "dots", the points are not joined
    label: str = ""  # for the legend
    band: tuple[ArrayLike, ArrayLike] | None = None  # a lower and an upper bound for each y
    name: str = ""  # for the CSV export, where `label` is not unique
    optimizer: str = ""  # by which a page filters and highlights the line


@dataclass(frozen=True)
class Surface:
    x: ArrayLike
    y: ArrayLike
    values: ArrayLike  # a row for each y


@dataclass(frozen=True)
class Annotation:
    x: Sequence[float]  # the positions of vertical lines
    text: str


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    caption: str = ""
    surface: Surface | None = None
    annotation: Annotation | None = None
    subject: str = ""  # the optimizer and the check, which a page shows elsewhere

    @property
    def full_title(self) -> str:
        return f"{self.subject}: {self.title}" if self.subject else self.title

    @property
    def legend(self) -> list[Line]:
        """One line for each label."""
        return list({line.label: line for line in self.lines if line.label}.values())


def render_svg(chart: Chart) -> str:
    area = _PlotArea(chart)
    paths = [*_render_contours(area, chart.surface)] if chart.surface else [area.render_gridlines()]
    paths += [_render_band(area, line) for line in chart.lines if line.band]
    paths += [_render_line(area, line) for line in chart.lines]
    annotation = area.render_annotation(chart.annotation) if chart.annotation else ""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'role="img" aria-label="{escape(chart.full_title)}">'
        f'<svg x="{area.left}" y="{_TOP_MARGIN}" width="{area.width}" height="{area.height}" '
        'role="none">'  # clips the lines to the plot area
        f"{''.join(dict.fromkeys(paths))}</svg>"  # equal eigenvalues share one path
        f"{area.render_axes()}{annotation}{_render_export_labels(chart)}</svg>"
    )


def _render_export_labels(chart: Chart) -> str:
    """Return the title and the legend, hidden until the chart is exported. A page has its own."""
    title_rows = textwrap.wrap(chart.full_title, _MAX_ROW_LENGTH)
    top = -16 - _LINE_HEIGHT * len(title_rows)
    elements = [
        _render_text(_TEXT_INDENT, top + 4 + _LINE_HEIGHT * number, row)
        for number, row in enumerate(title_rows, 1)
    ]
    x, y = _TEXT_INDENT, _HEIGHT + 28
    for line in chart.legend:
        width = _SWATCH_WIDTH + 40 + _CHARACTER_WIDTH * len(line.label)
        if x > _TEXT_INDENT and x + width > _WIDTH:
            x, y = _TEXT_INDENT, y + _LINE_HEIGHT
        elements.append(_render_swatch(line.style, x, y - 8))
        for index, row in enumerate(textwrap.wrap(line.label, _MAX_ROW_LENGTH)):
            y += _LINE_HEIGHT if index else 0
            elements.append(_render_text(x + _SWATCH_WIDTH + 10, y, row))
        x += width
    view_box = f"0 {top} {_WIDTH} {y + 20 - top}"
    return f'<g class="export start" display="none" data-box="{view_box}">{"".join(elements)}</g>'


def render_legend_icon(style: str) -> str:
    swatch = _render_swatch(style, 0, 12)
    return f'<svg class="plot" viewBox="0 0 {_SWATCH_WIDTH} 24" aria-hidden="true">{swatch}</svg>'


def _render_swatch(style: str, x: int, y: int) -> str:
    """Return a sample of a line style, with its left end at (`x`, `y`)."""
    if "dots" in style.split():
        return _render_path(style, f"M{x + _SWATCH_WIDTH // 2} {y}h0")
    return _render_path(style, f"M{x} {y}h{_SWATCH_WIDTH}")


class _PlotArea:
    """The rectangle that holds the data, with its axes."""

    def __init__(self, chart: Chart) -> None:
        annotated_x = chart.annotation.x if chart.annotation else []
        bounds = [bound for line in chart.lines for bound in line.band or ()]
        self.x = Scale(chart.x, _concatenate([annotated_x, *(line.x for line in chart.lines)]))
        self.y = Scale(chart.y, _concatenate([[], *(line.y for line in chart.lines), *bounds]))
        x_ticks, y_ticks = self.x.list_ticks(), self.y.list_ticks()
        self.left = 56 + _CHARACTER_WIDTH * max([3, *(len(label) for _, label in y_ticks)])
        self.width = _WIDTH - self.left - _RIGHT_MARGIN
        self.height = _HEIGHT - _TOP_MARGIN - _BOTTOM_MARGIN
        self._x_ticks = [(round(x * self.width), label) for x, label in x_ticks]
        self._y_ticks = [(round((1 - y) * self.height), label) for y, label in y_ticks]

    def to_pixels(self, x: ArrayLike, y: ArrayLike) -> Floats:
        positions = np.column_stack([self.x.normalize(x), 1 - self.y.normalize(y)])
        clipped = np.clip(positions, -_MAX_OVERSHOOT, _MAX_OVERSHOOT)
        pixels: Floats = np.rint(clipped * (self.width, self.height))
        return pixels

    def render_gridlines(self) -> str:
        vertical = "".join(f"M{x} 0v{self.height}" for x, _ in self._x_ticks)
        horizontal = "".join(f"M0 {y}h{self.width}" for y, _ in self._y_ticks)
        return _render_path("gridlines", vertical + horizontal)

    def render_axes(self) -> str:
        left, top, bottom = self.left, _TOP_MARGIN, _TOP_MARGIN + self.height
        x_ticks = [_render_text(left + x, bottom + 32, label) for x, label in self._x_ticks]
        y_ticks = [_render_text(left - 10, top + y + 8, label) for y, label in self._y_ticks]
        x_label = _render_text(left + self.width // 2, _HEIGHT - 14, self.x.axis.label)
        y_label = _render_text(-top - self.height // 2, 26, self.y.axis.label)
        return (
            _render_path("axes", f"M{left} {top}v{self.height}h{self.width}")
            + f'{"".join(x_ticks)}<g class="end">{"".join(y_ticks)}</g>'
            + f'{x_label}<g transform="rotate(-90)">{y_label}</g>'
        )

    def render_annotation(self, annotation: Annotation) -> str:
        positions = self.x.normalize(annotation.x)
        if np.isnan(positions).any():
            return ""
        columns = [self.left + round(position * self.width) for position in positions]
        if positions.mean() < 0.25:
            anchor, text_x = "start", columns[0]
        elif positions.mean() > 0.75:
            anchor, text_x = "end", columns[-1]
        else:
            anchor, text_x = "middle", sum(columns) // len(columns)
        path_data = "".join(f"M{x} {_TOP_MARGIN - 6}v{self.height + 6}" for x in columns)
        text = _render_text(text_x, _TOP_MARGIN - 14, annotation.text)
        return f'<g class="annotation {anchor}"><path d="{path_data}"/>{text}</g>'


def _render_line(area: _PlotArea, line: Line) -> str:
    points = area.to_pixels(line.x, line.y)
    if "dots" not in line.style.split():
        return _render_path(line.style, _format_path_data(points), line.optimizer)
    visible = points[~np.isnan(points).any(axis=1)].astype(int).tolist()
    return _render_path(line.style, "".join(dict.fromkeys(f"M{x} {y}h0" for x, y in visible)))


def _render_band(area: _PlotArea, line: Line) -> str:
    assert line.band is not None
    lower, upper = (area.to_pixels(line.x, bound) for bound in line.band)
    is_visible = ~np.isnan(lower + upper).any(axis=1)
    outline = np.vstack([lower[is_visible], upper[is_visible][::-1]])
    colour = line.style.split()[0]
    return _render_path(f"band {colour}", _format_path_data(outline), line.optimizer)


def _render_contours(area: _PlotArea, surface: Surface) -> Iterator[str]:
    """Yield each sublevel set as a translucent path, so that lower values are darker."""
    values = np.ma.masked_invalid(np.array(surface.values, dtype=float))
    if min(values.shape) < 2 or not values.count():
        return
    contours = contour_generator(surface.x, surface.y, values, fill_type="OuterOffset")
    for level in np.quantile(values.compressed(), _CONTOUR_QUANTILES):
        regions, offsets = cast("FillReturn_OuterOffset", contours.filled(-np.inf, level))
        rings = [
            ring
            for region, starts in zip(regions, offsets, strict=True)
            for ring in np.split(area.to_pixels(*np.transpose(region)), starts[1:-1])
        ]
        yield _render_path("contour", "".join(_format_path_data(ring) for ring in rings))


def _format_path_data(points: Floats) -> str:
    """Return relative line commands through `points`, with a gap at each NaN."""
    gaps = np.flatnonzero(np.isnan(points).any(axis=1))
    subpaths = []
    for before, after in zip([-1, *gaps], [*gaps, len(points)], strict=True):
        if len(segment := points[before + 1 : after].astype(int)):
            offsets = np.diff(segment, axis=0)
            numbers = offsets[offsets.any(axis=1)].ravel().tolist() or [0, 0]
            subpaths.append(f"M{segment[0, 0]} {segment[0, 1]}l{' '.join(map(str, numbers))}")
    return "".join(subpaths).replace(" -", "-")


def _concatenate(arrays: Sequence[ArrayLike]) -> Floats:
    return np.concatenate([np.array(array, dtype=float) for array in arrays])


def _render_path(style: str, path_data: str, optimizer: str = "") -> str:
    attribute = f' data-optimizer="{escape(optimizer)}"' if optimizer else ""
    return f'<path class="{style}"{attribute} d="{path_data}"/>'


def _render_text(x: int, y: int, text: str) -> str:
    return f'<text x="{x}" y="{y}">{escape(text)}</text>'
