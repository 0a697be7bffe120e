"""Reading Γ, and finding where it leaves the Löwner order."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import adaprops
from adaprops.measure.gamma.order import DiagonalOrder, MatrixOrder
from adaprops.measure.gamma.readings import Readings, on_schedule
from adaprops.measure.gamma.spectrum import matrix_readings

EPS = np.finfo(float).eps


seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(2, 99), st.integers(1, 99))
def test_a_rise_is_found_at_its_step_however_the_run_is_divided(seed, step, cut):
    gamma = np.random.default_rng(seed).uniform(0.99, 1, (100, 2, 3)).cumprod(axis=0)
    gamma[step - 1, 1, 2] = gamma[step - 2, 1, 2] * (1 + 1e-12)
    order, steps = DiagonalOrder(), np.arange(1, 101)
    parts = (slice(cut), slice(cut, None))
    found = (order.breach(Readings(steps[p], gamma[p], 16 * EPS * gamma[p], EPS)) for p in parts)
    breach = next(filter(None, found))
    assert (breach.step, breach.since, breach.row) == (step, step - 1, 1)


def test_falling_eigenvalues_are_not_enough():
    gamma = np.array([np.diag([2.0, 1.0]), np.diag([0.9, 1.9])])[:, None]
    breach = MatrixOrder().breach(matrix_readings(np.array([1, 2]), gamma, EPS, np.zeros((2, 1))))
    assert breach.message.startswith("Γ grew at step 2, along (0, 1): 1 -> 1.9")


@given(st.integers(5, 16), st.sampled_from([2, 4, 8]))
def test_each_doubling_is_probed_at_its_end_and_at_odd_steps(power, density):
    probed = [t for t in range(2 ** (power - 1) + 1, 2**power + 1) if on_schedule(t, density)]
    assert (len(probed), probed[-1], probed[0] % 2) == (density, 2**power, 1)


def test_a_floor_above_a_guard_is_not_taken_for_the_real_response():
    class Guarded:
        def step(self, x, grad):
            return 0.999 * x - 0.1 * grad * (np.abs(grad) > 1e-9)

    gamma = adaprops.preconditioners(Guarded, [[1.0, 1.0], [1.0, 1e-10]])
    assert abs(gamma[1, 1]) <= gamma.error[1, 1]
