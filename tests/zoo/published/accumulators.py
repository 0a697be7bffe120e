"""Accumulators of something else than the gradient as it was given."""

import numpy as np

from tests.zoo.published.labels import DESCENT, MOMENTUM, SUMMABLE, SUMS, has, lacks


@has(saddles=DESCENT, monotone=SUMS, limit=SUMMABLE)
class WNGrad:
    total = 1.0

    def step(self, x, grad):
        self.total += grad @ grad / self.total
        return x - grad / self.total


@has(saddles=MOMENTUM, monotone=SUMS, limit=SUMMABLE)
class SummedBelief:
    mean, total, kept = 0.0, 1.0, 1.0

    def step(self, x, grad):
        self.mean = 0.9 * self.mean + 0.1 * grad
        self.total = self.kept * self.total + (grad - self.mean) ** 2
        return x - self.mean / np.sqrt(self.total)


@lacks(monotone="the accumulator decays", limit="it decays until the run is unstable")
class AdaBelief(SummedBelief):
    kept = 0.99


@has(monotone=SUMS, limit=SUMMABLE)
class AdaGradWithL2:
    total, kept = 1.0, 1.0

    def step(self, x, grad):
        grad = grad + 1e-3 * x
        self.total = self.kept * self.total + grad**2
        return x - grad / np.sqrt(self.total)


@lacks(monotone="the accumulator decays")
class RMSpropWithL2(AdaGradWithL2):
    kept = 0.999


@has(monotone=SUMS, limit=SUMMABLE)
class DifferencesWithDecoupledDecay:
    total, last = 1.0, 0.0

    def step(self, x, grad):
        self.total, self.last = self.total + (grad - self.last) ** 2, grad.copy()
        return (1 - 1e-4) * x - grad / np.sqrt(self.total)


@has(saddles=DESCENT, limit="nothing is clipped once a stable run has converged")
@lacks(monotone="the rate comes back as the gradient falls to the threshold")
class ClippedDescent:
    def step(self, x, grad):
        return x - 0.1 * grad / max(1.0, np.linalg.norm(grad))
