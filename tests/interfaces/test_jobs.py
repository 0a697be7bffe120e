import signal
import subprocess
import sys
from contextlib import closing

import pytest

from adaprops.workers import worker
from tests.workers.test_isolation import eventually

SLOW_OPTIMIZER = """
import time

class Slow(Descent):
    def step(self, x, grad):
        time.sleep(0.005)
        return x - 0.5 * grad
"""

CRASHING_OPTIMIZERS = """
import os, pathlib, signal, sys, time

class Exits(Descent):
    def step(self, x, grad):
        os._exit(0)

class Killed(Descent):
    def step(self, x, grad):
        os.kill(os.getpid(), signal.SIGKILL)

class Quits(Descent):
    def step(self, x, grad):
        sys.exit(3)

class Hangs(Descent):
    def step(self, x, grad):
        pathlib.Path("hanging").touch()
        time.sleep(1000)

class Counts(Descent):
    def __init__(self):
        super().__init__()
        threads = os.environ["OPENBLAS_NUM_THREADS"]
        pathlib.Path(f"built-{os.getpid()}-{threads}").touch()
"""


def test_a_crash_costs_only_its_own_results(workspace, monkeypatch):
    monkeypatch.setattr(worker, "can_fork", lambda: False)  # as on macOS and Windows
    workspace.append("opts.py", CRASHING_OPTIMIZERS)
    names = ["opts:Exits", "opts:Killed", "opts:Quits", "opts:Descent"]
    assert (
        workspace.run("check", *names, "--check=rests", "--jobs=2", "--json=out.json").status == 1
    )
    assert list(workspace.read_verdicts().values()) == ["error", "error", "error", "pass"]


def test_worker_for_a_gpu_inherits_no_state(monkeypatch):
    monkeypatch.setitem(sys.modules, "loaded_before_the_worker", sys)
    is_loaded = "'loaded_before_the_worker' in __import__('sys').modules"
    with closing(worker.Worker(60, uses_gpu=True)) as spawned:
        assert spawned.call(eval, is_loaded, {}) is False


def test_one_optimizer_stays_in_one_worker_with_one_thread(workspace, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    workspace.append("opts.py", CRASHING_OPTIMIZERS)
    assert workspace.run("check", "opts:Counts", "--jobs=2").status == 0
    assert [path.name[-2:] for path in workspace.path.glob("built-*")] == ["-1"]


def test_results_do_not_depend_on_the_jobs(workspace):
    def results(*arguments):
        checks = ["--check=downhill", "--check=core", "--check=descends"]
        workspace.run("check", "opts:Uphill", "--json=out.json", *checks, *arguments)
        return [result | {"seconds": 0} for result in workspace.read_json("out.json")["results"]]

    assert results("--jobs=1") == results("--jobs=3")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_what_was_finished_and_prunes_nothing(workspace, stop):
    workspace.append("opts.py", CRASHING_OPTIMIZERS)
    workspace.replace("pyproject.toml", "opts:Uphill", "opts:Hangs")
    workspace.write(
        "b.json", '{"schema": 1, "verdicts": {"old": {"c": "pass"}}, "counterexamples": {}}'
    )
    arguments = ["check", "--jobs=1", "--json=out.json", "--baseline=b.json", "--update"]
    arguments += ["--no-same-steps"]
    with subprocess.Popen(
        [sys.executable, "-m", "adaprops", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually((workspace.path / "hanging").exists)
        process.send_signal(stop)
        assert "Traceback" not in process.stdout.read()  # it ends once no worker is left
    assert process.returncode == 130
    assert list(workspace.read_verdicts().values()) == ["pass", "pass"]
    assert workspace.read_json("out.json")["problems"] == ["interrupted after 2 of 4"]
    assert list(workspace.read_json("b.json")["verdicts"]) == ["old", "opts:Descent"]


def test_a_step_that_returns_is_progress(workspace):
    workspace.append("opts.py", SLOW_OPTIMIZER)
    workspace.check("opts:Slow", "--check=repeatable", "--timeout=0.5", "--json=out.json")
    [result] = workspace.read_json("out.json")["results"]
    assert result["verdict"] == "pass" and result["seconds"] > 0.5
