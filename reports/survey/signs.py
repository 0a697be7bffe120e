# Written by adaprops. The last line fails while the fault is there.
#
# pytorch_optimizer:Lion fails avoids_saddles:
# a run was trapped 7.7e-07 lengths from a strict saddle of index 1 after 16384 steps (circling),
# and so were 3 random neighbours 1e-06 lengths from its start, followed for 1024
# usual cause: stopping or rounding on a small gradient, a Newton step, or a rate with a finite
# sum

import numpy as np
import pytorch_optimizer
import torch


class Run:
    def __init__(self, *values):
        torch.set_default_dtype(torch.float64)
        params = self.params = [torch.nn.Parameter(self.tensor(x)) for x in values]
        self.optimizer = pytorch_optimizer.Lion(params)

    def tensor(self, array, dtype=torch.float64):
        return torch.tensor(np.array(array)).to(dtype)

    def step(self, *grads):
        for param, grad in zip(self.params, grads):
            param.grad = self.tensor(grad, param.dtype)
        self.optimizer.step()

    def values(self):
        return [param.detach().double().numpy().copy() for param in self.params]

    def x(self):
        return np.concatenate(self.values(), axis=None, dtype=float)


# The objective: 3 dimensions, a double well and 2 bowls, rotated, gradient scale 1e+03, length
# 0.00316.
scale = 1000.0
length = 0.0031622776601683794
a = np.array([1.75, 1.75, 1.0])
r = np.array([0.0, 0.0, 1.75])
rotation = np.array([
    [0.4419075996522712, 0.7350352242760951, -0.5142381670422361],
    [-0.428833853884261, -0.33040922965540376, -0.8407920472514562],
    [-0.7879208076528633, 0.5920751303947103, 0.1691976383870245]
])


def grad(x):
    y = rotation @ (x / length)
    return scale * ((a - a * r / np.hypot(1, y)) * y) @ rotation


def hessian(x):
    nudges = 1e-5 * length * np.eye(len(x))
    return np.array([grad(x + h) - grad(x - h) for h in nudges]) / (2e-5 * length)


def descend(run, steps=1):
    for _ in range(steps):
        run.step(grad(run.x()))
    return run


start = np.array([1.785755416335804e-09, 1.5852524748595235e-09, -5.128639315005253e-10])
saddle = np.array([0.0, 0.0, 0.0])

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
