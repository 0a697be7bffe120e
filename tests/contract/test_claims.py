from functools import partial

import numpy as np
import optax
import pytest
import pytorch_optimizer
import torch
from hypothesis import strategies as st

from adaprops import AdaDiag, AdaFull, UsageError
from tests.contract.verdicts import assert_verdict, result_of

adagrad = partial(torch.optim.Adagrad, lr=1.0, initial_accumulator_value=1.0, eps=0.0)


class Adopt:
    """Divides by the moment from before this gradient or, if `early`, from after it."""

    def __init__(self, early=False):
        self.early, self.v = early, None

    def step(self, x, grad):
        before = self.v
        self.v = grad**2 if before is None else 0.9 * before + 0.1 * grad**2
        if before is None:
            return x
        return x - 1e-3 * grad / np.maximum(np.sqrt(self.v if self.early else before), 1e-6)


@pytest.mark.parametrize(
    ("factory", "reference"),
    [
        (adagrad, AdaDiag),
        (AdaDiag, adagrad),
        (torch.optim.Adam, optax.adam(1e-3)),
        (partial(pytorch_optimizer.ADOPT, betas=(0, 0.9), clip_lambda=None), Adopt),
    ],
)
def test_one_rule_in_two_frameworks_matches(factory, reference):
    assert_verdict("pass", factory, "matches_reference", reference=reference)


@pytest.mark.parametrize(
    ("factory", "reference", "step"),
    [
        (AdaFull, AdaDiag, 1),
        (partial(Adopt, early=True), Adopt, 2),
        (partial(torch.optim.Adam, eps=1e-9), torch.optim.Adam, 1),
    ],
)
def test_the_first_step_that_differs_is_named(factory, reference, step):
    assert_verdict("fail", factory, "matches_reference", f"At step {step},", reference=reference)


@pytest.mark.slow
def test_options_reach_the_reference_too():
    options = {"lr": st.floats(0.1, 2)}
    result = assert_verdict(
        "pass", adagrad, "matches_reference", reference=AdaDiag, options=options
    )
    assert "refused" not in result.message


@pytest.mark.parametrize("reference", [None, partial(AdaDiag, delta0=-1)])
def test_a_missing_or_broken_reference_is_a_wrong_call(reference):
    with pytest.raises(UsageError, match="reference"):
        result_of(AdaDiag, "matches_reference", reference=reference)


@pytest.mark.parametrize(
    ("factory", "verdict"),
    [(torch.optim.Adam, "pass"), (partial(AdaFull, 1e-6), "pass"), (torch.optim.SGD, "fail")],
)
def test_scale_invariance(factory, verdict):
    assert_verdict(verdict, factory, "scale_invariant")
