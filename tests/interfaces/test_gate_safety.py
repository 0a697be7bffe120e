"""Ways in which a gate could stay green with nothing behind it, or lose what it holds."""

import os
import subprocess
import sys
from functools import partial

import pytest

import adaprops
from adaprops.base.errors import UsageError
from adaprops.base.files import MAX_FILE_BYTES, lock_file
from adaprops.base.imports import load_object
from adaprops.project.gate import open_gate
from adaprops.project.plan import Mode
from adaprops.project.settings import Settings, read_settings
from adaprops.project.updating import update_baseline


@pytest.mark.parametrize(
    "table",
    [
        "tool.adaprop",
        "tool.Adaprops",
        "tool.ada-props",
        "tools.adaprops",
        "adaprops",
        "tool.pytest.adaprops",
    ],
)
@pytest.mark.parametrize("directory", [".", "sub"])
def test_a_misspelt_table_is_refused(workspace, monkeypatch, table, directory):
    workspace.replace("pyproject.toml", "tool.adaprops", table)
    workspace.write(
        "sub/pyproject.toml", "[tool.adapters]\n[project.optional-dependencies]\nadaprops = []"
    )
    monkeypatch.chdir(directory)
    outcome = workspace.check()
    assert (outcome.status, f"[{table}]: did you mean [tool.adaprops]" in outcome.err) == (2, True)


def test_a_subproject_does_not_hide_the_table_but_another_repository_does(workspace, monkeypatch):
    workspace.write("sub/pyproject.toml", '[project]\nname = "sub"')
    monkeypatch.chdir("sub")
    assert "opts:Uphill: downhill failed" in workspace.check().out
    (workspace.path / "sub/.git").mkdir()
    assert read_settings().targets is None
    (workspace.path / "sub/pyproject.toml").unlink()
    assert read_settings().targets is None


@pytest.mark.parametrize(
    "body",
    [
        "def __init__(self, table): ...\n    def step(self, x, grad): ...",
        "def step(self, x, grad, t): ...",
        "def step(self, x, grad, *, t): ...",
        "def step(self, grads): ...",
        "@staticmethod\n    def step(x, grad): ...",
    ],
)
def test_an_optimizer_that_cannot_be_built_is_new_until_recorded(gated, body):
    gated.replace("pyproject.toml", '"opts:Descent", "opts:Uphill"', '"opts"')
    gated.append(
        "opts.py", f"\nclass Odd:\n    {body}\nclass Clock:\n    def step(self, dt): ...\n"
    )
    outcome = gated.check("--check=rests")
    assert (outcome.status, "opts:Odd: new, and not built" in outcome.out) == (1, True)
    assert gated.check("--check=rests", "--update").status == 0
    assert list(gated.read_json("b.json")["not_built"]) == ["opts:Odd"]
    assert gated.check("--check=rests").status == 0


def run_concurrent_updates(*requests):
    """Plan and run every update before writing any, as concurrent runs do."""
    gates = [
        open_gate(specs, Settings(**keywords), read_settings(), Mode.UPDATE)
        for specs, keywords in requests
    ]
    for gate, results in [(gate, [task.search() for task in gate.plan.tasks]) for gate in gates]:
        assert update_baseline(gate, results, ())[0].ok


def test_updates_at_the_same_time_are_all_kept(gated):
    rests, downhill = {"checks": ["rests"]}, {"checks": ["downhill"]}
    run_concurrent_updates((["adanorm"], rests), (["adadiag"], rests), (["adanorm"], downhill))
    verdicts = gated.read_json("b.json")["verdicts"]
    assert (list(verdicts["adanorm"]), list(verdicts["adadiag"])) == (
        ["downhill", "rests"],
        ["rests"],
    )
    with pytest.raises(UsageError, match="mix settings"):
        run_concurrent_updates(
            (["adafull"], rests), (["adafull"], downhill | {"dtypes": ["float32"]})
        )


def test_only_one_run_writes_at_a_time(tmp_path):
    path = tmp_path / "b.json"
    with (
        lock_file(path),
        pytest.raises(UsageError, match="another run"),
        lock_file(path, timeout=0),
    ):
        pass
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "--no-baseline", "--json=b.json"],
        ["check", "--html=copy.json"],
        ["check", "--markdown=speed.json"],
        ["check", "--json=opts.py"],
        ["check", "--html=kernel.pyx"],
        ["check", "--json=notes.ipynb"],
        ["check", "--markdown=README.md"],
        ["check", "--json=data.json"],
        ["bench", "--json=b.json"],
        ["bench", "--benchmark-json=b.json"],
    ],
)
def test_a_report_replaces_nothing_but_a_report(gated, arguments):
    gated.write("copy.json", "<<<<<<< HEAD\n" + gated.read_text("b.json"))
    gated.write("speed.json", '{"schema": 1, "kind": "speed baseline"}')
    gated.write("kernel.pyx", "cdef int count")
    gated.write("notes.ipynb", '{"cells": []}')
    gated.write("README.md", "## adaprops")
    gated.write("data.json", '{"schema": 1, "rows": []}')
    name = arguments[-1].partition("=")[2]
    before = gated.read_text(name)
    assert gated.run(*arguments).status == 2
    assert gated.read_text(name) == before


