"""Adam and its elementwise relatives."""

import numpy as np
from numpy import clip, exp, log, maximum, minimum, sign, sqrt, where

from adaprops.rules.model import Algorithm, Hyperparameters, Part, State, Status, Value
from adaprops.rules.parts import (
    DecayOrder,
    Eps,
    Nesterov,
    average,
    compute_corrections,
    compute_root,
    estimate_first_moment,
    estimate_moments,
    project,
    rectify,
)

_KINGMA = "Kingma and Ba 2015, arXiv:1412.6980"
MOMENTS = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "bias_correction": True}
_ADAM = MOMENTS | {"eps_root": 0.0, "amsgrad": False, "nesterov": False}
_RECTIFIED = {"threshold": 4.0, "sgd_warmup": True}


def step_adam(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    m_hat, d = estimate_moments(s, h, g)
    return x - h.lr * m_hat / d


ADAM = Algorithm("Adam", _KINGMA, step_adam, _ADAM)
ADAMW = Algorithm(
    "AdamW",
    "Loshchilov and Hutter 2019, arXiv:1711.05101",
    step_adam,
    _ADAM | {"decoupled": True, "fixed_decay": True},
    usages={"decoupled": Status.MISTAKE, "fixed_decay": "PyTorch, optax, Keras"},
)
AMSGRAD = Algorithm(
    "AMSGrad",
    "Reddi, Kale and Kumar 2018, arXiv:1904.09237",
    step_adam,
    _ADAM | {"amsgrad": True, "bias_correction": False},
    usages={"bias_correction": "PyTorch, optax, Keras", "amsgrad": Status.MISTAKE},
)


class AdamaxEps(Part):
    DENOMINATOR = "eps is added to the maximum", "Keras"
    GRADIENT = "eps is added to |g| inside the maximum", "PyTorch, optax"


def step_adamax(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    inner, outer = (h.eps, 0) if s.choose(AdamaxEps) is AdamaxEps.GRADIENT else (0, h.eps)
    m_hat = estimate_first_moment(s, h, g, 1 - h.beta1**s.t if h.bias_correction else 1)
    s.u = maximum(h.beta2 * s.u, np.abs(g) + inner)
    return x - h.lr * m_hat / (s.u + outer)


ADAMAX = Algorithm(
    "Adamax", _KINGMA, step_adamax, MOMENTS, aliases=("AdamaxW",), usages={"bias_correction": "MLX"}
)


class NadamSchedule(Part):
    WARMUP = "the momentum warms up by 0.96**(t·momentum_decay)"
    FAST_WARMUP = "the momentum warms up by 0.96**t", "Keras"
    CONSTANT = "the momentum has no warm-up", "optax"


def step_nadam(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    if (schedule := s.choose(NadamSchedule)) is NadamSchedule.CONSTANT:
        return step_adam(s, h, x, g)
    decay = 1 if schedule is NadamSchedule.FAST_WARMUP else h.momentum_decay
    s.initialize(product=1)
    s.mu = h.beta1 * (1 - 0.5 * 0.96 ** (s.t * decay))
    s.mu_next = h.beta1 * (1 - 0.5 * 0.96 ** ((s.t + 1) * decay))
    s.product = s.product * s.mu
    s.m = average(s.m, g, h.beta1)
    s.v = average(s.v, g**2, h.beta2)
    s.m_hat = s.mu_next * s.m / (1 - s.product * s.mu_next) + (1 - s.mu) * g / (1 - s.product)
    return x - h.lr * s.m_hat / compute_root(s, h, s.v, compute_corrections(s, h)[1])


NADAM = Algorithm(
    "NAdam",
    "Dozat 2016, ICLR workshop",
    step_nadam,
    MOMENTS | {"eps_root": 0.0, "momentum_decay": 0.004, "nesterov": True},
    aliases=("NAdamW",),
)


def step_radam(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    m_hat, d = estimate_moments(s, h, g)
    s.u = rectify(s, h, m_hat / d, m_hat)
    if h.decoupled and not h.sgd_warmup:
        s.decay_lr = where(np.any(s.u), h.lr, 0)
    return x - h.lr * s.u


RADAM = Algorithm(
    "RAdam",
    "Liu et al. 2020, arXiv:1908.03265",
    step_radam,
    MOMENTS | _RECTIFIED | {"eps_root": 0.0, "nesterov": False},
    published=(Eps.BEFORE_CORRECTION,),
    usages={"sgd_warmup": "RAdam's authors"},
)


class BeliefEps(Part):
    EPS = "eps is accumulated in the second moment"
    NONE = "no eps is accumulated in the second moment"


def step_adabelief(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    first, second = compute_corrections(s, h)
    m_hat = estimate_first_moment(s, h, g, first)
    eps = h.belief_eps or (h.eps if s.choose(BeliefEps) is BeliefEps.EPS else 0)
    s.v = average(s.v, (g - s.m) ** 2, h.beta2) + eps
    s.u = m_hat / compute_root(s, h, s.v, second)
    return x - h.lr * (rectify(s, h, s.u, m_hat) if h.rectify else s.u)


ADABELIEF = Algorithm(
    "AdaBelief",
    "Zhuang et al. 2020, arXiv:2010.07468",
    step_adabelief,
    MOMENTS
    | _RECTIFIED
    | {"belief_eps": 0.0, "amsgrad": False, "nesterov": False, "rectify": False},
)


class YogiStart(Part):
    ZERO = "the first moment starts at 0"
    INITIAL_V = "the first moment starts at the second's initial value", "pytorch_optimizer"


def step_yogi(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(v=h.initial_v, m=0 if s.choose(YogiStart) is YogiStart.ZERO else h.initial_v)
    first, second = compute_corrections(s, h)
    m_hat = estimate_first_moment(s, h, g, first)
    s.v = s.v - (1 - h.beta2) * sign(s.v - g**2) * g**2
    return x - h.lr * m_hat / compute_root(s, h, s.v, second)


YOGI = Algorithm(
    "Yogi",
    "Zaheer et al. 2018, NeurIPS",
    step_yogi,
    MOMENTS | {"lr": 0.01, "eps": 1e-3, "initial_v": 1e-6},
    usages={"bias_correction": "the paper's pseudocode"},
)


def step_adabound(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    first, second = compute_corrections(s, h)
    s.m = average(s.m, g, h.beta1)
    s.v = average(s.v, g**2, h.beta2)
    s.size = h.lr / first / compute_root(s, h, s.v, second)
    s.lower = h.final_lr * (1 - 1 / (h.gamma * s.t + 1))
    s.upper = h.final_lr * (1 + 1 / (h.gamma * s.t))
    return x - clip(s.size, s.lower, s.upper) * s.m


ADABOUND = Algorithm(
    "AdaBound",
    "Luo et al. 2019, arXiv:1902.09843",
    step_adabound,
    MOMENTS | {"final_lr": 0.1, "gamma": 1e-3, "amsgrad": False},
    aliases=("AdaBoundW",),
    published=(Eps.BEFORE_CORRECTION,),
)


def step_adamod(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    _, d = estimate_moments(s, h, g)
    s.size = h.lr / compute_corrections(s, h)[0] / d
    s.bound = average(s.bound, s.size, h.beta3)
    return x - minimum(s.size, s.bound) * s.m


ADAMOD = Algorithm(
    "AdaMod",
    "Ding et al. 2019, arXiv:1910.12249",
    step_adamod,
    MOMENTS | {"beta3": 0.999, "decoupled": True},
    published=(Eps.BEFORE_CORRECTION,),
)


def step_diffgrad(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    m_hat, d = estimate_moments(s, h, g)
    s.u = m_hat / d / (1 + exp(-np.abs(s.g_previous - g)))
    s.g_previous = g
    return x - h.lr * (rectify(s, h, s.u, m_hat) if h.rectify else s.u)


DIFFGRAD = Algorithm(
    "diffGrad",
    "Dubey et al. 2020, arXiv:1909.11015",
    step_diffgrad,
    MOMENTS | _RECTIFIED | {"amsgrad": False, "rectify": False},
)


def step_qhadam(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    first, second = compute_corrections(s, h)
    m_hat = estimate_first_moment(s, h, g, first)
    s.v = average(s.v, g**2, h.beta2)
    s.d = sqrt(average(s.v / second, g**2, h.nu2)) + h.eps
    return x - h.lr * average(m_hat, g, h.nu1) / s.d


QHADAM = Algorithm(
    "QHAdam",
    "Ma and Yarats 2019, arXiv:1810.06801",
    step_qhadam,
    MOMENTS | {"nu1": 0.7, "nu2": 1.0},
)


def step_adamp(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    m_hat, d = estimate_moments(s, h, g)
    u, ratio = project(s, h, m_hat / d, x, g)
    s.decay_lr = h.lr * ratio
    return x - h.lr * u


ADAMP = Algorithm(
    "AdamP",
    "Heo et al. 2021, arXiv:2006.08217",
    step_adamp,
    MOMENTS | {"delta": 0.1, "decay_ratio": 0.1, "nesterov": False, "decoupled": True},
    published=(Nesterov.ONE_CORRECTION,),
)


def step_stable_adamw(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    m_hat, d = estimate_moments(s, h, g)
    s.ratio = sqrt(np.mean(g**2 / maximum(s.v / (1 - h.beta2**s.t), h.eps**2)))
    s.decay_lr = h.lr / maximum(1, s.ratio)
    return x - s.decay_lr * m_hat / d


STABLE_ADAMW = Algorithm(
    "StableAdamW",
    "Wortsman et al. 2023, arXiv:2304.13013",
    step_stable_adamw,
    MOMENTS | {"beta2": 0.99, "eps": 1e-6, "decoupled": True},
)


class AdanWeight(Part):
    DECAY = "the gradient difference is weighted by its decay factor"
    COMPLEMENT = "the gradient difference is weighted by 1 minus its decay factor", Status.MISTAKE


class AdanStart(Part):
    ZERO_DIFFERENCE = "the first gradient difference is 0"
    ZERO_GRADIENT = "the first gradient difference is the whole gradient"


def step_adan(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(g_previous=g if s.choose(AdanStart) is AdanStart.ZERO_DIFFERENCE else 0)
    weight = h.beta2 if s.choose(AdanWeight) is AdanWeight.DECAY else 1 - h.beta2
    s.m = average(s.m, g, h.beta1)
    s.w = average(s.w, g - s.g_previous, h.beta2)
    s.v = average(s.v, (g + weight * (g - s.g_previous)) ** 2, h.beta3)
    s.g_previous = g
    s.u = s.m / (1 - h.beta1**s.t) + weight * s.w / (1 - h.beta2**s.t)
    s.d = compute_root(s, h, s.v, 1 - h.beta3**s.t)
    return (x - h.lr * s.u / s.d) / (1 + h.lr * h.inner_decay)


ADAN = Algorithm(
    "Adan",
    "Xie et al. 2022, arXiv:2208.06677",
    step_adan,
    {"lr": 1e-3, "beta1": 0.98, "beta2": 0.92, "beta3": 0.99, "eps": 1e-8, "eps_root": 0.0},
    has_own_decay=True,
)


class AdoptClip(Part):
    UPDATE_COUNT = "the clipping bound grows with t − 1"
    STEP_COUNT = "the clipping bound grows with t, not t − 1", "pytorch_optimizer"
    NONE = "the normalized gradient is not clipped", "the paper's first algorithm"


class AdoptOrder(Part):
    PREVIOUS = "the gradient is normalized by the previous second moment"
    CURRENT = "the second moment is updated before it normalizes the gradient", Status.MISTAKE


class AdoptDecay(Part):
    SKIPS_FIRST = "the first step applies no decoupled decay"
    EVERY_STEP = "the first step applies decoupled decay too", "pytorch_optimizer"


def step_adopt(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(v=g**2)
    v = average(s.v, g**2, h.beta2)
    s.u = g / maximum(sqrt(s.v if s.choose(AdoptOrder) is AdoptOrder.PREVIOUS else v), h.eps)
    if (variant := s.choose(AdoptClip)) is not AdoptClip.NONE:
        s.bound = (s.t if variant is AdoptClip.STEP_COUNT else s.t - 1) ** h.clip_exponent
        s.u = clip(s.u, -s.bound, s.bound)
    s.m = where(s.t == 1, 0, average(s.m, s.u, h.beta1))
    s.v = v
    if h.decoupled and s.choose(AdoptDecay) is AdoptDecay.SKIPS_FIRST:
        s.decay_lr = where(s.t == 1, 0, h.lr)
    return x - h.lr * (average(s.m, s.u, h.beta1) * (s.t > 1) if h.nesterov else s.m)


ADOPT = Algorithm(
    "ADOPT",
    "Taniguchi et al. 2024, arXiv:2411.02853",
    step_adopt,
    {"lr": 1e-3, "beta1": 0.9, "beta2": 0.9999, "eps": 1e-6}
    | {"clip_exponent": 0.25, "nesterov": False},
)


def step_laprop(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    first, second = compute_corrections(s, h)
    s.v = average(s.v, g**2, h.beta2)
    s.u = g / compute_root(s, h, s.v, second)
    return x - h.lr * estimate_first_moment(s, h, s.u, first)


LAPROP = Algorithm(
    "LaProp",
    "Ziyin, Wang and Ueda 2020, arXiv:2002.04839",
    step_laprop,
    MOMENTS | {"lr": 4e-4, "eps": 1e-15, "amsgrad": False, "decoupled": True},
    published=(DecayOrder.AFTER,),
    usages={"fixed_decay": "LaProp's authors"},
)


class SlowMoment(Part):
    UNCORRECTED = "the slow moment has no bias correction"
    CORRECTED = "the fast moment's bias correction also divides the slow one", Status.MISTAKE


def step_ademamix(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    m_hat, d = estimate_moments(s, h, g)
    alpha, beta3 = h.alpha, h.beta3
    if h.warmup:
        s.progress = minimum(s.t / h.warmup, 1)
        alpha = s.progress * alpha
        beta3 = exp(1 / average(1 / log(beta3), 1 / log(h.beta1), s.progress))
    s.slow = average(s.slow, g, beta3)
    slow = s.slow if s.choose(SlowMoment) is SlowMoment.UNCORRECTED else s.slow / (1 - h.beta1**s.t)
    return x - h.lr * (m_hat + alpha * slow) / d


ADEMAMIX = Algorithm(
    "AdEMAMix",
    "Pagliardini, Ablin and Grangier 2024, arXiv:2409.03137",
    step_ademamix,
    MOMENTS | {"beta3": 0.9999, "alpha": 5.0, "warmup": 0, "eps_root": 0.0, "decoupled": True},
)
