"""What the files beside this one were written about. Changing it changes what they mean."""

import autograd.numpy as anp
import numpy as np
import torch
from hypothesis import strategies as st

import adaprops
from adaprops.objectives import from_function


class AdaGrad:
    def __init__(self, forget=False):
        self.total, self.kept = 1.0, 0.9 if forget else 1.0

    def step(self, x, grad):
        self.total = self.kept * self.total + grad**2
        self.gamma = self.rate(x, grad) / np.sqrt(self.total)
        return x - self.gamma * grad

    def rate(self, x, grad):
        return 1.0

    def preconditioner(self):
        return self.gamma


class Stops(AdaGrad):
    def rate(self, x, grad):
        return float(np.linalg.norm(grad) > 1e-2)


class Fades(AdaGrad):
    steps = 0

    def rate(self, x, grad):
        self.steps += 1
        return self.steps**-0.5


class Climbs(AdaGrad):
    def rate(self, x, grad):
        return -1.0


class Lopsided(AdaGrad):
    def rate(self, x, grad):
        return np.where(grad > 0, 1.001, 1.0)


class Ripples(AdaGrad):
    def rate(self, x, grad):
        return 1 + 0.1 * np.sin(100 * x)


class Careless(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, foreach=False):
        super().__init__(params, {"lr": lr})
        self.steps, self.foreach = 0, foreach

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for param in (param for group in self.param_groups for param in group["params"]):
            unit = param.grad.div_(param.grad.norm()).cumsum(0)
            param -= self.defaults["lr"] * (1 + self.foreach) / self.steps * unit


class Unseeded(AdaGrad):
    def rate(self, x, grad):
        return np.random.default_rng().uniform(0.5, 1)


@adaprops.define_check(slope=st.tuples(st.integers(1, 9), st.floats(0.5, 2)))
def downhill(optimizer, slope):
    assert optimizer.step([0.0, 0.0], slope)[0] <= 0


def quartic(x):
    return (x[0] ** 2 - 1) ** 2 / 4 + anp.square(x[1]) / 2


def own_objective():
    return from_function(quartic, saddles=[[0, 0]])
