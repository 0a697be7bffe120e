import random
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import optax
import pytest
import pytorch_optimizer
import torch
import torch_optimizer
from hypothesis import given
from hypothesis import strategies as st
from torch.optim import SGD, Adam, lr_scheduler

from adaprops import AdaDiag, UsageError, from_optax, from_torch
from adaprops.backends import (
    build_batch_stepper,
    build_stepper,
    choose_shape,
    isolate,
    make_spec,
    pytorch,
)
from adaprops.backends.optax import OBJ_FN, VALUE, VALUE_FN
from adaprops.backends.requirements import MATRIX
from adaprops.base.errors import OptimizerError
from adaprops.measure.first_step import take_first_step
from adaprops.objectives import bowl

START = np.array([1.0, -2.0, 0.5, 3.0])
BOWL = bowl(4, scale=2.0)
HALVING = partial(lr_scheduler.StepLR, step_size=3, gamma=0.5)


def path(stepper, steps, x=START):
    return np.array([x := stepper.step(x, BOWL.grad(x)) for _ in range(steps)])


def run(factory, steps=1, **keywords):
    spec = make_spec(factory, **keywords)
    with isolate(spec, 0):
        return path(build_stepper(spec, START, BOWL), steps)


RATE_OF_A_TENTH = [
    make_spec(factory)
    for factory in (
        partial(SGD, lr=0.1),
        partial(SGD, 0.1),
        lambda params: SGD(params, lr=0.1),
        optax.sgd(0.1),
        partial(optax.sgd, 0.1),
        lambda: optax.sgd(0.1),
    )
]


@pytest.mark.parametrize("spec", RATE_OF_A_TENTH)
@given(seed=st.integers(0, 2**32), dim=st.sampled_from([3, 4]))
def test_a_step_honours_any_point_and_gradient(spec, seed, dim):
    start, x, grad = np.random.default_rng(seed).normal(size=(3, dim))
    before = x.copy(), grad.copy()
    with isolate(spec, 0):
        stepper = build_stepper(spec, start, bowl(dim))
        moved = stepper.step(x, grad)
        stepper.step(start, start)
    np.testing.assert_allclose(moved, x - 0.1 * grad, rtol=0, atol=1e-15)
    np.testing.assert_array_equal((x, grad), before)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (Adam, set()),
        (torch.optim.LBFGS, {pytorch.CLOSURE}),
        (torch.optim.Muon, {MATRIX}),
        (torch.optim.SparseAdam, {pytorch.SPARSE}),
        (partial(Adam, differentiable=True), {pytorch.DETACHED}),
        (from_torch(SGD, scheduler=lr_scheduler.ReduceLROnPlateau), {pytorch.METRIC}),
        (torch_optimizer.Adahessian, {pytorch.GRAPH}),
        (torch_optimizer.Lookahead, set()),
        (pytorch_optimizer.SAM, {pytorch.CLOSURE}),
        (pytorch_optimizer.WSAM, {pytorch.CLOSURE}),
        (pytorch_optimizer.ScheduleFreeWrapper, set()),
        (pytorch_optimizer.Muon, {pytorch.GROUPED, pytorch.make_key_requirement("use_muon")}),
        (optax.polyak_sgd, {VALUE}),
        (optax.lbfgs, {VALUE_FN}),
        (optax.contrib.sophia, {OBJ_FN}),
    ],
)
def test_it_gets_what_it_needs_and_no_more(factory, expected):
    spec = make_spec(factory)
    assert spec.requirements == expected
    assert BOWL.value(run(spec, 4)[-1]) < BOWL.value(START)


def test_a_closure_sees_the_objective_away_from_the_point():
    grad = BOWL.grad(START)
    ahead = START + 0.05 * grad / np.linalg.norm(grad)
    moved = run(partial(pytorch_optimizer.SAM, lr=0.1))[0]
    np.testing.assert_allclose(moved, START - 0.1 * BOWL.grad(ahead))


def test_hessian_products_are_the_objectives():
    # With the exact curvature, a first step of rate 1 is Newton's.
    moved = run(partial(torch_optimizer.Adahessian, lr=1.0, eps=1e-12, hessian_power=1))[0]
    np.testing.assert_allclose(moved, 0, atol=1e-9)


def test_a_scheduler_is_stepped():
    points = run(from_torch(partial(SGD, lr=0.1), scheduler=HALVING), 5)[:, 0]
    np.testing.assert_allclose(points, np.cumprod([0.8, 0.8, 0.8, 0.9, 0.9]))


