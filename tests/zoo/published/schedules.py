"""Restarts, and rates that follow the step count."""

import numpy as np

from tests.zoo.published.labels import CONSTANT, DESCENT, MOMENTUM, has, lacks

_FALLS = "neither the rate nor AdaGrad's factor ever grows"


class Scheduled:
    t, total = 0, 1.0

    def rate(self):
        return 1.0

    def step(self, x, grad):
        self.t, self.total = self.t + 1, self.total + grad**2
        return x - self.rate() * grad / np.sqrt(self.total)


@lacks(monotone="the sum is emptied every 5,000 steps")
class RestartedAdaGrad(Scheduled):
    def step(self, x, grad):
        self.total = 1.0 if self.t % 5000 == 0 else self.total
        return super().step(x, grad)


@lacks(monotone="each restart raises the rate", limit="the rate is periodic")
class WarmRestarts(Scheduled):
    def rate(self):
        return 0.55 + 0.45 * np.cos(np.pi * (self.t % 3000) / 3000)


@has(saddles=MOMENTUM, monotone=CONSTANT, limit=CONSTANT)
class GradientRestart:
    """The velocity is dropped when it points uphill."""

    velocity = 0.0

    def step(self, x, grad):
        uphill = np.sum(grad * self.velocity) > 0
        self.velocity = 0.9 * self.velocity * (not uphill) - 0.05 * grad
        return x + self.velocity


@has(saddles=MOMENTUM, monotone=CONSTANT, limit=CONSTANT)
class ScheduledRestart:
    t, velocity = 0, 0.0

    def step(self, x, grad):
        age, self.t = self.t % 40, self.t + 1
        self.velocity = age / (age + 3) * self.velocity - 0.05 * grad
        return x + self.velocity


@has(monotone=_FALLS)
@lacks(limit="the rate is halved for ever")
class StepDecay(Scheduled):
    def rate(self):
        return 0.5 ** (self.t // 3000)


@has(saddles=DESCENT, monotone=_FALLS, limit="the rate is constant after its second drop")
class Milestones(Scheduled):
    def rate(self):
        return 0.3 ** min(self.t // 6000, 2)


@has(saddles=DESCENT, monotone=_FALLS, limit="the rate is constant after 4,000 steps")
class CosineToAFloor(Scheduled):
    def rate(self):
        return 0.55 + 0.45 * np.cos(np.pi * min(self.t / 4000, 1))


@has(saddles=DESCENT, limit="the rate is constant after 200 steps")
@lacks(monotone="the rate rises for 200 steps")
class LinearWarmUp(Scheduled):
    def rate(self):
        return min(self.t / 200, 1)


@has(saddles="the rates have no finite sum", monotone=_FALLS)
@lacks(limit="the rate is 1/√t from step 13,000")
class InverseRootAfterAPlateau(Scheduled):
    def rate(self):
        return min(1.0, (13000 / self.t) ** 0.5)


@has(monotone=_FALLS)
@lacks(saddles="it stops at step 15,000, wherever it is", limit="the rate is 0 from step 15,000")
class StableThenDecay(Scheduled):
    def rate(self):
        return float(np.clip((15000 - self.t) / 3000, 0, 1))


@lacks(monotone="the rate goes up by a tenth at step 16,000")
class LateRewarming(Scheduled):
    def rate(self):
        return 1.0 if self.t < 16000 else 1.1
