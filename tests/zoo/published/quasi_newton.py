"""Full matrices that stand for curvature."""

import numpy as np

from tests.zoo.published.labels import DESCENT, SUMMABLE, SUMS, has, lacks

_FOLLOWS = "the matrix follows the inverse Hessian, which varies along a run"


@lacks(saddles="every nondegenerate critical point attracts it", monotone=_FOLLOWS)
class DampedNewton:
    def __init__(self, objective):
        self.objective = objective

    def step(self, x, grad):
        return x - 0.5 * np.linalg.lstsq(self.objective.hessian(x), grad)[0]


@has(saddles="with |H| in place of H, negative curvature repels")
@lacks(monotone=_FOLLOWS)
class SaddleFreeNewton(DampedNewton):
    def step(self, x, grad):
        values, vectors = np.linalg.eigh(self.objective.hessian(x))
        return x - vectors @ (grad @ vectors / (np.abs(values) + self.objective.smoothness))


@lacks(monotone=_FOLLOWS)
class CautiousBFGS:
    inverse = last = None

    def step(self, x, grad):
        identity = np.eye(len(x))
        if self.last is None:
            self.inverse = identity
        else:
            s, y = x - self.last[0], grad - self.last[1]
            if s @ y > 0.1 * np.linalg.norm(s) * np.linalg.norm(y) > 1e-200:
                left = identity - np.outer(s, y) / (s @ y)
                self.inverse = left @ self.inverse @ left.T + np.outer(s, s) / (s @ y)
        self.last = x.copy(), grad.copy()
        return x - 0.1 * self.inverse @ grad


@has(saddles=DESCENT, monotone=SUMS, limit=SUMMABLE)
class OnlineNewtonStep:
    total = 0.0

    def step(self, x, grad):
        self.total = self.total + np.outer(grad, grad)
        return x - np.linalg.solve(np.eye(len(x)) + self.total, grad)


@has(saddles=DESCENT, monotone=SUMS, limit=SUMMABLE)
class FullAdaGradOfDifferences:
    total = last = 0.0

    def step(self, x, grad):
        change, self.last = grad - self.last, grad.copy()
        self.total = self.total + np.outer(change, change)
        values, vectors = np.linalg.eigh(np.eye(len(x)) + self.total)
        return x - vectors @ (grad @ vectors / np.sqrt(values))
