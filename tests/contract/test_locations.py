"""A failure is located at the statement that a maintainer would change, marked `# expected`."""

import inspect
import runpy
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch

from adaprops.base.profiles import PROFILES
from tests.contract.test_interactions import Momentum
from tests.contract.verdicts import result_of


def locate(factory, check):
    profile = replace(PROFILES["quick"], steps=64)
    result = result_of(factory, check, profile=profile)
    assert result.verdict == "fail", result.message
    return result.location


class RaisesInLibrary(Momentum):
    def get_direction(self, buffer, gradient, group):
        return buffer.t().t()  # expected


class DividesByNorm:
    def step(self, x, grad):
        limit = np.inf
        safe = np.where(grad == 0, 0.0, 1 / grad)  # a NaN or an infinity that is discarded
        direction = np.minimum(grad, limit) / np.linalg.norm(grad)  # expected
        update = 0.1 * direction + 0 * np.sign(safe)
        return x - update


class NormalizesInHelper(Momentum):
    def get_direction(self, buffer, gradient, group):
        direction = self.normalize(buffer)
        return direction.clone()

    def normalize(self, buffer):
        return buffer / buffer.abs().max()  # expected


def divides_in_optax(learning_rate=0.1) -> optax.GradientTransformation:
    def normalize(gradient):
        return gradient / jnp.abs(gradient).max()  # expected

    def update(gradients, state, params=None):
        directions = jax.tree.map(normalize, gradients)
        return jax.tree.map(lambda direction: -learning_rate * direction, directions), state

    return optax.GradientTransformation(lambda params: (), update)


class ScalesGradient(Momentum):
    def get_direction(self, buffer, gradient, group):
        gradient.neg_()
        gradient.neg_()  # restored, so neither of these is the cause
        gradient.clone().mul_(0.5)
        gradient.mul_(0.5)  # expected
        return buffer


class CountsInAttribute(Momentum):
    cache = None
    count = call_count = 0

    def get_direction(self, buffer, gradient, group):
        self.call_count += 1  # lost too, but it has no effect
        if self.cache is None:  # which a fresh optimizer rebuilds
            self.cache = 2.0
        self.count += 1  # expected
        return self.cache * buffer / self.count


class StoresNumpyNumber(Momentum):
    def get_direction(self, buffer, gradient, group):
        key = "scale"
        group[key] = np.float64(0.5)  # expected
        return group["scale"] * buffer


class ReadsDefaultMomentum(Momentum):
    def get_direction(self, buffer, gradient, group):
        return buffer + self.defaults["momentum"] * gradient  # expected


class ForeachDampens(Momentum):
    def pair_gradients(self, group):
        pairs = super().pair_gradients(group)
        for parameter, _ in pairs if group["foreach"] else ():
            if "buffer" in self.state[parameter]:
                self.state[parameter]["buffer"].mul_(0.5)  # expected
        return pairs


class DecaysIdleParameters(Momentum):
    def pair_gradients(self, group):
        for parameter in group["params"]:
            parameter.mul_(0.99)  # expected
        return super().pair_gradients(group)


class FillsMissingGradients(Momentum):
    def pair_gradients(self, group):
        for parameter in (one for one in group["params"] if one.grad is None):
            parameter.grad = torch.zeros_like(parameter)  # expected
        return super().pair_gradients(group)


class ReadsInitialLr(Momentum):
    def get_direction(self, buffer, gradient, group):
        return buffer * self.defaults["lr"] / (group["lr"] or 1)  # expected


class DiscardsDecay:
    def __init__(self, weight_decay=0.1):
        self.weight_decay = weight_decay

    def step(self, x, grad):
        update = 0.1 * grad
        grad = grad + self.weight_decay * x  # expected
        return x - update


class CallsClosureWithoutGradients(Momentum):
    @torch.no_grad()
    def step(self, closure=None):
        loss = closure() if closure else None  # expected
        super().step()
        return loss


class ClipsOneRow(Momentum):
    def get_direction(self, buffer, gradient, group):
        direction = 1.0 * buffer
        if direction.shape == (5, 4):
            direction = direction / direction[0].norm().clamp(min=1)  # expected
        return 2.0 * direction


class DrawsUnseeded:
    def step(self, x, grad):
        noise = np.random.default_rng().normal(size=x.shape)  # expected
        return x - 0.1 * grad + 0.01 * noise


