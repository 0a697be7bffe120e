"""A hang is caught, busy or asleep. Load, compiling and our own work are no hang."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from adaprops.base.progress import WorkingOn
from adaprops.workers import linux, watch
from tests.workers.conftest import with_step

ONCE = "if not hasattr(Odd, 'seen'): Odd.seen = True; "
# Code that belongs to this module, as far as a look at the stack can tell.
SLEEP_IN = "eval('sleep(1)', {{'__name__': {!r}, 'sleep': time.sleep}})"


@pytest.fixture
def seconds_to_stall(monkeypatch):
    """By the wall clock, under a limit of 10 s, when each second passes like this."""

    def simulate(*, runnable=False, asleep=False, cpu=0.0, steps=0, excuses=0, name="mine"):
        clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
        monkeypatch.setattr(watch, "time", clock)
        monkeypatch.setattr(
            linux, "threads", lambda _: [linux.Thread(Path(), runnable, asleep, cpu * clock.now)]
        )
        one = watch.Watch(10)
        one.link.pipe.send(WorkingOn(name))
        one.receive()
        while not one.stalled(0) and clock.now < 1000:
            clock.now += 1
            one.link.steps.value += steps
            one.link.excuses.value += excuses
        one.close()
        return clock.now

    return simulate


def test_the_limit_counts_only_the_optimizers_own_time(seconds_to_stall):
    assert seconds_to_stall(asleep=True) == 10
    assert seconds_to_stall(runnable=True, cpu=1) == 11
    assert seconds_to_stall(runnable=True, cpu=0.125) == 81
    assert seconds_to_stall(runnable=True, cpu=0) == 1000
    assert seconds_to_stall(asleep=True, steps=1) == 1000
    assert seconds_to_stall(asleep=True, name=None) == 1000


def test_being_stopped_or_compiling_takes_thirty_times_as_long_to_stall(seconds_to_stall):
    assert seconds_to_stall() == pytest.approx(300, abs=2)
    assert seconds_to_stall(runnable=True, cpu=1, excuses=1) == pytest.approx(300, abs=2)


@pytest.mark.parametrize(
    "hang",
    [
        "time.sleep(300)",
        "while True: print('again')",
        "import re; re.match('(a*)*b', 'a' * 100)",
        "subprocess.run([sys.executable, '-c', 'while True: pass'])",
    ],
)
def test_a_hang_costs_only_that_optimizers_results(workspace, hang):
    with_step(workspace, hang)
    words = ["--check=rests", "--check=downhill", "--check=repeatable", "--json=out.json"]
    outcome = workspace.check("opts:Odd", "opts:Descent", *words, "--timeout=0.3")
    assert list(workspace.read_verdicts().values()) == ["error"] * 3 + ["pass"] * 3
    assert "after 0.3 s" in outcome.out and "--timeout" in outcome.out
    assert [r["message"][:7] for r in workspace.read_json("out.json")["results"][1:3]] == [
        "not run"
    ] * 2


def test_a_later_hang_leaves_the_other_sets_to_run(workspace):
    with_step(workspace, "time.sleep(300 * (len(x) == 1 and not grad.any()))")
    words = ["--check=rests", "--check=repeatable", "--no-vary-options", "--json=out.json"]
    workspace.check("opts:Odd", *words, "--timeout=0.3")
    assert list(workspace.read_verdicts().values()) == ["error", "pass"]


def test_a_long_compilation_is_no_hang(workspace):
    with_step(workspace, ONCE + SLEEP_IN.format("jax._src.compiler"))
    assert workspace.check("opts:Odd", "--check=rests", "--timeout=0.3").status == 0


@pytest.mark.slow
def test_our_own_work_is_no_hang(workspace, command):
    workspace.append(
        "opts.py",
        "from adaprops.engine import scenario_search as search; import time\n"
        "scope = {'__name__': search.__name__, 'time': time, 'draw': search.draw_examples}\n"
        "search.draw_examples = eval('lambda *given: time.sleep(1) or draw(*given)', scope)\n",
    )
    assert command("check", "opts:Descent", "--check=repeatable", "--timeout=0.3").returncode == 0
