"""Each variant gives a correct optimizer the same steps, and one with the matching bug others."""

from functools import partial

import jax
import keras
import mlx.optimizers
import numpy as np
import optax
import pytest
import pytorch_optimizer
import torch
from torch.optim import SGD, Adam

import adaprops
from adaprops.backends import from_torch, list_choices, list_variants, make_spec
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from tests.backends.runs import GRADIENTS, agrees_with_variant, apply_variant, run_steps


class ConsumesFirstParameter(SGD):
    def __init__(self, params, lr=0.1):
        self.device = next(iter(params)).device
        super().__init__(params, lr)


class DropsNamedParameters(SGD):
    def step(self):
        if "param_names" not in self.param_groups[0]:
            super().step()


class AliasesGradient(SGD):
    @torch.no_grad()
    def step(self):
        for param in self.param_groups[0]["params"]:
            param -= 0.1 * self.state[param].get("previous", param.grad)
            self.state[param]["previous"] = param.grad


class IgnoresGradScale(SGD):
    _step_supports_amp_scaling = True

    @torch.no_grad()
    def step(self):
        for param in self.param_groups[0]["params"]:
            param -= 0.1 * param.grad


class IgnoresOverflow(SGD):
    _step_supports_amp_scaling = True

    @torch.no_grad()
    def step(self):
        for param in self.param_groups[0]["params"]:
            param -= 0.1 * param.grad / getattr(self, "grad_scale", 1)


class CountsInGroup(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, beta=0.9):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            group["step"] = group.get("step", 0) + 1
            for param in group["params"]:
                param -= group["lr"] * param.grad / group["step"]


class Wrapper(torch.optim.Optimizer):
    """It changes its base's learning rate, and reads its base's step count."""

    counter = "wrapper_step"

    def __init__(self, optimizer):
        self.base, self.param_groups = optimizer, optimizer.param_groups

    def step(self):
        for group in self.param_groups:
            group[self.counter] = group.get(self.counter, 0) + 1
            group["lr"] = 0.1 / (group[self.counter] + group.get("step", 0))
        self.base.step()


class SharesCounter(Wrapper):
    counter = "step"


class ForgetsVariables(keras.optimizers.SGD):
    def apply(self, grads, trainable_variables=None):
        if trainable_variables is not None:
            super().apply(grads, trainable_variables)


class NeedsBuild(keras.optimizers.SGD):
    def apply(self, grads, trainable_variables=None):
        if self.built:
            super().apply(grads, trainable_variables)


class DropsPairs(keras.optimizers.SGD):
    def apply_gradients(self, grads_and_vars):
        super().apply_gradients(list(grads_and_vars)[:1])


class ScalesInUpdate(mlx.optimizers.SGD):
    def update(self, model, gradients):
        super().update(model, {name: 2 * grad for name, grad in gradients.items()})


def decay_by_leaf(learning_rate=0.1, mask=None) -> optax.GradientTransformation:
    def update(grads, params):
        selected = jax.tree.map(lambda _: True, params) if mask is None else mask
        selected = selected(params) if callable(selected) else selected
        return jax.tree.map(lambda m, g, x: -learning_rate * (g + m * x), selected, grads, params)

    return optax.stateless(update)


@pytest.mark.parametrize(
    ("label", "correct", "buggy"),
    [
        ("iterator", Adam, ConsumesFirstParameter),
        ("named pairs", Adam, DropsNamedParameters),
        ("set_to_none", partial(SGD, momentum=0.9), AliasesGradient),
        ("GradScaler", Adam, IgnoresGradScale),
        ("GradScaler", partial(Adam, fused=True), IgnoresGradScale),
        ("apply(grads) after", keras.optimizers.LossScaleOptimizer, ForgetsVariables),
        ("no build", keras.optimizers.Adam, NeedsBuild),
        ("apply_gradients", keras.optimizers.Adam, DropsPairs),
        ("apply_gradients", mlx.optimizers.Adam, ScalesInUpdate),
    ],
)
def test_a_variant_differs_only_for_the_buggy_optimizer(label, correct, buggy):
    assert agrees_with_variant(make_spec(correct), label)
    assert not agrees_with_variant(make_spec(buggy), label)


@pytest.mark.parametrize(
    ("spec", "skips"),
    [
        (from_torch(Adam, scheduler=partial(torch.optim.lr_scheduler.StepLR, step_size=2)), True),
        (from_torch(partial(Adam, fused=True), dtype="float32"), True),
        (from_torch(IgnoresOverflow), False),
    ],
)
def test_a_grad_scaler_skips_a_step_that_overflows(spec, skips):
    with_overflow = np.insert(GRADIENTS, 1, np.inf, axis=0)
    actual = run_steps(apply_variant(spec, "GradScaler"), with_overflow)
    assert np.allclose(actual, run_steps(spec), rtol=1e-6) == skips


def test_a_grad_scaler_is_not_used_where_it_would_change_the_steps():
    for spec in make_spec(torch.optim.LBFGS), make_spec(Adam, dtype="bfloat16"):
        assert not any(variant.skips_overflow for variant in list_variants(spec))
    with pytest.raises(UnsupportedInputError):
        run_steps(apply_variant(make_spec(SGD, dtype="float32"), "GradScaler"), 1e37 * GRADIENTS)


@pytest.mark.parametrize(("wrapper", "agrees"), [(Wrapper, True), (SharesCounter, False)])
def test_an_insulated_base_differs_only_if_the_wrapper_writes_its_keys(wrapper, agrees):
    spec = make_spec(wrapper)
    assert list_choices(spec)["base"] == ("SGD", "Adam", "tests.CountsInGroup")
    assert agrees_with_variant(spec.varied({"base": "Adam"}), "a base")
    assert agrees_with_variant(spec.varied({"base": "tests.CountsInGroup"}), "a base") == agrees


@pytest.mark.slow
def test_a_wrapper_fails_for_its_own_bug_and_not_for_its_bases(project):
    wrappers = pytorch_optimizer.Lookahead, pytorch_optimizer.ScheduleFreeWrapper
    [correct], [buggy] = (
        adaprops.check(wrapper, checks="implementations_agree").results for wrapper in wrappers
    )
    assert correct.verdict == "pass" and "on its own" in correct.message
    assert buggy.verdict == "fail" and "the wrapper cannot change" in buggy.message


def test_a_prefix_mask_fails_only_an_optimizer_that_needs_a_whole_tree():
    correct, buggy = make_spec(partial(optax.lion, weight_decay=0.5)), make_spec(decay_by_leaf)
    for label in "nested parameter tree", "tree mask", "callable mask":
        assert agrees_with_variant(buggy, label)
    assert agrees_with_variant(correct, "prefix mask")
    with pytest.raises(OptimizerError):
        run_steps(apply_variant(buggy, "prefix mask"))


def test_a_mask_that_the_options_set_is_kept():
    spec = make_spec(partial(optax.lars, weight_decay=0.5))
    masked = apply_variant(spec, "prefix mask").varied({"trust_ratio_mask": False})
    assert np.allclose(run_steps(masked), run_steps(spec.varied({"trust_ratio_mask": False})))
