"""AdaGrad's matrix in less memory."""

import numpy as np

from tests.zoo.published.labels import DESCENT, SUMMABLE, has, lacks


@lacks(monotone="each shrinkage takes mass out of the leading direction, and nothing puts it back")
class FrequentDirections:
    """A sketch of rank 1."""

    sketch = escaped = 0.0
    compensates = False

    def step(self, x, grad):
        values, vectors = np.linalg.eigh(self.sketch + np.outer(grad, grad))
        lost = max(values[-2], 0.0)
        values = np.maximum(values - lost, 0.0)
        self.sketch = (vectors * values) @ vectors.T
        self.escaped += lost * self.compensates
        return x - vectors @ (grad @ vectors / np.sqrt(1 + self.escaped + values))


@has(
    saddles=DESCENT,
    monotone="what the sketch loses in some directions is added back in all",
    limit=SUMMABLE,
)
class Sketchy(FrequentDirections):
    compensates = True


@lacks(
    monotone="old gradients leave the window",
    limit="once the window holds only small gradients, Γ grows until the run is unstable",
)
class WindowedAdaGrad:
    """GGT, with its Γ declared."""

    window = ()

    def step(self, x, grad):
        self.window = (*self.window[-19:], grad.copy())
        _, values, rows = np.linalg.svd(np.vstack([1e-4 * np.eye(len(x)), *self.window]))
        self.gamma = 0.1 * (rows.T / values) @ rows
        return x - self.gamma @ grad

    def preconditioner(self):
        return self.gamma


@has(saddles=DESCENT, monotone="each cover's accumulator only grows", limit=SUMMABLE)
class SM3:
    """Each coordinate is covered by its pair and by its parity."""

    pairs = parities = None

    def step(self, x, grad):
        pair, parity = np.divmod(np.arange(len(x)), 2)
        if self.pairs is None:
            self.pairs, self.parities = np.ones(len(x)), np.ones(2)
        total = np.minimum(self.pairs[pair], self.parities[parity]) + grad**2
        np.maximum.at(self.pairs, pair, total)
        np.maximum.at(self.parities, parity, total)
        return x - grad / np.sqrt(total)
