"""Methods that look ahead. Their Γ, if they have one, is the rate."""

import numpy as np

from tests.zoo.published.labels import CONSTANT, SUMMABLE, SUMS, has, lacks

_UNSTABLE = "along a curvature of −h a step multiplies the offset by 1 + γh + γ²h²"


@has(saddles=_UNSTABLE, monotone=CONSTANT, limit=CONSTANT)
class Extragradient:
    def __init__(self, objective):
        self.grad = objective.grad

    def step(self, x, grad):
        return x - 0.1 * self.grad(x - 0.1 * grad)


@has(saddles=_UNSTABLE, monotone=SUMS, limit=SUMMABLE)
class AdaptiveExtragradient(Extragradient):
    total = 1.0

    def step(self, x, grad):
        rate = self.total**-0.5
        ahead = self.grad(x - rate * grad)
        self.total += np.sum((ahead - grad) ** 2)
        return x - rate * ahead


@has(saddles="its recurrence has a root above 1", monotone=CONSTANT, limit=CONSTANT)
class OptimisticGradient:
    last = 0.0

    def step(self, x, grad):
        move, self.last = 2 * grad - self.last, grad.copy()
        return x - 0.1 * move


@has(saddles=_UNSTABLE, monotone=CONSTANT, limit=CONSTANT)
class NesterovLookingAhead(Extragradient):
    """It takes its own gradient, and never reads the one that it is given."""

    velocity = 0.0

    def step(self, x, grad):
        self.velocity = 0.5 * self.velocity - 0.1 * self.grad(x + 0.5 * self.velocity)
        return x + self.velocity


@lacks(saddles="within ρ of a saddle, the gradient at the ascent point leads back to the saddle")
class SharpnessAware(Extragradient):
    def step(self, x, grad):
        return x - 0.1 * self.grad(x + 0.05 * grad / (np.linalg.norm(grad) + 1e-12))
