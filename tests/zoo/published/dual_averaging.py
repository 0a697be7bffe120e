"""Methods that step from the first point, along the sum of all gradients."""

import numpy as np

from tests.zoo.published.labels import DESCENT, SUMMABLE, SUMS, has, lacks

sound = has(saddles=DESCENT, monotone=SUMS, limit=SUMMABLE)


@sound
class DualAdaGrad:
    first, signed, total = None, 0.0, 1.0

    def added(self, grad):
        return grad**2

    def step(self, x, grad):
        self.first = x.copy() if self.first is None else self.first
        self.signed, self.total = self.signed + grad, self.total + self.added(grad)
        return self.first - self.signed / np.sqrt(self.total)


@sound
class DeclaredDualAdaGrad(DualAdaGrad):
    def preconditioner(self):
        return self.total**-0.5


@sound
class DualAdaNorm(DualAdaGrad):
    def added(self, grad):
        return grad @ grad


@has(monotone=SUMS, limit=SUMMABLE)
class DualAveragingOfDifferences(DualAdaGrad):
    last = 0.0

    def added(self, grad):
        change, self.last = grad - self.last, grad.copy()
        return change**2


@has(monotone="the rate is 1/√t")
@lacks(limit="the rate is 1/√t")
class SimpleDualAveraging(DualAdaGrad):
    def added(self, grad):
        return 1.0


@lacks(monotone="the sum of squares leaks")
class LeakyDualAdaGrad(DualAdaGrad):
    def added(self, grad):
        return grad**2 - 1e-3 * (self.total - 1)
