"""Users' own functions."""

import itertools
import json
import math
import pickle
import subprocess
import sys

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import adaprops
from adaprops.base.errors import UsageError
from adaprops.cases import decode, encode, fingerprint
from adaprops.objectives import from_function, plant_saddle
from adaprops.objectives.derivatives import Derivatives
from adaprops.strategies import starts

ORIGIN = [[0, 0]]
POINTS = np.random.default_rng(0).standard_normal((4, 4))
MATRIX = np.random.default_rng(1).standard_normal((4, 4))


def quartic(x):
    return (x[0] ** 2 - 1) ** 2 / 4 + x[1] ** 2 / 2


def hat(x):
    """A circle of saddles, at radius 1 and height 0."""
    return (x[0] ** 2 + x[1] ** 2 - 1) ** 2 / 4 + (x[2] ** 2 - 1) ** 2 / 4


def rosenbrock(x):
    return anp.sum(5 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("f", "batched"),
    [
        (quartic, True),
        (rosenbrock, True),
        (lambda x: x @ MATRIX @ x + anp.dot(x, MATRIX[0]) + anp.sum(anp.tanh(MATRIX @ x)), True),
        (lambda x: anp.linalg.norm(x.reshape(2, 2) @ x.reshape(2, 2).T - MATRIX[:2, :2]), True),
        (lambda x: anp.mean(anp.sum(MATRIX * x, axis=-1) ** 2 * x[[3, 0, 0, 1]]), True),
        (lambda x: (MATRIX[:, :2] @ x.reshape(2, 2) @ x[:2] @ x).ravel()[..., 0], True),
        (lambda x: anp.prod(x[:, None] + x[None, :2]) + anp.maximum(x[0], 0) ** 3, True),
        (lambda x: anp.max(x) * anp.min(x.reshape(2, 2) ** 2) + anp.abs(x[1]) ** 3, True),
        (lambda x: anp.sum(anp.where(x < 0.5, x**2, x**3)), True),
        # These have an operation that is called for each point.
        (lambda x: anp.sum(anp.cumsum(x) ** 2) + anp.sum(anp.outer(x, x) * MATRIX), True),
        (lambda x: anp.var(anp.concatenate([x, anp.array([x[0] * x[1], 1.0])])), True),
        (lambda x: anp.sort(x + np.arange(4) / 8)[0] ** 2, True),
        # Autograd adds up these gradients in place, and the first from a constant on.
        (lambda x: x @ x + anp.sum(anp.where(x, 1.0, 1.0) + anp.where(x, 2.0, 2.0)), True),
        (lambda x: x[0] + x[1] + anp.sum(x) + x[2] ** 2, True),
        # These agree with a recording near the origin, and not farther out.
        (lambda x: x[0] ** 2 if x[0] < 0.5 else x[1] ** 3, False),
        (lambda x: x[0] ** 2 if x[:1] < 0.5 else x[1] ** 3, False),
        (lambda x: anp.mean(x[x < 0.5] ** 2), False),
        (lambda x: x[anp.argmax(x + np.array([1, 0, 0, 0]))] ** 2, False),
    ],
)
def test_batches_agree_with_one_point_at_a_time(f, batched):
    calls = []
    derivatives = Derivatives(lambda x: calls.append(x) or f(x), np.full(4, 0.01))
    calls.clear()
    derivatives.grad(POINTS)
    assert len(calls) == (0 if batched else len(POINTS))
    for points in POINTS, POINTS[:1], POINTS[:2], 2 * POINTS[::-1]:
        assert_allclose(derivatives.value(points), list(map(f, points)), rtol=1e-12)
        assert_allclose(derivatives.grad(points), list(map(autograd.grad(f), points)), rtol=1e-11)
    assert_allclose(derivatives.grad(POINTS[1]), autograd.grad(f)(POINTS[1]), rtol=1e-11)


def test_a_function_that_keeps_state_is_not_replayed():
    calls = itertools.count(1)
    derivatives = Derivatives(lambda x: next(calls) * quartic(x), np.zeros(2))
    assert (derivatives.grad(POINTS[:, :2]) != derivatives.grad(POINTS[:, :2])).all()


