"""Every entry point takes a user's own objective."""

import json
import shlex

import pytest

from adaprops.cases.checksums import add_checksum

HILL = """
import autograd.numpy as np
from adaprops.objectives import from_function

def f(x):
    return np.sum((x**2 - 1) ** 2)

hill = from_function(f, saddles=[[0, 1, 1]])
number = 3

class Leaky:
    total = 1.0
    def step(self, x, grad):
        self.total = 0.9 * self.total + grad**2
        return x - grad / self.total**0.5
"""
ARGUMENTS = ("hill:Leaky", "--check=loewner_monotone")


@pytest.fixture
def workspace(workspace):
    workspace.write("hill.py", HILL)
    workspace.write("pyproject.toml", '[tool.adaprops]\nprofile = "quick"\n')
    return workspace


def test_the_command_runs_on_it_and_replays(workspace):
    assert workspace.check(*ARGUMENTS, "--objectives=hill:hill", "--json=out.json").status == 1
    (result,) = workspace.read_json("out.json")["results"]
    assert "3 dimensions" in result["message"]
    assert workspace.run(*result["replay"].split()[1:]).status == 1


def test_the_settings_name_it(workspace):
    workspace.append("pyproject.toml", 'objectives = "hill:hill"\n')
    assert "3 dimensions" in workspace.check(*ARGUMENTS, "-v").out


def test_pytest_runs_on_it(workspace, pytester):
    flags = (
        "--adaprops=hill:Leaky --adaprops-check=loewner_monotone --adaprops-objectives=hill:hill"
    )
    pytester.runpytest(*flags.split()).stdout.fnmatch_lines(["*3 dimensions*"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("hill", "give module:name"), ("hill:number", "neither"), ("hill:f", "from_function")],
)
def test_anything_else_is_a_wrong_call(workspace, name, cause):
    outcome = workspace.check(*ARGUMENTS, f"--objectives={name}")
    assert (outcome.status, cause in outcome.err) == (2, True)


@pytest.mark.slow
def test_the_printed_command_replays_a_function_with_no_name(workspace, pytester):
    workspace.replace("hill.py", "from_function(f,", "from_function(lambda x: f(x),")
    workspace.write(
        "test_hill.py",
        "import adaprops\n"
        "from hill import Leaky, hill\n"
        "@adaprops.parametrize_with_checks([Leaky], 'loewner_monotone', objectives=hill)\n"
        "def test_it(optimizer, check):\n"
        "    check(optimizer)\n",
    )
    printed = pytester.runpytest().stdout.str().partition("replay: ")[2].splitlines()[0]
    program, *arguments = shlex.split(printed)
    assert program == "pytest"
    again = pytester.runpytest_subprocess(*arguments)
    again.assert_outcomes(failed=1)
    again.stdout.fnmatch_lines(["*Γ grew*"])


def test_a_refused_saddle_is_not_blamed_on_a_missing_wrapper(workspace):
    workspace.append("hill.py", "def well():\n    return from_function(f, saddles=[[1, 1, 1]])\n")
    outcome = workspace.check(*ARGUMENTS, "--objectives=hill:well")
    assert (outcome.status, "no strict saddle" in outcome.err) == (2, True)
    assert "Wrap" not in outcome.err


GATE_ARGUMENTS = (*ARGUMENTS, "--objectives=hill:hill", "--baseline=b.json")


@pytest.mark.slow
def test_an_unnamed_function_is_known_again_whatever_the_rounding(workspace, monkeypatch):
    workspace.replace("hill.py", "from_function(f,", "from_function(lambda x: f(x),")
    assert workspace.check(*GATE_ARGUMENTS, "--update").status == 0
    recorded = workspace.read_text("b.json")
    workspace.replace("hill.py", "np.sum((x**2 - 1) ** 2)", "np.sum((x - 1) ** 2 * (x + 1) ** 2)")
    monkeypatch.setattr("adaprops.objectives.source._UNNAMED", {})
    assert workspace.check(*GATE_ARGUMENTS).status == 0
    assert workspace.check(*GATE_ARGUMENTS, "--update").status == 0
    assert workspace.read_text("b.json") == recorded  # so the counterexample was replayed


def test_another_objective_is_not_compared(workspace):
    assert workspace.check(*GATE_ARGUMENTS, "--update").status == 0
    workspace.replace("hill.py", "return np.sum(", "return 2 * np.sum(")
    outcome = workspace.check(*GATE_ARGUMENTS)
    assert (outcome.status, "objectives" in outcome.err) == (2, True)


def test_a_renamed_function_is_searched_on_again(workspace):
    assert workspace.check(*GATE_ARGUMENTS, "--update").status == 0
    workspace.replace("hill.py", "def f(", "def g(")
    workspace.replace("hill.py", "from_function(f,", "from_function(g,")
    assert workspace.check(*GATE_ARGUMENTS, "--update").status == 0
    assert '"hill:g"' in workspace.read_text("b.json")


def test_a_baseline_loads_nothing_that_the_run_did_not_name(workspace):
    workspace.write("other.py", "open('imported', 'w').close()\nfrom hill import f\n")
    assert workspace.check(*GATE_ARGUMENTS, "--update").status == 0
    data = workspace.read_json("b.json")
    [failure] = data["failures"]["hill:Leaky"]["loewner_monotone"]
    case = json.loads(json.dumps(failure["counterexample"]["case"]).replace("hill:f", "other:f"))
    failure["counterexample"] = add_checksum("loewner_monotone", case)
    workspace.write("b.json", json.dumps(data))
    assert "other:f" in workspace.read_text("b.json")
    assert workspace.check(*GATE_ARGUMENTS).status == 0
    assert not (workspace.path / "imported").exists()
