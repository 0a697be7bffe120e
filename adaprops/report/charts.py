"""Builds the charts of a check's result from its `evidence`."""

from dataclasses import replace

import numpy as np

from adaprops.report.axes import Axis
from adaprops.report.summary import Json
from adaprops.report.svg import COLOUR_COUNT, Annotation, Chart, Line, Surface

_MIN_VISIBLE_EXTENT = 0.1  # of the plane; trapped runs within it get a chart of their own
_ESCAPE_TOLERANCE = 0.1  # relative; a caption explains larger deviations from the theory
# On this range, even the rounding of bfloat16 (0.4%) is no higher than the line is wide.
_MIN_PASSING_RANGE = 0.5


def build_result_charts(result: Json) -> list[Chart]:
    """A pass does not magnify rounding. Any other verdict may rest on a tiny change, so it does."""
    min_range = _MIN_PASSING_RANGE if result["verdict"] == "pass" else 0.0
    subject = f"{result['optimizer']}, {result['check']}"
    return [
        replace(chart, subject=subject, y=replace(chart.y, min_relative_range=min_range))
        for chart in build_evidence_charts(result["evidence"])
    ]


def build_evidence_charts(evidence: Json) -> list[Chart]:
    charts = []
    if plane := evidence.get("trajectories"):
        charts += [build_trajectory_chart(plane), *build_zoomed_charts(plane)]
    builders = {
        "spectrum": build_spectrum_chart,
        "escape": build_escape_chart,
        "series": _build_series_chart,
    }
    return charts + [build(evidence[key]) for key, build in builders.items() if evidence.get(key)]


def build_trajectory_chart(plane: Json) -> Chart:
    lines = _build_run_lines(plane["paths"])
    if manifold := plane.get("manifold"):
        lines.insert(0, Line(*_split_coordinates(manifold), "theory", "stable manifold"))
    stable, unstable = plane["stable"], plane["unstable"]
    return Chart(
        "Runs near a saddle",
        Axis("stable direction", limits=(min(stable), max(stable))),
        Axis("unstable direction", limits=(min(unstable), max(unstable))),
        lines,
        "A plane through the saddle, in units of the problem's length scale. "
        "Runs come in along the stable direction, and should leave along the unstable one. "
        "The more shading, the lower f.",
        Surface(stable, unstable, plane["values"]),
    )


def build_zoomed_charts(plane: Json) -> list[Chart]:
    """Return a chart of the trapped runs alone, if they are too small to see on the plane."""
    trapped = [path for path in plane["paths"] if path["stuck"]]
    extents = [abs(value or 0) for path in trapped for point in path["points"] for value in point]
    if not extents or max(extents) > _MIN_VISIBLE_EXTENT * max(plane["stable"]):
        return []
    axes = Axis("stable direction"), Axis("unstable direction")
    return [Chart("The stuck runs, close up", *axes, _build_run_lines(trapped))]


def build_spectrum_chart(spectrum: Json) -> Chart:
    eigenvalues = np.array(spectrum["eigenvalues"], dtype=float, ndmin=2).T
    return Chart(
        "Eigenvalues of Γ",
        Axis("step", log=True),
        # A log axis would hide the zero or negative eigenvalue that caused the failure.
        Axis("eigenvalue of Γ", log=not (eigenvalues <= 0).any()),
        [
            Line(spectrum["steps"], values, "c0", name=f"eigenvalue {number}")
            for number, values in enumerate(eigenvalues, 1)
        ],
        "The step size along each direction. For an AdaGrad none rises, and all settle above zero.",
        annotation=_annotate_spectrum(spectrum),
    )


def _annotate_spectrum(spectrum: Json) -> Annotation | None:
    if "doublings" in spectrum:
        return Annotation(spectrum["doublings"], "the three doublings")
    if "zero" in spectrum:
        return Annotation([spectrum["zero"]], f"first seen at 0: step {spectrum['zero']:,}")
    step = spectrum["violation"]
    return None if step is None else Annotation([step], f"violation at step {step:,}")


def build_escape_chart(escape: Json) -> Chart:
    radius, growth = escape["radius"], escape["growth"]
    distances, steps = (np.array(escape[key], dtype=float) for key in ("distances", "steps"))
    lines = [Line(distances, steps, "dots c0", "measured")]
    caption = f"Steps to get {radius:.3g} length scales away from the saddle."
    if growth is not None and growth > 1:
        is_inside = (distances > 0) & (distances < radius)
        predicted = np.ceil((np.log(radius) - np.log(distances[is_inside])) / np.log(growth))
        lines.insert(0, Line(distances[is_inside], predicted, "theory", "theory"))
        caption += (
            f" The theory is ln({radius:.3g} / distance) / ln(1 + {growth - 1:.3g}), rounded up."
        )
        if (np.abs(steps[is_inside] - predicted) > 1 + _ESCAPE_TOLERANCE * predicted).any():
            caption += (
                " It assumes that Γ and the curvature keep their values at the saddle. In these "
                "runs one of the two changes, which fails no check."
            )
    else:
        caption += (
            " The theory gives no line: it needs a step of −Γ·gradient with a Γ that is constant "
            "near the saddle, and that was not observed."
        )
    axes = Axis("starting distance from the saddle", log=True), Axis("steps")
    return Chart("Time to escape", *axes, lines, caption)


def _build_series_chart(series: Json) -> Chart:
    return Chart(
        series["title"],
        Axis(series["x_label"], series["log_x"]),
        Axis(series["y_label"], series["log_y"]),
        [
            Line(line["x"], line["y"], _choose_style(index, len(line["x"])), line["label"])
            for index, line in enumerate(series["lines"])
        ],
        series.get("caption", ""),
    )


def _build_run_lines(paths: list[Json]) -> list[Line]:
    trajectories, starts, trapped_ends = [], [], []
    for number, path in enumerate(sorted(paths, key=lambda path: path["stuck"]), 1):
        x, y = _split_coordinates(path["points"])
        style, label = ("failed bold", "stuck run") if path["stuck"] else ("c0", "run")
        trajectories.append(Line(x, y, style, label, name=f"{label} {number}"))
        starts.append(Line(x[:1], y[:1], "dots start", "start"))
        if path["stuck"]:
            trapped_ends.append(Line(x[-1:], y[-1:], "dots failed", "stuck here"))
    return [*trajectories, Line([0], [0], "dots saddle", "saddle"), *starts, *trapped_ends]


def _choose_style(index: int, point_count: int) -> str:
    # Every second line is dashed, because two runs that agree overlap.
    pattern = "dots" if point_count == 1 else "dashed" if index % 2 else ""
    return f"c{index % COLOUR_COUNT} {pattern}".strip()


def _split_coordinates(points: list[list[float]]) -> tuple[list[float], list[float]]:
    return [point[0] for point in points], [point[1] for point in points]
