"""A benchmark's report opens with its answer, and gives its method."""

import numpy as np
import pytest

from adaprops.report import render_bench_html, render_bench_markdown
from adaprops.report.bench import summary
from adaprops.report.bench.charts import BenchCharts
from adaprops.report.bench.sections import build_sections
from tests.report.samples import METHOD, build_bench_report, build_full_result, build_small_result

REPORT = build_bench_report(
    [
        build_full_result("slow", 90.0),
        build_full_result("close", 52.0),
        build_full_result("quick", 50.0),
    ]
)


def get_tables(data, section_key):
    [section] = (section for section in build_sections(data) if section.key == section_key)
    return section.tables


def test_optimizers_whose_intervals_overlap_share_the_headline_and_a_rank():
    assert (
        summary.format_headline(REPORT)
        == "Of 3 optimizers, quick and close converge in the fewest steps"
    )
    table = get_tables(REPORT, "compare")[0]
    assert {name: row[0].text for name, row in table.rows.items()} == {
        "quick": "1",
        "close": "1",
        "slow": "3",
    }
    assert str(table.rows["quick"][1]) == "50 (45.5 to 55)"


@pytest.mark.parametrize("render", [render_bench_html, render_bench_markdown])
def test_each_report_gives_its_method_and_a_key(render):
    text = render(REPORT)
    for words in ("same 54 problems", "25 trial runs", "geometric mean", "A dash is", "Gaussian"):
        assert words in text
    assert (
        "a size of its own" in render(build_bench_report([build_small_result()]))
        and "a size of its own" not in text
    )


def test_the_profile_counts_runs_within_a_factor_of_the_best():
    a, b = build_full_result("a"), build_full_result("b", 60.0)
    a["runs"] = [{"converge": [10, 10, 40, None]}]
    b["runs"] = [{"converge": [20, None, 10, None]}]
    first, second = BenchCharts(build_bench_report([a, b])).build_performance_profile().lines
    assert np.interp([1, 3, 4], first.x, first.y).tolist() == [0.5, 0.5, 0.75]
    assert np.interp([1, 3, 4], second.x, second.y).tolist() == [0.25, 0.5, 0.5]


def test_an_optimizer_that_never_converges_ranks_last():
    never = build_full_result("never")
    never["converge"] = {"steps": None, "seconds": None, "solved": 0.0}
    for run in never["runs"]:
        run["converge"] = [None] * 4
    rows = get_tables(build_bench_report([never, build_full_result("a")]), "compare")[0].rows
    assert [cell.text for cell in [*rows.values()][-1][:4]] == ["2", "not reached", "–", "0%"]
    assert "1 optimizer measured" in render_bench_html(build_bench_report([never]))


def test_200_optimizers_fit_a_job_summary():
    text = render_bench_markdown(
        build_bench_report(
            [build_full_result(f"opt{n}", 20.0 + n, "why " * 300) for n in range(200)]
        )
    )
    assert len(text.encode()) < 2**20 and "did not fit" not in text


def test_a_time_on_part_of_a_model_says_so():
    part, whole = (table.rows["quick"][0] for table in get_tables(REPORT, "cost"))
    assert (str(part), str(whole)) == ("5 ms (on 88.1% of the parameters)", "5 ms")


def test_every_step_time_is_divided_by_the_same_copy_time():
    results = [build_full_result(name) for name in "abc"]
    for result, copy_seconds in zip(results, (415e-6, 500e-6, 731e-6), strict=True):
        result["cost"]["convolutional network"]["copy_seconds"] = copy_seconds
    table = get_tables(build_bench_report(results), "cost")[1]
    assert table.title.endswith("copied in 500 µs")
    assert {cell.text for cell in table.get_column("in copies").values()} == {"10.0"}


@pytest.mark.parametrize("render", [render_bench_html, render_bench_markdown])
def test_the_summary_has_step_time_and_memory(render):
    results = [
        build_full_result("slow", 90.0),
        build_full_result("quick", 50.0),
        build_full_result("partial", 20.0),
    ]
    for result, state_bytes in zip(results, (4, 8, 8), strict=True):
        cost = result["cost"]["transformer block"]
        cost["state_bytes_per_parameter"] = state_bytes
        if result["optimizer"] != "partial":
            cost["parameters"] = METHOD["models"]["transformer block"]["parameters"]
    data = build_bench_report(results)
    assert [(w.metric, w.describe()) for w in summary.list_winners(data)[-2:]] == [
        ("Least time per step on the transformer block", "quick, with 5 ms."),
        ("Least state per parameter on the transformer block", "slow, with 4 B."),
    ]
    [overview] = get_tables(data, "summary")
    assert [cell.text for cell in overview.rows["slow"]] == ["90", "30", "9 ms", "4 B"]
    opening = render(data).partition("Converging")[0]
    assert "Least time per step" in opening and "9 ms" in opening


def test_without_a_model_the_summary_uses_the_largest_common_tensor():
    data = build_bench_report(
        [build_small_result("a", 1e-6, dims=(2, 16)), build_small_result("b", 3e-6)]
    )
    assert [(winners.metric, winners.names) for winners in summary.list_winners(data)] == [
        ("Least time per step at d = 16", ["a"]),
        ("Least peak memory at d = 16", ["a", "b"]),
    ]


@pytest.mark.parametrize("render", [render_bench_html, render_bench_markdown])
def test_only_the_built_ins_of_the_run_are_explained(render):
    names = ["adadiag(lr=2)", "adaprops:AdaFull", "mine:AdaNorm"]
    text = render(build_bench_report([build_small_result(name) for name in names]))
    assert "a step size for each coordinate" in text and "a full matrix" in text
    assert "one step size for all" not in text