@settings(max_examples=8)
@given(st.sampled_from([1, 1e-4, 300]), st.sampled_from([1, 1e-6, 1e5]), st.data())
def test_length_scale_and_smoothness_are_measured_in_any_units(length, value_scale, data):
    def f(x):
        return value_scale * quartic(x / length - 3)

    objective = from_function(f, [[3 * length, 3 * length]])
    assert 0.6 * length < objective.length < 1.25 * length
    assert 0.2 < objective.scale / (value_scale / length) < 5
    assert "L estimated" in objective.describe()
    for x in data.draw(starts(objective)):
        assert objective.value(x) == pytest.approx(f(x), rel=1e-12)
        assert_allclose(objective.grad(x), autograd.grad(f)(x), atol=1e-13 * objective.scale)
        assert np.linalg.norm(objective.hessian(x), 2) <= objective.smoothness
    assert objective.smoothness < 40 * value_scale / length**2


def test_given_constants_are_preserved():
    objective = from_function(quartic, ORIGIN, length=0.7, smoothness=11, infimum=0)
    assert (objective.length, objective.infimum) == (0.7, 0)
    assert objective.smoothness == pytest.approx(11)
    assert objective.saddle_floor == pytest.approx(0.25)
    assert "estimated" not in objective.describe()


@pytest.mark.parametrize("figures", [3, 5, 8])
def test_a_saddle_given_to_a_few_figures_is_made_exact(figures):
    def himmelblau(x):
        return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2

    for f, saddle in [
        (lambda x: quartic(x - math.pi), [math.pi, math.pi]),
        (himmelblau, [3.385154183607, 0.073851879838]),
        (hat, [math.cos(1), math.sin(1), 0]),
    ]:
        given = np.array([float(f"{element:.{figures}g}") for element in saddle])
        objective = from_function(f, [given])
        actual = objective.sample_saddle(np.random.default_rng(0))
        assert_allclose(actual, saddle, atol=1e-3)
        assert_allclose(objective.grad(actual), 0, atol=1e-12)


def test_only_saddle_checks_require_a_saddle(project):
    objective = from_function(rosenbrock, start=[-1.2, 1])
    assert objective.length == 2
    assert fingerprint(decode(encode(objective))) == fingerprint(objective)
    checks = ["avoids_saddles", "loewner_monotone", "escape_rate", "preconditioner_bound"]
    results = adaprops.check(
        adaprops.AdaNorm, checks, objectives=objective, profile="quick"
    ).results
    assert [result.verdict for result in results] == ["undefined", "pass", "undefined", "pass"]
    assert "needs a strict saddle" in results[0].message


def test_named_saddle_represents_its_orbit():
    objective, rng = from_function(hat, [[1, 0, 0], [0, 0, 0]]), np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 12)
    circle = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    near = circle * rng.uniform(0.8, 1.2, (12, 1)) + [0, 0, 1] * rng.uniform(-0.2, 0.2, (12, 1))
    assert_allclose(objective.nearest_saddle(near), circle, atol=1e-5)
    assert_allclose(objective.nearest_saddle(np.full(3, 0.1)), 0)
    at_minimum = objective.nearest_saddle(np.array([0.0, 1.0, 1.0]))
    assert len(objective.unstable_directions(at_minimum)) >= 1
    assert_array_equal(objective.sample_saddle(rng, lowest=True), [1, 0, 0])


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 999))
def test_planted_saddle_has_given_position_and_spectrum_and_is_local(seed):
    rng = np.random.default_rng(seed)
    at, spectrum = rng.uniform(-1, 1, 3), rng.uniform(0.5, 3, 3) * [1, -1, rng.integers(-1, 2)]
    objective = plant_saddle(rosenbrock, at, spectrum, radius=2)
    assert_allclose(objective.nearest_saddle(at), at, atol=1e-9)
    assert_allclose(objective.grad(at), 0, atol=1e-12)
    assert_allclose(objective.hessian(at), np.diag(spectrum), atol=1e-12)
    assert objective.value(at + 20) == pytest.approx(rosenbrock(at + 20), rel=1e-14)


