"""`positive_limit` on Γ_t = (a limit or a decay) × a transient."""

from functools import partial

import numpy as np
import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

import adaprops
from adaprops.measure.gamma.readings import Readings, on_schedule
from adaprops.measure.gamma.settling import Settling
from adaprops.measure.gamma.trend import Trend
from adaprops.objectives import bowl
from tests.zoo.base import Diagonal

pytestmark = pytest.mark.usefixtures("project")

BUDGET = 16384


def exponential(t, amplitude, time_constant):
    return 1 + amplitude * np.exp(-t / time_constant)


def hyperbolic(t, amplitude, time_constant):
    return 1 + amplitude / (1 + t / time_constant)


def inverse_root(t, amplitude, time_constant):
    return 1 + amplitude / np.sqrt(t + time_constant)


def warm_up(t, amplitude, time_constant):
    return 1 - amplitude / (1 + amplitude) * np.exp(-t / time_constant)


def damped_oscillation(t, amplitude, time_constant):
    return 1 + amplitude / (1 + amplitude) * np.exp(-t / time_constant) * np.cos(t / 3)


def decay_by_power(t, exponent):
    return t**-exponent


def decay_hyperbolically(t, time_constant):
    return 1 / (1 + t / time_constant)


def decay_exponentially(t, time_constant):
    return np.exp(-t / time_constant)


def log_uniform_floats(low, high):
    return st.integers(0, 1000).map(lambda i: low * (high / low) ** (i / 1000))


def transients(max_amplitude, max_time_constant):
    shapes = [exponential, hyperbolic, inverse_root, warm_up, damped_oscillation]
    return st.builds(
        partial,
        st.sampled_from(shapes),
        amplitude=log_uniform_floats(0.1, max_amplitude),
        time_constant=log_uniform_floats(5, max_time_constant),
    )


# Each lowers Γ by at least 38% within the budget.
decays = st.one_of(
    st.builds(partial, st.just(decay_by_power), exponent=log_uniform_floats(0.05, 1)),
    st.builds(partial, st.just(decay_hyperbolically), time_constant=log_uniform_floats(10, 2e4)),
    st.builds(partial, st.just(decay_exponentially), time_constant=log_uniform_floats(1e3, 3e4)),
)


def find_passing_runs(schedules):
    """For each schedule, whether any horizon of any built-in profile accepts it."""
    settling, has_passed = Settling(), np.zeros(len(schedules), bool)
    ends = [size * k // 8 for size in (64 << i for i in range(10)) for k in range(5, 9)]
    for start, end in zip([0, *ends], ends, strict=False):
        steps = np.array([step for step in range(start + 1, end + 1) if on_schedule(step, 8)])
        gamma = np.transpose([schedule(steps * 1.0) for schedule in schedules])[..., None]
        energy = np.full((len(schedules), 1), float(start == 0))
        settling.add(Readings(steps, gamma, 1e-13 * gamma, 2e-16), energy, end)
        if end >= 512 and end.bit_count() == 1:
            with np.errstate(all="ignore"):
                trend = Trend(settling, end)
                is_converging = trend.is_converging(is_last_window=end > BUDGET)
                has_passed |= (is_converging if end >= BUDGET else trend.has_converged())[:, 0]
    return has_passed


@seed(0)
@settings(max_examples=30, deadline=None, database=None)
@given(st.lists(st.tuples(decays, transients(30, 4000)), min_size=30, max_size=30))
def test_no_horizon_accepts_a_decay(pairs):
    schedules = [lambda t, pair=pair: pair[0](t) * pair[1](t) for pair in pairs]
    assert not find_passing_runs(schedules).any()


@seed(0)
@settings(max_examples=10, deadline=None, database=None)
@given(st.lists(transients(3, 250), min_size=30, max_size=30))
def test_some_horizon_accepts_a_limit(schedules):
    assert find_passing_runs(schedules).all()


def check_schedule(schedule):
    class Scheduled(Diagonal):
        batched = True

        def rate(self, grad):
            return schedule(float(self.t))

    report = adaprops.check(Scheduled, "positive_limit", profile="quick", objectives=bowl(3))
    return report.results[0]


@pytest.mark.slow
@seed(0)
@settings(max_examples=10, deadline=None, database=None)
@given(decays, transients(30, 4000))
@example(partial(decay_by_power, exponent=0.5), partial(hyperbolic, amplitude=9, time_constant=300))
def test_the_check_never_passes_a_decay(decay, transient):
    result = check_schedule(lambda t: decay(t) * transient(t))
    assert result.verdict in ("fail", "undecided"), str(result)


@pytest.mark.slow
@seed(0)
@settings(max_examples=6, deadline=None, database=None)
@given(transients(3, 250))
def test_the_check_passes_a_limit(transient):
    result = check_schedule(transient)
    assert result.verdict == "pass", str(result)


@pytest.mark.slow
@pytest.mark.parametrize("time_constant", [250, 2000])
def test_a_transient_does_not_mask_a_decay_outside_the_late_run(time_constant):
    class DecaysFromThreeDimensions(Diagonal):
        def rate(self, grad):
            return exponential(self.t, 1, time_constant) / np.sqrt(self.t) if len(grad) > 2 else 1

    [result] = adaprops.check(DecaysFromThreeDimensions, "positive_limit").results
    assert result.verdict == "fail" and "tends to zero" in result.message, str(result)
