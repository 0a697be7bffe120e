"""A run's random numbers depend on its seed alone, and take none from the code around it."""

import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from adaprops.backends.isolation import isolated

seeds = st.integers(0, 2**40)


def draws():
    return random.random(), np.random.random()


@given(seeds, seeds)
def test_a_run_inside_another_draws_as_it_would_alone(outer, inner):
    with isolated(outer):
        unbroken = draws(), draws()
    with isolated(inner):
        alone = draws()
    with isolated(outer):
        first = draws()
        with isolated(inner):
            assert draws() == alone
        assert (first, draws()) == unbroken


@given(seeds)
def test_the_host_keeps_its_generator_and_its_spare_normal_draw(seed):
    def normals(between):
        np.random.seed(1)
        first = np.random.normal()
        between()
        return first, np.random.normal(), np.random.normal()

    def run():
        with isolated(seed):
            np.random.normal()

    generator = np.random.get_bit_generator()
    assert normals(run) == normals(lambda: None)
    assert np.random.get_bit_generator() is generator
