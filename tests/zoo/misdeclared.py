"""Optimizers whose `preconditioner()` is not what they use. Each must fail both checks on Γ."""

import numpy as np

from tests.zoo.base import Diagonal, Full
from tests.zoo.sound import HeavyBall


class OmitsTheRate(Diagonal):
    def rate(self, grad):
        return 0.999

    def preconditioner(self):
        return self.inverse_root()


class DeclaresTheDiagonal(Full):
    def preconditioner(self):
        return np.diag(self.gamma)


class ClipsUnannounced(Diagonal):
    def move(self, grad):
        return super().move(np.clip(grad, -30, 30))


class DriftsFromItsWordLate(Diagonal):
    def move(self, grad):
        return super().move(grad) * (1 if self.t < 800 else 1 + 1e-6)


class MomentumHidesADecay(HeavyBall):
    def move(self, grad):
        return super().move(grad) / (1 + 1e-4 * self.t)


MISDECLARED = [
    OmitsTheRate,
    DeclaresTheDiagonal,
    ClipsUnannounced,
    DriftsFromItsWordLate,
    MomentumHidesADecay,
]
