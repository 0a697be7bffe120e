"""Optimizers that a saddle can hold, or that blow up. Each must fail `avoids_saddles`."""

import numpy as np

from tests.zoo.base import Diagonal, Full, Scalar


class StopsOnSmallGradient(Diagonal):
    def move(self, grad):
        return super().move(grad) * (np.linalg.norm(grad) > 1e-8)


class StopsAfterConverging(Scalar):
    """Its relative test never fires on a run that begins beside a saddle."""

    largest = 0.0

    def move(self, grad):
        self.largest = max(self.largest, np.linalg.norm(grad))
        return super().move(grad) * (np.linalg.norm(grad) > 3e-3 * self.largest)


class DeadZoneInOneCoordinate(Diagonal):
    def move(self, grad):
        step = super().move(grad)
        step[-1] *= abs(grad[-1]) > 1e-4
        return step


class DeadZoneInHighDimensions(Diagonal):
    def move(self, grad):
        return super().move(grad) * ((np.abs(grad) > 1e-3) | (len(grad) < 7))


class DeadZoneInOneOfManyCoordinates(Diagonal):
    def move(self, grad):
        step = super().move(grad)
        step[6:7] *= np.abs(grad[6:7]) > 1e-7
        return step


class StopsAfterLargeGradients(Diagonal):
    """It catches only a sliver of starts, beside the stable manifold."""

    def move(self, grad):
        return super().move(grad) * (self.total.max() < 1e3 or np.linalg.norm(grad) > 0.3)


class NewtonBesideSaddle(Diagonal):
    reads_objective = True

    def move(self, grad):
        if self.near_saddle(grad, 1e-3):
            return np.linalg.lstsq(self.objective.hessian(self.x), grad)[0]
        return super().move(grad)


class NewtonAfterApproach(Diagonal):
    """Only a run that comes in along the stable manifold sets it off."""

    reads_objective = True
    largest = 0.0

    def move(self, grad):
        self.largest = max(self.largest, np.linalg.norm(grad))
        if np.linalg.norm(grad) < 1e-2 * self.largest:
            return 0.5 * np.linalg.lstsq(self.objective.hessian(self.x), grad)[0]
        return super().move(grad)


class FreezesLate(Diagonal):
    def rate(self, grad):
        return float(self.t < 800)


class TurnsUphillLate(Scalar):
    def rate(self, grad):
        return 1.0 if self.t < 400 else -1.0


class SummableRate(Scalar):
    def rate(self, grad):
        return (1 + self.t / 200) ** -2


class RoundsItsSteps(Diagonal):
    def move(self, grad):
        return np.round(super().move(grad), 7)


class SkipsLargeGradients(Diagonal):
    def move(self, grad):
        return super().move(grad) * (np.abs(grad).max() < 20)


class SoftThreshold(Full):
    def move(self, grad):
        return super().move(np.sign(grad) * np.maximum(np.abs(grad) - 1e-6, 0))


class NanBesideSaddle(Diagonal):
    reads_objective = True

    def rate(self, grad):
        return np.nan if self.near_saddle(grad, 1e-5) else 1.0


class NeverMoves(Diagonal):
    def rate(self, grad):
        return 0.0


TRAPPED = [
    StopsOnSmallGradient,
    StopsAfterConverging,
    DeadZoneInOneCoordinate,
    DeadZoneInHighDimensions,
    DeadZoneInOneOfManyCoordinates,
    StopsAfterLargeGradients,
    NewtonBesideSaddle,
    NewtonAfterApproach,
    FreezesLate,
    TurnsUphillLate,
    SummableRate,
    RoundsItsSteps,
    SkipsLargeGradients,
    SoftThreshold,
    NanBesideSaddle,
    NeverMoves,
]
