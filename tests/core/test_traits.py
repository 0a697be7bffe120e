"""The run loop, and what it shows of an optimizer before any check."""

from functools import partial

import numpy as np
import pytest
import torch
import torch_optimizer

import adaprops
from adaprops.backends import make_spec
from adaprops.measure.run import Run, given, positions
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem, bowl


def test_a_run_goes_on_from_where_an_observer_stopped_it():
    seen = []
    run = Run(np.subtract, 0, given(range(1, 9)), seen.append, lambda move: move.step == 3)
    assert positions(run.take(5)).tolist() == [-1, -3, -6]
    assert run.take(1) == [(4, -6, 4, -10)] == seen[3:]


class Descent:
    def __init__(self, objective, decay=0.0, noise=0.0, looks=0.0):
        self.objective, self.decay, self.noise, self.looks = objective, decay, noise, looks

    def step(self, x, grad):
        pull = grad + self.decay * x + self.looks * self.objective.grad(x)
        return x - 0.1 * pull + self.noise * np.random.normal(size=x.shape)


@pytest.mark.parametrize(
    ("factory", "decays", "drifts", "momentum"),
    [
        (Descent, False, False, False),
        (partial(Descent, decay=1e-6), True, True, False),
        (partial(Descent, noise=0.1), False, True, False),
        (partial(Descent, noise=0.1, decay=1e-3), True, True, False),
        (partial(Descent, looks=1.0), False, True, False),
        (torch_optimizer.Yogi, False, True, True),  # its average starts above zero
        (torch.optim.Adam, False, False, True),
        (torch.optim.AdamW, True, True, True),
    ],
)
def test_decay_is_told_from_noise_and_from_a_look_at_the_objective(
    factory, decays, drifts, momentum
):
    traits = Traits(make_spec(factory), Problem(bowl(3), np.ones((1, 3))))
    assert (traits.decays, traits.drifts, traits.momentum) == (decays, drifts, momentum)


def test_a_failure_is_confirmed_without_batches():
    subject, problem = make_spec(adaprops.AdaDiag), Problem(bowl(3), np.ones((2, 3)))
    assert Traits(subject, problem).batched and not Traits(subject.unbatched(), problem).batched
