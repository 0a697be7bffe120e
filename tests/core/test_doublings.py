"""The rule for whether something converges, on sequences whose answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaprops.measure.doublings import persists, settles, still_to_come

horizons = st.integers(7, 14).map(lambda power: 2.0**power)


def doublings(sequence, horizon):
    return list(np.abs(np.diff(sequence(horizon / np.array([8, 4, 2, 1])))))


@given(st.floats(0.25, 3), horizons)
def test_an_approach_to_a_limit_settles(power, horizon):
    amounts = doublings(lambda t: t**-power, horizon)
    assert settles(amounts) and not persists(amounts)
    assert still_to_come(*amounts[1:]) == pytest.approx(horizon**-power)


@given(st.floats(0.01, 3), horizons)
def test_any_power_of_t_persists_and_so_does_its_logarithm(power, horizon):
    for sequence in (lambda t: t**power, lambda t: np.log(t**-power)):
        amounts = doublings(sequence, horizon)
        assert persists(amounts) and not settles(amounts, sudden=0.1)


def test_a_very_slow_approach_is_left_open():
    amounts = doublings(lambda t: t**-0.2, 1024)
    assert not settles(amounts) and not persists(amounts)
    assert settles(amounts, ratio=0.9) and persists(amounts, ratio=0.8)


def test_a_sudden_drop_or_a_floor_counts_only_where_it_is_allowed():
    amounts = [1.0, 5.0, 0.01]
    assert not settles(amounts) and not settles(amounts, sudden=1e-3, floor=1e-3)
    assert settles(amounts, sudden=0.1) and settles(amounts, floor=0.02)


def test_each_entry_is_judged_alone_and_a_nan_decides_nothing():
    amounts = [np.array([4, 1, np.nan]), np.array([2, 1, 1.0]), np.array([1, 1, np.nan])]
    assert settles(amounts).tolist() == [True, False, False]
    assert persists(amounts).tolist() == [False, True, False]
