import csv
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from adaprops.report import render_bench_html, render_html
from tests.report.samples import (
    MARKUP_STRINGS,
    build_bench_report,
    build_evidence,
    build_markup_report,
    build_mixed_report,
    build_report,
    build_result,
    build_small_result,
)


def list_row_names(page, table=0):
    return page.locator("table").nth(table).locator("tbody th:visible").all_inner_texts()


def get_leaky_cell(page):
    return page.get_by_role("row", name="leaky").get_by_role("link", name="fail")


def test_a_click_leads_from_the_grid_to_the_counterexample(open_page):
    page = open_page(
        render_html(build_mixed_report()), permissions=["clipboard-read", "clipboard-write"]
    )
    panel = page.get_by_role("dialog")
    expect(panel).to_have_count(0)

    get_leaky_cell(page).click()
    expect(panel.get_by_text("Γ grew at step 101")).to_be_visible()
    expect(panel.get_by_role("img")).to_have_count(4)
    expect(panel.get_by_text("violation at step 101")).to_be_visible()
    expect(panel.get_by_text("4096.5")).to_be_hidden()
    panel.get_by_text("The counterexample").click()
    expect(panel.get_by_text('"gradients": [0.125, 4096.5]')).to_be_visible()

    panel.get_by_role("button", name="Copy").click()
    expect(panel.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "adaprops replay .adaprops/leaky.json"

    page.keyboard.press("Escape")
    expect(panel).to_have_count(0)
    expect(get_leaky_cell(page)).to_be_focused()


def test_a_link_to_a_result_opens_it_even_without_javascript(open_page):
    page = open_page(
        render_html(build_mixed_report()), "#adam/loewner_monotone", java_script_enabled=False
    )
    expect(page.get_by_role("dialog")).to_contain_text("as expected: an average forgets")
    page.get_by_role("link", name="Close").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_the_grid_sorts_and_filters_and_keeps_its_scroll_position(open_page):
    results = [
        build_result(f"opt{n}", verdict="fail" if n == 9 else "pass") for n in range(60, 0, -1)
    ]
    page = open_page(render_html(build_report([*results, build_result("opt2", "descends")])))
    assert list_row_names(page)[:2] == ["opt9", "opt60"]
    page.get_by_role("button", name="optimizer").click()
    assert list_row_names(page) == [f"opt{n}" for n in range(1, 61)]
    page.get_by_role("button", name="monotone").click()
    assert list_row_names(page)[0] == "opt9"
    page.get_by_role("button", name="monotone").click()
    assert list_row_names(page)[-1] == "opt9"
    for _ in range(2):  # missing cells go last in both directions
        page.get_by_role("button", name="descends").click()
        assert list_row_names(page)[0] == "opt2"

    last = page.locator("tbody a").last
    last.scroll_into_view_if_needed()
    bounding_box = last.bounding_box()
    last.click()
    page.get_by_role("link", name="Close").click()
    assert last.bounding_box() == bounding_box

    page.get_by_label("Find an optimizer").fill("OPT6")
    assert sorted(list_row_names(page)) == ["opt6", "opt60"]
    page.get_by_label("Find an optimizer").fill("")
    page.get_by_label("Show").select_option("only unexpected")
    assert list_row_names(page) == ["opt9"]


def test_markup_stays_text_and_fits_a_phone(open_page):
    text = " ".join(MARKUP_STRINGS) + "W" * 80
    page = open_page(render_html(build_markup_report(text)), viewport={"width": 360, "height": 740})
    assert list_row_names(page) == [text]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator(".causes a").click()
    panel = page.get_by_role("dialog")
    expect(panel.locator(".copyable code")).to_have_text(text)
    assert panel.evaluate("panel => panel.scrollWidth") <= 360
    assert page.evaluate("window.ran") is None


def test_copy_works_over_plain_http(browser):
    page = browser.new_page()
    page.route(
        "**/*",
        lambda route: route.fulfill(
            body=render_html(build_mixed_report()), content_type="text/html"
        ),
    )
    page.goto("http://reports.test/#leaky/loewner_monotone")
    assert page.evaluate("navigator.clipboard") is None
    page.get_by_role("button", name="Copy").click()
    page.keyboard.press("Escape")
    page.get_by_label("Find an optimizer").click()
    page.keyboard.press("Control+V")
    expect(page.get_by_label("Find an")).to_have_value("adaprops replay .adaprops/leaky.json")
    page.close()


def download_figure(page, title, kind):
    figure = page.locator("figure", has=page.get_by_role("heading", name=title))
    with page.expect_download() as download:
        figure.get_by_role("button", name=kind).click()
    assert download.value.suggested_filename.endswith(f".{kind.lower()}")
    return download.value.path().read_text(encoding="utf-8-sig")


def test_a_plot_is_saved_with_its_legend_and_its_numbers(open_page):
    page = open_page(render_html(build_mixed_report()), "#leaky/loewner_monotone")
    picture = ElementTree.fromstring(download_figure(page, "Time to escape", "SVG"))
    title = "leaky, loewner_monotone: Time to escape"
    assert picture.find("{*}title").text == title
    assert {title, "theory", "measured"} <= {text.text for text in picture.iterfind(".//{*}text")}
    assert ".plot" in picture.find("{*}style").text and not picture.findall(".//*[@display]")
    headings, *rows = csv.reader(download_figure(page, "Eigenvalues", "CSV").splitlines())
    given = build_evidence()["spectrum"]
    assert headings == ["series", "step", "eigenvalue of Γ"]
    last = [row for row in rows if row[0] == "eigenvalue 4"]
    assert [int(row[1]) for row in last] == given["steps"]
    assert [float(row[2]) for row in last] == pytest.approx([e[3] for e in given["eigenvalues"]])


def test_a_saved_name_is_no_formula(open_page):
    page = open_page(render_html(build_markup_report('=1+"2",3')))
    page.locator(".causes a").click()
    assert next(csv.reader(download_figure(page, "=1", "CSV").splitlines()))[1] == '\'=1+"2",3'


@pytest.mark.slow
def test_benchmarks_sort_by_value_whatever_the_unit(open_page):
    speeds = {"middle": 4e-4, "slow": 1e-3, "quick": 2e-7}  # 800 µs, 2 ms and 400 ns
    page = open_page(
        render_bench_html(
            build_bench_report([build_small_result(*pair) for pair in speeds.items()])
        )
    )
    expect(page.get_by_role("img", name="against dimension")).to_have_count(2)
    page.get_by_role("button", name="d = 2").first.click()
    assert list_row_names(page) == ["quick", "middle", "slow"]
