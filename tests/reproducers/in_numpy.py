"""AdaGrads with one fault each. The tests mend them all by changing the next line."""

import numpy as np

FAULTY = True


class AdaGrad:
    def __init__(self, lr=1.0):
        self.lr, self.sum, self.steps = lr, 1.0, 0

    def step(self, x, grad):
        self.steps += 1
        self.sum = self.kept() * self.sum + grad**2
        self.gamma = self.lr * (self.factor(grad) if FAULTY else 1.0) / np.sqrt(self.sum)
        return x - self.gamma * self.direction(x, grad)

    def kept(self):
        return 1.0

    def factor(self, grad):
        return 1.0

    def direction(self, x, grad):
        return grad


class Forgets(AdaGrad):
    def kept(self):
        return 0.9 if FAULTY else 1.0


class ForgetsWithMomentum(Forgets):
    mean = 0.0

    def direction(self, x, grad):
        self.mean = 0.5 * self.mean + 0.5 * grad
        return self.mean


class ForgetsWithCoupledDecay(Forgets):
    def step(self, x, grad):
        return super().step(x, grad + 1e-3 * x)


class ForgetsMatrix(Forgets):
    def step(self, x, grad):
        self.sum = (
            self.kept() * self.sum * np.eye(len(x)) if not self.steps else self.kept() * self.sum
        )
        self.sum, self.steps = self.sum + np.outer(grad, grad), self.steps + 1
        values, vectors = np.linalg.eigh(self.sum + 0.1 * np.eye(len(x)))
        return x - vectors @ (vectors.T @ grad / np.sqrt(values))


class ForgetsByChance(AdaGrad):
    def kept(self):
        return 0.5 if np.random.uniform() < 0.25 and FAULTY else 1.0


class Fades(AdaGrad):
    def factor(self, grad):
        return self.steps**-0.5


class RunsOut(AdaGrad):
    def factor(self, grad):
        return float(self.steps < 300)


class Misdeclares(AdaGrad):
    def preconditioner(self):
        return self.gamma * (2 if FAULTY else 1)


class Stops(AdaGrad):
    def factor(self, grad):
        return float(np.linalg.norm(grad) > 1e-2)


class Breaks(AdaGrad):
    def factor(self, grad):
        return np.nan if self.steps == 200 else 1.0


class Explodes(AdaGrad):
    def factor(self, grad):
        return 4.0**self.steps


class Raises(AdaGrad):
    def factor(self, grad):
        return 1 / (200 - self.steps) * 0 + 1


class ReturnsNothing(AdaGrad):
    def step(self, x, grad):
        moved = super().step(x, grad)
        return None if FAULTY and self.steps == 3 else moved


class Climbs(AdaGrad):
    def factor(self, grad):
        return -1.0


class Masks(AdaGrad):
    def factor(self, grad):
        return np.arange(len(grad)) > 0


class Divides(AdaGrad):
    def factor(self, grad):
        return grad / grad


class DriftsLate(AdaGrad):
    def factor(self, grad):
        return 1.0 if self.steps < 200 else 1.5


class Unseeded(AdaGrad):
    def factor(self, grad):
        return np.random.default_rng().uniform(0.5, 1)


class Shares(AdaGrad):
    def __init__(self):
        super().__init__()
        Shares.latest = self

    def factor(self, grad):
        return 1.0 if Shares.latest is self else 0.5


class NoisyAndForgetful(AdaGrad):
    def direction(self, x, grad):
        return grad * np.random.uniform(0.9, 1.1)

    def __getstate__(self):
        return vars(self) | ({"sum": 1.0} if FAULTY else {})


class MixesRows(AdaGrad):
    batched = True

    def factor(self, grad):
        return 1 + np.abs(grad).mean()


class Signs:
    def step(self, x, grad):
        return x - 0.1 * grad / (np.abs(grad) + FAULTY)


def reference():
    optimizer = AdaGrad()
    optimizer.factor = lambda grad: 1.0
    return optimizer
