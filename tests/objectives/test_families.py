"""Each family's derivatives, bounds and saddles, compared with autograd and a Newton search."""

import json
import pickle
from dataclasses import replace

import autograd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from adaprops import strategies
from adaprops.base.errors import UsageError
from adaprops.cases import decode, encode
from adaprops.objectives import (
    Curved,
    Objective,
    Ring,
    Wells,
    factorization,
    linear_network,
    saddle_chain,
)
from tests.objectives.formulas import (
    build_formula,
    compute_factorization_loss,
    compute_network_loss,
)

FAMILY_STRATEGIES = {
    "wells": strategies.objectives(families="wells", min_dim=1, max_dim=5),
    "ring": strategies.objectives(families="ring", max_dim=5),
    "curved": strategies.objectives(families="curved", max_dim=5),
    "factorization": strategies.factorizations(max_dim=9),
    "linear_network": strategies.linear_networks(),
    "chain": strategies.saddle_chains(max_links=4),
    # Shapes that the strategies leave out.
    "explicit": st.sampled_from(
        [
            Objective(Wells([2, 1, 0, 3], [4, 0.5, 2, 0])),
            Objective(Curved([1, 2, 1], [3, 4, 0.5], 0, [0, 1, -0.5], bend=2, cap=3.5)),
            factorization([7, 2, 0.5], 1),
            linear_network([5, 2, 0.25], 2, decay=0.5),
            saddle_chain(3, contraction=2.5),
        ]
    ),
}


