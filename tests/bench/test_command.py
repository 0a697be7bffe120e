"""`adaprops bench`, and the same benchmarks under pytest."""

import subprocess
import sys

import pytest

from adaprops.cli import main


def test_bench_measures_builtins_and_writes_each_report(bench, read_json, project):
    status, _ = bench("--json", "b.json", "--markdown", "b.md", "--html", "b.html")
    data = read_json("b.json")
    assert (status, data["schema"], data["regressions"]) == (0, 1, [])
    assert [result["optimizer"] for result in data["results"]] == ["adanorm", "adadiag", "adafull"]
    for result in data["results"]:
        small, large = result["dimensions"]
        assert (small["dim"], large["dim"]) == (4, 16)
        assert small["seconds_per_step"] > 0 and large["peak_bytes"] > 0
        for goal in ("escape", "converge"):
            fixed = result["fixed_problem"][goal]
            assert 5 < fixed["steps"] < 500 and fixed["seconds"] > 0
    for name in ("b.md", "b.html"):
        assert "adafull" in (project / name).read_text(encoding="utf-8")


@pytest.mark.slow
def test_optimizer_error_does_not_affect_other_results(bench, read_json):
    status, output = bench("mine:Broken", "mine:Mine", "--json", "b.json")
    broken, correct = read_json("b.json")["results"]
    assert status == 1 and "ZeroDivisionError" in output and "mine.py" in broken["error"]
    assert correct["error"] is None and correct["dimensions"]


@pytest.mark.slow
def test_hang_or_crash_preserves_other_results_and_baseline_entries(bench, read_json):
    gate = ["--baseline=speed.json", "--update"]
    assert bench("mine:Hangs", *gate, dims=1)[0] == 0
    before = read_json("speed.json")["optimizers"]["mine:Hangs"]
    argv = [
        "mine:Exits",
        "mine:Hangs",
        "mine:Mine",
        "--timeout=2",
        "--json=b.json",
        *gate,
        "--profile=quick",
    ]
    command = [sys.executable, "-m", "adaprops", "bench", "--benchmark-max-time=0", *argv]
    process = subprocess.run(command, capture_output=True)
    assert (process.returncode, process.stderr) == (1, b"")
    exits, hangs, correct = read_json("b.json")["results"]
    assert "ended its process" in exits["error"] and "timed out after 2 s" in hangs["error"]
    assert correct["error"] is None and correct["converge"]["seconds"] > 0
    after = read_json("speed.json")["optimizers"]
    assert list(after) == ["mine:Hangs", "mine:Mine"] and after["mine:Hangs"] == before


@pytest.mark.slow
def test_a_goal_that_is_not_reached_has_no_figures(bench, read_json):
    status, output = bench("mine:Mine(lr=0)", "--json=b.json", "--baseline=speed.json", "--update")
    assert status == 0 and "not reached" in output
    assert read_json("b.json")["results"][0]["fixed_problem"]["escape"] == {
        "steps": None,
        "seconds": None,
    }


@pytest.mark.slow
def test_project_pytest_settings_are_ignored(bench, read_json, project, monkeypatch):
    (project / "pytest.ini").write_text("[pytest]\naddopts = -n 2 --benchmark-skip\n")
    (project / "conftest.py").write_text("raise SystemExit(0)\n")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-n 2 --benchmark-disable")
    monkeypatch.setenv("PYTEST_XDIST_WORKER", "gw0")
    assert bench("adanorm", "--json", "b.json")[0] == 0
    assert len(read_json("b.json")["results"][0]["dimensions"]) == 2


def test_invalid_option_is_a_usage_error(bench):
    for option in ("--benchmark-disable", "--benchmark-skip", "--benchmark-nonsense"):
        status, output = bench("adanorm", option)
        assert status == 2 and option in output and "Traceback" not in output


@pytest.mark.slow
def test_saved_runs_are_shared_with_pytest_and_always_compared(bench, project):
    def run_pytest_bench(*argv):
        fast = ["--benchmark-max-time=0", "--benchmark-min-rounds=1", "-k", "escape"]
        command = [sys.executable, "-m", "pytest", "--adaprops-bench", *fast, *argv]
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")

    compare_options = ["--benchmark-compare", "--benchmark-compare-fail=min:1000"]  # seconds
    assert bench("mine:Mine", "--benchmark-save=first")[0] == 0
    same = run_pytest_bench("--adaprops=mine:Mine", *compare_options)
    assert same.returncode == 0 and "0001_first" in same.stdout
    with_xdist = run_pytest_bench("--adaprops=mine:Mine", "-n", "1", *compare_options)
    assert with_xdist.returncode == 1 and "without xdist" in with_xdist.stdout
    status, output = bench("mine:Mine(lr=1.0)", *compare_options)
    assert status == 1 and "the saved run lacks" in output

    [saved] = project.glob(".benchmarks/*/0001_first.json")
    saved.write_text(saved.read_text().replace('"min": ', '"min": -2000, "was": '))
    status, output = bench("mine:Mine", *compare_options)
    assert status == 1 and "slower than the saved run" in output and "Traceback" not in output


OBJECTIVE_SOURCE = """
from adaprops.objectives import from_function

def valley(x):
    return 5 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2 + 7

objective = from_function(valley, start=[-1.2, 1])
"""


@pytest.mark.slow
def test_every_part_runs_on_a_users_objective_and_shapes(bench, read_json, project):
    (project / "own_valley.py").write_text(OBJECTIVE_SOURCE)
    parts = [f"--part={part}" for part in ("compare", "noise", "saddles", "cost")]
    argv = ["--objectives=own_valley:objective", "--shape=30x20", "--shape=30x20", "--seed=3"]
    status, output = bench(
        "adanorm", *parts, *argv, "--profile=quick", "--json=b.json", "--html=b.html"
    )
    [result], method = read_json("b.json")["results"], read_json("b.json")["method"]
    assert status == 0 and "0 of 9 done" in output and read_json("b.json")["seed"] == 3
    assert {problem["family"] for problem in method["problems"]} == {
        "valley with no named saddle, L estimated"
    }
    assert result["converge"]["solved"] == 1 and result["escape"]["solved"] is None
    assert [entry["level"] for entry in result["noise"]] == [0.1, 0.3, 1]
    assert result["cost"]["your shapes"]["parameters"] == 1200
    assert "on your objectives" in (project / "b.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--part=noize", "noise"),
        ("--shape=3by4", "not a shape"),
        ("--profile=fast", "quick"),
        ("--jobs=0", "1 or more"),
        ("--objectives=mine:Mine", "neither an objective"),
    ],
)
def test_invalid_argument_is_rejected_before_timing(bench, argument, message):
    status, output = bench("adanorm", argument)
    assert status == 2 and message in output and "running" not in output


@pytest.mark.slow
def test_a_gate_measures_only_what_it_needs(bench, capfd):
    assert (
        main(["bench", "adanorm", "--baseline=s.json", "--update", "--benchmark-max-time=0"]) == 0
    )
    output = capfd.readouterr().out
    assert "At its own default rate" in output and "0 of 1 done" in output
