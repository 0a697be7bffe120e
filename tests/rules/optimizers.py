"""Optimizers that share no code with the catalog. Each takes a mutation by name."""

import numpy as np


def make_adam(mutation=None, name="Adam"):
    class Optimizer:
        def __init__(self, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0, amsgrad=False):
            self.lr, self.betas, self.eps = lr, betas, eps
            self.weight_decay, self.amsgrad = weight_decay, amsgrad
            self.m = self.v = self.peak = self.t = 0

        def step(self, x, grad):
            self.t += 1
            (beta1, beta2), eps = self.betas, self.eps
            grad = grad + (mutation != "no decay") * self.weight_decay * x
            self.m = beta1 * self.m + (1 - beta1) * grad
            self.v = beta2 * self.v + (1 - beta2) * grad**2
            self.peak = np.maximum(self.peak, self.v)
            v = self.peak if self.amsgrad and mutation != "no maximum" else self.v
            correction = 1 if mutation == "uncorrected v" else 1 - beta2**self.t
            root = {
                "eps under the root": np.sqrt(v / correction + eps),
                "eps before the correction": (np.sqrt(v) + eps) / np.sqrt(correction),
                "no update": np.inf,
                "infinity": np.zeros_like(v),
                "NaN": np.nan,
                "wrong exponent": (v / correction) ** 0.49 + eps,
            }.get(mutation, np.sqrt(v / correction) + eps)
            late_factor = 0.5 if mutation == "late change" and self.t > 100 else 1
            factor = 1.0001 if mutation == "slightly long" else late_factor
            return x - factor * self.lr * self.m / (1 - beta1**self.t) / root

    return type(name, (Optimizer,), {})


class Walker:
    """RMSprop with eps under the root. No name says so."""

    def __init__(self, speed=0.01, horizon=0.95, fuzz=1e-5):
        self.speed, self.horizon, self.fuzz, self.v = speed, horizon, fuzz, 0

    def step(self, x, grad):
        self.v = self.horizon * self.v + (1 - self.horizon) * grad**2
        return x - self.speed * grad / np.sqrt(self.v + self.fuzz)


class SignedAdam:
    """The size of Adam's update, with the sign of the gradient. The catalog lacks it."""

    def __init__(self, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
        self.adam = make_adam()(lr, betas, eps)

    def step(self, x, grad):
        return x - np.sign(grad) * np.abs(self.adam.step(x, grad) - x)


Adam = make_adam()
EarlyEps = make_adam("eps before the correction", "EarlyEps")
RootEps = make_adam("eps under the root", "RootEps")
