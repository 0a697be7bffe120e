"""Fitting a problem to an optimizer, and what that must not cause."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import adaprops
from adaprops.backends import make_spec
from adaprops.measure.calibration import fit
from adaprops.measure.divergence import Bounds
from adaprops.measure.run import Move
from adaprops.objectives import Objective, Problem, Wells, bowl
from adaprops.strategies import problems
from tests.zoo.sound import Constant


@given(problems(), st.integers(-5, 2))
def test_fitting_gives_gradient_descent_a_stable_and_brisk_step(problem, decade):
    subject = make_spec(partial(Constant, lr=10.0**decade))
    fitted = fit(subject, problem)
    assert 0.04 < 10.0**decade * fitted.objective.smoothness < 0.2
    again = fit(subject, fitted)
    assert np.array_equal(again.starts, fitted.starts)


@pytest.mark.slow
def test_strong_weight_decay_is_switched_off_and_weak_decay_is_not(project):
    def verdict(decay):
        factory = partial(torch.optim.SGD, lr=0.1, weight_decay=decay)
        return adaprops.check(factory, "avoids_saddles", profile="quick").results[0]

    weak, strong = verdict(1e-4), verdict(1.0)
    assert (weak.verdict, "weight decay" in weak.message) == ("pass", False)
    assert (strong.verdict, "checked with weight_decay=0" in strong.message) == ("pass", True)


def test_strong_weight_decay_that_is_no_argument_is_undefined(project):
    class Decays(Constant):
        def move(self, grad):
            return 0.1 * (grad + self.x)

    [result] = adaprops.check(Decays, "avoids_saddles", profile="quick").results
    assert (result.verdict, "weight decay" in result.message) == ("undefined", True)


def test_a_long_warm_up_is_no_divergence(project):
    class WarmsUp(Constant):
        def rate(self, grad):
            return min(1.0, (self.t / 300) ** 3)

    assert adaprops.check(WarmsUp, "avoids_saddles", profile="quick").ok


def test_a_rate_that_tunes_itself_is_not_given_a_length_that_rounds_it_away(project):
    class Doubles:
        rate, previous = 1e-6, 0.0

        def step(self, x, grad):
            self.rate *= 1.7 if np.sum(grad * self.previous) >= 0 else 0.3
            self.previous = grad
            return x - self.rate * grad

    problem = Problem(bowl(2), np.ones((1, 2)))
    assert fit(make_spec(Doubles), problem).objective.length == 1


class RateFromFirstGradient(Constant):
    def rate(self, grad):
        self.first = getattr(self, "first", np.linalg.norm(grad))
        return 0.1 * self.first

    def move(self, grad):
        return super().move(grad) + 1e-4 * self.x


class DeadZoneWithDecay(Constant):
    def move(self, grad):
        return 0.1 * grad * (np.abs(grad) > 1e-4) + 1e-4 * self.x


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "verdict"), [(RateFromFirstGradient, "undefined"), (DeadZoneWithDecay, "fail")]
)
def test_weight_decay_is_blamed_only_if_the_gradient_pushes_the_run_out(project, kind, verdict):
    origin = Objective(Wells([1.0, 1.0], [2.0, 0.0]))
    [result] = adaprops.check(kind, "avoids_saddles", objectives=origin, profile="quick").results
    assert result.verdict == verdict
    assert ("beside a saddle, so" in result.message) == (verdict == "undefined")


def test_a_nan_far_out_counts_as_overshooting():
    objective, start = Objective(Wells([1.0], [2.0])), np.ones((1, 1))
    for before, overshot in ((10.0, False), (1e5, True)):
        bounds = Bounds(Problem(objective, start))
        assert bounds(Move(1, start, None, before * start)) is None
        assert bounds(Move(2, before * start, None, np.nan * start)).overshot == overshot


def test_a_slow_problem_does_not_magnify_weight_decay_into_a_trap(project):
    decays = partial(torch.optim.SGD, lr=0.1, weight_decay=0.01)
    origin = Objective(Wells([1, 1], [2, 0]))
    assert adaprops.check(decays, "avoids_saddles", objectives=origin, profile="quick").ok
