"""An adapter for the framework in toy.py."""

import adaprops
from tests.reproducers import toy


class ToyTrainer(adaprops.Trainer):
    def __init__(self, build, groups, dtype):
        self.optimizer = build(groups[0].values)

    def step(self, grads):
        self.optimizer.update(grads)

    def values(self):
        return self.optimizer.params

    def assign(self, values):
        for param, value in zip(self.optimizer.params, values, strict=True):
            param[...] = value

    def save(self):
        return [mean.copy() for mean in self.optimizer.means]

    def load(self, checkpoint):
        self.optimizer.means = checkpoint


class Toy(adaprops.Framework):
    trainer = ToyTrainer
    dtypes = ("float64", "float32")


momentum = Toy.adapt(toy.Momentum)
counts = Toy.adapt(toy.Counts)
forgets = Toy.adapt(toy.Forgets)