def test_a_report_replaces_a_report(gated):
    arguments = ["--json=out.json", "--html=out.html", "--markdown=out.md"]
    assert [gated.check(*arguments).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("arguments", [[], ["--update"]])
def test_the_built_ins_do_not_stand_in_for_a_baselines_optimizers(gated, arguments):
    gated.write("pyproject.toml", "")
    outcome = gated.check("--baseline=b.json", *arguments)
    assert (outcome.status, "there are no targets" in outcome.err) == (2, True)


def test_a_report_is_appended_to_the_job_summary(gated, monkeypatch):
    gated.write("summary", "An earlier step.")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(gated.path / "summary"))
    assert [gated.check("--check=rests", "--markdown=summary").status for _ in range(2)] == [0, 0]
    assert gated.read_text("summary").startswith("An earlier step.\n## ")
    assert gated.read_text("summary").count(" adaprops: ") == 2


@pytest.mark.parametrize("mode", ["a", "r+"])
def test_a_report_on_standard_output_keeps_what_the_log_holds(workspace, mode):
    workspace.write("ci.log", "An earlier command.\n")
    command = [sys.executable, "-m", "adaprops", "check", "--check=rests", "--markdown=/dev/stdout"]
    with (workspace.path / "ci.log").open(mode) as log:
        log.seek(0, os.SEEK_END)
        assert subprocess.run(command, stdout=log).returncode == 0
    parts = ["An earlier command.", "--profile quick", "### This run", "2 pass in"]
    offsets = [workspace.read_text("ci.log").index(part) for part in parts]
    assert offsets == sorted(offsets)


@pytest.mark.parametrize(
    ("name", "make_text", "limit"),
    [
        ("b.json", lambda: " " * (MAX_FILE_BYTES + 1), "32 MiB"),
        ("b.json", lambda: "[" * 10**6, "100 levels"),
        ("b.json", lambda: '{"schema": 2, "steps": ' + "[" * 900 + "]" * 900 + "}", "100 levels"),
        ("pyproject.toml", lambda: "#" * (2**20 + 1), "1 MiB"),
        ("pyproject.toml", lambda: "a = " + "[" * 5000 + "]" * 5000, "100 levels"),
        ("pyproject.toml", lambda: "[tool.adaprops.seed" + ".a" * 900 + "]", "100 levels"),
    ],
)
def test_a_file_beyond_a_limit_is_named_with_that_limit(gated, name, make_text, limit):
    gated.write(name, make_text())
    outcome = gated.check()
    assert (outcome.status, name in outcome.err, limit in outcome.err) == (2, True, True)


@pytest.mark.parametrize(
    ("target", "arguments"),
    [("pkg", {}), ("pkg:Renamed", {}), ("exports", {}), ("pkg:Descent(lr=0.25)", {"lr": 0.25})],
)
def test_python_finds_a_class_that_the_baseline_has_under_an_exported_name(
    workspace, pytester, target, arguments
):
    def check_class(**keywords):
        factory = partial(load_object("pkg.inner", "Descent", workspace.path), **arguments)
        return adaprops.check(factory if arguments else factory.func, **keywords)

    workspace.write("pkg/inner.py", workspace.read_text("opts.py"))
    workspace.write("pkg/__init__.py", "from .inner import Descent\n\nRenamed = Descent")
    workspace.write("exports.py", "from pkg.inner import Descent\n\n__all__ = ['Descent']")
    workspace.write(
        "pyproject.toml",
        f'[tool.adaprops]\ntargets = ["{target}"]\nchecks = ["mine:rests"]\nbaseline = "b.json"',
    )
    assert workspace.check("--update").status == 0
    recorded = workspace.read_text("b.json")
    assert check_class(update=True).ok
    assert workspace.read_text("b.json") == recorded
    workspace.replace("pkg/inner.py", "self.lr * grad", "self.lr * grad / 2")
    assert [result.check for result in check_class().results if not result.ok] == ["same_steps"]
    workspace.write(
        "test_gate.py",
        "import adaprops, functools\nfrom pkg.inner import Descent\n"
        f"@adaprops.parametrize_with_checks({{'id': functools.partial(Descent, **{arguments})}})\n"
        "def test_it(optimizer, check): check(optimizer)",
    )
    pytester.runpytest().assert_outcomes(passed=1, failed=1)
