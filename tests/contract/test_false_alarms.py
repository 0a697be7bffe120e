"""Public optimizers whose design resembles a fault, and which must pass."""

from functools import partial

import pytest
import pytorch_optimizer
import torch

from adaprops.base.profiles import PROFILES
from tests.contract.verdicts import assert_verdict, result_of

CASES = {
    "decay outweighs the gradient in bfloat16": (torch.optim.NAdam, "descends"),
    "decay outweighs the gradient": (pytorch_optimizer.Kate, "descends"),
    "a line search reads the maximized loss": (
        partial(torch.optim.LBFGS, line_search_fn="strong_wolfe", max_iter=2, history_size=3),
        "descends",
    ),
    "a term resists weak decay": (pytorch_optimizer.FOCUS, "follows_settings"),
    "rounding decides a sign": (pytorch_optimizer.FOCUS, "implementations_agree"),
    "a shared norm acts only while it grows": (pytorch_optimizer.ASGD, "late_gradient"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_design_is_no_failure(case):
    assert_verdict("pass", *CASES[case])


class CountsStepsByGroup(torch.optim.Optimizer):
    """Its step count belongs to a group, and skips a step in which that group has no gradient."""

    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr, "step": 0})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            active = [parameter for parameter in group["params"] if parameter.grad is not None]
            group["step"] += bool(active)
            for parameter in active:
                parameter.sub_(group["lr"] * parameter.grad / group["step"] ** 0.5)


class CountsInFirstParameter(CountsStepsByGroup):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            shared = self.state[group["params"][0]]
            shared["step"] = shared.get("step", 0) + 1
            for parameter in (one for one in group["params"] if one.grad is not None):
                parameter.sub_(group["lr"] * parameter.grad / shared["step"] ** 0.5)


class LooksAhead(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in (one for one in group["params"] if one.grad is not None):
                state = self.state[parameter]
                slow = state.setdefault("slow", parameter.clone())
                state["step"] = state.get("step", 0) + 1
                parameter.sub_(group["lr"] * parameter.grad)
                if state["step"] % 6 == 0:
                    parameter.copy_(slow.lerp_(parameter, 0.5))


class DecaysWithoutLr(torch.optim.SGD):
    def __init__(self, params, lr=0.1, shrinkage=0.0):
        super().__init__(params, lr=lr)
        self.shrinkage = shrinkage

    @torch.no_grad()
    def step(self):
        super().step()
        for parameter in self.param_groups[0]["params"]:
            parameter.mul_(1 - self.shrinkage)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "check"),
    [
        (CountsStepsByGroup, "late_gradient"),
        (CountsInFirstParameter, "late_gradient"),
        (LooksAhead, "follows_settings"),
        (DecaysWithoutLr, "descends"),
    ],
)
def test_shared_counts_periodic_work_and_full_decay_pass(factory, check):
    assert_verdict("pass", factory, check)


class SamplesElements(torch.optim.Optimizer):
    """It estimates a distance from every third element, and that matters only after a jump."""

    def __init__(self, params, lr=0.01):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in (one for one in group["params"] if one.grad is not None):
                sample = parameter.reshape(-1)[::3]
                start = self.state[parameter].setdefault("start", sample.clone())
                distance = (sample - start).abs().max().clamp(min=1, max=2)
                parameter.sub_(group["lr"] * distance * parameter.grad.sign())


@pytest.mark.slow
def test_sampled_statistic_is_exempt_from_reversal():
    result = result_of(SamplesElements, "any_shape")
    assert not any("reversal" in failure.kind for failure in result.failures), result.message


class TakesTinySteps(torch.optim.Optimizer):
    """It computes in float32, which rounds its update away unless the parameter is small."""

    def __init__(self, params, lr=1e-10):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in (one for one in group["params"] if one.grad is not None):
                parameter.copy_(parameter.float() - group["lr"] * parameter.grad.float())


def test_update_that_rounds_away_has_no_wrong_direction():
    result = result_of(TakesTinySteps, "descends", profile=PROFILES["quick"])
    assert not any("direction" in failure.kind for failure in result.failures), result.message
