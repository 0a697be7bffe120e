"""NumPy optimizers, checks and the fault switch. The JSON files here depend on this code."""

import autograd.numpy as anp
import numpy as np
from hypothesis import strategies as st

import adaprops
from adaprops.objectives import from_function

FAULTY = True  # False disables every fault, in this module and in faulty_*.py


class AdaGrad:
    """Correct, except for the one fault that `fault` names."""

    batched = True

    def __init__(self, lr=1.0, eps=1e-12, clip=False, *, fault=""):
        self.lr, self.eps, self.clip = lr, eps, clip
        self.fault = fault if FAULTY else ""
        self.total, self.step_count = 0.0, 0

    def step(self, x, grad):
        self.step_count += 1
        if self.clip:
            grad = np.clip(grad, -10, 10, out=grad if self.fault == "clip_in_place" else None)
        decay = 0.9 if self.fault == "decaying_sum" else 1.0
        self.total = decay * self.total + grad**2
        if self.fault == "eps_in_root":
            return x - self.lr * grad / np.sqrt(self.total + self.eps)
        eps = 0.0 if self.fault == "no_eps" else self.eps
        return x - self.lr * self.compute_factor(grad) * grad / (np.sqrt(self.total) + eps)

    def compute_factor(self, grad):
        match self.fault:
            case "uphill":
                return -1.0
            case "frozen_coordinate":
                return np.arange(grad.shape[-1]) > 0
            case "vanishing_rate":
                return self.step_count**-0.5
            case "stops_near_saddle":
                return np.linalg.norm(grad, axis=-1, keepdims=True) > 1e-2
            case "mixed_rows":
                return 1 / len(np.atleast_2d(grad))
            case "unseeded":
                return np.random.default_rng().uniform(0.5, 1)
            case "scale_dependent":
                return 1 / (1 + np.abs(grad))
        return 1.0


class ChangedDefault(AdaGrad):
    def __init__(self, warmup_steps=3000 if FAULTY else 2000):
        super().__init__()


class Reference:
    def __init__(self):
        self.total = 0.0

    def step(self, x, grad):
        self.total = self.total + grad**2
        return x - grad / (np.sqrt(self.total) + 1e-12)


@adaprops.define_check(slope=st.tuples(st.integers(1, 9), st.floats(0.5, 2)))
def downhill(optimizer, slope):
    assert optimizer.step([0.0, 0.0], slope)[0] <= 0


def quartic(x):
    return (x[0] ** 2 - 1) ** 2 / 4 + anp.square(x[1]) / 2


def make_objective():
    return from_function(quartic, saddles=[[0, 0]])
