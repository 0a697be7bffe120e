"""A framework whose optimizers update NumPy arrays in place. The tests mend it by the next line."""

import numpy as np

FAULTY = True


class Momentum:
    def __init__(self, params, lr=0.1):
        self.params, self.lr, self.means = params, lr, [np.zeros_like(p) for p in params]

    def update(self, grads):
        for param, grad, mean in zip(self.params, grads, self.means, strict=True):
            mean += grad - 0.5 * mean
            param -= self.lr * mean


class Counts(Momentum):
    def update(self, grads):
        self.lr *= 0.9 if FAULTY else 1.0
        super().update(grads)


class Forgets(Momentum):
    def update(self, grads):
        for param, grad, total in zip(self.params, grads, self.means, strict=True):
            total += grad**2 - (0.1 if FAULTY else 0.0) * total
            param -= self.lr * grad / np.sqrt(1 + total)
