"""However users' code stops, the run is not green, says why in brief, and keeps the rest."""

import errno
import sys
from pathlib import Path

import pytest

import adaprops
from tests.workers.conftest import with_step
from tests.workers.test_isolation import linux_only

STOPS = {
    "CancelledError": "import asyncio; raise asyncio.CancelledError",
    "GeneratorExit": "raise GeneratorExit",
    "Skipped": "import pytest; pytest.importorskip('absent')",
    "Failed": "import pytest; pytest.fail('no')",
    "SystemExit": "raise SystemExit(0)",
}


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("words", "line", "cause"),
    [
        (["check"], "os._exit(0)", "with status 0"),
        (["bench"], "os.abort()", "signal 6"),
        (["check"], "os.execv('/bin/true', ['true'])", "importing opts"),
    ],
)
def test_an_import_that_ends_the_process_is_a_wrong_call(workspace, command, words, line, cause):
    workspace.append("opts.py", f"import os\nprint('no licence')\n{line}\n")
    done = command(*words)
    assert done.returncode == 2 and "importing opts" in done.stderr
    assert cause in done.stderr and "| no licence" in done.stderr


@pytest.mark.slow
@linux_only
def test_an_import_that_hangs_is_a_wrong_call(workspace, command):
    shorter = "from adaprops.base.progress import *; tell(TimeLimit(0.3))"  # than the least, 10 s
    workspace.append("opts.py", f"{shorter}\nimport time; time.sleep(300)")
    done = command("check")
    assert done.returncode == 2 and "importing opts made no progress" in done.stderr


@linux_only
def test_no_exit_turns_a_failure_or_its_replay_green(workspace, command):
    workspace.append("opts.py", "import atexit, os; atexit.register(os._exit, 0)\n")
    assert command("check", "opts:Uphill").returncode == 1
    workspace.replace("opts.py", "return x + grad if", "return os._exit(0) if")
    assert command("replay", *workspace.path.glob(".adaprops/*")).returncode == 2


def test_a_stop_in_a_step_or_a_constructor_costs_one_result(workspace):
    stops = STOPS | {"KeyboardInterrupt": "raise KeyboardInterrupt"}
    for name, line in stops.items():
        with_step(workspace, line, f"Step{name}")
        workspace.append(
            "opts.py", f"class Build{name}(Descent):\n    def __init__(self): {line}\n"
        )
    names = [f"opts:{place}{name}" for name in stops for place in ("Step", "Build")]
    outcome = workspace.check(*names, "opts:Descent", "--check=repeatable", "--json=out.json")
    assert outcome.status == 1 and "Traceback" not in outcome.out + outcome.err
    assert list(workspace.read_verdicts().values()) == ["error"] * len(names) + ["pass"]
    for result in workspace.read_json("out.json")["results"][:-1]:
        assert any(result["optimizer"].endswith(n) and n in result["message"] for n in stops)


@pytest.mark.parametrize("line", [*STOPS.values(), "import os; os._exit(0)"])
def test_a_stop_is_not_green_in_this_process_either(workspace, line):
    adaprops.check("opts:Uphill", "mine:downhill")
    [saved] = workspace.path.glob(".adaprops/*")
    workspace.replace("opts.py", "return x + grad if", f"{line}; return x + grad if")
    assert adaprops.check("opts:Uphill", "repeatable").results[0].verdict == "error"
    assert workspace.run("replay", saved).status in (1, 2)
    for source in (line, f"def __getattr__(name):\n    if name == 'Lazy': {line}"):
        workspace.write("other.py", source)
        with pytest.raises(adaprops.UsageError, match="importing other raised"):
            adaprops.check("other:Lazy", "repeatable")


@linux_only
def test_a_crash_says_where(workspace):
    with_step(workspace, "ctypes.string_at(0)")
    for command in (["check", "-v"], ["bench"]):
        outcome = workspace.run(*command, "opts:Odd")
        assert outcome.status == 1 and "Segmentation fault" in outcome.out
        assert 'opts.py", line' in outcome.out


@pytest.mark.parametrize("command", ["check", "bench"])
@pytest.mark.parametrize("lost", ["b.json", "out.json"])
def test_a_file_that_cannot_be_written_costs_no_other(workspace, monkeypatch, command, lost):
    def write_text(path, *words, **options):
        if path.name.startswith(f".{lost}."):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, *words, **options)

    real = Path.write_text
    monkeypatch.setattr(Path, "write_text", write_text)
    words = ["--baseline=b.json", "--update", "--json=out.json", "--markdown=out.md"]
    quick = (
        ["--no-same-steps"] if command == "check" else ["--benchmark-max-time=0", "--part=small"]
    )
    outcome = workspace.run(command, "opts:Descent", *words, *quick)
    assert outcome.status == 2 and f"{lost}: No space" in outcome.err
    assert "opts:Descent" in outcome.out
    for name in {"b.json", "out.json", "out.md"} - {lost}:
        assert "opts:Descent" in workspace.read_text(name)


def test_a_skip_fails_a_benchmark(workspace, pytester):
    with_step(workspace, STOPS["Skipped"])
    words = ["--adaprops=opts:Odd", "--adaprops-bench", "-k", "escape"]
    pytester.runpytest_inprocess(*words).assert_outcomes(failed=1)


def test_ctrl_c_still_interrupts_python(workspace):
    with_step(workspace, "raise KeyboardInterrupt")
    with pytest.raises(KeyboardInterrupt):
        adaprops.check("opts:Odd", "repeatable")


@pytest.mark.slow
@linux_only
def test_a_full_disk_for_the_output_costs_no_report(workspace, command):
    with (workspace.path / "/dev/full").open("w") as full:
        done = command("check", "opts:Descent", "--json=out.json", stdout=full)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "No space" in done.stderr
    assert workspace.read_json("out.json")["ok"]


@pytest.mark.skipif(sys.platform == "win32", reason="its limits on names differ")
@pytest.mark.parametrize("flag", ["--json", "--baseline"])
def test_a_path_that_cannot_be_looked_at_is_a_wrong_call(workspace, flag):
    outcome = workspace.check(flag, f"{'n' * 300}/file.json")
    assert outcome.status == 2 and outcome.err.count("\n") == 1 and "too long" in outcome.err
