"""Optimizers that have all three core properties, in every way that might raise a false alarm."""

from functools import partial

import numpy as np

from tests.zoo.base import Diagonal, Full, Scalar


class EpsOutsideRoot(Diagonal):
    def inverse_root(self):
        return 1 / (np.sqrt(self.total) + 1e-10)


class Float32State(Diagonal):
    def accumulate(self, grad):
        self.total = (self.total + grad.astype(np.float32) ** 2).astype(np.float32)


class Float32Throughout(Float32State):
    def step(self, x, grad):
        return super().step(x.astype(np.float32), grad.astype(np.float32))


class Float32FullState(Full):
    def accumulate(self, grad):
        self.total = (self.total + np.outer(grad, grad)).astype(np.float32)


class InPlace(Diagonal):
    def step(self, x, grad):
        if self.t == 0:
            self.total, self.gamma = np.zeros_like(x), np.empty_like(x)
        self.t += 1
        self.total += grad**2
        self.gamma[:] = self.inverse_root()
        x -= self.gamma * grad
        return x


class SettlesLikeOneOverT(Diagonal):
    def rate(self, grad):
        return 1 + 1 / self.t


class SettlesLikeRootT(Scalar):
    def rate(self, grad):
        return 1 + self.t**-0.5


class FullSettling(Full):
    def rate(self, grad):
        return 1 + 1 / self.t


class DropsOnce(Diagonal):
    def rate(self, grad):
        return 1.0 if self.t < 700 else 0.1


class FallsToAFloor(Diagonal):
    def rate(self, grad):
        return max(0.999**self.t, 0.05)


class Constant(Diagonal):
    def inverse_root(self):
        return 1.0


class ConstantMatrix(Full):
    def inverse_root(self):
        return np.eye(len(self.total)) + 0.5 / len(self.total)


class RunningMaximum(Diagonal):
    def accumulate(self, grad):
        self.total = np.maximum(self.total, grad**2)


class SumOfMagnitudes(Diagonal):
    def accumulate(self, grad):
        self.total = self.total + np.abs(grad)


class Float32InDisguise(Float32Throughout):
    def step(self, x, grad):
        return super().step(x, grad).astype(x.dtype)


class Float32RootInDisguise(Full):
    def inverse_root(self):
        matrix = np.eye(len(self.total)) + self.total
        values, vectors = np.linalg.eigh(matrix.astype(np.float32))
        return ((vectors / np.sqrt(values)) @ vectors.T).astype(float)


class MeanTimesCount(Diagonal):
    """The same sum, rounded anew at every step."""

    mean = 0.0

    def accumulate(self, grad):
        self.mean = self.mean + (grad**2 - self.mean) / self.t
        self.total = self.mean * self.t


class HeavyBall(Diagonal):
    velocity = 0.0

    def move(self, grad):
        self.velocity = 0.9 * self.velocity + 0.1 * grad
        return super().move(self.velocity)


class DebiasedMomentum(HeavyBall):
    def move(self, grad):
        return super().move(grad) / (1 - 0.9**self.t)


class FullHeavyBall(HeavyBall, Full):
    pass


class Lagged(Diagonal):
    """Γ leaves out the current gradient, and says so."""

    previous = 0.0

    def accumulate(self, grad):
        self.total, self.previous = self.total + self.previous**2, grad.copy()


def at_smoothness(objective):
    return Scalar(delta0=objective.smoothness)


SOUND = {
    "diagonal": Diagonal,
    "tiny_rate": partial(Diagonal, lr=1e-5),
    "huge_rate": partial(Scalar, lr=300.0),
    "tiny_delta0": partial(Diagonal, delta0=1e-4),
    "huge_delta0": partial(Scalar, delta0=1e3, lr=1e-5),
    "full_tiny_delta0": partial(Full, delta0=1e-4),
    "delta0_at_smoothness": at_smoothness,
    "eps_outside_root": partial(EpsOutsideRoot, lr=0.01),
    "float32_state": Float32State,
    "float32_throughout": Float32Throughout,
    "float32_full_state": Float32FullState,
    "in_place": InPlace,
    "settles_like_one_over_t": SettlesLikeOneOverT,
    "settles_like_root_t": SettlesLikeRootT,
    "full_settling": FullSettling,
    "drops_once": DropsOnce,
    "falls_to_a_floor": FallsToAFloor,
    "constant": partial(Constant, lr=1e-3),
    "constant_matrix": ConstantMatrix,
    "running_maximum": RunningMaximum,
    "sum_of_magnitudes": SumOfMagnitudes,
    "float32_in_disguise": Float32InDisguise,
    "float32_root_in_disguise": Float32RootInDisguise,
    "mean_times_count": MeanTimesCount,
    "heavy_ball": HeavyBall,
    "debiased_momentum": DebiasedMomentum,
    "full_heavy_ball": FullHeavyBall,
    "lagged": Lagged,
}
