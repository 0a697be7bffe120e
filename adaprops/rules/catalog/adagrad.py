"""AdaGrad, and its successors that have no bias correction."""

import numpy as np
from numpy import cbrt, sqrt
from numpy.linalg import norm

from adaprops.rules.formula import print_by_name
from adaprops.rules.model import Algorithm, Hyperparameters, Part, State, Value
from adaprops.rules.parts import accumulate_momentum, average, compute_root, identity, matrix_power

_DUCHI = "Duchi, Hazan and Singer 2011, JMLR 12"
_ADAGRAD = {"lr": 0.01, "eps": 0.0, "eps_in_root": False, "initial_v": 0.0, "delta0": 0.0}


def step_adagrad(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(v=h.initial_v + h.delta0**2)
    s.v = s.v + g**2
    return x - h.lr / (1 + (s.t - 1) * h.lr_decay) * g / compute_root(s, h, s.v)


ADAGRAD = Algorithm(
    "AdaGrad",
    _DUCHI,
    step_adagrad,
    _ADAGRAD | {"lr_decay": 0.0},
    usages={"eps_in_root": "optax, Keras"},
)


def step_adagrad_norm(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(v=h.initial_v + h.delta0**2)
    s.v = s.v + norm(g) ** 2
    return x - h.lr * g / compute_root(s, h, s.v)


ADAGRAD_NORM = Algorithm(
    "AdaGrad-Norm",
    "Ward, Wu and Bottou 2019, arXiv:1806.01811",
    step_adagrad_norm,
    _ADAGRAD,
    usages={"eps_in_root": "the AdaGrad of optax and Keras"},
)


@print_by_name
def multiply_flat(matrix: Value, g: Value) -> Value:
    return (matrix @ g.ravel()).reshape(g.shape)


def step_full_adagrad(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(G=(h.eps + h.delta0**2) * identity(np.size(g)))
    s.G = s.G + np.outer(g, g)
    return x - h.lr * multiply_flat(matrix_power(s.G, -0.5), g)


FULL_ADAGRAD = Algorithm(
    "full-matrix AdaGrad", _DUCHI, step_full_adagrad, {"lr": 0.01, "eps": 0.0, "delta0": 0.0}
)


class InitialSquare(Part):
    GIVEN = "the second moment starts at the given value"
    ONE = "the second moment starts at 1", "TensorFlow 1, timm's RMSpropTF"


def step_rmsprop(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(v=1 if s.choose(InitialSquare) is InitialSquare.ONE else h.initial_v)
    s.v = average(s.v, g**2, h.rho)
    v, correction = s.v, 1 - h.rho**s.t if h.bias_correction else 1
    if h.centered:
        s.mean = average(s.mean, g, h.rho)
        v = v - s.mean**2 / correction
    s.u = g / compute_root(s, h, v, correction)
    return x - h.lr * accumulate_momentum(s, h, s.u, h.momentum)


RMSPROP = Algorithm(
    "RMSprop",
    "Tieleman and Hinton 2012; centered in Graves 2013, arXiv:1308.0850",
    step_rmsprop,
    {"lr": 1e-3, "rho": 0.9, "eps": 1e-8, "momentum": 0.0, "initial_v": 0.0}
    | dict.fromkeys(("eps_in_root", "centered", "nesterov", "bias_correction"), False),
    aliases=("RMSpropTF",),
    usages={"eps_in_root": "optax, Keras"},
)


def step_adadelta(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.v = average(s.v, g**2, h.rho)
    s.u = sqrt(s.w + h.eps) / sqrt(s.v + h.eps) * g
    s.w = average(s.w, s.u**2, h.rho)
    return x - h.lr * s.u


ADADELTA = Algorithm(
    "Adadelta", "Zeiler 2012, arXiv:1212.5701", step_adadelta, {"lr": 1.0, "rho": 0.95, "eps": 1e-6}
)


class MadgradLr(Part):
    PLAIN = "the learning rate is used as given"
    PLUS_EPS = "eps is added to the learning rate", "MADGRAD's authors"


def step_madgrad(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    lr = h.lr + h.eps if s.choose(MadgradLr) is MadgradLr.PLUS_EPS else h.lr
    if h.decoupled:
        s.decay_lr = lr
    s.total = s.total + lr * sqrt(s.t) * g
    s.v = s.v + lr * sqrt(s.t) * g**2
    return average(x, s.x_initial - s.total / (cbrt(s.v) + h.eps), h.momentum)


MADGRAD = Algorithm(
    "MADGRAD",
    "Defazio and Jelassi 2021, arXiv:2101.11075",
    step_madgrad,
    {"lr": 0.01, "momentum": 0.9, "eps": 1e-6},
)
