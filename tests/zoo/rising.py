"""Optimizers whose Γ leaves the Löwner order. Each must fail `loewner_monotone`."""

import numpy as np

from tests.zoo.base import Diagonal, Full, Scalar
from tests.zoo.sound import HeavyBall


class Leaky(Diagonal):
    def accumulate(self, grad):
        self.total = 0.999 * self.total + grad**2


class CreepsUp(Scalar):
    """By less than rounding at any one step."""

    def rate(self, grad):
        return 1 + 1.5e-15 * self.t


class ResetsLate(Diagonal):
    def accumulate(self, grad):
        self.total = self.total * (self.t != 900) + grad**2


class BlipsOnce(Diagonal):
    def rate(self, grad):
        return 1.001 if self.t == 333 else 1.0


class LeaksInOneCoordinate(Diagonal):
    def accumulate(self, grad):
        super().accumulate(grad)
        self.total[-1] *= 1 - 1e-6


class LeaksInHighDimensions(Diagonal):
    def accumulate(self, grad):
        super().accumulate(grad)
        self.total[7:] *= 0.9999


class RescalesLargeSums(Diagonal):
    def accumulate(self, grad):
        super().accumulate(grad)
        self.total = np.where(self.total > 1e5, self.total / 2, self.total)


class BoostsSmallGradients(Scalar):
    def rate(self, grad):
        return 1.05 if np.linalg.norm(grad) < 1e-7 else 1.0


class ForgetsBesideSaddle(Diagonal):
    reads_objective = True

    def accumulate(self, grad):
        self.total = self.total * (0.99 if self.near_saddle(grad, 1e-2) else 1) + grad**2


class RestartsOnReversal(Scalar):
    previous = 0.0

    def accumulate(self, grad):
        turned_back = np.sum(grad * self.previous) < -0.5 * grad @ grad
        self.total, self.previous = self.total * (not turned_back) + grad @ grad, grad


class SubtractsLate(Diagonal):
    """Invisible on a run that has converged by then."""

    def accumulate(self, grad):
        self.total = np.abs(self.total + grad**2 * (1 if self.t < 850 else -0.1))


class SumsBeforeSquaring(Diagonal):
    signed = 0.0

    def accumulate(self, grad):
        self.signed = self.signed + grad
        self.total = self.signed**2


class FullLeaksLate(Full):
    def accumulate(self, grad):
        self.total = self.total * (1 if self.t < 500 else 1 - 1e-5) + np.outer(grad, grad)


class EigenvectorsTurn(Full):
    """Every eigenvalue falls."""

    def inverse_root(self):
        angle, turn = 1e-4 * self.t, np.eye(len(self.total))
        turn[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        return turn @ super().inverse_root() @ turn.T


class CholeskyRoot(Full):
    def inverse_root(self):
        return np.linalg.inv(np.linalg.cholesky(np.eye(len(self.total)) + self.total))


class MomentumLeaksLate(HeavyBall):
    def accumulate(self, grad):
        self.total = self.total * (1 if self.t < 600 else 0.9999) + grad**2


RISING = [
    Leaky,
    CreepsUp,
    ResetsLate,
    BlipsOnce,
    LeaksInOneCoordinate,
    LeaksInHighDimensions,
    RescalesLargeSums,
    BoostsSmallGradients,
    ForgetsBesideSaddle,
    RestartsOnReversal,
    SubtractsLate,
    SumsBeforeSquaring,
    FullLeaksLate,
    EigenvectorsTurn,
    CholeskyRoot,
    MomentumLeaksLate,
]
