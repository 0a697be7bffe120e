"""The settings in pyproject.toml, and their comparison with those of a baseline."""

import pytest

import adaprops
from adaprops.project.gate import open_gate
from adaprops.project.replay import read_saved
from adaprops.project.settings import Settings, read_settings

TARGET_TABLE = '[tool.adaprops.target."opts:Descent"]\n'


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--profile=default", "profile quick -> default"),
        ("--dtype=float32", "dtype float64 -> float32"),
        ("--shape=3x2", 'shapes [] -> ["3x2"]'),
        ("--vary-options", "vary_options unset -> true"),
        ("--no-vary-options", "vary_options unset -> false"),
        ("--objectives=adaprops.strategies:factorizations", "objectives unset -> adaprops."),
    ],
)
def test_other_settings_are_refused_and_never_mixed(gated, flag, message):
    before = gated.read_text("b.json")
    for arguments in ([], ["--update", "--check=rests"]):
        outcome = gated.check(flag, *arguments)
        assert (outcome.status, message in outcome.err) == (2, True)
    assert gated.read_text("b.json") == before
    outcome = gated.check("opts:Descent", flag, "--update")
    assert (outcome.status, message in outcome.out) == (0, True)
    assert gated.check("opts:Descent", flag).status == 0
    assert [gated.check().status, gated.check(flag).status] == [2, 2]


def test_another_seed_is_compared_and_said(gated):
    outcome = gated.check("--seed=7")
    assert (outcome.status, "seed 0 -> 7" in outcome.out) == (0, True)


def test_an_entry_for_the_old_settings_is_not_kept_under_the_new(gated):
    gated.replace("mine.py", "assert optimizer.step([x], [0.0])[0] == x", "1 / 0")
    assert gated.check("opts:Descent", "--dtype=float32", "--update").status == 1
    assert list(gated.read_json("b.json")["verdicts"]["opts:Descent"]) == ["downhill", "same_steps"]


def test_the_table_says_what_the_flags_do(workspace):
    workspace.append(
        "pyproject.toml",
        'seed = 3\njobs = 1\ndtype = "float32"\nvary_options = false\nshapes = ["3x2", [5]]\n'
        'json = "out.json"\nverbose = true\nbaseline = "b.json"\nrecord = ["error"]\n'
        "same_steps = false\n",
    )
    workspace.replace("opts.py", "return x - self.lr * grad", "return None")
    outcome = workspace.run("check", "--update")
    assert (outcome.status, "it held on" in outcome.out) == (0, True)
    assert workspace.read_json("b.json")["verdicts"]["opts:Descent"] == {
        "downhill": "error",
        "rests": "error",
    }
    assert workspace.read_json("out.json")["seed"] == 3
    [path] = workspace.path.glob(".adaprops/*.json")
    task = read_saved(path).task()
    assert (task.setup.shapes, task.setup.vary_options) == (((3, 2), (5,)), False)
    assert task.target.subject.dtype == "float32"


def test_the_narrowest_word_wins(workspace):
    workspace.replace("pyproject.toml", '"opts:Descent", "opts:Uphill"', '"opts", "adanorm"')
    workspace.append(
        "pyproject.toml",
        f'shapes = "2"\n{TARGET_TABLE}shapes = "4"\n[tool.adaprops.target.opts]\nshapes = "3"',
    )

    def shapes(**keywords):
        tasks = open_gate([], Settings(checks="rests", **keywords), read_settings()).plan.tasks
        return [task.setup.shapes[0][0] for task in tasks]

    assert (shapes(), shapes(shapes=[(5,)])) == ([4, 3, 2], [5, 5, 5])


def test_a_target_is_gated_in_each_of_its_dtypes(gated):
    gated.append("pyproject.toml", TARGET_TABLE + 'dtypes = ["float64", "float32"]')
    assert "opts:Descent[float32] (downhill, rests, same_steps): new" in gated.check().out
    assert gated.check("--update").status == 0
    for dtype in ("float64", "float32"):
        assert gated.check("opts:Descent", f"--dtype={dtype}").status == 0
    gated.replace("opts.py", "self.lr * grad", "self.lr * grad * (1 + (x.dtype == 'float32'))")
    assert gated.check("--json=out.json").status == 1
    failed = [key for key, verdict in gated.read_verdicts().items() if verdict == "fail"]
    assert ("opts:Descent[float32]", "same_steps") in failed
    assert not adaprops.check("opts:Descent").ok
    gated.replace("pyproject.toml", ', "float32"', "")
    assert "opts:Descent[float32] (downhill, rests, same_steps): in the" in gated.check().out


def test_options_and_a_reference_reach_the_workers(workspace):
    workspace.append(
        "pyproject.toml", TARGET_TABLE + 'options = { lr = [0.1, -1] }\nreference = "opts:Uphill"'
    )
    outcome = workspace.check("--json=out.json")
    assert "failed with lr=-1" in outcome.out
    assert [name for name, check in workspace.read_verdicts() if check == "matches_reference"] == [
        "opts:Descent"
    ]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("seed = -1", "0 or more"),
        ("seed = true", "give an integer"),
        ("jobs = 0", "1 or more"),
        ('record = ["fail"]', "choose from error, undecided"),
        ('dtype = "flaot32"', "did you mean 'float32'"),
        ('vary_options = "no"', "true or false"),
        ("shapes = [64, 32]", "a list of shapes"),
        ('shapes = ["64,32"]', "as in 64x32"),
        ('shapes = ["0x3"]', "1 or more"),
        ('shapes = ["4097x4096"]', "16,777,216 entries"),
        ("options = { lr = 0.1 }", "a list of values"),
        ("options = { lrr = [0.1] }", "did you mean 'lr'"),
        ('target = "opts"', "under 'targets'"),
        (TARGET_TABLE + "options = { lrr = [0.1] }", "did you mean 'lr'"),
        (TARGET_TABLE + 'profile = "quick"', "unknown key 'profile'"),
        (
            TARGET_TABLE.replace("Descent", "Decent") + 'dtype = "float32"',
            "did you mean 'opts:Descent'",
        ),
    ],
)
def test_a_wrong_setting_names_the_fix(workspace, text, hint):
    workspace.append("pyproject.toml", text)
    outcome = workspace.check()
    assert (outcome.status, hint in outcome.err) == (2, True)
