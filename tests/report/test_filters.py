"""The list of causes, the filters, and highlighting lines, in Chromium."""

import pytest
from playwright.sync_api import expect

from adaprops.base.locations import Location
from adaprops.report import render_bench_html, render_html
from tests.report.samples import (
    build_bench_report,
    build_full_result,
    build_library_report,
    build_report,
    build_result,
)

PHONE = {"width": 360, "height": 740}
SHARED_LINE = Location("lib/base.py", 12, "lib.base:step", "grad.mul_(scale)", "exp_avg")


def list_visible_texts(page, selector):
    return page.locator(f"{selector}:visible").all_inner_texts()


def list_chart_optimizers(page, selector="path:not(.band)"):
    """Return the optimizers that have a displayed line in the first chart."""
    paths = page.locator("figure").first.locator(f"{selector}[data-optimizer]")
    return paths.evaluate_all(
        """paths => paths.filter(path => {
          const style = getComputedStyle(path);
          return style.display !== "none" && style.opacity === "1";
        }).map(path => path.dataset.optimizer)"""
    )


def test_causes_come_first_and_the_worst_is_at_the_top(open_page):
    crash = {"verdict": "fail", "kind": "crash: KeyError", "location": SHARED_LINE}
    other_line = Location("lib/b.py", 7, "lib.b:step", "x -= update")
    results = [
        build_result("a", verdict="fail"),
        build_result("a", "keeps_gradient", "fail", kind="design"),
        build_result("b", "descends", "fail", conditions="fused=True", location=other_line),
        build_result("b", "resumes", conditions="amsgrad=True", **crash),
        build_result("c", "resumes", **crash),
        build_result("c", "any_shape", "fail", "fail"),
        *(
            build_result("d", check, "error", message="no step")
            for check in ("resumes", "descends")
        ),
    ]
    page = open_page(render_html(build_report(results)), viewport=PHONE)
    assert list_visible_texts(page, ".causes > li > p:first-child") == [
        "resumes at lib/base.py:12",
        "descends at lib/b.py:7",
        "keeps_gradient",
        "resumes and descends: error, expected pass",
    ]
    first = page.locator(".causes > li").first
    assert list_visible_texts(first, ".links li") == ["c", "b with amsgrad=True"]
    for text in ("grad.mul_(scale)", "exp_avg"):
        expect(first).to_contain_text(text)
    assert first.bounding_box()["y"] < page.locator(".grid").bounding_box()["y"]
    collapsed = page.locator(".cause-group:not([open]) summary b").all_inner_texts()
    assert collapsed == ["Outside the theorem: 1 cause.", "Recorded or expected: 1 cause."]

    page.get_by_label("Find an optimizer").fill("c")
    assert list_visible_texts(page, ".links li") == ["c"]
    first.get_by_role("link", name="c").click()
    expect(page.get_by_role("dialog")).to_contain_text("At lib/base.py:12")


def test_a_filter_shows_only_matching_cells_and_survives_a_reload(open_page):
    data = build_library_report(4)
    failures = [one for one in data["results"] if one["verdict"] == "fail"]
    page = open_page(render_html(data), "?token=abc", viewport=PHONE)
    page.locator("[name=verdict]").select_option("fail")
    page.locator(".grid a:visible").first.click()
    page.reload()
    page.keyboard.press("Escape")
    assert "token=abc&verdict=fail" in page.url
    cells = list_visible_texts(page, ".grid td > *")
    assert len(cells) == len(failures) > 0 and all("fail" in text for text in cells)
    assert len(list_visible_texts(page, "thead th")) == 1 + len({one["check"] for one in failures})

    page.locator("[name=verdict]").select_option("")
    assert len(list_visible_texts(page, ".grid a")) == len(data["results"])
    assert "verdict=" not in page.url


@pytest.mark.slow
def test_scrolled_cells_do_not_cover_the_names_on_a_phone(open_page):
    page = open_page(render_html(build_library_report(4)), "?ok=no&verdict=unknown", viewport=PHONE)
    page.locator(".scroll").evaluate("box => { box.scrollIntoView(); box.scrollLeft = 100; }")
    assert page.locator(".scroll").evaluate("box => box.scrollLeft") > 50
    assert page.locator("tbody th:visible").evaluate_all(
        """names => names.length > 0 && names.every(name => {
          const { left, right, top, bottom } = name.getBoundingClientRect();
          const isOnTop = x => name.contains(document.elementFromPoint(x, (top + bottom) / 2));
          return [left + 3, (left + right) / 2, right - 3].every(isOnTop);
        })"""
    )


@pytest.mark.slow
def test_a_partly_timed_optimizer_sorts_by_its_time(open_page):
    results = [
        build_full_result("middle", 50.0),
        build_full_result("partial", 90.0),
        build_full_result("quick", 20.0),
    ]
    results[1]["cost"]["convolutional network"]["parameters"] -= 1000
    page = open_page(render_bench_html(build_bench_report(results)))
    table = page.locator("#cost table").last
    for expected in (["quick", "middle", "partial"], ["partial", "middle", "quick"]):
        table.get_by_role("button", name="time per step").click()
        assert list_visible_texts(table, "tbody th") == expected


@pytest.mark.slow
def test_lines_have_distinct_colours_and_can_be_singled_out(open_page):
    names = [f"opt{number}" for number in range(1, 16)]
    data = build_bench_report(
        [build_full_result(name, 10.0 * number) for number, name in enumerate(names, 1)]
    )
    page = open_page(render_bench_html(data))
    figure = page.locator("figure").first
    paths = figure.locator("path[data-optimizer]")
    assert len(set(paths.evaluate_all("all => all.map(p => getComputedStyle(p).stroke)"))) == 15

    for name in ("opt1", "opt12"):
        figure.get_by_role("button", name=name, exact=True).click()
    page.mouse.move(0, 0)
    page.reload()
    assert list_chart_optimizers(page) == ["opt1", "opt12"]
    page.get_by_label("Find an optimizer").fill("opt7")
    assert list_chart_optimizers(page) == ["opt7"]
    assert set(list_visible_texts(page, ".legend button")) == {"opt7"}


@pytest.mark.slow
def test_the_search_names_a_line_that_a_crowded_legend_omits(open_page):
    data = build_bench_report(
        [build_full_result(f"opt{number}", 10.0 * number) for number in range(20, 0, -1)]
    )
    page = open_page(render_bench_html(data))
    figure = page.locator("figure").first
    expected = ["the others", *(f"opt{number}" for number in (1, 2, 3, 4, 5, 18, 19, 20))]
    assert list_visible_texts(figure, ".legend li") == expected
    page.get_by_label("Find an optimizer").fill("opt9")
    assert list_visible_texts(figure, ".legend li") == ["opt9"]
    assert list_chart_optimizers(page) == ["opt9"]
    expect(figure.locator("path[data-optimizer=opt9]")).to_have_css("stroke-width", "3px")
