"""Algorithms with no second moment."""

from numpy import clip, sign, where

from adaprops.rules.model import Algorithm, Hyperparameters, Part, State, Status, Value
from adaprops.rules.parts import accumulate_momentum, average, project


def step_sgd(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    return x - h.lr * accumulate_momentum(s, h, g, h.momentum, h.dampening)


_SGD = {"lr": 0.01, "momentum": 0.0, "dampening": 0.0, "nesterov": False}
SGD = Algorithm("SGD", "Polyak 1964; Sutskever et al. 2013", step_sgd, _SGD)
SGDW = Algorithm(
    "SGDW",
    "Loshchilov and Hutter 2019, arXiv:1711.05101",
    step_sgd,
    _SGD | {"decoupled": True, "fixed_decay": True},
    usages={"decoupled": Status.MISTAKE, "fixed_decay": "timm"},
)


class SgdpMomentum(Part):
    KEPT = "the projection leaves the momentum as it is"
    PROJECTED = "the projected update replaces the momentum", "AdamP's authors"


def step_sgdp(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.m = h.momentum * s.m + (1 - h.dampening) * g
    u, ratio = project(s, h, g + h.momentum * s.m if h.nesterov else s.m, x, g)
    if not h.nesterov and s.choose(SgdpMomentum) is SgdpMomentum.PROJECTED:
        s.m = u
    s.decay_lr = h.lr * ratio / (1 - h.momentum)
    return x - h.lr * u


SGDP = Algorithm(
    "SGDP",
    "Heo et al. 2021, arXiv:2006.08217",
    step_sgdp,
    _SGD | {"eps": 1e-8, "delta": 0.1, "decay_ratio": 0.1, "decoupled": True},
)


def step_qhm(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.m = average(s.m, g, h.momentum)
    return x - h.lr * average(s.m, g, h.nu1)


QHM = Algorithm(
    "QHM",
    "Ma and Yarats 2019, arXiv:1810.06801",
    step_qhm,
    {"lr": 1.0, "momentum": 0.999, "nu1": 0.7},
)


def step_accsgd(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(z=x)
    s.beta = h.xi * h.constant**2 / h.kappa
    s.z = average(x - h.lr * h.kappa / h.constant * g, s.z, s.beta)
    return average(x - h.lr * g, s.z, h.constant / (h.constant + s.beta))


ACCSGD = Algorithm(
    "AccSGD",
    "Kidambi et al. 2018, arXiv:1803.05591",
    step_accsgd,
    {"lr": 1e-3, "kappa": 1000.0, "xi": 10.0, "constant": 0.7},
)


def step_signum(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.m = average(s.m, g, h.momentum)
    return x - h.lr * sign(s.m)


SIGNUM = Algorithm(
    "Signum",
    "Bernstein et al. 2018, arXiv:1802.04434",
    step_signum,
    {"lr": 1e-3, "momentum": 0.0},
    aliases=("signSGD",),
)


class LionOrder(Part):
    SIGN_FIRST = "the sign reads the momentum of the previous step"
    MOMENTUM_FIRST = "the momentum is updated before the sign reads it", Status.MISTAKE
    SWAPPED = "the two betas are swapped", Status.MISTAKE


def step_lion(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    order = s.choose(LionOrder)
    beta1, beta2 = (h.beta2, h.beta1) if order is LionOrder.SWAPPED else (h.beta1, h.beta2)
    m = average(s.m, g, beta2)
    s.c = average(m if order is LionOrder.MOMENTUM_FIRST else s.m, g, beta1)
    s.m = m
    return x - h.lr * sign(s.c)


LION = Algorithm(
    "Lion",
    "Chen et al. 2023, arXiv:2302.06675",
    step_lion,
    {"lr": 1e-4, "beta1": 0.9, "beta2": 0.99, "decoupled": True},
)


class RpropDelay(Part):
    NONE = "each step applies its own update"
    ONE_STEP = "each step applies the update of the previous step", Status.MISTAKE


class RpropBounds(Part):
    CHANGED = "only a step size that changes is clipped", "optax"
    ALL = "the initial step size is clipped too", "PyTorch"


def step_rprop(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(size=h.lr)
    s.agreement = g * s.g_previous
    s.factor = where(s.agreement > 0, h.eta_plus, where(s.agreement < 0, h.eta_minus, 1))
    size = clip(s.factor * s.size, h.min_step, h.max_step)
    is_all_clipped = s.choose(RpropBounds) is RpropBounds.ALL
    s.size = size if is_all_clipped else where(s.agreement == 0, s.size, size)
    s.g_previous = where(s.agreement < 0, 0, g)
    if s.choose(RpropDelay) is RpropDelay.NONE:
        return x - s.size * sign(s.g_previous)
    s.u = where(s.agreement < 0, 0, s.u_next)
    s.u_next = s.size * sign(s.g_previous)
    return x - s.u


RPROP = Algorithm(
    "Rprop",
    "Riedmiller and Braun 1993; iRprop− of Igel and Hüsken 2000",
    step_rprop,
    {"lr": 0.01, "eta_minus": 0.5, "eta_plus": 1.2, "min_step": 1e-6, "max_step": 50.0},
)
