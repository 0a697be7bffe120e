from functools import cache
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, find, given, settings
from hypothesis import strategies as st

from adaprops import strategies
from adaprops.base.errors import UsageError
from adaprops.objectives import Objective, Wells, factorization
from adaprops.strategies import objectives, problems, starts


def draw_from_bytes(strategy, buffers):
    """Return the example that each byte buffer generates, as the runner draws them."""
    drawn = []

    @given(strategy)
    def collect(value):
        drawn.append(value)

    for buffer in buffers:
        collect.hypothesis.fuzz_one_input(buffer)
    return drawn


def sample_examples(strategy, count):
    rng = Random(0)
    return draw_from_bytes(strategy, [rng.randbytes(256) for _ in range(count)])


@cache
def get_default_problems():
    return sample_examples(problems(), 600)


def find_minimal_example(strategy, condition):
    return find(strategy, condition, settings=settings(database=None), random=Random(0))


def is_untransformed(objective):
    return objective.rotation is None and objective.offset is None and objective.scale == 1


def test_zero_bytes_give_the_simplest_problem():
    (problem,) = draw_from_bytes(problems(), [bytes(256)])
    assert problem.objective.landscape.parameters() == {"curvatures": [1, 1], "depths": [2, 0]}
    assert is_untransformed(problem.objective)
    assert problem.starts.all()


def test_shrinking_keeps_only_what_the_failure_needs():
    minimal = find_minimal_example(problems(), lambda problem: problem.objective.dim > 4).objective
    assert minimal.landscape.describe() == "a double well and 4 bowls"
    assert set(minimal.landscape.curvatures) == {1}
    assert is_untransformed(minimal)
    minimal = find_minimal_example(objectives(), lambda objective: objective.rotation is not None)
    assert (minimal.dim, minimal.offset, minimal.scale) == (2, None, 1)


@pytest.mark.slow
def test_draws_cover_every_kind_of_objective():
    drawn, rng = [problem.objective for problem in get_default_problems()], np.random.default_rng(0)
    assert len(drawn) == 600
    assert {o.dim for o in drawn} == {2, 3, 4, 5, 6, 8, 12}
    assert {o.scale for o in drawn} == {1, 1e-2, 1e2, 1e-4, 1e3}
    assert len({(o.landscape.family, o.rotation is None, o.offset is None) for o in drawn}) == 12
    wells = [o.landscape for o in drawn if o.landscape.family == "wells"]
    small = [
        o.landscape
        for o in sample_examples(objectives(min_dim=3, max_dim=3, families="wells"), 150)
    ]
    assert {len(w.double) for w in small} == {1, 2, 3}
    assert {int(w.double[0]) for w in small} == {0, 1, 2}
    assert any(w.flat.any() for w in wells)
    spectra = [np.linalg.eigvalsh(o.hessian(o.sample_saddle(rng, lowest=True))) for o in drawn]
    curvature_ratios = [-spectrum[-1] / spectrum[0] for spectrum in spectra]
    assert max(curvature_ratios) >= 4 and any(0.1 < ratio < 0.34 for ratio in curvature_ratios)


def test_curvatures_stay_near_the_smoothness():
    rng, condition_numbers = np.random.default_rng(0), []
    for problem in get_default_problems():
        landscape = problem.objective.landscape
        assert 1 <= landscape.smoothness < 2.7
        sizes = np.abs(np.linalg.eigvalsh(landscape.hessian(landscape.sample_saddle(rng))))
        condition_numbers.append(landscape.smoothness / sizes[sizes > 1e-9].min())
    assert max(condition_numbers) <= 10 and np.quantile(condition_numbers, 0.85) <= 5


def test_starts_come_in_the_stated_order_and_off_the_stable_manifold():
    for problem in get_default_problems()[:60]:
        objective, points = problem.objective, problem.starts
        assert points.shape == (8, objective.dim)
        saddles = objective.nearest_saddle(points)
        distances = np.linalg.norm(points - saddles, axis=1)
        assert (distances[[1, 3, 5, 6, 7]] <= [1e-3, 1e-6, 1e-1, 1e-2, 1e-5]).all()
        assert (distances[[0, 4]] > 1e-2).all()
        for start, saddle in zip(points, saddles, strict=True):
            assert np.linalg.norm(objective.unstable_directions(saddle) @ (start - saddle)) > 1e-11


@given(starts(Objective(Wells([1, 1, 1], [0, 2, 0]), length=10), count=11))
def test_third_start_is_near_the_stable_subspace(points):
    for start in points[2], points[10]:
        assert 0 < abs(start[1]) <= 1e-4
        assert 6.9 < np.linalg.norm(start) < 10.1


@given(problems(strategies.factorizations() | strategies.linear_networks()))
def test_starts_stay_where_the_smoothness_holds(problem):
    assert (problem.objective.value(problem.starts) <= problem.objective.ceiling).all()


@pytest.mark.parametrize(
    ("low", "high", "dims"),
    [(1, 2, {1, 2}), (7, 7, {7}), (9, 13, {9, 12, 13}), (12, 64, {12, 16, 32, 64})],
)
def test_any_bounds_on_dimension_work(low, high, dims):
    assert {
        p.objective.dim for p in sample_examples(problems(min_dim=low, max_dim=high), 30)
    } == dims


@settings(suppress_health_check=[HealthCheck.too_slow])  # the one that reads the clock
@given(problems(max_dim=64), problems(factorization()), objectives(rotated=True, scales=[7]))
def test_plain_given_passes_the_health_checks(planted, explicit, objective):
    assert np.isfinite(planted.starts).all()
    assert explicit.starts.shape == (8, 6)
    assert objective.rotation is not None and objective.scale == 7


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: objectives(max_dim=10**6), "from 2 to 1024"),
        (lambda: objectives(min_dim=5, max_dim=4), "max_dim must be"),
        (lambda: objectives(min_dim=0), "min_dim"),
        (lambda: objectives(families=["rings"]), "did you mean 'ring'"),
        (lambda: objectives(families="ring", max_dim=2), "'ring' needs 3"),
        (lambda: objectives(scales=[1, -1]), "each scale"),
        (lambda: objectives(rotated="yes"), "rotated"),
        (lambda: starts(3), "expected an Objective"),
        (lambda: problems(sum), "from_function"),
        (lambda: problems(count=0), "count"),
        (lambda: sample_examples(problems(st.integers()), 1), "expected an Objective"),
    ],
)
def test_invalid_arguments_are_rejected(build, message):
    with pytest.raises(UsageError, match=message):
        build()


@given(starts(), starts(objectives(min_dim=3, max_dim=3), count=2))
def test_starts_can_draw_their_own_objective(any_starts, starts_3d):
    assert len(any_starts) == 8 and np.isfinite(any_starts).all()
    assert starts_3d.shape == (2, 3)
