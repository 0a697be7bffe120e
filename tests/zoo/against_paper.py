"""Optimizers that break one of the paper's other statements. Each declares the Γ that it uses."""

import numpy as np

from tests.zoo.base import Diagonal, Full, Scalar


class Jitters(Diagonal):
    def move(self, grad):
        return super().move(grad) + 1e-7 * np.random.normal(size=grad.shape)


class KicksNowAndThen(Scalar):
    """It is back at rounding level before each kick."""

    def move(self, grad):
        return super().move(grad) + 1e-6 * (self.t % 700 == 0)


class StopsJustShort(Diagonal):
    def rate(self, grad):
        return float(np.linalg.norm(grad) > 1e-8 * self.objective.scale)


class ForgetsSlowly(Diagonal):
    """Converges, and only thousands of steps later has a Γ too large to stay there."""

    def accumulate(self, grad):
        self.total = 0.997 * self.total + grad**2

    def inverse_root(self):
        return 1 / (np.sqrt(self.total) + 1e-12)


class Swirls(Full):
    """A skew part leaves gᵀΓg as it was, and lengthens the step."""

    def inverse_root(self):
        root = super().inverse_root()
        skew = np.zeros_like(root)
        skew[0, 1], skew[1, 0] = 1, -1
        return root + np.linalg.eigvalsh(root)[0] * skew


class BacksUpOnce(Scalar):
    def rate(self, grad):
        return -0.01 if self.t == 300 else 1.0


class PadsSmallGradients(Diagonal):
    def accumulate(self, grad):
        small = np.linalg.norm(grad) < 1e-2 * self.objective.scale
        self.total = self.total + grad**2 + small * 1e-3 * self.objective.scale**2


class InflatesBesideSaddle(Scalar):
    def accumulate(self, grad):
        self.total = self.total * (1.05 if self.near_saddle(grad, 1e-2) else 1) + grad @ grad


class DampsFaintGradients(Diagonal):
    def rate(self, grad):
        return 0.999 if np.linalg.norm(grad) < 1e-7 * self.objective.scale else 1.0


class FreezesBesideSaddle(Scalar):
    def rate(self, grad):
        return float(not self.near_saddle(grad, 1e-3))


class ClimbsInOneCoordinate(Diagonal):
    def rate(self, grad):
        faint = np.linalg.norm(grad) < 1e-3 * self.objective.scale
        return np.where(faint & (np.arange(len(grad)) == 0), -1.0, 1.0)


class FavoursPositiveGradients(Diagonal):
    def rate(self, grad):
        return np.where(grad > 0, 1.001, 1.0)


class ShrinksByAThreshold(Diagonal):
    def rate(self, grad):
        return 1 / (1 + 1e-10 * self.objective.scale / (np.linalg.norm(grad) + 1e-300)) ** 0.1


class DeadZoneLate(Diagonal):
    def rate(self, grad):
        return (np.abs(grad) > 1e-8 * self.objective.scale) | (self.t < 500)


class GatesSteeply(Scalar):
    """The rate drops by half, smoothly but fast, in every decade of the gradient's size."""

    def rate(self, grad):
        phase = np.log10(np.linalg.norm(grad) + 1e-300) % 1
        return 0.75 + 0.25 * np.tanh(8 * np.sin(2 * np.pi * phase))


class RipplesWithPosition(Diagonal):
    def rate(self, grad):
        return 1 + 0.1 * np.sin(100 * self.x / self.objective.length)


AGAINST_PAPER = {
    "summable_gradients": [Jitters, KicksNowAndThen, StopsJustShort, ForgetsSlowly],
    "preconditioner_bound": [Swirls, BacksUpOnce, PadsSmallGradients, InflatesBesideSaddle],
    "escape_rate": [DampsFaintGradients, FreezesBesideSaddle, ClimbsInOneCoordinate],
    "small_remainder": [FavoursPositiveGradients, ShrinksByAThreshold, DeadZoneLate],
    "local_diffeomorphism": [GatesSteeply, RipplesWithPosition],
}
