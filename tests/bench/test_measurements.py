"""The gate's statistics and clocks, and what counts as memory."""

import itertools
import math
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import optax
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from adaprops import AdaDiag
from adaprops.backends import isolate, make_spec
from adaprops.bench import clocks, ratios, suite
from adaprops.bench.problems import ProblemScale, build_timing_problem
from adaprops.bench.workloads import TIMED_STEPS, record_workload
from adaprops.targets import make_target


@given(st.integers(0, 9999))
def test_threefold_slowdown_is_detected_and_noise_is_not(seed):
    before, now = np.random.default_rng(seed).lognormal(0, 0.15, (2, ratios.MIN_ROUNDS))
    assert ratios.detect_slowdown(list(before), list(now)) is None
    assert ratios.detect_slowdown(list(before), list(3 * now)) > 2


def test_a_large_ratio_is_no_slowdown_unless_it_is_significant():
    assert ratios.detect_slowdown([1] * 5 + [5] * 4, [1] * 4 + [5] * 5) is None


def test_p_value_is_close_to_the_exact_value():
    ranks, now = set(range(16)), [3, 6, 8, 9, 11, 12, 14, 15]
    extreme_count = sum(sum(chosen) >= sum(now) for chosen in itertools.combinations(ranks, 8))
    p_value = ratios.compute_p_value(list(ranks - set(now)), now)
    assert p_value == pytest.approx(extreme_count / math.comb(16, 8), rel=0.05)


@pytest.mark.parametrize(
    ("work", "wait", "period", "expected"),
    [
        pytest.param(1e-5, 4e-3, 10, 1e-5, id="interrupted"),
        pytest.param(1e-5, 2e-5, 1, 3e-5, id="sleeping"),
        pytest.param(1e-2, 1e-2, 1, 1e-2, id="too long to go uninterrupted"),
    ],
)
def test_default_clock_counts_only_waits_in_nearly_all_steps(
    monkeypatch, work, wait, period, expected
):
    clock = SimpleNamespace(cpu=0, wall=0)
    fake = SimpleNamespace(process_time=lambda: clock.cpu, perf_counter=lambda: clock.wall)
    monkeypatch.setattr(clocks, "time", fake)
    monkeypatch.setattr(clocks, "_is_coarse", lambda _: False)  # it would wait for a tick

    def run(observe):
        for step in observe(range(TIMED_STEPS)):
            clock.cpu += work
            clock.wall += work + wait * (step % period == 0)

    assert clocks.measure_step_seconds(run) == pytest.approx(expected)


def test_timing_returns_the_minimum_number_of_rounds():
    spec = make_spec(AdaDiag)
    measured = ratios.measure_timing(
        record_workload(spec, *build_timing_problem(4, ProblemScale(1, 1))).run,
        4,
        counts_waits=True,
    ).ratios
    assert len(measured) >= ratios.MIN_ROUNDS and min(measured) > 0


class Momentum:
    def __init__(self, momentum):
        self.momentum, self.velocity = momentum, 0.0

    def step(self, x, grad):
        if self.momentum:
            grad = self.velocity = self.momentum * self.velocity + grad
        return x - 0.1 * grad


@pytest.mark.parametrize(
    "factory", [Momentum, partial(torch.optim.SGD, lr=0.1), partial(optax.sgd, 0.1)]
)
def test_peak_memory_detects_an_extra_buffer_in_each_framework(factory):
    dim, peaks = 16384, []
    for momentum in (0.9, None if getattr(factory, "func", None) is optax.sgd else 0):
        spec = make_spec(partial(factory, momentum=momentum))
        with isolate(spec, 0):
            workload = record_workload(spec, *build_timing_problem(dim, ProblemScale(1, 1)))
            peaks.append(workload.peak_bytes() / (8 * dim))
    assert 0.9 < peaks[0] - peaks[1] < 2.2
    assert 1.9 < peaks[1] < 6


def test_dimensions_stop_before_memory_runs_out(monkeypatch):
    class Square(Momentum):
        def step(self, x, grad):
            self.matrix = np.empty((len(x), len(x)))
            return x - 0.1 * grad

    monkeypatch.setattr(suite, "_MAX_RUN_SECONDS", math.inf)
    peaks = suite.Suite(make_target(partial(Square, 0))).peak_bytes
    assert max(peaks) == 4096 and peaks[4096] > 8 * 4096**2


@pytest.mark.slow
def test_peak_memory_is_independent_of_optimizer_order(bench, read_json):
    for session_options in ([], ["--benchmark-json=session.json"]):
        argv = ["mine:Mine", "mine:Mine(lr=1.0)", "--json=b.json", *session_options]
        assert bench(*argv, dims=1)[0] == 0
        first, second = (r["dimensions"][0]["peak_bytes"] for r in read_json("b.json")["results"])
        assert first == second


def test_a_cpu_clock_that_advances_every_15_ms_is_not_used(monkeypatch):
    now = [0.0]

    def read_coarse_clock():
        now[0] += 1e-6
        return now[0] // 0.0156 * 0.0156

    def run_steps(seconds, observe):
        for _ in observe(range(100)):
            now[0] += seconds

    monkeypatch.setattr(time, "process_time", read_coarse_clock)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    clocks.read_cpu_clock()  # measures the tick
    for seconds in (1e-4, 1.8e-4) * 5:
        assert clocks.measure_step_seconds(partial(run_steps, seconds)) == pytest.approx(seconds)
