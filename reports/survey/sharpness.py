# Written by adaprops. The last line fails while the fault is there.
#
# pytorch_optimizer:SAM fails avoids_saddles:
# a run was trapped 0.025 lengths from a strict saddle of index 1 after 16384 steps (drawn in),
# and so were 4 random neighbours 1e-06 lengths from its start, followed for 1024
# usual cause: stopping or rounding on a small gradient, a Newton step, or a rate with a finite
# sum

import numpy as np
import pytorch_optimizer
import torch
import torch.optim


class Run:
    def __init__(self, *values):
        torch.set_default_dtype(torch.float64)
        params = self.params = [torch.nn.Parameter(self.tensor(x)) for x in values]
        self.optimizer = pytorch_optimizer.SAM(params, base_optimizer=torch.optim.SGD)

    def tensor(self, array, dtype=torch.float64):
        return torch.tensor(np.array(array)).to(dtype)

    def set_gradients(self, grads):
        for param, grad in zip(self.params, grads):
            param.grad = self.tensor(grad, param.dtype)

    def step(self, *grads):
        self.loss = Loss(self.x(), grads)
        self.set_gradients(grads)
        self.optimizer.step(lambda: self.closure(grads))

    def closure(self, grads):
        parts = np.split(self.loss.grad(self.x()), np.cumsum([p.numel() for p in self.params]))
        slopes = self.slopes = [part.reshape(param.shape) for part, param in zip(parts, self.params)]
        self.set_gradients([None if old is None else new for old, new in zip(grads, slopes)])
        return torch.tensor(self.loss.value(self.x()), dtype=torch.float64)

    def values(self):
        return [param.detach().double().numpy().copy() for param in self.params]

    def x(self):
        return np.concatenate(self.values(), axis=None, dtype=float)


# The objective: 2 dimensions, a double well and a bowl, gradient scale 1, length 0.0316.
scale = 1.0
length = 0.03162277660168379
a = np.array([1.0, 1.0])
r = np.array([2.0, 0.0])


def f(x):
    y = x / length
    return scale * length * (a @ (y**2 / 2 - r * np.hypot(1, y)) + 2.5)


def grad(x):
    y = x / length
    return scale * ((a - a * r / np.hypot(1, y)) * y)


def hessian(x):
    nudges = 1e-5 * length * np.eye(len(x))
    return np.array([grad(x + h) - grad(x - h) for h in nudges]) / (2e-5 * length)


class Loss:
    """The objective, tilted if need be so that its gradient at `x` is as given."""

    def __init__(self, x, grads):
        self.start, self.tilt = x, np.ravel(grads) - grad(x)

    def value(self, x):
        return float(f(x) + self.tilt @ (x - self.start))

    def grad(self, x):
        return grad(x) + self.tilt


def descend(run, steps=1):
    for _ in range(steps):
        run.step(grad(run.x()))
    return run


start = np.array([1.777536108983547e-05, 1.2708295056453614e-05])
saddle = np.array([0.0, 0.0])

print("at the saddle the gradient is", grad(saddle))
print("and the Hessian's lowest eigenvalue is", np.linalg.eigvalsh(hessian(saddle))[0])
for nudge in np.random.default_rng(0).normal(size=(2, len(start))):
    neighbour = start + 1e-06 * length * nudge / np.linalg.norm(nudge)
    end = descend(Run(neighbour), 1024).x()
    print("a neighbour ends", np.linalg.norm(end - saddle) / length, "lengths from it")

# The nearest minimum is a length away, or more.
distance = np.linalg.norm(descend(Run(start), 16384).x() - saddle) / length
print("the run ends", distance, "lengths from it")
assert distance > 0.3, "it fails avoids_saddles"
