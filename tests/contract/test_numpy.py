"""The contract on optimizers that follow the protocol: each fault fails, and sound ones pass."""

import os
from functools import partial

import numpy as np
import pytest

from adaprops import AdaDiag, AdaFull, AdaNorm
from adaprops.backends import make_spec
from adaprops.checks import select
from adaprops.engine.runner import applies
from tests.contract.verdicts import assert_verdict


class Momentum:
    """RMSprop with momentum. Each fault overrides one part."""

    def __init__(self, lr=0.01):
        self.lr, self.t, self.m, self.v = lr, 0, 0.0, 0.0

    def step(self, x, grad):
        self.t += 1
        self.remember(grad)
        self.v = 0.99 * self.v + 0.01 * grad**2
        return x - self.move(x, grad)

    def remember(self, grad):
        self.m = 0.9 * self.m + 0.1 * grad

    def move(self, x, grad):
        return self.lr * self.m / (self.root() + 1e-8)

    def root(self):
        return np.sqrt(self.v)


def moving(change):
    class Changed(Momentum):
        def move(self, x, grad):
            return change(self, x, grad, super().move(x, grad))

    return Changed


class Centred(Momentum):
    mean = 0.0

    def remember(self, grad):
        super().remember(grad)
        self.mean = 0.99 * self.mean + 0.01 * grad

    def root(self):
        return np.sqrt(self.v - self.mean**2)


def sharing_state():
    shared = {}

    class Shares(Momentum):
        def __init__(self):
            super().__init__()
            shared["m"] = 0.0

        def remember(self, grad):
            self.m = shared["m"] = 0.9 * shared["m"] + 0.1 * grad

    return Shares


def forgetting(name, value, cls=Momentum):
    class Forgets(cls):
        def __getstate__(self):
            return self.__dict__ | {name: value}

    return Forgets


class Clips(Momentum):
    def remember(self, grad):
        super().remember(np.clip(grad, -100, 100, out=grad))


class Aliases(Momentum):
    def remember(self, grad):
        self.m = grad if self.t == 1 else 0.9 * self.m + 0.1 * grad


class MixesRows(Momentum):
    batched = True

    def root(self):
        return np.sqrt(np.mean(self.v))


class MaximizesHalfway(Momentum):
    def __init__(self, maximize=False):
        super().__init__()
        self.sign = -1 if maximize else 1

    def move(self, x, grad):
        return self.sign * (super().move(x, grad) + 1e-4 * x)


drops_late = moving(lambda self, x, g, move: move * (1 if self.t < 200 else 0.5))

