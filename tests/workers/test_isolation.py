"""One optimizer never affects another's result, and no process outlives the run."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import adaprops
from adaprops.workers import worker
from tests.workers.conftest import COMMAND, with_step

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's supervision")

SHARING = """
import os
DEFAULTS = {"lr": 0.5, "built": 0}

class Spoils(Descent):
    def __init__(self):
        super().__init__()
        DEFAULTS["lr"], os.environ["SPOILT"] = -1, "yes"
        os.chdir("/")

class Trusts(Descent):
    def __init__(self):
        assert "SPOILT" not in os.environ and os.path.exists("opts.py")
        super().__init__(DEFAULTS["lr"])

class WearsOut(Descent):
    def __init__(self):
        DEFAULTS["built"] += 1
        super().__init__(0.5 if DEFAULTS["built"] < 20 else -1)
"""

STARTS = """
import multiprocessing, os, pathlib, subprocess, sys
SLEEP = [sys.executable, "-c", "import time; time.sleep(300)"]

def start():
    if not pathlib.Path("pids").exists():
        global pool
        pool = multiprocessing.get_context("fork").Pool(1)
        escaped = subprocess.Popen(SLEEP, start_new_session=True)
        pathlib.Path("draft").write_text(f"{os.getpid()} {pool.apply(os.getpid)} {escaped.pid}")
        os.rename("draft", "pids")
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def running(workspace):
    return [pid for pid in workspace.read_text("pids").split() if Path("/proc", pid).exists()]


def test_results_depend_neither_on_the_neighbours_nor_on_the_jobs(workspace):
    def verdicts(*words):
        workspace.run("check", *words, "--check=downhill", "--check=descends", "--json=out.json")
        return workspace.read_verdicts()

    workspace.append("opts.py", SHARING)
    serial = verdicts("opts:Spoils", "opts:Trusts", "opts:WearsOut", "--jobs=1")
    assert list(serial.values())[:4] == ["pass"] * 4
    assert verdicts("opts:WearsOut", "--jobs=2").items() <= serial.items()


def test_the_benchmarks_keep_optimizers_apart_too(workspace):
    workspace.append("opts.py", SHARING)
    words = ["--benchmark-max-time=0", "--part=compare", "--profile=quick", "--json=out.json"]
    assert workspace.run("bench", "opts:Spoils", "opts:Trusts", *words).status == 0
    assert workspace.read_json("out.json")["results"][1]["converge"]["steps"]


def test_python_gets_its_folder_and_environment_back(workspace):
    workspace.append("opts.py", SHARING + "os.chdir('/')")
    before = Path.cwd(), dict(os.environ), sys.stdout, os._exit
    assert adaprops.check("opts:Spoils", "descends").ok
    assert (Path.cwd(), dict(os.environ), sys.stdout, os._exit) == before


@pytest.mark.slow
@linux_only
def test_memory_that_one_leaks_is_there_for_the_next(workspace, command):
    cap = "size = int(open('/proc/self/statm').read().split()[0]) * 4096 + 2**30\n"
    cap += "import resource; resource.setrlimit(resource.RLIMIT_AS, (size, size))\n"
    workspace.append("opts.py", f"import numpy\nLEAKED = []\n{cap}")
    with_step(workspace, "LEAKED.append(numpy.empty(10**8, 'i1'))", "Leaks")
    with_step(workspace, "numpy.empty(2 * 10**8, 'i1')", "Needs")
    command("check", "opts:Leaks", "opts:Needs", "--check=descends", "--jobs=1", "--json=out.json")
    leaks, needs = workspace.read_verdicts().values()
    assert leaks != "pass" and needs == "pass"


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("at_import", [False, True])
def test_what_users_code_starts_ends_with_the_run(workspace, command, at_import):
    workspace.append("opts.py", STARTS + "start()\n" * at_import)
    with_step(workspace, "start()")
    assert command("check", "opts:Odd", "--check=rests").returncode == 0
    assert not running(workspace)


@linux_only
@pytest.mark.parametrize("kill", [os.kill, getattr(os, "killpg", None)], ids=["process", "group"])
def test_a_killed_command_leaves_nothing_though_a_step_holds_the_gil(workspace, kill):
    workspace.append("opts.py", STARTS)
    with_step(workspace, "start(); ctypes.PyDLL(None).sleep(300)")
    words = [*COMMAND, "check", "opts:Odd", "--check=rests"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as process:
        eventually((workspace.path / "pids").exists)
        kill(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)
    assert not running(workspace)


def test_on_macos_a_worker_is_spawned_and_inherits_nothing(monkeypatch):
    monkeypatch.setattr(worker, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(worker, "frameworks", lambda: pytest.fail("a framework was preloaded"))
    worker.prepare_frameworks()
    earlier_children = set(multiprocessing.active_children())
    with closing(worker.Worker(60)) as process:
        assert process.call(os.getppid) == os.getpid()  # and not a fork server
        children = set(multiprocessing.active_children()) - earlier_children
        assert [type(child).__name__ for child in children] == ["SpawnProcess"]
