"""Correct AdaGrads, in parts that a subclass can spoil one at a time."""

import numpy as np


class Diagonal:
    reads_objective = False

    def __init__(self, objective=None, lr=1.0, delta0=1.0):
        self.objective, self.lr, self.delta0 = objective, lr, delta0
        self.t, self.total = 0, 0.0

    def step(self, x, grad):
        self.t, self.x = self.t + 1, x
        self.accumulate(grad)
        self.gamma = self.rate(grad) * self.inverse_root()
        return x - self.move(grad)

    def preconditioner(self):
        return self.gamma

    def accumulate(self, grad):
        self.total = self.total + grad**2

    def inverse_root(self):
        return 1 / np.sqrt(self.delta0**2 + self.total)

    def rate(self, grad):
        return self.lr

    def move(self, grad):
        return self.gamma * grad

    def near_saddle(self, grad, within):
        """Whether the gradient is small for this objective, and the curvature partly negative."""
        small = np.linalg.norm(grad) < within * self.objective.scale
        return small and np.linalg.eigvalsh(self.objective.hessian(self.x))[0] < 0


class Scalar(Diagonal):
    def accumulate(self, grad):
        self.total = self.total + grad @ grad


class Full(Diagonal):
    def accumulate(self, grad):
        self.total = self.total + np.outer(grad, grad)

    def inverse_root(self):
        identity = np.eye(len(self.total), dtype=self.total.dtype)
        values, vectors = np.linalg.eigh(self.delta0**2 * identity + self.total)
        return (vectors / np.sqrt(values)) @ vectors.T

    def move(self, grad):
        return self.gamma @ grad


class Hidden:
    """Any of these, with `preconditioner()` out of sight."""

    def __init__(self, factory, objective):
        self.inner = factory(objective)

    def step(self, x, grad):
        return self.inner.step(x, grad)
