"""One run serves the late cases of the three core checks, and hides no bug."""

import json
from functools import partial

import numpy as np
import pytest
import torch

import adaprops
from adaprops.backends import make_spec
from adaprops.checks import check_named
from adaprops.checks.base import RunConfig
from adaprops.engine.runner import replay_check, run_check
from tests.zoo.base import Diagonal
from tests.zoo.in_torch import InTorch

pytestmark = pytest.mark.usefixtures("project")

LATE_STEPS = 16384


class Batched(Diagonal):
    batched = True


def make_batched(optimizer_class):
    """A factory without an `objective` parameter, since that would disable the shared run."""
    return lambda: optimizer_class()


def test_one_instance_takes_the_late_steps_of_all_three_checks():
    long_runs = []

    class Counting(Batched):
        def accumulate(self, grad):
            super().accumulate(grad)
            if self.t == LATE_STEPS:
                long_runs.append(grad.shape)

    assert adaprops.check(make_batched(Counting), "core").ok
    assert long_runs == [(3, 2)]


class StopsLateOnSmallNorm(Diagonal):
    """In a batch, the norm of the other rows would hide the stop."""

    def move(self, grad):
        return super().move(grad) * (self.t < 9000 or np.linalg.norm(grad) > 1e-3)


class StopsLateOnSmallMomentum(Diagonal):
    momentum = 0.0

    def move(self, grad):
        self.momentum = 0.9 * self.momentum + 0.1 * grad
        return super().move(grad) * (self.t < 14000 or np.linalg.norm(self.momentum) > 1e-3)


class SkipsSmallElementsLate(Diagonal):
    def move(self, grad):
        return super().move(grad) * ((self.t < 12000) | (np.abs(grad) > 1e-3))


class SubtractsLate(Diagonal):
    def accumulate(self, grad):
        self.total = self.total + grad**2 * (1 if self.t < 15000 else -0.1)


class ResetsAtTheLastStep(Diagonal):
    def accumulate(self, grad):
        self.total = self.total * (self.t != LATE_STEPS) + grad**2


class DecaysLateOnLargeNorm(Diagonal):
    """Sound on a run that has converged, unless it shares a tensor with one that has not."""

    decay = 1.0

    def rate(self, grad):
        self.decay *= 1 - 1e-4 * (self.t > 5000 and np.linalg.norm(grad) > 1e-3)
        return self.decay


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer_class", "check", "verdict"),
    [
        (StopsLateOnSmallNorm, "avoids_saddles", "fail"),
        (StopsLateOnSmallMomentum, "avoids_saddles", "fail"),
        (SkipsSmallElementsLate, "avoids_saddles", "fail"),
        (SubtractsLate, "loewner_monotone", "fail"),
        (ResetsAtTheLastStep, "loewner_monotone", "fail"),
        (DecaysLateOnLargeNorm, "positive_limit", "pass"),
    ],
)
def test_sharing_a_tensor_changes_no_late_verdict(optimizer_class, check, verdict):
    [result] = adaprops.check(partial(InTorch, kind=optimizer_class), check).results
    assert result.verdict == verdict, str(result)


@pytest.mark.slow
def test_a_failure_of_the_shared_run_replays_without_batching():
    check, config = check_named("positive_limit"), RunConfig()
    found = run_check("Adam", make_spec(torch.optim.Adam), check, config)
    stored = json.loads(json.dumps(found.counterexample))
    replayed = replay_check("Adam", make_spec(torch.optim.Adam), check, config, stored)
    assert (replayed.verdict, replayed.message) == ("fail", found.message)
