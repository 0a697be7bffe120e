"""Links, filters, focus and width, in Chromium and in Firefox."""

import json
import time

import pytest

from adaprops.report import render_bench_html, render_html
from tests.report.samples import (
    build_bench_report,
    build_full_result,
    build_library_report,
    build_mixed_report,
    build_report,
    build_result,
)

OPEN_PANEL_ID = "document.querySelector('.panel:target')?.id"
ROW_NAMES = (
    "[...document.querySelectorAll('tbody tr:not([hidden]) th')].map((th) => th.textContent)"
)
# Whether both ends of what has the focus are on top, in the window.
IS_FOCUS_VISIBLE = """(() => {
  const focus = document.activeElement, box = focus.getBoundingClientRect();
  const y = Math.max(box.top, 0) + 5, ends = [box.left + 5, box.right - 5];
  return ends.every((x) => focus.contains(document.elementFromPoint(x, y)));
})()"""


@pytest.fixture
def load_page(any_page, tmp_path):
    def load(text, fragment="", width=1280):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        file.write_text(text, encoding="utf-8")
        any_page.set_viewport_size({"width": width, "height": 600})
        any_page.goto(file.as_uri() + fragment)
        return any_page

    return load


def wait_until_equal(page, expression, value):
    """A browser acts on an address or a key a moment after it was given."""
    for _ in range(300):
        if (found := page.evaluate(expression)) == value:
            break
        time.sleep(0.05)
    assert found == value, page.evaluate("document.activeElement.outerHTML.slice(0, 200)")


def set_filters(page, **menus):
    for name, value in menus.items():
        menu = f"document.querySelector('.filters').elements.{name}"
        page.evaluate(f"{menu}.value = {json.dumps(value)}")
        page.evaluate(f"{menu}.dispatchEvent(new Event('input', {{bubbles: true}}))")


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("optax:adam(0.01)", "optax:adam(0.01)"),
        ("optax:adam(0.01)", "optax:adam%280.01%29"),
        ("src/my.py:Γ(lr=1, kind='a')", "src/my.py:Γ(lr=1, kind='a')"),
        ("src/my.py:Mine", "src%2Fmy.py:Mine"),
    ],
)
def test_a_url_fragment_opens_its_result_as_typed_or_as_encoded(load_page, name, written):
    page = load_page(
        render_html(build_report([build_result(name)])), f"#{written}/loewner_monotone"
    )
    wait_until_equal(page, OPEN_PANEL_ID, f"{name}/loewner_monotone")
    page.keyboard.press("Escape")
    wait_until_equal(page, OPEN_PANEL_ID, None)
    page.evaluate("document.querySelector('.grid a').click()")
    wait_until_equal(page, OPEN_PANEL_ID, f"{name}/loewner_monotone")


@pytest.mark.slow
def test_a_few_rows_filter_by_verdict_and_kind_and_after_back(load_page):
    page = load_page(render_html(build_mixed_report()))
    assert page.evaluate("document.querySelector('.filters').checkVisibility()")
    set_filters(page, verdict="fail")
    assert page.evaluate(ROW_NAMES) == ["leaky", "adam"]
    set_filters(page, ok="known")
    assert page.evaluate(ROW_NAMES) == ["adam"]
    set_filters(page, verdict="", ok="", news="change")
    assert page.evaluate(ROW_NAMES) == ["mended"]

    load_page("<title>Elsewhere</title>").evaluate("void setTimeout(() => history.back())")
    time.sleep(0.5)
    wait_until_equal(page, "document.readyState + document.forms.length", "complete1")
    wait_until_equal(page, "document.querySelector('.filters').elements.news.value", "change")
    assert page.evaluate(ROW_NAMES) == ["mended"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1280, 1920])
def test_14_checks_fit_or_say_that_they_scroll(load_page, width):
    page = load_page(render_html(build_library_report(6)), width=width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    cue = (
        "(p => p.hidden ? 'fits' : p.textContent.slice(-9))(document.querySelector('.scroll-hint'))"
    )
    wait_until_equal(page, cue, "fits" if width > 1000 else "columns →")


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 900])
def test_the_focus_is_always_visible(load_page, width):
    page = load_page(render_html(build_library_report(2)), width=width)
    page.evaluate("document.querySelector('.scroll').focus()")
    for key in ["Tab"] * 29 + ["Shift+Tab"] * 16:
        page.keyboard.press(key)
        wait_until_equal(page, IS_FOCUS_VISIBLE, True)

    page = load_page(render_html(build_mixed_report()), width=width)
    link = "document.querySelector('.grid [href=\"#leaky/loewner_monotone\"]')"
    page.evaluate(f"{link}.focus()")
    page.keyboard.press("Enter")
    wait_until_equal(page, "document.activeElement.id", "leaky/loewner_monotone")
    for key in ["Tab"] * 14 + ["Shift+Tab"] * 14:
        page.keyboard.press(key)
        wait_until_equal(
            page, f"document.activeElement.matches('.panel *') && {IS_FOCUS_VISIBLE}", True
        )
    page.evaluate("void dispatchEvent(new Event('hashchange'))")  # which may come this late
    wait_until_equal(page, "document.activeElement.matches('.panel *')", True)
    page.keyboard.press("Escape")
    wait_until_equal(page, f"document.activeElement === {link}", True)


@pytest.mark.slow
def test_the_benchmark_page_fits_a_phone_filters_and_supports_the_keyboard(load_page):
    page = load_page(
        render_bench_html(
            build_bench_report([build_full_result("a"), build_full_result("b", 90.0)])
        ),
        "#cost",
        width=390,
    )
    top = "document.getElementById('cost').getBoundingClientRect().top"
    filter_bottom = "document.querySelector('.filters').getBoundingClientRect().bottom"
    wait_until_equal(page, f"Math.abs({top} - {filter_bottom}) < 10", True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    wait_until_equal(
        page, "document.querySelector('.scroll-hint').textContent.slice(-9)", "columns →"
    )
    set_filters(page, optimizer="B")
    assert set(page.evaluate(ROW_NAMES)) == {"b"}
    page.evaluate("document.querySelector('.scroll').focus()")
    for key in ["Tab"] * 15 + ["Shift+Tab"] * 15:
        page.keyboard.press(key)
        wait_until_equal(page, IS_FOCUS_VISIBLE, True)
