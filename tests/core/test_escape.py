"""Edge search, and telling a run that leaves from one that is stuck."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adaprops
from adaprops.measure.saddles.edge import Edge, narrow
from adaprops.measure.saddles.escape import grows, in_transit
from adaprops.objectives import Objective, Wells
from adaprops.strategies import saddle_chains
from tests.zoo.base import Hidden
from tests.zoo.sound import Constant
from tests.zoo.trapped import NeverMoves

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 7))
def test_edge_search_brackets_the_boundary(seed, cuts):
    rng = np.random.default_rng(seed)
    boundary = np.array([rng.uniform(-0.9, 0.9), 0.0])
    edge = Edge(np.array([-1.0, 0.0]), np.array([1.0, 0.0]))
    found = narrow(
        edge, np.zeros(2), lambda x: (x - boundary)[None], width=1e-8, cuts=cuts, rng=rng
    )
    assert found.low[0] <= boundary[0] <= found.high[0] <= found.low[0] + 1e-8


T = np.arange(1, 129) * 128.0


@pytest.mark.parametrize(
    ("distance", "leaves"),
    [
        (np.exp(1e-6 * T), True),
        (T**0.01, True),
        (np.exp(1e-3 * np.minimum(T, 6000) + 1e-6 * T), True),
        (np.ones_like(T), False),
        (1 / T, False),
        (2 - 100 / T, False),
        (np.exp(1e-4 * np.minimum(T, 13000)), False),
        (1 + 0.5 * np.sin(T), False),
    ],
)
def test_growth_is_told_from_creeping(distance, leaves):
    assert grows(1e-6 * distance, final=False) is leaves


def test_a_run_that_passes_a_later_saddle_is_not_left_standing_there(project):
    descent, chains = partial(Constant, lr=0.1), saddle_chains()
    assert adaprops.check(descent, "avoids_saddles", objectives=chains, profile="quick").ok


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [False, True])
def test_an_optimizer_that_never_moves_passes_nothing(hidden, project):
    factory = partial(Hidden, NeverMoves) if hidden else NeverMoves
    report = adaprops.check(factory, "core", profile="quick")
    assert [result.verdict for result in report.results] == ["fail", "undefined", "fail"]


@pytest.mark.parametrize(
    ("travelled", "transit"),
    [(1e-6 * T, True), (-1e-6 * T, False), (1 - 1 / T, False), (0 * T, False)],
)
def test_a_run_that_descends_as_fast_as_ever_has_not_arrived(travelled, transit):
    start, way = np.array([0.03, 0.05]), np.array([-0.01, -0.02])
    path = start + travelled[:, None] * way
    assert in_transit(Objective(Wells([1, 1], [2, 0])), path) is transit


def runs_to_narrow(trail_of, seed):
    counts = []

    def trails_of(starts):
        counts.append(len(starts))
        return trail_of(starts)

    edge, rng = Edge(np.array([-1.0, 0.0]), np.array([1.0, 0.0])), np.random.default_rng(seed)
    found = narrow(edge, np.zeros(2), trails_of, width=1e-8, cuts=1, rng=rng)
    return found, sum(counts)


@given(boundary=st.floats(-0.5, 0.5), seed=st.integers(0, 99))
def test_smooth_runs_aim_the_cuts_and_misleading_ones_cost_little(boundary, seed):
    growth = 1.5 ** np.arange(1, 60)[:, None, None]
    smooth = runs_to_narrow(lambda x: np.tanh(growth * (x - boundary)), seed)
    abrupt = runs_to_narrow(lambda x: np.where(x > boundary, 1.0, -1.0)[None], seed)
    for (found, runs), most in ((smooth, 18), (abrupt, 40)):  # bisection takes about 31
        assert found.low[0] <= boundary <= found.high[0] <= found.low[0] + 1e-8
        assert runs <= most
