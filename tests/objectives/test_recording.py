"""A function whose operations depend on its input must not be replayed from one recording."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.extend import defvjp, primitive
from autograd.tracer import getval

from adaprops.objectives.derivatives import Derivatives

THRESHOLD = 100.0  # beyond every probe, so that only the recording itself can detect a branch


@primitive
def compute_capped_square(x):
    return np.minimum(x, THRESHOLD) ** 2


defvjp(compute_capped_square, lambda _, x: lambda g: 2 * g * x * (getval(x) < THRESHOLD))


def branch_on_mask_length(x):
    return anp.sum(x**3) * len(x[x > THRESHOLD])


def branch_on_float(x):
    margin = anp.maximum(THRESHOLD - x[0], 0)
    return margin**3 if margin else x[1] ** 3


def branch_on_exception(x):
    try:
        anp.linalg.cholesky(anp.diag(THRESHOLD - x))
    except np.linalg.LinAlgError:
        return anp.sum(x**3)
    return 0.0


def branch_in_primitive(x):
    return anp.sum(compute_capped_square(x))


def branch_on_untraced_value(x):
    return anp.sum(x**3 * (getval(x) > 2))


@pytest.mark.parametrize(
    "term",
    [
        branch_on_mask_length,
        branch_on_float,
        branch_on_exception,
        branch_in_primitive,
        branch_on_untraced_value,
    ],
)
def test_gradient_is_correct_on_the_unrecorded_branch(term):
    def f(x):
        return anp.sum(x**2) + term(x)

    points = np.array([[0.5, 1.0], [2 * THRESHOLD, 3.0]])
    expected = np.array([autograd.grad(f)(point) for point in points])
    assert Derivatives(f, np.zeros(2)).grad(points) == pytest.approx(expected, rel=1e-12)
