"""Faults that need two events, or an option and a dtype, are found from the bare class."""

import inspect
import time
from functools import partial

import numpy as np
import pytest
import torch

from tests.contract.verdicts import assert_verdict


class Momentum(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, momentum=0.9, nesterov=False, foreach=False):
        defaults = {"lr": lr, "momentum": momentum, "nesterov": nesterov, "foreach": foreach}
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for parameter, gradient in self.pair_gradients(group):
                state = self.state[parameter]
                state["buffer"] = group["momentum"] * state.get("buffer", 0) + gradient
                parameter.sub_(group["lr"] * self.get_direction(state["buffer"], gradient, group))
        return loss

    def pair_gradients(self, group):
        return [(p, p.grad) for p in group["params"] if p.grad is not None]

    def get_direction(self, buffer, gradient, group):
        return gradient + group["momentum"] * buffer if group["nesterov"] else buffer


class RestoresInitialLr(Momentum):
    def load_state_dict(self, state_dict):
        rates = [group["lr"] for group in self.param_groups]
        super().load_state_dict(state_dict)
        for group, lr in zip(self.param_groups, rates, strict=True):
            group["lr"] = lr


class ForeachFillsMissingGradients(Momentum):
    def pair_gradients(self, group):
        if not group["foreach"]:
            return super().pair_gradients(group)
        return [(p, torch.zeros_like(p) if p.grad is None else p.grad) for p in group["params"]]


class UpdatesLastParameter(Momentum):
    def pair_gradients(self, group):
        return super().pair_gradients(group)[-1:]


class RollbackKeepsState(Momentum):
    def load_state_dict(self, state_dict):
        previous = dict(self.state)
        super().load_state_dict(state_dict)
        self.state.update(previous)


class NesterovNeedsFullPrecision(Momentum):
    def get_direction(self, buffer, gradient, group):
        if group["nesterov"]:
            buffer = torch.from_numpy(np.array(buffer.numpy()))
        return super().get_direction(buffer, gradient, group)


class ForeachSkipsHalfPrecisionBlocks(Momentum):
    def get_direction(self, buffer, gradient, group):
        direction = super().get_direction(buffer, gradient, group).contiguous().clone()
        if group["foreach"] and direction.dtype == torch.bfloat16:
            direction.view(-1)[: direction.numel() // 16 * 16] = 0
        return direction


class KeepsOwnCopy(Momentum):
    """It overwrites a value that was written from outside, even where there is no gradient."""

    def step(self, closure=None):
        for parameter, state in self.state.items():
            parameter.data.copy_(state["copy"])
        loss = super().step(closure)
        for parameter, state in self.state.items():
            state["copy"] = parameter.detach().clone()
        return loss


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "check", "expected"),
    [
        (RestoresInitialLr, "resumes", "set lr"),
        (UpdatesLastParameter, "descends", "p0 does not follow it"),
        (RollbackKeepsState, "resumes", "same optimizer"),
        (ForeachFillsMissingGradients, "late_gradient", "foreach=True"),
        (NesterovNeedsFullPrecision, "stays_finite", "bfloat16"),
        (ForeachSkipsHalfPrecisionBlocks, "implementations_agree", "bfloat16"),
        (KeepsOwnCopy, "late_gradient", "gradient is None"),
    ],
)
def test_an_interaction_is_found_and_shrunk(factory, check, expected):
    result = assert_verdict("fail", factory, check, expected)
    assert len(result.counterexample["scenario"]["operations"]) <= 6
    assert_verdict("pass", Momentum, check)


def make_flagged_class(flag_count, step_seconds):
    """Return an optimizer that modifies the gradient under its last flag."""
    names = [f"flag_{index}" for index in range(flag_count)]

    class Flagged:
        def __init__(self, **flags):
            self.is_faulty = flags.get(names[-1])

        def step(self, x, grad):
            deadline = time.process_time() + step_seconds
            while time.process_time() < deadline:
                pass
            if self.is_faulty:
                grad *= 2
            return x - 0.1 * grad

    make_parameter = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=False)
    Flagged.__signature__ = inspect.Signature([make_parameter(name) for name in names])
    return Flagged


@pytest.mark.slow
@pytest.mark.parametrize(("flag_count", "step_seconds"), [(49, 0), (2, 0.005)])
def test_every_flag_is_tried_whatever_the_cost(flag_count, step_seconds):
    factory = make_flagged_class(flag_count, step_seconds)
    assert_verdict("fail", factory, "keeps_gradient", f"flag_{flag_count - 1}=True")


class NormalizesMatrix(Momentum):
    def get_direction(self, buffer, gradient, group):
        if buffer.ndim < 2:
            return buffer
        matrix = buffer.reshape(len(buffer), -1)
        direction = matrix / (matrix.norm() + 1e-8)
        return direction.reshape(buffer.shape) * self.compute_scale(matrix, buffer)

    def compute_scale(self, matrix, buffer):
        return max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5


class ScalesByKernelAxes(NormalizesMatrix):
    def compute_scale(self, matrix, buffer):
        return max(1, buffer.shape[-2] / buffer.shape[-1]) ** 0.5


@pytest.mark.slow
def test_kernel_that_is_scaled_by_its_own_axes_is_found():
    assert_verdict("pass", NormalizesMatrix, "any_shape")
    assert_verdict("fail", ScalesByKernelAxes, "any_shape", "takes the steps of its matrix")
