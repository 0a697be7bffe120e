"""Rates that come from successive points and gradients."""

import numpy as np
from numpy.linalg import norm

from tests.zoo.published.labels import DESCENT, MOMENTUM, has, lacks

_MINIMUM = "the rate is a running minimum"
_BOUNDED = "‖Δx‖/‖Δg‖ is at least 1/L"


@has(saddles=DESCENT, monotone=_MINIMUM, limit=_BOUNDED)
class SecantCap:
    rate, last = 0.1, None

    def adapt(self, dx, dg):
        self.rate = min(self.rate, norm(dx) / (2 * norm(dg)))

    def direction(self, grad):
        return grad

    def step(self, x, grad):
        if self.last and norm(grad - self.last[1]) > 0 and norm(x - self.last[0]) > 0:
            self.adapt(x - self.last[0], grad - self.last[1])
        self.last = x.copy(), grad.copy()
        return x - self.rate * self.direction(grad)


@has(saddles=DESCENT, monotone=_MINIMUM, limit=_BOUNDED)
class SecantCapFromItsOwnSteps:
    """It never looks at x."""

    rate, last = 0.1, None

    def step(self, x, grad):
        if self.last is not None and norm(grad - self.last) > 0:
            self.rate = min(self.rate, self.rate * norm(self.last) / (2 * norm(grad - self.last)))
        self.last = grad.copy()
        return x - self.rate * grad


@has(saddles=MOMENTUM, monotone=_MINIMUM, limit=_BOUNDED)
class SecantCapWithMomentum(SecantCap):
    velocity = 0.0

    def direction(self, grad):
        self.velocity = 0.7 * self.velocity + 0.3 * grad
        return self.velocity


@lacks(monotone="the rate may grow by √(1 + θ) at each step, and does so from a small start")
class MalitskyMishchenko(SecantCap):
    rate, theta = 1e-6, 1.0

    def adapt(self, dx, dg):
        rate = min(np.sqrt(1 + self.theta) * self.rate, norm(dx) / (2 * norm(dg)))
        self.rate, self.theta = rate, rate / self.rate


@lacks(monotone="the rate follows the inverse curvature up and down")
class BarzilaiBorwein(SecantCap):
    def adapt(self, dx, dg):
        self.rate = abs(dx @ dg) / (dg @ dg) or self.rate


@lacks(monotone="the rate grows while successive gradients agree")
class Hypergradient:
    rate, last = 0.01, 0.0

    def step(self, x, grad):
        if (size := norm(grad) * norm(self.last)) > 0:
            self.rate *= 1 + 0.02 * (grad @ self.last) / size
        self.last = grad.copy()
        return x - self.rate * grad


@lacks(monotone="at first the distance travelled grows faster than the root of the sum")
class DistanceOverGradients:
    first, distance, total = None, 1e-4, 1e-30

    def step(self, x, grad):
        self.first = x.copy() if self.first is None else self.first
        self.distance = max(self.distance, norm(x - self.first))
        self.total += grad @ grad
        return x - self.distance / np.sqrt(self.total) * grad


@lacks(monotone="the gain is 1.2 while a gradient keeps its sign, and 1 when it has changed")
class SignAgreementGain:
    last = 0.0

    def step(self, x, grad):
        gain, self.last = np.where(grad * self.last > 0, 1.2, 1.0), grad.copy()
        return x - 0.1 * gain * grad
