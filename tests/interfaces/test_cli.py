import os
import shlex
import subprocess
import sys

import pytest


def test_a_run_gives_a_table_strict_json_and_a_status(workspace):
    outcome = workspace.check("--json=out.json", "--markdown=out.md", "--html=out.html")
    assert outcome.status == 1
    assert workspace.read_verdicts() == {
        ("opts:Descent", "downhill"): "pass",
        ("opts:Descent", "rests"): "pass",
        ("opts:Uphill", "downhill"): "fail",
        ("opts:Uphill", "rests"): "pass",
    }
    report = workspace.read_json("out.json")
    assert (report["schema"], report["ok"], report["problems"]) == (1, False, [])
    assert "opts:Uphill: downhill failed" in outcome.out
    assert "3 pass, 1 fail" in outcome.out
    assert "Uphill" in workspace.read_text("out.md") and "Uphill" in workspace.read_text("out.html")


def test_with_no_settings_the_targets_are_the_built_ins(workspace):
    workspace.write("pyproject.toml", "")
    assert workspace.check("--check=mine:rests", "--json=out.json").status == 0
    assert [name for name, _ in workspace.read_verdicts()] == ["adanorm", "adadiag", "adafull"]


def test_a_closed_pipe_changes_neither_the_files_nor_the_status(workspace):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-m", "adaprops", "check", "opts:Descent", "--json=out.json"]
    process = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"")
    assert workspace.read_json("out.json")["ok"]


def test_a_random_seed_is_printed(workspace):
    outcome = workspace.check(
        "opts:Descent", "--check=rests", "adanorm", "--seed=random", "--json=o"
    )
    assert outcome.status == 0
    assert f"--seed {workspace.read_json('o')['seed']}\n" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("", "give a command"),
        ("chek", "invalid choice"),
        ("check --check avoids_sadles", "did you mean 'avoids_saddles'"),
        ("check --check opts:Descent", "define_check"),
        ("check --profile quik", "did you mean 'quick'"),
        ("check --seed x", "is not a seed"),
        ("check --jobs 0", "1 or more"),
        ("check --timeout nan", "seconds"),
        ("check --dtype float63", "did you mean"),
        ("check --update", "--baseline"),
        ("check --record error", "--update"),
        ("check --reference opts", "one optimizer"),
        ("check --json .", "not a regular file"),
        ("check --json opts.py/out.json", "not a writable directory"),
        ("check --json b.json --baseline b.json --update", "of their own"),
        ("bench --timeout -1", "seconds"),
        ("bench --update", "--baseline"),
        ("replay nothing.json", "cannot read"),
    ],
)
def test_a_wrong_call_exits_2_with_the_fix(workspace, arguments, hint):
    outcome = workspace.run(*shlex.split(arguments))
    assert outcome.status == 2
    assert hint in outcome.err
    assert "Traceback" not in outcome.err


def test_a_run_with_no_results_is_a_wrong_call(workspace):
    workspace.append(
        "mine.py",
        "from dataclasses import replace\n"
        "from adaprops.backends import Capability\n"
        "grouped = replace(rests, name='grouped', needs=Capability.GROUPS)\n",
    )
    outcome = workspace.check("--check=mine:grouped")
    assert (outcome.status, "no results" in outcome.err) == (2, True)


def test_users_text_stays_text(workspace):
    workspace.append(
        "opts.py",
        "class Loud(Descent):\n"
        "    def step(self, x, grad):\n"
        "        raise ValueError('[/bold] :smile: ' + chr(27) + '[2J' + chr(13) + chr(0xd800))\n",
    )
    name = "opts:Loud(lr='[red]<b>|`')"
    outcome = workspace.check(name, "adanorm(delta0=-1)", "adanorm", "--json=out.json")
    assert outcome.out.count(name) == 2  # its finding and the table
    assert "[/bold] :smile: \\x1b[2J" in outcome.out
    assert "\x1b" not in outcome.out and "\r" not in outcome.out
    assert "opts.py" in outcome.out and "runner.py" not in outcome.out
    assert list(workspace.read_verdicts().values()) == ["error"] * 4 + ["pass"] * 2


def test_users_code_cannot_end_the_command_with_success(workspace):
    workspace.append("opts.py", "def leave():\n    raise SystemExit(0)\n")
    outcome = workspace.check("--objectives=opts:leave")
    assert (outcome.status, "in leave" in outcome.err) == (2, True)
