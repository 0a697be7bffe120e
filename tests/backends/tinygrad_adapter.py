"""An adapter for tinygrad, which uses only what docs/adapters.md describes."""

from tinygrad import Context, Tensor, TinyJit
from tinygrad.nn.state import get_state_dict

import adaprops


class TinygradTrainer(adaprops.Trainer):
    def __init__(self, build, groups, dtype):
        self.params = [Tensor(value).clone().realize() for value in groups[0].values]
        self.optimizer = build(self.params)
        self.first_rate = self.optimizer.lr.numpy().copy()
        self.jitted = TinyJit(self.apply)

    def step(self, grads):
        self.jitted(*(Tensor(grad).clone().realize() for grad in grads))

    def apply(self, *grads):
        for param, grad in zip(self.params, grads, strict=True):
            param.grad = grad
        with Context(TRAINING=1):
            self.optimizer.step()

    def values(self):
        return [param.numpy() for param in self.params]

    def assign(self, values):
        for param, value in zip(self.params, values, strict=True):
            param.assign(Tensor(value)).realize()

    def save(self):
        return {name: part.numpy().copy() for name, part in get_state_dict(self.optimizer).items()}

    def load(self, checkpoint):
        for name, part in get_state_dict(self.optimizer).items():
            part.assign(Tensor(checkpoint[name])).realize()

    def scale_rate(self, factor):
        self.optimizer.lr.assign(Tensor(factor * self.first_rate)).realize()


class Tinygrad(adaprops.Framework):
    base = "tinygrad.nn.optim:Optimizer"
    trainer = TinygradTrainer
    compiles = True
