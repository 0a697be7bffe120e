"""Optimizers whose Γ has no positive limit. Each must fail `positive_limit`."""

import numpy as np

from tests.zoo.base import Diagonal, Full, Scalar
from tests.zoo.sound import HeavyBall


class SlowPowerDecay(Diagonal):
    def rate(self, grad):
        return self.t**-0.05


class SlowHyperbolicDecay(Scalar):
    def rate(self, grad):
        return 1 / (1 + 1e-5 * self.t)


class EpsAtEveryStep(Diagonal):
    def accumulate(self, grad):
        self.total = self.total + grad**2 + 1e-10


class DecaysLate(Diagonal):
    def rate(self, grad):
        return min(1.0, (900 / self.t) ** 0.25)


class Staircase(Diagonal):
    def rate(self, grad):
        return 0.9 ** (self.t // 600)


class DecaysInOneCoordinate(Diagonal):
    def accumulate(self, grad):
        super().accumulate(grad)
        self.total[0] += 1e-5


class DecaysInHighDimensions(Scalar):
    def rate(self, grad):
        return 1.0 if len(grad) < 8 else self.t**-0.1


class DecaysAfterLargeGradient(Diagonal):
    alarmed = False

    def accumulate(self, grad):
        self.alarmed |= bool(np.abs(grad).max() > 50)
        self.total = self.total * (1 + 1e-4 * self.alarmed) + grad**2


class FloorsSmallGradients(Diagonal):
    def accumulate(self, grad):
        self.total = self.total + np.maximum(grad**2, 1e-8)


class DecaysAfterSaddle(Diagonal):
    reads_objective = True
    met = 0

    def rate(self, grad):
        self.met = self.met or self.t * self.near_saddle(grad, 1e-4)
        return (1 + self.t - self.met) ** -0.1 if self.met else 1.0


class FullDecaysInOneDirection(Full):
    def accumulate(self, grad):
        self.total = self.total + np.outer(grad, grad) + 1e-5


class Wobbles(Diagonal):
    def rate(self, grad):
        return 1 + 0.01 * (-1) ** self.t


class WobblesLate(Diagonal):
    def rate(self, grad):
        return 1 + 0.01 * np.sin(self.t / 7) * (self.t > 400)


class GrowsForEver(Scalar):
    def rate(self, grad):
        return self.t**0.02


class LosesACoordinate(Diagonal):
    def rate(self, grad):
        return (np.arange(len(grad)) != 1) | (self.t < 500)


class MomentumDecays(HeavyBall):
    def rate(self, grad):
        return 1 / (1 + 1e-4 * self.t)


UNSETTLED = [
    SlowPowerDecay,
    SlowHyperbolicDecay,
    EpsAtEveryStep,
    DecaysLate,
    Staircase,
    DecaysInOneCoordinate,
    DecaysInHighDimensions,
    DecaysAfterLargeGradient,
    FloorsSmallGradients,
    DecaysAfterSaddle,
    FullDecaysInOneDirection,
    Wobbles,
    WobblesLate,
    GrowsForEver,
    LosesACoordinate,
    MomentumDecays,
]
