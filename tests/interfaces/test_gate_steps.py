"""How `same_steps` is wired into the gate. What it can see is tested with the check."""

import difflib

import pytest

import adaprops
from adaprops.project.baseline import read_baseline
from adaprops.targets.specs import load_factory


def perturb_update(workspace):
    """Scale the update by 1.001, which changes the steps but no verdict."""
    workspace.replace("opts.py", "self.lr * grad", "self.lr * grad * 1.001")


def test_a_change_of_steps_is_red_replays_and_is_accepted_by_an_update(gated):
    before = read_baseline(gated.path / "b.json")
    perturb_update(gated)
    outcome = gated.check("--json=out.json")
    [red] = [result for result in gated.read_json("out.json")["results"] if not result["ok"]]
    assert (outcome.status, red["optimizer"], red["check"]) == (1, "opts:Descent", "same_steps")
    assert gated.run(*red["replay"].split()[1:]).status == 1
    assert not adaprops.check("opts:Descent", replay=red["replay"].split()[-1]).ok

    outcome = gated.check("--update")
    assert outcome.status == 0
    assert "opts:Descent: same_steps: recorded again" in outcome.out
    assert red["message"].splitlines()[0] in outcome.out
    after = read_baseline(gated.path / "b.json")
    assert after.steps.pop("opts:Descent") != before.steps.pop("opts:Descent")
    assert after == before
    assert gated.check().status == 0


def test_steps_that_only_round_differently_leave_the_file_alone(gated):
    before = gated.read_text("b.json")
    gated.replace("opts.py", "self.lr * grad", "(self.lr / 3) * (grad * 3)")
    outcome = gated.check("--update")
    assert (outcome.status, "is unchanged" in outcome.out) == (0, True)
    assert gated.read_text("b.json") == before


def test_a_new_argument_is_green_and_is_covered_from_the_next_update(gated):
    gated.replace("opts.py", "lr=0.5):", "lr=0.5, double=False):")
    gated.replace("opts.py", "self.lr = lr", "self.lr = 2 * lr if double else lr")
    assert gated.check().status == 0
    assert "new arguments: double" in gated.check("--update").out
    gated.replace("opts.py", "2 * lr", "3 * lr")
    assert gated.check().status == 1


def test_a_new_optimizer_only_adds_lines(gated):
    before = gated.read_text("b.json").splitlines()
    assert gated.check("opts:Uphill(lr=1)", "--update").status == 0
    changes = difflib.unified_diff(before, gated.read_text("b.json").splitlines())
    assert [line for line in list(changes)[2:] if line.startswith("-")] == []


def test_alone_it_needs_nothing_else(gated, monkeypatch):
    gated.append("pyproject.toml", 'objectives = "nowhere:nothing"\n')
    monkeypatch.setattr("adaprops.engine.sampled_search.draw_cases", None)
    arguments = ["--check=same_steps", "--profile=thorough", "--seed=5", "--json=out.json"]
    outcome = gated.check(*arguments)
    assert (outcome.status, "note" in outcome.out) == (0, False)
    assert {check for _, check in gated.read_verdicts()} == {"same_steps"}


def test_it_is_left_out_only_when_asked(gated):
    perturb_update(gated)
    assert gated.check("--check=rests").status == 0
    assert gated.check("--no-same-steps").status == 0
    assert gated.check("--no-baseline", "opts:Descent").status == 0
    gated.append("pyproject.toml", '[tool.adaprops.target."opts:Descent"]\nsame_steps = false\n')
    assert "opts:Descent (same_steps): in the baseline, but missing" in gated.check().out
    assert gated.check("--update").status == 0
    assert list(gated.read_json("b.json")["steps"]) == ["opts:Uphill"]
    assert gated.check().status == 0


def test_with_no_baseline_it_is_a_wrong_call(workspace):
    outcome = workspace.check("--check=same_steps")
    assert (outcome.status, "--baseline FILE" in outcome.err) == (2, True)


@pytest.mark.parametrize("verdict", ["fail", "undefined", "error"])
def test_no_expectation_can_excuse_it(gated, verdict):
    with pytest.raises(adaprops.UsageError, match="takes no expectation"):
        adaprops.check("opts:Descent", expected={"same_steps": verdict})


def test_a_damaged_line_is_refused_and_mended_by_an_update(gated):
    before = gated.read_text("b.json")
    line = list(gated.read_json("b.json")["steps"]["opts:Descent"].values())[-1]
    gated.replace("b.json", line, "AAAA" + line)
    outcome = gated.check()
    assert (outcome.status, "damaged" in outcome.err) == (2, True)
    assert gated.check("--update").status == 0
    assert gated.read_text("b.json") == before


def test_python_records_and_compares_an_optimizer_with_no_name(workspace):
    def check(lr, **keywords):
        keywords = {"name": "mine", "baseline": "own.json"} | keywords
        return adaprops.check(lambda: adaprops.AdaDiag(lr=lr), **keywords)

    with pytest.raises(adaprops.UsageError, match="missing or empty"):
        check(0.5)
    with pytest.raises(adaprops.UsageError, match="give name="):
        check(0.5, name=None, update=True)
    assert "mine: same_steps: new -> pass" in check(0.5, update=True).notes
    assert check(0.5).ok
    assert [result.check for result in check(0.501).results if not result.ok] == ["same_steps"]
    assert not check(0.5, name="other").ok
    assert check(0.501, baseline=False).ok


def test_python_finds_the_projects_baseline_by_the_class(gated):
    perturb_update(gated)
    descent = load_factory("opts:Descent", gated.path)
    assert not adaprops.check(descent).ok
    assert adaprops.check(descent, update=True).ok
    assert gated.check().status == 0


def test_python_needs_no_steps_for_an_optimizer_outside_the_baseline(gated):
    gated.replace("pyproject.toml", '"mine:rests"', '"mine:rests", "same_steps"')
    assert adaprops.check("adanorm").ok
    assert not adaprops.check("adanorm", "same_steps").ok
