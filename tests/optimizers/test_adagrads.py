"""Properties common to the three built-in optimizers."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaprops import UsageError
from tests.optimizers.formulas import GAMMAS, apply_gamma

pytestmark = [
    pytest.mark.parametrize("optimizer_class", GAMMAS),
    pytest.mark.filterwarnings("error"),
]
# One shape for each of AdaFull's code paths.
SHAPES = [(3,), (4, 9), (2, 20)]
for_each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def sample_gradients(steps, shape, seed=0):
    return np.random.default_rng(seed).normal(size=(steps, *shape))


def compute_updates(optimizer, grads):
    return np.array([-optimizer.step(np.zeros_like(grad), grad) for grad in grads])


@given(
    dim=st.integers(1, 20),
    run_count=st.integers(1, 4),
    delta0=st.floats(0.3, 1e3),
    lr=st.floats(1e-5, 300),
    seed=st.integers(0, 999),
)
def test_each_row_matches_the_formula(optimizer_class, dim, run_count, delta0, lr, seed):
    grads = sample_gradients(30, (run_count, dim), seed)
    optimizer = optimizer_class(delta0, lr)
    for t, update in enumerate(compute_updates(optimizer, [grad])[0] for grad in grads):
        row = t % run_count
        gamma = lr * GAMMAS[optimizer_class](grads[: t + 1, row], delta0)
        tolerance = 1e-12 * np.abs(gamma).max()
        assert optimizer.preconditioner().shape == (run_count, *np.shape(gamma))
        assert np.abs(optimizer.preconditioner()[row] - gamma).max() < tolerance
        assert np.abs(update[row] - apply_gamma(gamma, grads[t, row])).max() < tolerance


@pytest.mark.parametrize("size", [1e-10, 3e-9, 1e-8, 1e-7])
def test_small_gradient_is_skipped_only_below_rounding_error(optimizer_class, size):
    grads, optimizer = np.full((2000, 1), size), optimizer_class()
    compute_updates(optimizer, grads)
    total = sum([size**2] * len(grads), start=np.float64(1))
    assert np.ravel(optimizer.preconditioner()) == pytest.approx(total**-0.5, rel=3e-13, abs=0)


def test_one_point_has_no_leading_axis(optimizer_class):
    optimizer, grad = optimizer_class(delta0=2, lr=3), np.array([3.0, -4.0])
    gamma = 3 * GAMMAS[optimizer_class](grad[None], 2)
    assert optimizer.step([1, 2], grad) == pytest.approx([1, 2] - apply_gamma(gamma, grad))
    assert np.shape(optimizer.preconditioner()) == np.shape(gamma)
    assert optimizer.preconditioner() == pytest.approx(gamma)


@for_each_shape
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))])
@pytest.mark.parametrize("copy_step", [0, 1, 30])
def test_copy_resumes_exactly(optimizer_class, shape, clone, copy_step):
    grads = sample_gradients(140, shape)
    expected = compute_updates(optimizer_class(), grads)[copy_step:]
    original = optimizer_class()
    compute_updates(original, grads[:copy_step])
    copied = clone(original)
    assert np.array_equal(compute_updates(copied, grads[copy_step:]), expected)
    assert np.array_equal(compute_updates(original, grads[copy_step:]), expected)


@for_each_shape
def test_state_does_not_alias_caller_arrays(optimizer_class, shape):
    grads = sample_gradients(140, shape)
    grads[50:60] *= 1e-20
    optimizer = optimizer_class()
    for grad, expected in zip(grads, compute_updates(optimizer_class(), grads), strict=True):
        x, passed = np.zeros(shape), grad.copy()
        assert np.allclose(-optimizer.step(x, passed), expected, rtol=1e-12, atol=1e-14)
        assert np.array_equal(passed, grad) and not x.any()
        passed[...] = np.nan
        np.asarray(optimizer.preconditioner())[...] = np.nan


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_result_has_the_dtype_of_x(optimizer_class, dtype):
    grad = np.full(3, np.finfo(dtype).max ** 0.9, dtype)
    updated = optimizer_class().step(np.ones(3, dtype), grad)
    assert updated.dtype == dtype
    assert updated == pytest.approx(optimizer_class().step(np.ones(3), np.full(3, 1e9)), abs=1e-3)


def test_longdouble_keeps_its_precision(optimizer_class):
    x = np.ones(2, np.longdouble) / 3
    assert np.array_equal(optimizer_class().step(x, 0 * x), x)


@for_each_shape
@pytest.mark.parametrize("delta0", [1e-100, 1e-4, 1, 1e100])
def test_update_is_at_most_lr_for_any_gradient_scale(optimizer_class, shape, delta0):
    sizes = [0, 1e-320, 1e-200, 1e-20, 1, 0, 1e20, 1, 1e160, 1e160, 1e-20, 1e200, 0, 1]
    grads = (sample_gradients(len(sizes), shape).T * sizes).T
    optimizer = optimizer_class(delta0)
    updates = compute_updates(optimizer, grads)
    assert np.abs(updates).max() <= 1 + 1e-9
    assert not updates[np.equal(sizes, 0)].any()
    assert np.isfinite(optimizer.preconditioner()).all()


@for_each_shape
def test_update_is_invariant_to_scaling_gradients_and_delta0(optimizer_class, shape):
    grads = sample_gradients(140, shape)
    for scale in (1e-100, 1e100):
        assert compute_updates(optimizer_class(scale), scale * grads) == pytest.approx(
            compute_updates(optimizer_class(), grads), abs=1e-12
        )
    large_scale_updates = compute_updates(optimizer_class(), 1e300 * grads)
    assert large_scale_updates[-20:] == pytest.approx(
        compute_updates(optimizer_class(1e-9), grads)[-20:], abs=1e-12
    )


@pytest.mark.parametrize("dim", [2, 9, 20])
@pytest.mark.parametrize("nonfinite", [np.nan, np.inf])
def test_nonfinite_row_does_not_affect_other_rows(optimizer_class, dim, nonfinite):
    grads = sample_gradients(140, (3, dim))
    expected = compute_updates(optimizer_class(), grads)
    grads[5, 1, 0] = nonfinite
    with np.errstate(invalid="ignore"):
        updates = compute_updates(optimizer_class(), grads)
    assert updates[:, ::2] == pytest.approx(expected[:, ::2], abs=1e-12)
    assert np.isnan(updates[5, 1, 0])


@pytest.mark.parametrize("name", ["delta0", "lr"])
def test_error_names_the_invalid_argument(optimizer_class, name):
    for value in (0, -1, np.nan, np.inf, 1e-200, 10**400, "1", None, True, 1j):
        with pytest.raises(UsageError, match=f"{name} must be a positive number"):
            optimizer_class(**{name: value})


def test_invalid_call_is_rejected_and_leaves_state_unchanged(optimizer_class):
    optimizer = optimizer_class()
    with pytest.raises(UsageError, match="before the first step"):
        optimizer.preconditioner()
    for x, grad, message in [
        (np.ones(2), np.ones(3), "must match"),
        (np.ones((1, 2, 2)), np.ones((1, 2, 2)), "one point"),
        (np.ones(0), np.ones(0), "above 0"),
        (1.0, 1.0, "one point"),
        (np.ones(2), np.ones(2) * 1j, "grad must hold real numbers"),
        (np.ones(2), None, "grad must hold real numbers"),
    ]:
        with pytest.raises(UsageError, match=message):
            optimizer.step(x, grad)
    grads = sample_gradients(1, (2,))
    assert np.array_equal(
        compute_updates(optimizer, grads), compute_updates(optimizer_class(), grads)
    )
    with pytest.raises(UsageError, match="new optimizer for each shape"):
        optimizer.step(np.ones((3, 2)), np.ones((3, 2)))
