"""AdaFull's fast paths are as accurate as the direct formula."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaprops import AdaFull, UsageError
from adaprops.objectives import Objective, Wells
from adaprops.optimizers.inverse_root import get_quadrature_rule
from tests.optimizers.formulas import compute_accurate_full_gamma, compute_full_gamma

EPS = np.finfo(float).eps
pytestmark = pytest.mark.filterwarnings("error")
for_each_size = pytest.mark.parametrize(("dim", "run_count"), [(2, 3), (8, 4), (24, 2)])


def build_problem(dim, run_count):
    rng = np.random.default_rng(dim)
    landscape = Wells(rng.uniform(0.1, 1, dim), np.resize([2.0, 0.0], dim))
    rotation = np.linalg.qr(rng.normal(size=(dim, dim))).Q
    return Objective(landscape, rotation), rng.uniform(-3, 3, (run_count, dim))


@given(st.floats(0, 24))
def test_quadrature_rule_is_accurate_over_its_interval(decades):
    shifts, weights = get_quadrature_rule(10**decades)
    x = np.logspace(0, decades, 500)
    assert np.abs((weights / (x[:, None] + shifts)).sum(axis=1) * np.sqrt(x) - 1).max() < 5e-14


@for_each_size
def test_long_run_matches_eigh_formula(dim, run_count):
    objective, x = build_problem(dim, run_count)
    optimizer, y, grads = AdaFull(objective.smoothness), x[-1], np.zeros((1000, dim))
    for t in range(1000):
        x = optimizer.step(x, objective.grad(x))
        grads[t] = objective.grad(y)
        y = y - compute_full_gamma(grads, objective.smoothness) @ grads[t]
        assert np.abs(x[-1] - y).max() < 1e-10


@for_each_size
def test_rounding_errors_do_not_accumulate(dim, run_count):
    grads = np.random.default_rng(0).normal(size=(5000, run_count, dim))
    optimizer = AdaFull()
    for grad in grads:
        optimizer.step(grad, grad)
    gamma = compute_full_gamma(grads[:, 0], 1)
    assert np.abs(optimizer.preconditioner()[0] - gamma).max() < 1e-13 * gamma.max()


@pytest.mark.parametrize("shape", [(10**6,), (5000, 128)])
def test_matrices_above_the_size_limit_are_rejected(shape):
    with pytest.raises(UsageError, match="limit is 67,108,864 entries"):
        AdaFull().step(np.ones(shape), np.ones(shape))


def test_every_row_of_a_large_batch_matches_the_formula():
    grads = np.random.default_rng(0).normal(size=(140, 301, 8))
    optimizer = AdaFull()
    for grad in grads:
        update = -optimizer.step(np.zeros_like(grad), grad)
    gammas = np.array([compute_full_gamma(history, 1) for history in grads.swapaxes(0, 1)])
    assert np.abs(optimizer.preconditioner() - gammas).max() < 1e-14
    assert np.abs(update - np.einsum("nab,nb->na", gammas, grads[-1])).max() < 1e-13


@for_each_size
def test_a_tiny_delta0_is_at_least_as_accurate_as_eigh(dim, run_count):
    objective, x = build_problem(dim, run_count)
    delta0 = 1e-6 * objective.smoothness
    optimizer, grads, actual_errors, eigh_errors = AdaFull(delta0), np.zeros((0, dim)), [], []
    for _ in range(200):
        grad = objective.grad(x)
        grads = np.vstack([grads, grad[0]])
        exact = x[0] - compute_accurate_full_gamma(grads, delta0) @ grad[0]
        eigh_errors.append(np.abs(x[0] - compute_full_gamma(grads, delta0) @ grad[0] - exact).max())
        x = optimizer.step(x, grad)
        actual_errors.append(np.abs(x[0] - exact).max())
    assert np.isfinite(x).all()
    assert max(actual_errors) <= max(eigh_errors)


@st.composite
def histories(draw):
    """Gradients whose norm jumps and decays, in a subspace or in all directions."""
    rng = np.random.default_rng(draw(st.integers(0, 9999)))
    dim, run_count = draw(st.sampled_from([(2, 1), (4, 2), (3, 30), (9, 3), (18, 1), (40, 2)]))
    span = np.linalg.qr(rng.normal(size=(dim, dim))).Q[: draw(st.sampled_from([dim, dim - 1, 1]))]
    sizes = st.sampled_from([1, 1e4, 1e2, 1e-2, 1e-5, 1e-9, 1e-20, 0])
    segments = st.tuples(sizes, st.sampled_from([1, 0.7, 1.1]), st.integers(1, 50))
    scales = np.concatenate(
        [
            size * ratio ** np.arange(n)
            for size, ratio, n in draw(st.lists(segments, min_size=1, max_size=4))
        ]
    )
    return rng.normal(size=(len(scales), run_count, len(span))) @ span * scales[:, None, None]


@pytest.mark.slow
@settings(max_examples=max(150, settings.default.max_examples))
@given(histories(), st.sampled_from([1, 1e-4, 1e-2, 1e3]), st.sampled_from([1, 7]))
def test_gamma_and_update_are_accurate_for_varying_gradient_scales(grads, delta0, check_interval):
    optimizer = AdaFull(delta0)
    for t, grad in enumerate(grads):
        update = -optimizer.step(np.zeros_like(grad), grad)[0]
        if t % check_interval:
            continue
        exact = compute_accurate_full_gamma(grads[: t + 1, 0], delta0)
        values = np.linalg.eigvalsh(exact)
        tolerance = (1e-13 + 16 * EPS * (values[-1] / values[0]) ** 2) * values[-1]
        gamma = optimizer.preconditioner()[0]
        assert np.abs(gamma - gamma.T).max() <= 2 * EPS * values[-1]
        assert np.abs(gamma - exact).max() <= tolerance
        assert np.abs(update - exact @ grad[0]).max() <= tolerance * np.linalg.norm(grad[0])


@for_each_size
def test_the_state_does_not_grow_with_the_steps(dim, run_count):
    optimizer, rng, sizes = AdaFull(), np.random.default_rng(0), []
    for _ in range(900):
        optimizer.step(np.zeros((run_count, dim)), rng.normal(size=(run_count, dim)))
        sizes.append(len(pickle.dumps(optimizer)))
    assert max(sizes[500:]) <= max(sizes[:500]) + 16


def test_large_run_needs_few_decompositions(monkeypatch):
    calls = []
    for name in ("eigh", "svd"):
        original = getattr(np.linalg, name)
        monkeypatch.setattr(
            np.linalg, name, lambda *a, f=original, **k: calls.append(f) or f(*a, **k)
        )
    optimizer = AdaFull()
    for grad in np.random.default_rng(0).normal(size=(400, 64)):
        optimizer.step(grad, grad)
    assert 0 < len(calls) < 20
