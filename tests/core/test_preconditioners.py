"""Measured Γ_t against closed forms."""

from functools import partial

import numpy as np
import optax
import pytest
import torch

import adaprops
from tests.zoo.base import Diagonal, Full, Hidden, Scalar
from tests.zoo.misdeclared import OmitsTheRate
from tests.zoo.sound import FullHeavyBall

STEPS = 40
COUNT = np.arange(1, STEPS + 1)[:, None]
scales = pytest.mark.parametrize("scale", [1e-4, 1e-2, 1.0, 1e2, 1e4])


def gradients(scale, dim=4):
    fading = 0.9**COUNT
    return scale * fading * np.random.default_rng(0).normal(size=(STEPS, dim))


def average(squares, beta):
    means = [np.zeros(squares.shape[1])]
    for square in squares:
        means.append(beta * means[-1] + (1 - beta) * square)
    return np.array(means[1:])


def adam(root):
    return 1e-3 * 0.1 / (1 - 0.9**COUNT) / (root + 1e-8)


def debiased(mean):
    return mean / (1 - 0.999**COUNT)


highest = np.maximum.accumulate
CLOSED_FORMS = {
    "adagrad": (torch.optim.Adagrad, lambda s: 0.01 / (np.sqrt(s.cumsum(axis=0)) + 1e-10)),
    "rmsprop": (torch.optim.RMSprop, lambda s: 0.01 / (np.sqrt(average(s, 0.99)) + 1e-8)),
    "adam": (torch.optim.Adam, lambda s: adam(np.sqrt(debiased(average(s, 0.999))))),
    "torch amsgrad": (
        partial(torch.optim.Adam, amsgrad=True),
        lambda s: adam(np.sqrt(debiased(highest(average(s, 0.999))))),
    ),
    "optax amsgrad": (
        optax.amsgrad(1e-3),
        lambda s: adam(np.sqrt(highest(debiased(average(s, 0.999))))),
    ),
}


@pytest.mark.slow
@scales
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_diagonal_methods_match_their_closed_form(name, scale):
    factory, formula = CLOSED_FORMS[name]
    measured = adaprops.preconditioners(factory, gradients(scale))
    np.testing.assert_allclose(measured, formula(gradients(scale) ** 2), rtol=1e-8)
    assert measured.how.startswith("measured")


@scales
def test_decoupled_decay_cancels_to_within_the_reported_error(scale):
    measured = adaprops.preconditioners(torch.optim.AdamW, gradients(scale))
    exact = CLOSED_FORMS["adam"][1](gradients(scale) ** 2)
    assert (np.abs(measured - exact) <= measured.error).all()
    assert np.median(measured.error / exact) < 1e-8


@scales
@pytest.mark.parametrize(("kind", "weight"), [(Full, 1.0), (FullHeavyBall, 0.1)])
def test_a_full_matrix_is_within_its_reported_error(kind, weight, scale):
    history = gradients(scale)
    measured = adaprops.preconditioners(partial(Hidden, kind), history)
    # G^−½ from the singular values of the stacked gradients, which never forms G.
    for t in range(STEPS):
        _, values, rows = np.linalg.svd(np.vstack([np.eye(4), history[: t + 1]]))
        exact = weight * (rows.T / values) @ rows
        assert (np.abs(measured[t] - exact) <= measured.error[t]).all()
    # The bound would hold trivially if it were large. Momentum limits how faint a probe can be.
    relative = measured.error.max(axis=(1, 2)) / np.abs(measured).max(axis=(1, 2))
    assert np.median(relative) < (1e-10 if kind is Full else 1e-6)


@pytest.mark.parametrize("nothing", [0.0, 5e-324])
def test_a_zero_gradient_still_shows_the_preconditioner(nothing):
    history = np.array([[3.0, 0.0], [nothing, 0.0]])
    measured = adaprops.preconditioners(Diagonal, history, measure=True)
    np.testing.assert_allclose(measured, [[10**-0.5, 1.0]] * 2, rtol=1e-12)
    assert measured.error.max() < 1e-12


@pytest.mark.parametrize(("kind", "shape"), [(Scalar, ()), (Diagonal, (4,)), (Full, (4, 4))])
def test_a_declared_preconditioner_keeps_its_form(kind, shape):
    declared = adaprops.preconditioners(kind, gradients(1.0))
    assert (declared.shape, declared.error.shape) == ((STEPS, *shape),) * 2
    assert declared.how == "declared"


def test_state_that_no_copy_reaches_is_measured_by_replay():
    def factory():
        total = [1.0]

        def step(x, grad):
            total[0] = total[0] + grad**2
            return x - grad / np.sqrt(total[0])

        return type("Closure", (), {"step": staticmethod(step)})()

    history = gradients(1.0)
    exact = 1 / np.sqrt(1 + (history**2).cumsum(axis=0))
    np.testing.assert_allclose(adaprops.preconditioners(factory, history), exact, rtol=1e-10)


@pytest.mark.parametrize(
    ("factory", "reason"),
    [(optax.lion(1e-3), "signs of earlier"), (OmitsTheRate, "not the one that step 1 used")],
)
def test_nothing_is_guessed(factory, reason):
    with pytest.raises(adaprops.Undefined, match=reason):
        adaprops.preconditioners(factory, gradients(1.0))


@pytest.mark.parametrize("bad", [[1.0, 2.0], [[np.nan, 1.0]], [], [["a"]]])
def test_bad_gradients_are_refused(bad):
    with pytest.raises(adaprops.UsageError, match="steps, dimensions"):
        adaprops.preconditioners(Diagonal, bad)
