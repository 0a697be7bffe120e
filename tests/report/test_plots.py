"""Plots are read back from their SVG, against their own tick labels."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from adaprops.report import charts
from adaprops.report.axes import Axis, Scale
from adaprops.report.figures import render_svg_file
from adaprops.report.svg import render_svg
from tests.report.samples import build_evidence, build_result, build_series

pytestmark = pytest.mark.filterwarnings("error")
numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False)


def parse_tick(label):
    label = label.replace(",", "").replace("−", "-")
    label = re.sub("(×?)10(?=[⁻⁰¹²³⁴-⁹])", lambda found: "e" if found[1] else "1e", label)
    return float(label.translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")))


def read_subpaths(chart, style):
    """The pixels of each unbroken stroke in that style."""
    found = []
    for path in ElementTree.fromstring(render_svg(chart)).iterfind(
        f"{{*}}svg/{{*}}path[@class='{style}']"
    ):
        for stroke in path.get("d").split("M")[1:]:
            moves = re.findall(r"-?\d+", stroke.removesuffix("h0"))
            found.append(np.array(moves, dtype=int).reshape(-1, 2).cumsum(axis=0))
    return found


def build_spectrum(eigenvalues, violation=None):
    steps = [10**n for n in range(len(eigenvalues))]
    return charts.build_spectrum_chart(
        {"steps": steps, "eigenvalues": eigenvalues, "violation": violation}
    )


@given(st.floats(-1e30, 1e30), st.floats(1e-9, 1e9), st.booleans())
@example(1.0, 1e-9, True)
@example(0.0, 1.0, True)
def test_a_tick_is_at_the_position_of_its_label(low, stretch, log):
    low = abs(low) + 1e-30 if log else low
    values = [low, low + stretch * abs(low)]
    scale = Scale(Axis("", log), values)
    positions, labels = zip(*scale.list_ticks(), strict=True)
    assert 2 <= len(labels) == len(set(labels)) <= 7
    assert scale.normalize([parse_tick(text) for text in labels]) == pytest.approx(
        positions, abs=1e-3
    )
    assert all(0 < at < 1 for at in scale.normalize(values))


def test_the_annotation_is_at_the_violation_and_a_rise_goes_up():
    chart = build_spectrum([[4.0], [1.0], [2.0], [2.0]], violation=100)
    (line,) = read_subpaths(chart, "c0")
    root = ElementTree.fromstring(render_svg(chart))
    mark = next(text for text in root.iterfind(".//{*}text") if "violation" in text.text)
    assert int(mark.get("x")) == int(root.find("{*}svg").get("x")) + line[2, 0]
    assert line[2, 1] == pytest.approx((line[0, 1] + line[1, 1]) / 2, abs=1)
    assert line[0, 1] < line[1, 1]


def test_zero_and_negative_eigenvalues_are_drawn():
    (line,) = read_subpaths(build_spectrum([[1.0], [0.0], [-1.0]]), "c0")
    assert line[1, 1] == pytest.approx((line[0, 1] + line[2, 1]) / 2, abs=1)


def test_a_missing_value_leaves_a_gap():
    pieces = read_subpaths(build_spectrum([[5.0], [4.0], [None], [2.0], [1.0]]), "c0")
    assert [len(piece) for piece in pieces] == [2, 2]


def test_escapes_that_follow_the_theory_lie_on_its_line():
    data = {"distances": [2**-20, 2**-10, 2**-4], "steps": [19, 9, 3], "radius": 0.5, "growth": 2}
    chart = charts.build_escape_chart(data)
    (theory,) = read_subpaths(chart, "theory")
    np.testing.assert_allclose(np.vstack(read_subpaths(chart, "dots c0")), theory, atol=1)
    for growth in (None, 1.0):
        assert read_subpaths(charts.build_escape_chart(data | {"growth": growth}), "theory") == []


def test_the_lowest_contour_surrounds_the_minimum():
    x, y = np.linspace(-1, 1, 21), np.linspace(-2, 2, 31)
    values = (x - 0.5) ** 2 + (y[:, None] + 1) ** 2
    paths = [{"points": [[0.5, -1]], "stuck": False}]
    chart = charts.build_trajectory_chart(
        {"stable": list(x), "unstable": list(y), "values": values.tolist(), "paths": paths}
    )
    ring, ((start,),) = read_subpaths(chart, "contour")[0], read_subpaths(chart, "dots start")
    np.testing.assert_allclose((ring.min(axis=0) + ring.max(axis=0)) / 2, start, atol=3)


@given(st.lists(st.tuples(numbers, numbers), max_size=6), st.booleans())
@example([(1.7e308, 5e-324), (-1.7e308, 1.7e308)], True)
@example([(1.7e308, 5e-324), (-1.7e308, 0.0)], False)
@example([(None, None)], True)
def test_any_numbers_make_a_well_formed_plot(pairs, log):
    x, y = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    data = build_evidence()
    data["trajectories"]["paths"] = [{"points": pairs, "stuck": True}]
    data["trajectories"]["values"][3][: len(y)] = y
    data["spectrum"] |= {"steps": list(range(1, len(pairs) + 1)), "eigenvalues": pairs}
    data["escape"] |= {"distances": x, "steps": y}
    data["series"] |= {"log_x": log, "log_y": log, "lines": [{"label": "a", "x": x, "y": y}]}
    for chart in charts.build_evidence_charts(data):
        paths = ElementTree.fromstring(render_svg(chart)).iterfind(".//{*}path")
        assert all(re.fullmatch(r"([Mlhv -]+\d{1,6})*", path.get("d")) for path in paths)


def test_a_run_that_is_too_small_to_see_gets_a_zoomed_chart():
    plane = build_evidence()["trajectories"]
    assert charts.build_zoomed_charts(plane) == []
    plane["paths"] = [{"points": [[1e-5, 2e-6], [0, 3e-6]], "stuck": True}]
    _, close_up = charts.build_evidence_charts({"trajectories": plane})
    (line,) = read_subpaths(close_up, "failed bold")
    assert line[0, 0] - line[1, 0] > 500
    np.testing.assert_array_equal(read_subpaths(close_up, "dots failed"), [line[-1:]])


@pytest.mark.parametrize("level", [1e-6, 1.0, -3.0])
@pytest.mark.parametrize("noise", [3e-7, 1e-3])
def test_rounding_is_flat_in_a_pass_and_magnified_in_a_failure(level, noise):
    values = (level * (1 + noise * np.array([0, 1, 0, 1]))).tolist()
    steps = [1, 2, 3, 4]
    data = {
        "spectrum": {"steps": steps, "eigenvalues": [[y] for y in values], "violation": None},
        "series": build_series("ratio")
        | {"log_y": False, "lines": [{"label": "a", "x": steps, "y": values}]},
    }

    def measure_heights(verdict):
        built = charts.build_result_charts(build_result(verdict=verdict, evidence=data).to_json())
        return [np.ptp(read_subpaths(chart, "c0")[0][:, 1]) for chart in built]

    assert max(measure_heights("pass")) <= 2
    assert min(measure_heights("fail")) > 300


def test_a_long_title_of_an_exported_chart_is_wrapped():
    name = "torch.optim:SGD(lr=0.001, momentum=0.9, nesterov=True, weight_decay=0.0001)"
    chart = charts.build_result_charts(build_result(name, evidence=build_evidence()).to_json())[0]
    root = ElementTree.fromstring(render_svg_file(chart))
    rows = [text for text in root.iterfind("{*}g/{*}text") if text.get("x") == "24"]
    assert " ".join(row.text for row in rows) == f"{name}, loewner_monotone: Runs near a saddle"
    assert len(rows) > 1 and int(rows[0].get("y")) > int(root.get("viewBox").split()[1]) + 23
