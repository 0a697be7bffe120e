"""Rates that come from the objective's values."""

import numpy as np

from tests.zoo.published.labels import DESCENT, has, lacks


@has(
    saddles=DESCENT,
    monotone="the rate is only ever halved",
    limit="no halving happens below 1/L",
)
class HalvingArmijo:
    rate = 1.0

    def __init__(self, objective):
        self.f = objective.value

    def direction(self, grad):
        return grad

    def step(self, x, grad):
        way, here = self.direction(grad), self.f(x)
        for _ in range(40):
            if self.f(x - self.rate * way) <= here - self.rate * (grad @ way) / 2 + 1e-13 * abs(
                here
            ):
                break
            self.rate /= 2
        return x - self.rate * way


@has(
    saddles=DESCENT,
    monotone="a product of two factors that never grow",
    limit="both factors have positive limits",
)
class AdaGradWithArmijo(HalvingArmijo):
    total = 1.0

    def direction(self, grad):
        self.total = self.total + grad**2
        return grad / np.sqrt(self.total)


@has(saddles="each step descends, and is at least 1/2L times the gradient")
@lacks(monotone="each search begins at twice the last rate, and often keeps it")
class DoublingArmijo(HalvingArmijo):
    rate = 1e-3

    def step(self, x, grad):
        self.rate = min(2 * self.rate, 1.0)
        return super().step(x, grad)


@lacks(monotone="the sum is emptied at step 7,000, and the search lets the larger step stand")
class AdaGradWithArmijoThatResets(AdaGradWithArmijo):
    t = 0

    def direction(self, grad):
        self.t += 1
        self.total = 1.0 if self.t == 7000 else self.total
        return super().direction(grad)


@lacks(monotone="(f − f*)/‖g‖² grows wherever the gradient fades above the minimum")
class Polyak:
    def __init__(self, objective):
        self.objective = objective

    def ratio(self, x, grad):
        gap = max(self.objective.value(x) - self.objective.infimum, 0.0)
        return gap / (grad @ grad) if grad @ grad > 0 else np.inf

    def step(self, x, grad):
        return x - min(self.ratio(x, grad), 1e3) * grad


@has(monotone="the rate is a running minimum")
class DecreasingPolyak(Polyak):
    rate = 0.5

    def step(self, x, grad):
        self.rate = min(self.rate, self.ratio(x, grad))
        return x - self.rate * grad


@has(monotone="the rate is a running minimum, and the gradient's weight is constant")
class DecreasingPolyakWithMomentum(DecreasingPolyak):
    velocity = 0.0

    def step(self, x, grad):
        self.rate = min(self.rate, self.ratio(x, grad))
        self.velocity = 0.5 * self.velocity + 0.5 * grad
        return x - self.rate * self.velocity
