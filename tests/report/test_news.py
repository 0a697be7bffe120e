"""A defect is told from an optimizer that the theorem does not cover."""

import shlex
import sys

import pytest

from adaprops.checks import SETS
from adaprops.cli import main
from adaprops.report import glossary, markdown, render_html
from tests.report.samples import build_report, build_result

CRASH = build_result(verdict="fail", kind="crash: ValueError")


@pytest.mark.parametrize(
    ("fields", "news"),
    [
        ({}, None),
        ({"verdict": "fail"}, "outside the theorem"),
        ({"verdict": "fail", "kind": "property with amsgrad"}, "outside the theorem"),
        ({"verdict": "fail", "expected": "fail"}, "outside the theorem"),
        ({"verdict": "undefined", "check": "avoids_saddles"}, "outside the theorem"),
        ({"verdict": "fail", "kind": "divergence"}, "defect"),
        ({"verdict": "fail", "kind": "declaration"}, "defect"),
        ({"verdict": "fail", "kind": "property", "also": (CRASH,)}, "defect"),
        ({"verdict": "fail", "check": "avoids_saddles"}, "defect"),
        ({"verdict": "fail", "check": "resumes"}, "defect"),
        ({"verdict": "fail", "check": "my_own"}, "defect"),
        ({"verdict": "fail", "reason": "in the baseline"}, "change"),
        ({"verdict": "fail", "check": "same_steps"}, "change"),
        ({"verdict": "fail", "expected": "fail", "unexcused": True}, "change"),
        ({"expected": "fail"}, "change"),
        ({"verdict": "error"}, "could not run"),
        ({"verdict": "undecided"}, "no answer"),
        ({"verdict": "undefined", "check": "resumes"}, "no answer"),
        ({"verdict": "undefined", "evidence": {"blocked_by": "any_shape"}}, "no answer"),
    ],
)
def test_each_result_is_one_kind_of_news(fields, news):
    assert build_result(**fields).to_json()["news"] == news


def test_every_check_is_explained():
    entries = {
        glossary.describe_check(name) for names in SETS.values() for name in [*names, "my_own"]
    }
    assert len(entries) == sum(map(len, SETS.values())) + 1


@pytest.mark.parametrize("render", [render_html, markdown])
def test_a_report_on_adam_says_what_was_asked_and_that_it_is_no_bug(render):
    text = render(build_report([build_result("adam", verdict="fail")]))
    assert "No defect to look at; 1 optimizer outside" in text
    assert "Does Γ only ever shrink" in text and "step size" in text and "no bug" in text


LIBRARY = """
class Forgets:
    total = 1.0

    def step(self, x, grad):
        self.total = 0.9 * self.total + grad**2
        return x - 0.1 * grad / self.total**0.5

class Scribbles:
    def step(self, x, grad):
        grad *= 0.1
        return x - grad

class Raises:
    def step(self, x, grad):
        return 1 / 0
"""


def test_a_first_run_ends_with_its_defects_and_a_command_that_turns_it_green(project, capfd):
    (project / "first_library.py").write_text(LIBRARY)
    words = "check first_library --check loewner_monotone --check keeps_gradient --jobs 1"
    assert main([*words.split(), "--profile=quick", "--no-vary-options", "--json", "r.json"]) == 1
    ending = capfd.readouterr().out.splitlines()
    assert "design: first_library:Scribbles: keeps_gradient failed" in ending[2]
    assert any(line.startswith("outside the theorem: first_library:Forgets") for line in ending)
    _, *record = shlex.split(ending[-1])
    assert "r.json" not in record and main(record) == 0
    assert main(record[: record.index("--update")]) == 0
    assert "To record" not in capfd.readouterr().out
    sys.modules.pop("first_library", None)
