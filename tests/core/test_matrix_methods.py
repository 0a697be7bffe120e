"""Real parameter shapes: which optimizers receive them, and the core checks' verdicts on them."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import adaprops
from adaprops.backends import accepts_shapes, build_stepper, isolate, make_spec
from adaprops.checks import DEFINED
from adaprops.checks.base import RunConfig
from adaprops.checks.problems import problem_cases
from adaprops.measure.traits.shapes import is_matrix_method
from adaprops.objectives import bowl, factorization, linear_network
from adaprops.strategies import matrix_objectives
from adaprops.targets import load_target
from tests.zoo import base, matrix

slow = partial(pytest.param, marks=pytest.mark.slow)


class MatricesOnly:
    def step(self, x, grad):
        return x - 0.1 * grad / np.sqrt(1 + (grad**2).sum(axis=1, keepdims=True))


class ScaledByLength:
    def step(self, x, grad):
        return x - grad / len(x) / (1 + np.linalg.norm(grad, np.inf))


class DeclaresShapes(ScaledByLength):
    takes_shapes = True


class DeclaresVectors(matrix.Kronecker):
    takes_shapes = False


def in_torch(kind):
    return partial(matrix.InTorch, kind=kind)


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (matrix.OneSidedShampoo, True),
        (MatricesOnly, True),
        (DeclaresShapes, True),
        (DeclaresVectors, False),
        (ScaledByLength, False),
        (matrix.FullMatrix, False),
        (lambda: base.Full(), False),
        (lambda: base.Diagonal(), False),
        (adaprops.AdaNorm, False),
    ],
)
def test_numpy_optimizer_receives_shapes_only_if_written_for_them(factory, expected):
    assert accepts_shapes(make_spec(factory)) is expected


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("torch.optim:Adam", False),
        ("torch.optim:LBFGS", False),
        ("torch.optim:Muon", True),
        ("torch.optim:Adafactor", True),
        slow("pytorch_optimizer:SOAP", True),
        slow("pytorch_optimizer:Lamb", False),
        slow("optax:adam", False),
        slow("optax.contrib:muon", True),
    ],
)
def test_matrix_methods_are_detected(target, expected):
    assert is_matrix_method(load_target(target).subject) is expected


@pytest.mark.parametrize("factory", [matrix.Kronecker, in_torch(matrix.Kronecker)])
@pytest.mark.parametrize("objective", [factorization((4, 3, 1), 2), linear_network((4, 3, 2), 2)])
def test_each_matrix_of_an_objective_is_a_parameter(factory, objective):
    x, spec = np.random.default_rng(0).normal(size=objective.dim), make_spec(factory)
    with isolate(spec, 0):
        actual = build_stepper(spec, x, objective).step(x, objective.grad(x))
    layers = zip(x.reshape(-1, 3, 2), objective.grad(x).reshape(-1, 3, 2), strict=True)
    expected = [matrix.Kronecker().step(*layer) for layer in layers]
    np.testing.assert_allclose(actual, np.ravel(expected))


def test_optimizer_for_matrices_receives_a_bias_and_a_kernel_as_matrices():
    objective, received = bowl(((3,), (2, 2, 3))), []

    class Recording(MatricesOnly):
        def step(self, x, grad):
            received.append(x.shape)
            return super().step(x, grad)

    build_stepper(make_spec(Recording), np.ones(15), objective).step(np.ones(15), np.ones(15))
    assert received[-2:] == [(1, 3), (2, 6)]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(matrix_objectives(biases=False), st.integers(0, 99))
def test_matrix_objectives_have_real_matrices_and_strict_saddles(objective, seed):
    assert all(len(shape) == 2 and min(shape) > 1 for shape in objective.shapes)
    saddle = objective.sample_saddle(np.random.default_rng(seed))
    assert np.abs(objective.grad(saddle)).max() < 1e-9 * objective.scale
    assert np.linalg.eigvalsh(objective.hessian(saddle))[0] < 0


def test_elementwise_optimizers_share_the_flat_search():
    specs = make_spec(torch.optim.Adam), make_spec(adaprops.AdaDiag), make_spec(torch.optim.Muon)
    adam, adadiag, muon = (problem_cases(spec, RunConfig()) for spec in specs)
    assert adam is adadiag and muon is not adam


@pytest.mark.parametrize(
    "factory",
    [
        slow(matrix.Kronecker),
        slow(in_torch(matrix.OneSidedShampoo)),
        slow(matrix.DeclaredKronecker),
    ],
)
def test_factored_adagrad_passes_the_core_checks(factory):
    report = adaprops.check(factory, checks="core", profile="quick")
    assert report.ok, report


@pytest.mark.slow
def test_full_matrix_adagrad_passes_on_matrix_problems():
    objectives = matrix_objectives(max_dim=6)
    report = adaprops.check(
        in_torch(matrix.FullMatrix), checks="core", profile="quick", objectives=objectives
    )
    assert report.ok, report


@pytest.mark.parametrize(
    ("factory", "check"),
    [
        (matrix.MisdeclaredKronecker, "loewner_monotone"),
        slow(in_torch(matrix.LeakyOnTallMatrices), "loewner_monotone"),
        slow(matrix.EpsilonAtEveryStep, "positive_limit"),
        slow(matrix.DropsWeakDirections, "avoids_saddles"),
    ],
)
def test_bug_on_the_matrix_path_fails(factory, check):
    [result] = adaprops.check(factory, checks=check, profile="quick").results
    assert result.verdict == "fail", result
    assert result.counterexample["problem"]["objective"]["shapes"]


@pytest.mark.parametrize(
    ("factory", "reference", "expected"),
    [
        (in_torch(matrix.OneSidedShampoo), matrix.OneSidedShampoo, "pass"),
        (in_torch(matrix.SwappedSides), matrix.OneSidedShampoo, "fail"),
        (in_torch(matrix.WrongKernelReshape), matrix.OneSidedShampoo, "fail"),
        (in_torch(matrix.FullMatrix), matrix.OneSidedShampoo, "fail"),
        (matrix.SwappedSides, in_torch(matrix.OneSidedShampoo), "fail"),
        (matrix.WrongKernelReshape, matrix.OneSidedShampoo, "fail"),
        (in_torch(MatricesOnly), MatricesOnly, "pass"),
        (in_torch(matrix.FullMatrix), lambda: base.Full(lr=0.5), "pass"),
    ],
)
def test_reference_receives_the_shapes_that_it_is_written_for(factory, reference, expected):
    report = adaprops.check(factory, "matches_reference", reference=reference, profile="quick")
    assert report.results[0].verdict == expected, report


def test_muon_has_no_gamma_on_real_matrices():
    [result] = adaprops.check(torch.optim.Muon, checks="loewner_monotone", profile="quick").results
    assert result.verdict == "undefined", result


@pytest.mark.parametrize("factory", [matrix.Kronecker, in_torch(matrix.Kronecker)])
def test_preconditioners_of_a_matrix_are_the_kronecker_product(factory):
    gradients, reference = np.random.default_rng(0).normal(size=(4, 3, 2)), matrix.Kronecker()
    for gradient in gradients:
        reference.step(np.zeros((3, 2)), gradient)
    expected = reference.lr * np.kron(*reference.roots)
    np.testing.assert_allclose(
        adaprops.preconditioners(factory, gradients)[-1], expected, atol=1e-9
    )


def test_diagonal_preconditioners_have_no_size_limit():
    gamma = adaprops.preconditioners(torch.optim.Adagrad, np.ones((2, 40, 50)))
    np.testing.assert_allclose(gamma[-1], np.full(2000, 0.01 / np.sqrt(2)))


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (matrix.OneSidedShampoo, "pass"),
        (in_torch(matrix.OneSidedShampoo), "pass"),
        (in_torch(matrix.SwappedSides), "fail"),
        (adaprops.AdaDiag, "fail"),
    ],
)
def test_user_check_steps_on_a_matrix(factory, expected):
    @adaprops.define_check(seed=st.integers(0, 1))
    def is_one_sided(optimizer, seed):
        x, grad = np.random.default_rng(seed).normal(size=(2, 3, 4))
        optimizer.step(x, x)
        reference = matrix.OneSidedShampoo()
        reference.step(x, x)
        assert np.allclose(optimizer.step(x, grad), reference.step(x, grad))

    try:
        [result] = adaprops.check(factory, checks=[is_one_sided], profile="quick").results
    finally:
        del DEFINED["is_one_sided"]
    assert result.verdict == expected, result


@pytest.mark.slow
def test_baseline_from_before_shapes_keeps_its_search(project, monkeypatch):
    check = partial(
        adaprops.check,
        matrix.MisdeclaredKronecker,
        checks="loewner_monotone",
        profile="quick",
        baseline=project / "baseline.json",
    )
    with monkeypatch.context() as released:
        released.setattr("adaprops.checks.problems.is_matrix_method", lambda spec: False)
        assert check(update=True).results[0].verdict == "pass"
    with monkeypatch.context() as newer:
        newer.setattr("adaprops.project.history.SHAPES_REVISION", 1000)
        assert check().results[0].verdict == "pass"
    assert check().results[0].verdict == "fail"
