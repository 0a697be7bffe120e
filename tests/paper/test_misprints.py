"""Counterexamples to the paper's bounds as printed, and the bounds that do hold."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaprops import AdaDiag, AdaFull, AdaNorm
from adaprops.objectives import Objective, Wells
from adaprops.strategies import problems

KINDS = [AdaNorm, AdaDiag, AdaFull]
PARABOLA = Objective(Wells(curvatures=[1], depths=[0]))  # x²/2, so L = 1 and inf f = 0


class Run(NamedTuple):
    squares: np.ndarray  # ‖g_t‖²
    weighted: np.ndarray  # g_tᵀΓ_t·g_t
    lowest: np.ndarray  # λ_min(Γ_t)
    gaps: np.ndarray  # f(x_t) − inf f


def run(optimizer, f, x, steps=100):
    rows = []
    for _ in range(steps):
        grad, gap = f.grad(x), f.value(x) - f.infimum
        x = optimizer.step(x, grad)
        gamma = optimizer.preconditioner()
        gamma = gamma if np.ndim(gamma) == 2 else gamma * np.eye(f.dim)
        rows.append((grad @ grad, grad @ gamma @ grad, np.linalg.eigvalsh(gamma)[0], gap))
    return Run(*np.array(rows).T)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first", [0, 1])  # the paper counts from 0 in places, and from 1 in others
def test_remark_3_is_false_as_printed(kind, first):
    found = run(kind(delta0=2.0), PARABOLA, np.array([10.0]))
    printed = PARABOLA.smoothness / 2 * found.gaps[first]
    assert found.squares[first:].sum() > 15 * printed


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first", [0, 1])
def test_a_26_is_false_as_printed(kind, first):
    found = run(kind(delta0=1.01), PARABOLA, np.array([0.1]))
    assert found.weighted[first:].sum() > 1.95 * found.gaps[first]


def test_the_sum_of_squares_needs_gamma_squared():
    found = run(AdaNorm(delta0=2.0), PARABOLA, np.array([10.0]))
    assert found.squares.sum() == pytest.approx(1 / found.lowest[-1] ** 2 - 4)
    assert found.squares.sum() > 20 * (1 / found.lowest[-1] - 4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_19_is_an_inequality(kind):
    assert run(kind(delta0=4.0), PARABOLA, np.array([3.0])).lowest[0] == pytest.approx(1 / 5)


@pytest.mark.parametrize("kind", KINDS)
@given(
    problem=problems(max_dim=6, count=3),
    row=st.integers(0, 2),
    lr=st.sampled_from([1.0, 0.1, 10.0]),
    margin=st.sampled_from([1.0, 3.0]),
)
def test_the_corrected_bounds_hold(kind, problem, row, lr, margin):
    f = problem.objective
    delta0 = margin * lr * f.smoothness
    found = run(kind(delta0, lr), f, problem.starts[row])
    gap, rounding = found.gaps[0], 1e-12 * f.scale
    assert np.all(-np.diff(found.gaps) >= found.weighted[:-1] / 2 - rounding)
    assert found.weighted.sum() <= 2 * gap + rounding
    assert found.lowest.min() >= lr / (delta0 + 2 * gap / lr)
    assert found.squares.sum() <= 2 * gap / lr * (delta0 + 2 * gap / lr)
