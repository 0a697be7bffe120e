"""Algorithms that scale a whole tensor's update by norms."""

from numpy import maximum, minimum, sqrt
from numpy.linalg import norm

from adaprops.rules.catalog.adam import MOMENTS
from adaprops.rules.model import Algorithm, Hyperparameters, Part, State, Value
from adaprops.rules.parts import (
    accumulate_momentum,
    average,
    compute_corrections,
    compute_root,
)


class LarsNorm(Part):
    SEPARATE = "the trust ratio divides by ‖g‖ + decay·‖x‖"
    JOINT = "the trust ratio divides by ‖g + decay·x‖", "optax"


def step_lars(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.u = g + h.inner_decay * x
    if h.always_adapt or h.inner_decay:
        is_joint = h.inner_decay and s.choose(LarsNorm) is LarsNorm.JOINT
        size = norm(s.u) if is_joint else norm(g) + h.inner_decay * norm(x)
        s.u = h.trust * norm(x) / (size + h.eps) * s.u
    return x - h.lr * accumulate_momentum(s, h, s.u, h.momentum, h.dampening)


LARS = Algorithm(
    "LARS",
    "You, Gitman and Ginsburg 2017, arXiv:1708.03888",
    step_lars,
    {"lr": 1.0, "momentum": 0.9, "trust": 1e-3, "eps": 0.0, "dampening": 0.0}
    | {"nesterov": False, "always_adapt": True},
    usages={"always_adapt": "timm"},
    has_own_decay=True,
)


class LambClip(Part):
    NONE = "the gradient is not clipped"
    NORM = "the gradient's norm is clipped first", "timm"


class LambScale(Part):
    IDENTITY = "the trust ratio uses ‖x‖"
    CLAMPED = "the trust ratio clamps ‖x‖", "torch_optimizer"


class LambEps(Part):
    NONE = "the trust ratio has no eps"
    ADDED = "eps is added to the trust ratio's denominator", "pytorch_optimizer"


class LambCorrection(Part):
    INSIDE = "the bias corrections are inside the trust ratio"
    OUTSIDE = "the bias corrections scale the step after the trust ratio"
    FIRST_OUTSIDE = "only the first moment is corrected, and after the trust ratio"


def step_lamb(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    if s.choose(LambClip) is LambClip.NORM:
        s.g = g / maximum(1, norm(g) / h.max_gradient_norm)
        g = s.g
    lr, (first, second) = h.lr, compute_corrections(s, h)
    if h.bias_correction and (variant := s.choose(LambCorrection)) is not LambCorrection.INSIDE:
        lr = lr * (sqrt(second) if variant is LambCorrection.OUTSIDE else 1) / first
        first = second = 1
    s.m = h.beta1 * s.m + (1 - h.beta1 if h.gradient_averaging else 1) * g
    s.v = average(s.v, g**2, h.beta2)
    s.u = s.m / first / compute_root(s, h, s.v, second) + h.inner_decay * x
    if not (h.always_adapt or h.weight_decay):
        return x - lr * s.u
    size = minimum(norm(x), h.max_norm) if s.choose(LambScale) is LambScale.CLAMPED else norm(x)
    eps = h.eps if s.choose(LambEps) is LambEps.ADDED else 0
    return x - lr * size / (norm(s.u) + eps) * s.u


LAMB = Algorithm(
    "LAMB",
    "You et al. 2020, arXiv:1904.00962",
    step_lamb,
    MOMENTS
    | {"eps": 1e-6, "eps_root": 0.0, "max_norm": 10.0, "max_gradient_norm": 1.0}
    | {"always_adapt": True, "gradient_averaging": True},
    usages={"always_adapt": "timm", "bias_correction": "torch_optimizer"},
    has_own_decay=True,
)


def step_novograd(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(v=norm(g) ** 2)
    s.v = average(s.v, norm(g) ** 2, h.beta2)
    s.u = g / compute_root(s, h, s.v) + h.inner_decay * x
    dampening = h.beta1 if h.gradient_averaging else 0
    return x - h.lr * accumulate_momentum(s, h, s.u, h.beta1, dampening)


NOVOGRAD = Algorithm(
    "NovoGrad",
    "Ginsburg et al. 2019, arXiv:1905.11286",
    step_novograd,
    {"lr": 0.01, "beta1": 0.95, "beta2": 0.25, "eps": 1e-8, "eps_root": 0.0}
    | {"gradient_averaging": False, "amsgrad": False},
    aliases=("NvNovoGrad",),
    has_own_decay=True,
)


def step_fromage(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    ratio = norm(x) / (maximum(norm(g), h.min_norm) if h.min_norm else norm(g))
    return (x - h.lr * ratio * g) / sqrt(1 + h.lr**2)


FROMAGE = Algorithm(
    "Fromage",
    "Bernstein et al. 2020, arXiv:2002.03432",
    step_fromage,
    {"lr": 0.01, "min_norm": 0.0},
)
