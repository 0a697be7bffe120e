"""The speed gate on work that only some steps do."""

import json
import sys

import pytest

from adaprops.bench import clocks, ratios

GATE = ("periodic:Mine", "--baseline=speed.json")
SOURCE = """
import time

class Mine:
    t = 0

    def step(self, x, grad):
        self.t += 1
        if self.t % {period} == 0:
            {work}
        return x - 0.1 * grad
"""
SLEEP, SUM = "time.sleep(0.005)", "sum(range(2_000_000))"

requires_wait_counting = pytest.mark.skipif(not clocks.can_count_waits(), reason="it needs Linux")


@pytest.fixture
def slowdown_factors():
    """Override the fixture that mocks the clock, so that these tests use the real one."""


@pytest.fixture
def write_optimizer(project):
    def write(period=1, work="pass"):
        (project / "periodic.py").write_text(SOURCE.format(period=period, work=work))
        sys.modules.pop("periodic", None)

    yield write
    sys.modules.pop("periodic", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("period", "work", "label"),
    [
        pytest.param(50, SLEEP, "a step at d = 4", marks=requires_wait_counting),
        pytest.param(
            1000, "time.sleep(0.02)", "a run of 2,100 steps", marks=requires_wait_counting
        ),
        (1000, SUM, "a run of 2,100 steps"),
    ],
)
def test_new_periodic_work_fails(bench, write_optimizer, period, work, label):
    write_optimizer()
    assert bench(*GATE, "--update", dims=1)[0] == 0
    write_optimizer(period, work)
    status, output = bench(*GATE, dims=1)
    assert status == 1 and f"periodic:Mine: {label}" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu_factor", "sleep", "status"),
    [(1, 1, 0), (1 / 3, 1, 0), (3, 1, 0), (1, 2, 1), (1 / 3, 2, 1)],
)
def test_recorded_sleep_passes_at_any_cpu_speed_unless_it_increases(
    bench, write_optimizer, monkeypatch, cpu_factor, sleep, status
):
    def mock_clocks(cpu_factor, sleep):
        step = clocks.StepTime(cpu=2e-6 * cpu_factor, waiting=25e-6 * sleep)
        monkeypatch.setattr(ratios, "measure_step_seconds", lambda reference: 1e-6 * cpu_factor)
        monkeypatch.setattr(ratios, "measure_step_time", lambda run: step)
        monkeypatch.setattr(clocks.WaitCounter, "measure_step_time", lambda self, run: step)

    write_optimizer()
    mock_clocks(1, 1)
    assert bench(*GATE, "--update", dims=1)[0] == 0
    mock_clocks(cpu_factor, sleep)
    assert bench(*GATE, dims=1)[0] == status


@pytest.mark.slow
def test_entry_from_first_release_ignores_rare_waits(bench, write_optimizer, read_json, project):
    write_optimizer()
    assert bench(*GATE, "--update", dims=1)[0] == 0
    data = read_json("speed.json")
    entry = data["optimizers"]["periodic:Mine"]
    del entry["counts_waits"], entry["long_run"], entry["reference_seconds"]
    entry["time_ratios"]["4"] = " ".join(
        str(8 * float(r)) for r in entry["time_ratios"]["4"].split()
    )
    (project / "speed.json").write_text(json.dumps(data))
    write_optimizer(200, "time.sleep(0.02)")
    status, output = bench(*GATE, dims=1)
    assert status == 0 and "--update adds" in output
