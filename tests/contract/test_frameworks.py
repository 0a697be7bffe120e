"""The contract on PyTorch and optax: real optimizers, and faults of the kinds that have shipped."""

from functools import partial

import jax
import optax
import pytest
import pytorch_optimizer
import torch
import torch_optimizer

from adaprops import from_torch
from adaprops.backends import make_spec
from adaprops.checks import select
from adaprops.engine.runner import applies
from tests.contract.verdicts import assert_verdict


class Base(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, decay=0.9):
        super().__init__(params, {"lr": lr, "decay": decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in self.stepped(group):
                total = self.total(p).mul_(group["decay"]).add_(p.grad**2)
                p.sub_(self.rate(group) * p.grad / (self.root(total) + 1e-8))

    def stepped(self, group):
        return [p for p in group["params"] if p.grad is not None]

    def total(self, p):
        return self.state[p].setdefault("total", torch.zeros_like(p))

    def rate(self, group):
        return group["lr"]

    def root(self, total):
        return total.sqrt()


class HiddenState(Base):
    def total(self, p):
        return self.__dict__.setdefault("totals", {}).setdefault(p, torch.zeros_like(p))


class WrongAxis(Base):
    def root(self, total):
        square = total.ndim == 2 and total.shape[0] == total.shape[1]
        return total.mean(dim=1).sqrt() if square else total.sqrt()


class AssumesAnAxis(Base):
    def root(self, total):
        return (total / total.shape[0]).sqrt()


class RefusesScalars(Base):
    def root(self, total):
        if total.ndim == 0:
            raise ValueError("scalars are not supported")
        return total.sqrt()


class IgnoresGroupRate(Base):
    def rate(self, group):
        return self.defaults["lr"]


class FirstGroupRate(Base):
    def rate(self, group):
        return self.param_groups[0]["lr"]


class StateAtFirstStep(Base):
    def total(self, p):
        if not self.state:
            for group in self.param_groups:
                for q in self.stepped(group):
                    super().total(q)
        return self.state[p]["total"]


class StopsAtMissing(Base):
    def stepped(self, group):
        missing = [p.grad is None for p in group["params"]] + [True]
        return group["params"][: missing.index(True)]


class FixedParameters(Base):
    def stepped(self, group):
        known = self.__dict__.setdefault("known", list(self.param_groups))
        return super().stepped(group) if any(group is old for old in known) else []


class DriftingForeach(Base):
    def __init__(self, params, foreach=None):
        super().__init__(params)
        self.foreach = foreach

    def root(self, total):
        return (total + 1e-14).sqrt() if self.foreach else total.sqrt()


def counts_in_python():
    calls = []

    def init(params):
        calls.clear()
        return optax.EmptyState()

    def update(grads, state, params=None):
        calls.append(None)
        return jax.tree.map(lambda g: -0.1 * g / len(calls), grads), state

    return optax.GradientTransformation(init, update)


def branches_on_values():
    def update(grads, state, params=None):
        return (-0.1 * grads if abs(grads).max() < 10 else -grads / abs(grads).max()), state

    return optax.GradientTransformation(lambda params: optax.EmptyState(), update)


nesterov = partial(torch.optim.SGD, momentum=0.9, nesterov=True, foreach=True)

FAULTS = [
    (HiddenState, "resumes", "does not continue the run"),
    (WrongAxis, "any_shape", "reversing an axis"),
    (AssumesAnAxis, "any_shape", "IndexError"),
    (IgnoresGroupRate, "respects_groups", "acts differently"),
    (FirstGroupRate, "respects_groups", "leaks"),
    (lambda params: FirstGroupRate(params), "respects_groups", "reordering groups"),
    (StateAtFirstStep, "late_gradient", "KeyError"),
    (StopsAtMissing, "late_gradient", "changes this one"),
    (FixedParameters, "late_gradient", "has not moved"),
    (DriftingForeach, "implementations_agree", "foreach=True"),
    (counts_in_python, "implementations_agree", "eager"),
    (branches_on_values, "implementations_agree", "jitted"),
    (partial(optax.adafactor, 0.01, decay_offset=1), "stays_finite", "step 1"),
    (optax.adadelta, "descends", "uphill"),
    (torch_optimizer.Adafactor, "any_shape", "(2, 3, 4)"),
    (torch_optimizer.RAdam, "respects_groups", "leaks"),
    (nesterov, "keeps_gradient", "changed"),
    (partial(torch.optim.Adagrad, fused=True), "implementations_agree", "column-major"),
    (partial(torch_optimizer.Shampoo, lr=1, epsilon=1e-12), "scale_invariant", "step 1"),
    (from_torch(torch.optim.Adagrad, dtype="float16"), "stays_finite", "is nan"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("factory", "check", "words"), FAULTS)
def test_a_fault_fails_its_check(factory, check, words):
    assert_verdict("fail", factory, check, words)


scheduled = from_torch(torch.optim.Rprop, scheduler=partial(torch.optim.lr_scheduler.LinearLR))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "count"), [(Base, 10), (torch.optim.Adamax, 10), (scheduled, 9), (optax.adam, 7)]
)
def test_a_sound_optimizer_passes_all_that_apply(factory, count):
    subject = make_spec(factory)
    checks = [check.name for check in select("contract") if applies(check, subject)]
    assert len(checks) == count
    for check in checks:
        assert_verdict("pass", subject, check)


BY_DESIGN = [
    (RefusesScalars, "any_shape", ""),
    (torch.optim.Muon, "any_shape", ""),
    (torch.optim.Rprop, "respects_groups", ""),
    (pytorch_optimizer.Prodigy, "respects_groups", "share a statistic"),
    (pytorch_optimizer.DAdaptLion, "late_gradient", "share a statistic"),
    # It computes in bfloat16 inside.
    (partial(pytorch_optimizer.SCION, foreach=True), "implementations_agree", "foreach"),
    (pytorch_optimizer.SophiaH, "any_shape", "random"),
    (pytorch_optimizer.AdaShift, "any_shape", ""),  # stands still for ten steps
    (pytorch_optimizer.AdaBound, "descends", ""),
    (optax.adafactor, "descends", "quadratic"),
    # These had the faults above, and were mended.
    (pytorch_optimizer.AdamP, "stays_finite", ""),
    (pytorch_optimizer.SWATS, "descends", ""),
    (pytorch_optimizer.Lookahead, "resumes", ""),
    (pytorch_optimizer.SM3, "late_gradient", ""),
]


@pytest.mark.slow
@pytest.mark.parametrize(("factory", "check", "words"), BY_DESIGN)
def test_behaviour_that_is_meant_passes(factory, check, words):
    assert_verdict("pass", factory, check, words)


@pytest.mark.slow
def test_refusing_groups_is_no_failure():
    class OneGroup(Base):
        def add_param_group(self, group):
            if self.param_groups:
                raise ValueError("OneGroup does not support several parameter groups")
            super().add_param_group(group)

    assert_verdict("pass", OneGroup, "respects_groups", "several groups")