@pytest.mark.parametrize(
    "factory",
    [
        from_torch(Adam, scheduler=HALVING),
        torch_optimizer.Lookahead,
        pytorch_optimizer.Lookahead,
        pytorch_optimizer.SAM,
        pytorch_optimizer.ScalableShampoo,
        optax.adam,
    ],
)
def test_a_fork_goes_on_alike_and_leaves_the_original_alone(factory):
    spec, unforked = make_spec(factory), run(factory, 12)
    with isolate(spec, 0):
        stepper = build_stepper(spec, START, BOWL)
        x = path(stepper, 2)[-1]
        np.testing.assert_array_equal(path(stepper.fork(), 10, x), unforked[2:])
        np.testing.assert_array_equal(path(stepper, 10, x), unforked[2:])


@pytest.mark.parametrize("factory", [Adam, optax.adam])
def test_rows_of_a_batch_match_solo_runs(factory):
    spec, starts = make_spec(factory), np.array([-START, 3 * START, START])
    with isolate(spec, 0):
        together = path(build_batch_stepper(spec, starts, BOWL), 5, starts)
    np.testing.assert_allclose(together[:, -1], run(spec, 5), rtol=1e-14)


def test_composite_sizes_are_matrices():
    assert [choose_shape(make_spec(Adam), d) for d in (3, 4, 6)] == [(3,), (2, 2), (2, 3)]
    assert choose_shape(make_spec(torch.optim.Muon), 3) == (1, 3)


@pytest.mark.parametrize(
    ("factory", "eps"),
    [
        (from_torch(Adam), 2.0**-52),
        (torch_optimizer.RAdam, 2.0**-23),
        (optax.adam(0.1, mu_dtype="bfloat16"), 2.0**-7),
    ],
)
def test_the_states_precision_is_seen(factory, eps):
    spec = make_spec(factory)
    with isolate(spec, 0):
        torch.set_default_dtype(torch.float32)  # as a step counter then is
        stepper = build_stepper(spec, START, BOWL)
        path(stepper, 2)
    assert stepper.state_eps() == eps


@pytest.mark.parametrize("factory", [partial(SGD, lr=0.25), optax.sgd(0.25)])
@pytest.mark.parametrize(
    ("dtype", "seen"),
    [(np.float32, "float32"), ("float16", "float16"), (torch.bfloat16, "float32")],
)
def test_other_dtypes(factory, dtype, seen):
    moved = run(factory, dtype=dtype)[0]
    assert moved.dtype == seen
    np.testing.assert_array_equal(moved, START / 2)


@pytest.mark.parametrize("factory", [pytorch_optimizer.SophiaH, optax.adam])
def test_global_settings_are_left_as_they_were(factory):
    def settings():
        generators = random.getstate(), np.random.get_state()[1:], torch.get_rng_state().tolist()
        modes = torch.get_default_dtype(), torch.get_num_threads(), jax.config.jax_enable_x64
        return repr((generators, modes))

    before = settings()
    np.testing.assert_array_equal(run(factory, 3), run(factory, 3))
    assert settings() == before


def test_a_fault_is_shown_past_the_demand_for_a_closure():
    class Broken(SGD):
        def step(self, closure):
            closure()
            return [][0]

    with pytest.raises(OptimizerError, match="IndexError"):
        take_first_step(make_spec(Broken))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: make_spec(AdaDiag()), "instance of AdaDiag"),
        (lambda: make_spec(SGD([torch.ones(1)])), "instance of SGD"),
        (lambda: from_torch(SGD([torch.ones(1)])), "lambda params"),
        (lambda: make_spec(3), "the int 3"),
        (lambda: from_optax(None), "GradientTransformation"),
        (lambda: make_spec(SGD, dtype="flaot32"), "did you mean 'float32'"),
        (lambda: make_spec(AdaDiag, dtype="bfloat16"), "NumPy has no"),
        (lambda: from_torch(SGD, device="nowhere"), "device 'nowhere'"),
        (lambda: from_torch(SGD, scheduler=0.5), "lambda optimizer"),
    ],
)
def test_a_wrong_call_names_the_fix(call, words):
    with pytest.raises(UsageError, match=words):
        call()


@pytest.mark.slow
def test_no_framework_is_imported_unasked():
    code = (
        "import sys, adaprops; assert adaprops.check(lambda: adaprops.AdaDiag(), 'resumes').ok;"
        "assert not {'torch', 'jax', 'optax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_code_that_runs_is_the_code_that_users_run():
    with isolate(make_spec(SGD), 0), torch.autograd.profiler.profile() as profiler:
        SGD([torch.ones(1)]).step()
    assert "Optimizer.step#SGD.step" in [event.name for event in profiler.function_events]
