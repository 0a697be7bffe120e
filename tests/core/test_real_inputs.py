"""A failure rests on inputs that the optimizer could meet, and says what happened."""

from functools import partial

import numpy as np
import pytest
import torch

import adaprops
from adaprops.backends import make_spec
from adaprops.measure.traits.forking import forks_exactly
from tests.zoo import rising, trapped, unsettled
from tests.zoo.base import Hidden
from tests.zoo.published import (
    accumulators,
    dual_averaging,
    extragradient,
    line_searches,
    schedules,
    secant_rates,
    sketches,
)

pytestmark = pytest.mark.usefixtures("project")


def result_of(factory, check):
    [result] = adaprops.check(factory, check, profile="quick").results
    return result


class TorchExtragradient(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {})

    @torch.no_grad()
    def step(self, closure):
        [param] = self.param_groups[0]["params"]
        before = param.clone()
        param -= 0.1 * param.grad
        closure()
        param.copy_(before - 0.1 * param.grad)


class DeclaresRestarts(schedules.GradientRestart):
    def preconditioner(self):
        return 0.05


class DeclaresSecant(secant_rates.SecantCapWithMomentum):
    def preconditioner(self):
        return self.rate


class SecantThatDivides(secant_rates.SecantCap):
    """It raises only if the gradient changes while x does not."""

    def step(self, x, grad):
        if self.last and (change := float(np.abs(grad - self.last[1]).max())):
            self.curvature = change / float(np.abs(x - self.last[0]).max())
        return super().step(x, grad)


@pytest.mark.slow
@pytest.mark.parametrize("factory", [DeclaresRestarts, DeclaresSecant, SecantThatDivides])
def test_inputs_that_no_run_gives_it_fail_nothing(factory):
    report = adaprops.check(factory, "core", profile="quick")
    assert not {result.verdict for result in report.results} & {"fail", "error"}, str(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "verdict"),
    [
        (secant_rates.SecantCap, "pass"),
        (secant_rates.SecantCapFromItsOwnSteps, "pass"),
        (line_searches.HalvingArmijo, "pass"),
        (line_searches.DoublingArmijo, "fail"),
        (secant_rates.SignAgreementGain, "fail"),
        (extragradient.Extragradient, "undefined"),
        (TorchExtragradient, "undefined"),
        (dual_averaging.DualAdaGrad, "pass"),
        (dual_averaging.DeclaredDualAdaGrad, "pass"),
        (dual_averaging.DualAveragingOfDifferences, "undefined"),
        (accumulators.DifferencesWithDecoupledDecay, "undefined"),
        (accumulators.AdaGradWithL2, "pass"),
        (accumulators.AdaBelief, "fail"),
    ],
)
def test_a_probe_that_corrupts_the_state_convicts_nobody(factory, verdict):
    result = result_of(factory, "loewner_monotone")
    assert result.verdict == verdict, str(result)


@pytest.mark.parametrize("scale", [1e-2, 1.0, 1e2])
def test_an_accumulator_of_differences_matches_its_closed_form(scale):
    gradients = scale * np.random.default_rng(0).normal(size=(12, 3))
    optimizer, exact = accumulators.AdaBelief(), []
    for grad in gradients:
        optimizer.step(np.zeros(3), grad)
        exact.append(0.1 / np.sqrt(optimizer.total))
    measured = adaprops.preconditioners(accumulators.AdaBelief, gradients)
    assert (np.abs(measured - exact) <= measured.error).all()
    assert np.median(measured.error / exact) < 1e-5


def test_a_rate_that_clipping_hides_from_the_fit_fails_nothing():
    result = result_of(accumulators.ClippedDescent, "positive_limit")
    assert (result.verdict, "eased" in result.message) == ("pass", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "check", "expected"),
    [
        (rising.BlipsOnce, "loewner_monotone", {"what": "rises", "step": 333, "factor": 1.001}),
        (rising.CholeskyRoot, "loewner_monotone", {"what": "asymmetric"}),
        (unsettled.SlowPowerDecay, "positive_limit", {"what": "falls", "factor": 2**0.05}),
        (unsettled.GrowsForEver, "positive_limit", {"what": "grows", "factor": 2**0.02}),
        (unsettled.Wobbles, "positive_limit", {"what": "swings", "factor": 1.01 / 0.99}),
        (sketches.WindowedAdaGrad, "positive_limit", {"what": "swings"}),
        (trapped.NeverMoves, "avoids_saddles", {"what": "trapped", "motion": "frozen"}),
        (trapped.NewtonBesideSaddle, "avoids_saddles", {"what": "trapped", "motion": "drawn in"}),
        (trapped.NanBesideSaddle, "avoids_saddles", {"what": "not finite"}),
    ],
)
def test_a_failure_says_what_happened_and_how_much(factory, check, expected):
    failure = result_of(factory, check).evidence["failure"]
    for key, value in expected.items():
        assert failure[key] == (pytest.approx(value, rel=1e-4) if key == "factor" else value)


def test_a_rise_is_measured_to_its_end_and_not_at_its_first_step():
    class Doubles(rising.Diagonal):
        def inverse_root(self):
            return 1 + min(self.t - 1, 100) / 100

    result = result_of(partial(Hidden, Doubles), "loewner_monotone")
    assert "Γ grew at step 2" in result.message
    assert "size: it had risen 2-fold" in result.message


class RandomWeights:
    """Each square enters the sum with a random weight."""

    total = 1.0

    def step(self, x, grad):
        self.total = self.total + np.random.exponential(size=grad.shape) * grad**2
        return x - grad / np.sqrt(self.total)


def test_readings_under_different_random_draws_are_not_compared():
    assert result_of(RandomWeights, "loewner_monotone").verdict == "pass"


def test_a_copy_that_draws_random_numbers_foresees_the_step():
    assert forks_exactly(make_spec(RandomWeights), 2, False)


def test_a_copy_that_shares_a_generator_with_its_original_is_not_used():
    shared = np.random.default_rng(0)

    class Draws:
        def step(self, x, grad):
            return x - shared.random() * grad

    assert not forks_exactly(make_spec(Draws), 2, False)


@pytest.mark.slow
def test_momentum_is_not_read_as_gamma_where_a_zero_gradient_is_skipped():
    class Lazy:
        momentum = 0.0

        def step(self, x, grad):
            self.momentum = np.where(grad == 0, self.momentum, 0.5 * self.momentum + grad)
            return x - 0.1 * self.momentum * (grad != 0)

    result = result_of(Lazy, "loewner_monotone")
    assert result.verdict in ("pass", "undefined"), str(result)


def test_state_that_is_kept_under_a_parameters_id_is_forked():
    class ById(torch.optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {})
            self.sums = {id(p): torch.ones_like(p) for p in self.param_groups[0]["params"]}

        def step(self):
            for p in self.param_groups[0]["params"]:
                p.data -= p.grad / self.sums[id(p)].add_(p.grad**2).sqrt()

    assert forks_exactly(make_spec(ById), 2, False)