FAULTS = {
    "no eps": ("stays_finite", "zero", moving(lambda s, x, g, m: s.m / s.root())),
    "trust ratio": (
        "stays_finite",
        "starting at zero",
        moving(lambda s, x, g, m: m / np.abs(x).max()),
    ),
    "overflow": ("stays_finite", "-sized", moving(lambda s, x, g, m: m * np.exp(g) / np.cosh(g))),
    "eps below float32": (
        "stays_finite",
        "float32",
        moving(lambda s, x, g, m: s.lr * g / (s.root() + g.dtype.type(1e-60))),
    ),
    "negative variance": ("stays_finite", "steps on constant gradients", Centred),
    "uphill": ("descends", "uphill", moving(lambda s, x, g, m: -m)),
    "uphill at first": ("descends", "uphill", moving(lambda s, x, g, m: -m if s.t == 1 else m)),
    "turns round": ("descends", "left", moving(lambda s, x, g, m: m if s.t < 300 else -m)),
    "still": ("descends", "does not follow", moving(lambda s, x, g, m: 0 * m)),
    "only decays": ("descends", "does not follow", moving(lambda s, x, g, m: 1e-4 * x)),
    "one still": (
        "descends",
        "element 7",
        moving(lambda s, x, g, m: m * (np.arange(len(x)) != 7)),
    ),
    "unseeded": (
        "repeatable",
        "one seed",
        moving(lambda s, x, g, m: m * (1 + 1e-9 * int.from_bytes(os.urandom(4)) / 2**32)),
    ),
    "shared state": ("repeatable", "another optimizer", sharing_state()),
    "loses its momentum": ("resumes", "At step 2", forgetting("m", 0.0)),
    "loses its count": ("resumes", "At step 200", forgetting("t", 0, drops_late)),
    "clips in place": ("keeps_gradient", "changed the caller's", Clips),
    "aliases": ("keeps_gradient", "by reference", Aliases),
    "mixes rows": ("implementations_agree", "batch", MixesRows),
    "maximizes its decay": ("implementations_agree", "maximize", MaximizesHalfway),
    "wrong power": ("scale_invariant", "step 1", moving(lambda s, x, g, m: m * s.v**0.01)),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_check_with_a_concrete_case(fault, seed):
    check, words, factory = FAULTS[fault]
    result = assert_verdict("fail", factory, check, words, seed=seed)
    assert len(result.counterexample["scenario"]["operations"]) <= 5


class InPlaceSingle:
    def __init__(self):
        self.total, self.root = np.float32(1), lambda total: np.sqrt(total)

    def step(self, x, grad):
        self.total = (self.total + grad**2).astype(np.float32)
        x -= grad / self.root(self.total)
        return x


class PlainFull:
    def __init__(self, delta0):
        self.delta0, self.total = delta0, 0.0

    def step(self, x, grad):
        self.total = self.total + np.outer(grad, grad).astype(float)
        values, vectors = np.linalg.eigh(self.total + self.delta0**2 * np.eye(len(x)))
        return x - vectors @ (vectors.T @ grad / np.sqrt(values))


class Newton:
    def __init__(self, objective):
        self.objective = objective

    def step(self, x, grad):
        return x - np.linalg.solve(self.objective.hessian(x), grad)


class OwnNoise(Momentum):
    batched = True

    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def move(self, x, grad):
        return super().move(x, grad) * self.rng.uniform(0.5, 1.5, x.shape)


SOUND = {
    "adanorm": AdaNorm,
    "adadiag": AdaDiag,
    "adafull": AdaFull,
    "timid": partial(AdaDiag, delta0=1e3, lr=1e-5),
    "bold": partial(AdaFull, delta0=1e-4, lr=300),
    "momentum": Momentum,
    "in place, float32": InPlaceSingle,
    "eigh with a small δ0": partial(PlainFull, 1e-4),
    "newton": Newton,
    "own generator": OwnNoise,
    "global generator": moving(lambda s, x, g, m: m * np.random.uniform(0.5, 1.5, x.shape)),
    "long warm-up": moving(lambda s, x, g, m: m * (s.t > 40)),
    "strong decay": moving(lambda s, x, g, m: m + 0.01 * x),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_optimizer_passes_all_that_apply(name):
    subject = make_spec(SOUND[name])
    checks = [check.name for check in select("contract") if applies(check, subject)]
    assert len(checks) >= 5
    assert not {"any_shape", "respects_groups", "late_gradient"} & set(checks)
    for check in checks:
        assert_verdict("pass", subject, check)


@pytest.mark.parametrize("check", ["stays_finite", "repeatable", "resumes", "keeps_gradient"])
def test_standing_still_passes_nothing(check):
    assert_verdict("undefined", FAULTS["still"][2], check, "never moved")


def test_an_unrepeatable_optimizer_is_not_blamed_for_resuming():
    wild = moving(lambda s, x, g, m: m * np.random.default_rng().random())
    assert_verdict("undefined", wild, "resumes", "see repeatable")


def test_a_counterexample_ends_at_the_step_that_fails():
    late = moving(lambda s, x, g, m: m * (np.nan if s.t == 3 else 1))
    assert_verdict("fail", late, "stays_finite", "operations: 3 steps")


def test_half_precision_is_tried_only_on_request():
    assert_verdict("fail", Momentum, "stays_finite", "is nan", dtype="float16")
