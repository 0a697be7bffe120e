import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from adaprops.base.formatting import format_bytes, format_duration
from adaprops.base.results import printable
from adaprops.report import markdown, render_bench_markdown
from tests.report.samples import (
    MARKUP_STRINGS,
    build_bench_report,
    build_markup_bench_report,
    build_markup_report,
    build_mixed_report,
    build_report,
    build_result,
    build_small_result,
)

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def parse_tokens(text):
    return [inner for token in GITHUB.parse(text) for inner in token.children or [token]]


def parse_table_rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]


def test_the_grid_tells_the_verdict_and_whether_it_was_expected():
    assert parse_table_rows(markdown(build_mixed_report()))[2:] == [
        ["`mended`", "🔷 undecided", "❌ **pass**, expected fail"],
        ["`leaky`", "✓ pass", "🔷 fail, outside the theorem"],
        ["`sound`", "✓ pass", "✓ pass"],
        ["`adam`", "–", "✓ fail, as expected, outside the theorem"],
    ]


def test_a_failure_is_explained_above_the_grid():
    above = markdown(build_mixed_report()).partition("### Verdicts")[0]
    assert "3 of 7 verdicts not as expected" in above
    assert "Γ grew at step 101" in above
    assert "\nadaprops replay .adaprops/leaky.json\n" in above


@pytest.mark.parametrize(
    ("data", "sign"),
    [
        (build_report([build_result()]), "✅"),
        (build_report([build_result(verdict="fail", expected="fail")]), "✅"),
        (build_report([build_result(expected="fail")]), "❌"),
        (build_report([build_result()], problems=["an optimizer has gone"]), "❌"),
        (build_report([]), "❌"),
        (build_report([build_result(verdict="fail")]), "🔷"),
        (build_report([build_result(verdict="fail")], problems=["an optimizer has gone"]), "❌"),
        (build_report([build_result(verdict="fail", reason="in the baseline")]), "❌"),
    ],
)
def test_the_headline_is_green_only_if_the_run_is(data, sign):
    assert markdown(data).startswith(f"## {sign}")


@pytest.mark.parametrize(
    ("data", "sign"),
    [
        (build_bench_report([build_small_result()]), "✅"),
        (build_bench_report([build_small_result()], regressions=["three times slower"]), "❌"),
        (
            build_bench_report(
                [build_small_result(), build_small_result("broken", dims=(), error="it raised")]
            ),
            "❌",
        ),
        (build_bench_report([]), "❌"),
    ],
)
def test_the_bench_headline_is_green_only_if_the_run_is(data, sign):
    assert render_bench_markdown(data).startswith(f"## {sign}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("render", "data"),
    [(markdown, build_markup_report), (render_bench_markdown, build_markup_bench_report)],
)
@given(st.lists(st.sampled_from([*MARKUP_STRINGS, *"`|\\<>*#~- \n\r", "```", "\n\n"]), min_size=1))
def test_users_text_never_changes_the_structure(render, data, pieces):
    text = "".join(pieces)
    parsed = parse_tokens(render(data(text)))
    assert [t.type for t in parsed] == [t.type for t in parse_tokens(render(data("plain")))]
    spans = [t.content.strip() for t in parsed if t.type == "code_inline"]
    assert spans.count(" ".join(printable(text).splitlines()).strip()) >= 3


@pytest.mark.parametrize("repeats", [4, 2000])
def test_a_survey_fits_a_job_summary(repeats):
    long = "Γ𝛿 " * repeats
    results = [
        build_result(f"opt{n}", f"check{c}", "fail", "fail" if c % 2 else "pass", message=long)
        for n in range(230)
        for c in range(12)
    ]
    text = markdown(build_report(results, [long] * 230, {f"unbuilt{n}": long for n in range(230)}))
    assert len(text.encode()) < 2**20
    assert len(parse_table_rows(text)) == 2 + 230
    assert ("did not fit here" in text) == (repeats > 10)
    assert text.count("<details>") == text.count("</details>")


def test_benchmarks_line_up_by_dimension():
    rows = parse_table_rows(
        render_bench_markdown(
            build_bench_report([build_small_result("a", dims=[16]), build_small_result("b")])
        )
    )
    assert rows[0] == ["optimizer", "d = 2", "d = 16", "d = 128"]
    assert rows[2] == ["`a`", "–", "32 µs", "–"]
    assert rows[7] == ["`b`", "1.6 kB", "12.8 kB", "102 kB"]
    assert rows[-1] == ["`b`", "1,234", "12.5 ms", "not reached", "–"]


def test_units_change_after_rounding():
    assert [format_duration(9.996e-4), format_duration(1234), format_bytes(0)] == [
        "1 ms",
        "1230 s",
        "0 B",
    ]