def test_saved_objectives_round_trip_with_distinct_fingerprints():
    def build_objective(k):
        return from_function(lambda x: quartic(x) + k * x[1] ** 6, ORIGIN, smoothness=50)

    objectives = [from_function(quartic, ORIGIN), plant_saddle(rosenbrock, [0, 0], [-1, 2])]
    objectives += [build_objective(1e-9), build_objective(2e-9)]
    assert len(set(map(fingerprint, objectives))) == 4
    assert fingerprint(build_objective(1e-9)) == fingerprint(objectives[2])
    for objective in objectives:
        text = json.dumps(encode(objective), allow_nan=False)
        for copy in decode(json.loads(text)), pickle.loads(pickle.dumps(objective)):
            assert_array_equal(copy.grad(POINTS[:, :2]), objective.grad(POINTS[:, :2]))
            assert copy.smoothness == objective.smoothness


REBUILD = """
import json, sys
from adaprops.cases import decode
from adaprops.base.errors import UsageError
assert "autograd" not in sys.modules
named, unnamed = json.load(sys.stdin)
print(decode(named).describe())
try:
    decode(unnamed)
except UsageError as error:
    print(error)
"""


def test_another_process_rebuilds_a_named_function_only():
    saved = encode([from_function(quartic, ORIGIN), from_function(lambda x: quartic(x), ORIGIN)])
    output = subprocess.check_output(
        [sys.executable, "-c", REBUILD], input=json.dumps(saved), text=True
    )
    assert "quartic with a named saddle" in output
    assert "pass the objective again" in output


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: from_function(quartic, [[1, 0]]), r"gradient norm is 0, .* are \(1, 2\)"),
        (lambda: from_function(quartic, [[0, 0.02]]), r"norm is 0.02, .* are \(-1, 1\)"),
        (lambda: from_function(lambda x: x[0] ** 3 + x[1] ** 2, ORIGIN), "no eigenvalue is neg"),
        (lambda: from_function(lambda x: x[0] ** 2 - x[1] ** 2, ORIGIN), "bounded below"),
        (lambda: from_function(lambda x: math.cos(x[0]), ORIGIN), "using autograd.numpy"),
        (lambda: from_function(lambda x: x**2, ORIGIN), "to one number"),
        (lambda: from_function(hat, ORIGIN), "IndexError"),
        (lambda: from_function(anp.linalg.norm, ORIGIN), "not finite"),
        (lambda: from_function("f", ORIGIN), "must be a function"),
        (lambda: from_function(quartic, []), "a list of points"),
        (lambda: from_function(quartic, ORIGIN, start=[1, 1]), "either saddles"),
        (lambda: from_function(quartic, start=[1, 0]), "does not fall"),
        (lambda: from_function(lambda x: x[0] ** 2 - x[1] ** 2, start=[1, 1]), "bounded below"),
        (lambda: from_function(quartic, ORIGIN, smoothness=0.5), "must bound"),
        (lambda: from_function(quartic, ORIGIN, infimum=1), "infimum must be below"),
        (lambda: plant_saddle(quartic, [0, 0], [1, 0]), "negative value"),
        (lambda: plant_saddle(quartic, [0, 0], [-1]), "spectrum must have shape"),
    ],
)
def test_invalid_saddles_and_functions_are_rejected(build, message):
    with pytest.raises(UsageError, match=message):
        build()


@pytest.mark.parametrize("order", ["random", "cyclic"])
def test_minibatch_loss_is_rejected_even_if_all_batches_share_the_saddle(order):
    rng, batch_weights = np.random.default_rng(0), itertools.cycle([0.5, 1.0, 1.5])

    def loss(x):
        return (rng.uniform(0.5, 1.5) if order == "random" else next(batch_weights)) * quartic(x)

    with pytest.raises(UsageError, match="exact gradients"):
        from_function(loss, [[0, 0]])
