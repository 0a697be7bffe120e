from functools import partial

import numpy as np
import optax
import pytest
import torch
from hypothesis import strategies as st

from adaprops import AdaDiag, UsageError
from adaprops.base.profiles import PROFILES
from tests.contract.verdicts import assert_verdict, result_of

QUICK = PROFILES["quick"]


class Switches:
    def __init__(self, a=False, b=True, c: bool | None = None, d=False, limit=0, leaky=False):
        if a and d:
            raise RuntimeError("a and d exclude each other")
        self.broken, self.leak, self.total = (c and not b) or limit > 37, 0.9 if leaky else 1, 1.0

    def step(self, x, grad):
        if self.broken:
            grad *= 2
        self.total = self.leak * self.total + grad**2
        return x - grad / np.sqrt(self.total)


def test_options_are_varied_unless_that_is_turned_off():
    assert_verdict("fail", Switches, "keeps_gradient", "b=False, c=True")
    assert_verdict("pass", Switches, "keeps_gradient", vary_options=False)


def test_an_argument_that_the_user_gave_stays():
    assert_verdict("pass", partial(Switches, b=True), "keeps_gradient")


@pytest.mark.parametrize("seed", range(3))
def test_the_smallest_failing_set_is_named(seed):
    result = assert_verdict("fail", Switches, "keeps_gradient", vary_options=True, seed=seed)
    assert result.counterexample["options"] == {"b": False, "c": True}
    assert "options: b=False, c=True" in result.message


def test_a_value_is_shrunk():
    options = {"limit": st.integers(0, 100), "a": st.booleans()}
    result = assert_verdict("fail", Switches, "keeps_gradient", options=options)
    assert result.counterexample["options"] == {"limit": 38}


def test_a_refused_combination_is_no_failure():
    options = {"a": st.booleans(), "d": st.booleans()}
    assert_verdict(
        "pass", Switches, "keeps_gradient", "rejects", options=options, vary_options=False
    )


def test_a_crash_in_the_constructor_is_no_refusal():
    def build(rates=(1.0,)):
        return AdaDiag(lr=rates[0])

    assert_verdict("fail", build, "repeatable", "IndexError", options={"rates": st.just(())})


def test_options_reach_the_core_checks():
    options = {"leaky": st.booleans()}
    result = assert_verdict("fail", Switches, "loewner_monotone", options=options, profile=QUICK)
    assert result.counterexample["options"] == {"leaky": True}


def test_an_option_may_supply_a_required_argument():
    def build(delta0):
        return AdaDiag(delta0)

    assert_verdict("error", build, "repeatable", "delta0")
    assert_verdict("pass", build, "repeatable", options={"delta0": st.floats(0.1, 10)})


@pytest.mark.slow
def test_an_option_replaces_a_positional_argument():
    options = {"learning_rate": st.just(-0.1)}
    assert_verdict("fail", partial(optax.sgd, 0.1), "descends", "uphill", options=options)


@pytest.mark.slow
def test_pytorchs_own_switches_raise_no_false_alarm():
    assert_verdict("pass", torch.optim.Adam, "descends", vary_options=True, profile=QUICK)


@pytest.mark.slow
def test_a_pair_of_switches_in_pytorch():
    result = assert_verdict("fail", torch.optim.SGD, "keeps_gradient")
    assert result.counterexample["options"] == {"momentum": 0.9, "nesterov": True, "foreach": True}


@pytest.mark.slow
def test_an_average_that_settles_slowly_is_tried_under_each_option():
    assert_verdict("fail", torch.optim.RMSprop, "stays_finite", "centered=True")


@pytest.mark.parametrize(
    ("factory", "options", "words"),
    [
        (AdaDiag, {"delta": st.just(1.0)}, "did you mean 'delta0'"),
        (optax.sgd(0.1), {"momentum": st.just(0.5)}, "takes arguments"),
        (AdaDiag, {"lr": st.just(object())}, "cannot be saved"),
    ],
)
def test_a_wrong_option_is_a_wrong_call(factory, options, words):
    with pytest.raises(UsageError, match=words):
        result_of(factory, "repeatable", options=options)


def test_a_choice_that_acts_only_behind_a_switch_is_tried():
    class Nested(AdaDiag):
        def __init__(self, clips=False, by="norm"):
            super().__init__()
            self.clips, self.by = clips, by

        def step(self, x, grad):
            if self.clips:
                grad = grad[...]
                if self.by == "value":
                    grad.clip(-1, 1, out=grad)
            return super().step(x, grad)

    result = assert_verdict("fail", Nested, "keeps_gradient")
    assert result.counterexample["options"] == {"clips": True, "by": "value"}
