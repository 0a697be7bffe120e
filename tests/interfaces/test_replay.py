import copy
import json
import shlex
from pathlib import Path

import pytest

import adaprops
from adaprops.project.replay import read_saved

ON_A_PROBLEM = """
@adaprops.define_check
def stands_still(optimizer, problem):
    x = problem.starts[0]
    assert (optimizer.step(x, problem.objective.grad(x)) == x).all()
"""


def find_failure(target="opts:Uphill", check="mine:downhill"):
    [result] = adaprops.check(target, check).results
    assert result.verdict == "fail"
    return result, Path(shlex.split(result.replay)[-1])


def generate_damaged_copies(data):
    """Yield copies of `data` with one key or last list item removed, at any depth."""
    for key in list(data) if isinstance(data, dict) else range(len(data))[-1:]:
        without = copy.copy(data)
        del without[key]
        yield without
        if isinstance(data[key], dict | list):
            for part in generate_damaged_copies(data[key]):
                changed = copy.copy(data)
                changed[key] = part
                yield changed


def test_replay_fails_until_the_bug_is_fixed(workspace):
    result, path = find_failure()
    outcome = workspace.run("replay", path)
    assert outcome.status == 1
    assert result.message.splitlines()[-1] in outcome.out
    workspace.replace("opts.py", "x + grad", "x - grad")
    assert workspace.run("replay", path).status == 0


def test_the_dtype_and_the_reference_reach_workers_and_replay(workspace):
    arguments = ["--check=matches_reference", "--reference=opts:Descent(0.4)", "--dtype=float32"]
    assert (
        workspace.check(
            "opts:Descent", "opts:Descent(lr=0.4)", *arguments, "--json=out.json"
        ).status
        == 1
    )
    assert list(workspace.read_verdicts().values()) == ["fail", "pass"]
    [path] = workspace.path.glob(".adaprops/*")
    task = read_saved(path).task()
    assert (task.target.subject.dtype, task.reference.name) == ("float32", "opts:Descent(0.4)")
    assert workspace.run("replay", path).status == 1


def test_any_missing_part_is_refused(workspace):
    workspace.append("mine.py", ON_A_PROBLEM)
    _, path = find_failure(check="mine:stands_still")
    assert workspace.run("replay", path).status == 1
    copies = list(generate_damaged_copies(workspace.read_json(path)))
    assert len(copies) > 25
    for data in copies:
        path.write_text(json.dumps(data))
        outcome = workspace.run("replay", path)
        assert (outcome.status, outcome.out) == (2, "")
        assert "damaged" in outcome.err


@pytest.mark.parametrize(
    ("text", "hint"),
    [("", "not JSON"), ("[]", "no schema"), ('{"schema": 4}', "upgrade adaprops")],
)
def test_another_kind_of_file_is_refused(workspace, text, hint):
    workspace.write("file.json", text)
    outcome = workspace.run("replay", "file.json")
    assert (outcome.status, hint in outcome.err) == (2, True)


def test_a_reformatted_file_reads_the_same(workspace):
    workspace.append("mine.py", ON_A_PROBLEM)
    _, path = find_failure(check="mine:stands_still")
    case = read_saved(path).case
    text = json.dumps(workspace.read_json(path), indent=1, sort_keys=True).replace(".0,\n", ",\n")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_saved(path).case == case


def test_a_case_for_an_older_form_of_the_check_gives_no_verdict(workspace):
    _, path = find_failure()
    workspace.replace("mine.py", "slope", "gradient")
    outcome = workspace.run("replay", path)
    assert (outcome.status, "run the check again" in outcome.err) == (2, True)


def test_targets_that_look_alike_get_files_of_their_own(workspace):
    names = ["opts:Uphill(lr=-1)", "opts:Uphill(lr=+1)", "opts:Uphill(lr='../$(x) y')"]
    paths = [find_failure(name)[1] for name in names]
    assert [read_saved(path).key[0] for path in paths] == names
    assert {path.parent for path in paths} == {Path(".adaprops")}


def test_a_folder_that_cannot_be_written_does_not_cost_the_verdict(workspace):
    workspace.write(".adaprops", "a file in the way")
    [result] = adaprops.check("opts:Uphill", "downhill").results
    assert (result.verdict, result.replay) == ("fail", None)
    assert "not saved" in result.message