@pytest.mark.parametrize(
    ("factory", "check", "state"),
    [
        (RaisesInLibrary, "any_shape", ""),
        (DividesByNorm, "stays_finite", ""),
        (NormalizesInHelper, "stays_finite", ""),
        pytest.param(divides_in_optax, "stays_finite", "", marks=pytest.mark.slow),
        (ScalesGradient, "keeps_gradient", ""),
        (CountsInAttribute, "resumes", "self.count"),
        (StoresNumpyNumber, "resumes", "scale"),
        (ReadsDefaultMomentum, "respects_groups", "self.defaults['momentum']"),
        (ForeachDampens, "implementations_agree", "buffer"),
        (DecaysIdleParameters, "late_gradient", ""),
        (FillsMissingGradients, "late_gradient", ""),
        (ReadsInitialLr, "follows_settings", ""),
        (DiscardsDecay, "follows_settings", ""),
        (CallsClosureWithoutGradients, "implementations_agree", ""),
        (ClipsOneRow, "any_shape", ""),
        (DrawsUnseeded, "repeatable", ""),
    ],
)
def test_location_is_the_marked_statement(factory, check, state):
    lines, first = inspect.getsourcelines(factory)
    [expected] = (first + index for index, line in enumerate(lines) if "# expected" in line)
    location = locate(factory, check)
    assert (location.path, location.line) == ("tests/contract/test_locations.py", expected)
    assert location.state == state


class KeepsPreviousGradient:
    previous = 0.0

    def step(self, x, grad):
        update = 0.1 * grad + 0.05 * self.previous
        self.previous = grad
        return x - update


def test_aliased_gradient_is_located_where_it_is_stored():
    location = locate(KeepsPreviousGradient, "keeps_gradient")
    assert (location.code, location.state) == ("self.previous = grad", "self.previous")


def test_location_is_none_where_no_trace_shows_one():
    class Uphill:
        def step(self, x, grad):
            return x + 0.1 * grad

    assert locate(Uphill, "descends") is None


def test_tracing_restores_the_trace_function():
    previous = sys.gettrace()
    locate(DividesByNorm, "stays_finite")
    assert sys.gettrace() is previous


class StepsInBackward(torch.optim.SGD):
    def __init__(self, params, lr=0.1, in_backward=False):
        super().__init__(params, lr=lr)
        self.in_backward = in_backward
        for parameter in self.param_groups[0]["params"] if in_backward else ():
            self.register_update(parameter)

    def register_update(self, parameter):
        def update(parameter):
            parameter.data.sub_(0.1 * parameter.grad)

        parameter.register_post_accumulate_grad_hook(update)

    def step(self, closure=None):
        return None if self.in_backward else super().step(closure)


class StepsByParameter(StepsInBackward):
    def register_update(self, parameter):
        pass

    def step_parameter(self, p, group, index):
        p.sub_(group["lr"] * p.grad)


class NeverSteps(StepsInBackward):
    def register_update(self, parameter):
        pass


@pytest.mark.parametrize("factory", [StepsInBackward, StepsByParameter])
def test_option_that_moves_the_update_is_not_exercised(factory):
    result = result_of(factory, "descends", profile=PROFILES["quick"])
    assert result.verdict == "pass", result.message
    assert result.notes == [
        "not exercised: in_backward=True, since it moves the update out of step()"
    ]


def test_option_that_drops_the_update_fails():
    result = result_of(NeverSteps, "descends", profile=PROFILES["quick"])
    assert (result.verdict, result.conditions) == ("fail", "in_backward=True")


class UsesDevice(Momentum):
    def get_direction(self, buffer, gradient, group):
        return buffer.xpu().cpu() if group["foreach"] else buffer


@pytest.mark.skipif(torch.xpu.is_available(), reason="the option can run here")
def test_option_that_needs_another_device_is_not_exercised():
    result = result_of(UsesDevice, "stays_finite", profile=PROFILES["quick"])
    assert result.verdict == "pass", result.message
    [note] = result.notes
    assert note.startswith("not exercised: foreach=True, since this machine cannot run it")


def test_bare_assertion_on_the_device_is_not_exercised(project):
    """It is in a module of its own, since pytest gives a message to each assertion here."""
    (project / "kernels.py").write_text("def launch(tensor):\n    assert tensor.is_cuda\n")
    launch = runpy.run_path(str(project / "kernels.py"))["launch"]

    class LaunchesKernel(Momentum):
        def get_direction(self, buffer, gradient, group):
            return launch(buffer) if group["foreach"] else buffer

    result = result_of(LaunchesKernel, "stays_finite", profile=PROFILES["quick"])
    assert (result.verdict, len(result.notes)) == ("pass", 1), result.message


def test_filling_in_a_missing_gradient_is_design():
    result = result_of(FillsMissingGradients, "late_gradient", profile=PROFILES["quick"])
    assert (result.verdict, result.news) == ("fail", "design")
