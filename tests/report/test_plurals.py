"""A count of 1 takes the singular."""

import re

import pytest

import adaprops
from adaprops.base.formatting import format_count
from adaprops.objectives import Objective, Wells
from adaprops.report import markdown, render_bench_html, render_bench_markdown, render_html
from tests.report.samples import build_bench_report, build_full_result, build_report, build_result

WRONG_PLURAL = re.compile(r"(?<![\d.,=-])(?<!to )\b1 (?:more |edge )?[a-z]{2,}[^s\W]s\b")


def test_format_count():
    assert [format_count(count, "set") for count in (0, 1, 1200)] == [
        "0 sets",
        "1 set",
        "1,200 sets",
    ]
    assert format_count(2, "search", "searches") == "2 searches"


@pytest.mark.parametrize("render", [render_html, markdown])
def test_a_report_on_one_result(render):
    data = build_report([build_result(verdict="fail")])
    data["provenance"]["hardware"]["cores"] = 1
    assert WRONG_PLURAL.findall(render(data)) == []


@pytest.mark.parametrize("render", [render_bench_html, render_bench_markdown])
def test_a_benchmark_with_one_step_and_one_parameter(render):
    result = build_full_result(steps=1.0)
    result["cost"] = {"your shapes": result["cost"]["transformer block"] | {"parameters": 1}}
    data = build_bench_report([result])
    data["method"] = data["method"] | {
        "noisy_problems": 1,
        "models": {"your shapes": {"tensors": 1, "parameters": 1}},
    }
    text = render(data)
    assert "converges in 1 step" in text and "1 parameter in 1 tensor" in text
    assert WRONG_PLURAL.findall(text) == []


def test_messages_on_a_problem_in_one_dimension(project):
    objective = Objective(Wells([1], [2]))
    report = adaprops.check(
        adaprops.AdaNorm,
        "loewner_monotone",
        profile="quick",
        objectives=objective,
    )
    text = f"{objective.describe()}\n{report}"
    assert "in 1 dimension," in text and WRONG_PLURAL.findall(text) == []
