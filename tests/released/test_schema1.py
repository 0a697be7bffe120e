"""Files as release 0.1.0 wrote them. They are never written again."""

import json
import shutil
from pathlib import Path

import pytest

from adaprops import report
from adaprops.bench.baseline import read_baseline as read_speed_baseline
from adaprops.checks import ADDED_IN, SETS
from tests.interfaces.conftest import keep_modules, workspace  # noqa: F401

STORED = Path(__file__).parent / "schema1"
COUNTEREXAMPLES = sorted((STORED / "counterexamples").iterdir())
GATE = (
    *("faulty:AdaGrad", "faulty:Climbs", "faulty:Careless", "--profile=quick"),
    *("--check=loewner_monotone", "--check=descends", "--check=resumes"),
    "--baseline=baseline.json",
)


@pytest.fixture
def released(workspace):  # noqa: F811
    (workspace.path / "pyproject.toml").unlink()
    shutil.copytree(STORED, workspace.path, dirs_exist_ok=True)
    return workspace


def test_every_released_check_has_a_counterexample():
    stored = {json.loads(path.read_bytes())["check"] for path in COUNTEREXAMPLES}
    assert stored >= {name for names in SETS.values() for name in names} - ADDED_IN.keys()


@pytest.mark.parametrize("path", COUNTEREXAMPLES, ids=lambda path: path.stem)
def test_a_counterexample_still_fails(released, path):
    saved, outcome = json.loads(path.read_bytes()), released.run("replay", path)
    assert outcome.status == 1, outcome
    assert f"{saved['optimizer']}: {saved['check']} failed" in outcome.out


def test_the_verdict_baseline_still_gates(released):
    assert released.check(*GATE).status == 0
    released.replace("faulty.py", "0.9 if forget else 1.0", "0.9")
    outcome = released.check(*GATE)
    assert outcome.status == 1
    assert "faulty:AdaGrad: loewner_monotone failed, but pass was expected" in outcome.out


def test_the_speed_baseline_opens_whole():
    written = json.loads((STORED / "speed-baseline.json").read_bytes())["optimizers"]
    [(name, entry)] = read_speed_baseline(STORED / "speed-baseline.json").items()
    assert entry.steps == written[name]["steps"] == {"escape": 35, "converge": 111}
    assert {str(dim): timing.ratios for dim, timing in entry.timings.items()} == {
        dim: [float(word) for word in line.split()]
        for dim, line in written[name]["time_ratios"].items()
    }


@pytest.mark.parametrize(
    ("file", "render"),
    [
        ("report.json", report.markdown),
        ("report.json", report.render_html),
        ("bench-report.json", report.render_bench_markdown),
        ("bench-report.json", report.render_bench_html),
    ],
)
def test_a_report_still_renders(file, render):
    assert "AdaGrad" in render(json.loads((STORED / file).read_bytes()))


def test_a_check_that_is_new_in_adaprops_waits_for_an_update(released):
    released.write(
        "pyproject.toml",
        '[tool.adaprops]\nchecks = ["loewner_monotone", "descends", "resumes"]\n'
        'profile = "quick"\nbaseline = "baseline.json"\n',
    )
    outcome = released.check("faulty:AdaGrad")
    assert (outcome.status, "would add to the baseline: the check same_steps" in outcome.out) == (
        0,
        True,
    )
    outcome = released.check("faulty:AdaGrad", "--check=same_steps")
    assert (outcome.status, "nothing was compared" in outcome.out) == (1, True)
    assert released.check("faulty:AdaGrad", "--check=descends", "--check=repeatable").status == 1
    assert released.check("faulty:AdaGrad", "faulty:Stops", "--check=resumes").status == 1

    before = released.read_json("baseline.json")
    assert released.check("faulty:AdaGrad", "--update").status == 0
    after = released.read_json("baseline.json")
    assert after["verdicts"]["faulty:AdaGrad"].pop("same_steps") == "pass"
    assert (after["verdicts"], after["revision"]) == (before["verdicts"], 1)
    [kept] = after["failures"]["faulty:Careless"]["resumes"]
    assert kept["counterexample"] == before["counterexamples"]["faulty:Careless"]["resumes"]
    assert released.check("faulty:AdaGrad", "faulty:Careless").status == 0