def for_each_family(examples):
    """Run `body(objective, rng)` on drawn objectives of each family, at several lengths."""

    def decorate(body):
        @pytest.mark.parametrize("family", FAMILY_STRATEGIES)
        @settings(max_examples=examples * settings.default.max_examples // 30)
        @given(data=st.data(), length=st.sampled_from([1, 0.03, 50]), seed=st.integers(0, 999))
        def test(family, data, length, seed):
            objective = replace(data.draw(FAMILY_STRATEGIES[family]), length=length)
            body(objective, np.random.default_rng(seed))

        return test

    return decorate


def sample_far_points(objective, rng, count):
    points = [objective.landscape.sample_far(rng) for _ in range(count)]
    return objective.from_landscape(np.array(points))


def get_index(objective, saddle):
    return len(objective.unstable_directions(saddle))


@for_each_family(8)
def test_derivatives_match_autograd(objective, rng):
    f, points = build_formula(objective), sample_far_points(objective, rng, 2)
    points[1] = objective.sample_saddle(rng)
    tolerance = 1e-11 * objective.scale
    assert_allclose(
        objective.value(points), list(map(f, points)), atol=tolerance * objective.length
    )
    assert_allclose(objective.grad(points), list(map(autograd.grad(f), points)), atol=tolerance)
    for x in points:
        assert_allclose(objective.value(x), f(x), atol=tolerance * objective.length)
        assert_allclose(objective.grad(x), autograd.grad(f)(x), atol=tolerance)
        assert_allclose(
            objective.hessian(x), autograd.hessian(f)(x), atol=tolerance / objective.length
        )


@for_each_family(10)
def test_smoothness_bounds_the_curvature_and_is_not_far_above_it(objective, rng):
    points = sample_far_points(objective, rng, 60) * rng.choice([0.3, 1, 1.5, 2, 30], (60, 1))
    points = [*points, *(objective.sample_saddle(rng) for _ in range(5))]
    covered = [x for x in points if objective.value(x) <= objective.ceiling]
    largest = np.abs(np.linalg.eigvalsh(list(map(objective.hessian, covered)))).max()
    max_overestimate = 2.5 if objective.ceiling == np.inf else 10
    assert objective.smoothness / max_overestimate <= largest <= objective.smoothness * (1 + 1e-12)


@for_each_family(10)
def test_sampled_saddles_are_strict_and_nearest_to_their_neighbours(objective, rng):
    f = build_formula(objective)
    lowest = objective.sample_saddle(rng, lowest=True)
    highest = objective.from_landscape(objective.landscape.sample_highest_saddle(rng))
    assert get_index(objective, lowest) == 1
    for saddle in lowest, highest, objective.sample_saddle(rng):
        assert np.linalg.norm(autograd.grad(f)(saddle)) < 1e-12 * objective.scale
        assert 1 <= get_index(objective, saddle) <= get_index(objective, highest)
        perturbations = rng.uniform(-0.05, 0.05, (4, objective.dim)) * objective.length
        actual = objective.nearest_saddle(saddle + perturbations)
        distances = np.linalg.norm(actual - saddle - perturbations, axis=1)
        assert (distances <= np.linalg.norm(perturbations, axis=1) + 1e-12).all()
        assert_allclose(objective.nearest_saddle(saddle + perturbations[0]), actual[0], atol=1e-12)
    for actual in objective.nearest_saddle(sample_far_points(objective, rng, 6)):
        assert np.linalg.norm(objective.grad(actual)) < 1e-12 * objective.scale
        assert get_index(objective, actual) >= 1


def find_critical_points(landscape, rng):
    """Return the points to which a damped Newton search converges from random starts."""
    y = np.array([landscape.sample_far(rng) * rng.uniform(0, 1.3) for _ in range(24)])
    for _ in range(25):
        gradients, hessians = landscape.grad(y), np.array(list(map(landscape.hessian, y)))
        damping = np.eye(landscape.dim) * (1e-14 + 0.1 * (gradients**2).sum(1))[:, None, None]
        steps = np.linalg.solve(hessians @ hessians + damping, hessians @ gradients[..., None])
        y = y - steps[..., 0]
    return y[np.linalg.norm(landscape.grad(y), axis=1) < 1e-10]


@for_each_family(5)
def test_every_critical_point_is_a_known_saddle_or_a_global_minimum(objective, rng):
    landscape = objective.landscape
    points = find_critical_points(landscape, rng)
    assert len(points) >= 3
    for y in points:
        distance = np.linalg.norm(landscape.nearest_saddle(y) - y)
        if np.linalg.eigvalsh(landscape.hessian(y))[0] < -1e-6:
            assert distance < 1e-3  # the search is slow where a direction is only quartic
            assert landscape.value(y) >= landscape.saddle_floor - 1e-9
        else:
            assert distance >= 1 - 1e-7
            assert landscape.value(y) == pytest.approx(landscape.infimum, abs=1e-9)


@for_each_family(5)
def test_infimum_and_saddle_floor_are_reached(objective, rng):
    x, unit = sample_far_points(objective, rng, 4), objective.scale * objective.length
    assert (objective.value(x) > objective.infimum).all()
    for _ in range(1500):
        x = x - objective.grad(x) / objective.smoothness
    assert objective.value(x).min() == pytest.approx(objective.infimum, abs=1e-6 * unit)
    saddles = np.array([objective.sample_saddle(rng) for _ in range(150)])
    assert objective.value(saddles).min() == pytest.approx(objective.saddle_floor, abs=1e-9 * unit)


@for_each_family(5)
def test_serialization_round_trip_is_exact(objective, rng):
    x, text = sample_far_points(objective, rng, 3), json.dumps(encode(objective), allow_nan=False)
    for copy in decode(json.loads(text)), pickle.loads(pickle.dumps(objective)):
        assert_array_equal(copy.grad(x), objective.grad(x))
        assert copy.describe() == objective.describe()


@for_each_family(2)
def test_a_diverged_run_raises_nothing(objective, rng):
    x = np.array([[np.nan], [np.inf], [1e300]]) * np.ones(objective.dim)
    with np.errstate(all="ignore"):
        assert objective.grad(x).shape == objective.nearest_saddle(x).shape == x.shape


def test_practical_landscapes_keep_the_users_units():
    x = np.random.default_rng(0).standard_normal(12)
    loss = compute_factorization_loss(x, [90, 40, 7, 0], 3)
    assert factorization([90, 40, 7, 0], 3).value(x) == pytest.approx(loss)
    loss = compute_network_loss(x, [9, 4, 0.1], 2, 0.2)
    assert linear_network([9, 4, 0.1], 2, 0.2).value(x) == pytest.approx(loss)


def test_chain_escape_times_grow_geometrically():
    chain, x, passed = saddle_chain(4, contraction=1), np.full(4, 1e-3), []
    for step in range(3000):
        x = x - chain.grad(x) / chain.smoothness
        if len(passed) < 4 and abs(x[len(passed)]) > 1:
            passed.append(step)
    escape_steps = np.diff([0, *passed])
    assert_allclose(escape_steps[1:] / escape_steps[:-1], [2, 2, 2], rtol=0.15)


@given(strategies.problems(saddle_chain(8, contraction=1)))
@settings(max_examples=3)
def test_no_start_on_a_chain_is_rounded_onto_a_stable_manifold(problem):
    chain, x = problem.objective, problem.starts
    for _ in range(4500):
        x = x - chain.grad(x) * 0.125
    assert_allclose(chain.value(x), chain.infimum)


def test_quadratic_has_no_saddle():
    quadratic = Wells(curvatures=[1, 3], depths=[0, 0])
    assert_array_equal(quadratic.grad(np.array([2.0, 1.0])), [2, 3])
    assert (quadratic.smoothness, quadratic.infimum, quadratic.saddle_floor) == (3, 0, np.inf)


WELLS = Wells([1, 1], [2, 0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Wells([], []), "curvatures must have shape"),
        (lambda: Wells([1, 1], [2]), "depths must have shape"),
        (lambda: Wells([1, "x"], [2, 0]), "array of numbers"),
        (lambda: Wells([1, np.nan], [2, 0]), "finite"),
        (lambda: Wells([1, -1], [2, 0]), "0 or more"),
        (lambda: Wells([1], [0]).nearest_saddle(np.zeros(1)), "no saddle"),
        (lambda: Ring([1, 1], [2, 0]), "one more coordinate"),
        (lambda: Ring([1, 1], [2, 2], axis=2), "axis must be a whole number"),
        (lambda: Curved([1, 1], [2, 0], 1, [1, 0]), "must be a double well"),
        (lambda: Curved([1, 1], [2, 0], 0, [1, 1]), "wave must be 0"),
        (lambda: Curved([1, 1], [2, 0], 0, [0, 1], cap=2), "cap must be"),
        (lambda: factorization([1, 2]), "fall"),
        (lambda: factorization([2, 2, 1]), "repeats"),
        (lambda: factorization([2, 0], rank=2), "rank must be a whole number from 1 to 1"),
        (lambda: linear_network([3, 2], decay=0), "decay"),
        (lambda: linear_network([3, 2], decay=3), "start above 3"),
        (lambda: linear_network([3] + [0] * 600), "512 at most"),
        (lambda: saddle_chain(100), "links"),
        (lambda: Objective(sum), "from_function"),
        (lambda: Objective(WELLS, rotation=np.ones((2, 2))), "orthogonal"),
        (lambda: Objective(WELLS, offset=np.ones(3)), "offset must have shape"),
        (lambda: Objective(WELLS, scale=0), "scale"),
        (lambda: Objective(WELLS, length=np.inf), "length"),
    ],
)
def test_invalid_input_is_rejected(build, message):
    with pytest.raises(UsageError, match=message):
        build()
