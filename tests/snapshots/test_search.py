"""The search for an optimizer's options, and the recorder of the lines that they run."""

import enum
import sys
from typing import Literal

import pytest
import torch

from adaprops.backends import make_spec
from adaprops.cases import Named
from adaprops.checks.base import RunConfig
from adaprops.scenarios import coverage
from adaprops.scenarios.edits import make_scenario, make_steps
from adaprops.scenarios.interpreter import run_scenario
from adaprops.scenarios.settings import candidates
from adaprops.scenarios.shapes import list_large_shapes
from adaprops.snapshots.same_steps import compare_steps, record_steps
from tests.snapshots.optimizers import ADAM, RMSPROP, built

SCENARIO = make_scenario([(3,)], make_steps(8))
KINDS = {"fast": 1, "slow": 2}


class Graft(enum.Enum):
    NONE = 0
    SGD = 1


class Wide(torch.optim.SGD):
    def __init__(
        self,
        params,
        side: Literal["left", "right"] = "left",
        kind="fast",
        graft=Graft.NONE,
        dtype=torch.float32,
        warmup_steps=1000,
        clip: float | None = None,
        fast: bool | None = None,
    ):
        super().__init__(params, lr=KINDS[kind] / 10)
        self.graft, self.dtype = graft, dtype


def test_values_come_from_the_signature_and_the_code():
    found = {candidate.name: candidate.values for candidate in candidates(make_spec(Wide))}
    assert found["side"] == ("right",)
    assert found["kind"] == ("slow",)
    assert found["graft"] == (Named("SGD"),)
    assert Named("bfloat16") in found["dtype"]
    assert 1 < found["warmup_steps"][0] < 5
    assert 0 < found["clip"][0] < 1
    assert found["fast"] == (True, False)


def test_a_name_becomes_the_real_thing():
    spec = make_spec(Wide).with_options({"graft": Named("SGD"), "dtype": Named("bfloat16")})
    assert spec.options == {"graft": Graft.SGD, "dtype": torch.bfloat16}


@pytest.mark.slow
def test_the_recorded_scenarios_run_every_line_of_the_step():
    spec = built(ADAM)
    record = record_steps(spec, RunConfig())
    with coverage.recording(spec) as seen:
        compare_steps(spec, record)
    reached, lines = {line.number for line in seen.lines}, ADAM.splitlines()
    body = range(lines.index("    def step(self, closure=None):") + 2, len(lines) + 1)
    assert [lines[n - 1].strip() for n in body if n not in reached] == ["else:"]


def test_a_full_matrix_method_is_spared_real_sizes():
    dense = built(RMSPROP, "self.t += 1", "self.outer = np.outer(grad, grad)")
    assert list_large_shapes(dense) == []
    assert list_large_shapes(built(RMSPROP))


@pytest.mark.parametrize("host", [None, lambda *event: None])
def test_the_hosts_tracer_is_put_back(host):
    spec, before = built(RMSPROP), sys.gettrace()
    sys.settrace(host)
    try:
        with coverage.recording(spec) as seen:
            run_scenario(spec, SCENARIO)
        assert sys.gettrace() is host
    finally:
        sys.settrace(before)
    assert len({line.file for line in seen.lines}) == 1


def test_recordings_nest_and_leave_no_monitor_behind():
    spec, scenario = built(RMSPROP), SCENARIO
    tools = [sys.monitoring.get_tool(tool) for tool in range(6)]
    with coverage.recording(spec) as outer:
        with coverage.recording(spec) as inner:
            run_scenario(spec, scenario)
        assert inner.lines and not outer.lines
        run_scenario(spec, scenario)
    with coverage.recording(spec, counts=True) as later:
        run_scenario(spec, scenario)
    assert outer.lines == inner.lines == later.lines
    assert later.event_count > outer.event_count
    assert [sys.monitoring.get_tool(tool) for tool in range(6)] == tools
