import re
import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest

from adaprops.base.errors import UsageError
from adaprops.report import render_bench_html, render_html
from tests.report.samples import (
    MARKUP_STRINGS,
    build_bench_report,
    build_evidence,
    build_markup_bench_report,
    build_markup_report,
    build_report,
    build_result,
)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, [name for name, _ in attrs]))
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


@pytest.mark.parametrize("text", MARKUP_STRINGS)
@pytest.mark.parametrize(
    ("render", "data"),
    [(render_html, build_markup_report), (render_bench_html, build_markup_bench_report)],
)
def test_users_text_never_changes_the_structure(render, data, text):
    page = Page(render(data(text)))
    plain = re.sub(r"\S", "x", text)  # as long, so that a chart's title wraps alike
    assert page.tags == Page(render(data(plain))).tags
    assert page.texts.count(text) >= 7


def test_each_cell_has_a_panel_of_its_own():
    pairs = [("a/b", "c"), ("a", "b/c"), ("a%2Fb", "c"), ("a b", "c"), ("\udc80", "c")]
    page = Page(render_html(build_report([build_result(*pair) for pair in pairs])))
    panels = [name for name in page.values("id") if "/" in name]
    assert len(set(panels)) == len(pairs)
    assert {unquote(link[1:]) for link in page.values("href")} >= set(panels)


def test_empty_runs_say_so():
    assert "Nothing was checked" in render_html(
        build_report([], unbuilt={"mine": "it needs a model"})
    )
    assert "Nothing was measured" in render_bench_html(build_bench_report([]))


def test_a_huge_counterexample_is_cut_short():
    page = render_html(
        build_report([build_result(verdict="fail", counterexample={"x": [0.123456789] * 100_000})])
    )
    assert "cut short" in page
    assert len(page) < 60_000


def test_four_plots_and_their_numbers_cost_a_few_kilobytes_each():
    bare, drawn = (
        render_html(build_report([build_result(evidence=e)])) for e in ({}, build_evidence(dim=12))
    )
    assert drawn.count("<figure ") == 4
    assert len(drawn) - len(bare) < 24_000


@pytest.mark.parametrize("missing", ["jinja2", "contourpy"])
def test_html_without_the_extra_names_it(monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(UsageError, match=f"{missing}.*`report` extra"):
        render_html(build_report([build_result()]))


def test_markdown_loads_no_library():
    script = """
import sys
from adaprops.report import markdown
from adaprops.report.provenance import collect_provenance
provenance = collect_provenance("check torch")
markdown({"results": [], "problems": [], "unbuilt": {}, "provenance": provenance})
assert not {"jinja2", "contourpy", "numpy", "hypothesis", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
