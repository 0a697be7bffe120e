"""Algorithms that use the rows and columns of a matrix."""

import numpy as np
from numpy import maximum, minimum, outer, sqrt, where
from numpy.linalg import norm

from adaprops.rules.catalog.adam import MOMENTS
from adaprops.rules.formula import print_by_name
from adaprops.rules.model import Algorithm, Hyperparameters, Part, State, Status, Value
from adaprops.rules.parts import (
    DecayOrder,
    Eps,
    average,
    compute_root,
    identity,
    matrix_power,
    rms,
)


class AdafactorEps(Part):
    ADDED = "the first eps is added to g²"
    FLOOR = "the first eps is a lower bound of the root", "PyTorch"


class AdafactorCap(Part):
    CONSTANT = "the relative step is at most 0.01"
    LR = "the relative step is at most the learning rate", "PyTorch, Keras"


class AdafactorDecay(Part):
    STEP_SIZE = "the decay is multiplied by the step size"
    LR = "the decay is multiplied by the learning rate, not the step size", "PyTorch, Keras"


def step_adafactor(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    size = h.lr
    if h.relative_step:
        cap = h.lr if s.choose(AdafactorCap) is AdafactorCap.LR else 0.01
        size = minimum(1e-6 * s.t if h.warmup_init else cap, 1 / sqrt(s.t))
    s.alpha = maximum(h.eps2, rms(x)) * size if h.scale_parameter else size
    s.beta = minimum(1 - s.t ** -np.abs(h.decay_exponent), h.beta2)
    added, floor = (h.eps1, 0) if s.choose(AdafactorEps) is AdafactorEps.ADDED else (0, h.eps1)
    if len(s.shape) == 2 and min(s.shape) >= h.min_factored_size:
        s.r = average(s.r, np.mean(g**2 + added, axis=1), s.beta)
        s.c = average(s.c, np.mean(g**2 + added, axis=0), s.beta)
        s.v = outer(s.r, s.c) / (maximum(np.mean(s.r), floor) if floor else np.mean(s.r))
    else:
        s.v = average(s.v, g**2 + added, s.beta)
    s.u = g / (maximum(sqrt(s.v), floor) if floor else sqrt(s.v))
    s.m = average(s.m, s.alpha * s.u / maximum(1, rms(s.u) / h.clip_threshold), h.beta1)
    if not h.fixed_decay and s.choose(AdafactorDecay) is AdafactorDecay.STEP_SIZE:
        s.decay_lr = s.alpha
    return x - s.m


ADAFACTOR = Algorithm(
    "Adafactor",
    "Shazeer and Stern 2018, arXiv:1804.04235",
    step_adafactor,
    {"lr": 0.01, "eps1": 1e-30, "eps2": 1e-3, "decay_exponent": 0.8, "clip_threshold": 1.0}
    | {"beta1": 0.0, "beta2": 1.0, "min_factored_size": 0, "decoupled": True}
    | {"relative_step": True, "scale_parameter": True, "warmup_init": False},
    usages={"relative_step": "optax", "fixed_decay": "optax"},
    other_shapes=((7,), (6, 3)),
)


@print_by_name
def outer_minimum(row_values: Value, column_values: Value) -> Value:
    return minimum.outer(row_values, column_values)


def step_sm3(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    if len(s.shape) == 2:
        s.v = outer_minimum(s.r, s.c) + g**2
        s.r, s.c = np.max(s.v, axis=1), np.max(s.v, axis=0)
    else:
        s.v = s.v + g**2
    s.m = average(s.m, g / compute_root(s, h, s.v), h.momentum)
    return x - h.lr * s.m


SM3 = Algorithm(
    "SM3",
    "Anil et al. 2019, arXiv:1901.11150",
    step_sm3,
    {"lr": 0.1, "momentum": 0.0, "eps": 1e-30},
    published=(Eps.UNDER_ROOT,),
    other_shapes=((7,),),
)


class ShampooExponent(Part):
    QUARTER = "each preconditioner has the exponent −1/4"
    HALF = "each preconditioner has the exponent −1/2, not −1/4", Status.MISTAKE


class ShampooStatistics(Part):
    GRADIENT = "both statistics accumulate the gradient"
    PRECONDITIONED = "R accumulates the gradient after L has preconditioned it", Status.MISTAKE


def step_shampoo(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    exponent = -0.25 if s.choose(ShampooExponent) is ShampooExponent.QUARTER else -0.5
    s.initialize(L=h.eps * identity(s.rows), R=h.eps * identity(s.columns))
    s.L = s.L + g @ g.T
    s.u = matrix_power(s.L, exponent) @ g
    source = g if s.choose(ShampooStatistics) is ShampooStatistics.GRADIENT else s.u
    s.R = s.R + source.T @ source
    return x - h.lr * s.u @ matrix_power(s.R, exponent)


SHAMPOO = Algorithm(
    "Shampoo",
    "Gupta, Koren and Singer 2018, arXiv:1802.09568",
    step_shampoo,
    {"lr": 0.1, "eps": 1e-4},
    needs_matrix=True,
)


@print_by_name
def eigenvectors(matrix: Value) -> Value:
    return np.linalg.eigh(matrix).eigenvectors[:, ::-1]


@print_by_name
def eigenvalue_order(matrix: Value, basis: Value, is_due: bool) -> Value:
    estimates = np.diag(basis.T @ matrix @ basis)
    return np.argsort(-estimates) if is_due else np.arange(len(basis))


@print_by_name
def power_iteration(matrix: Value, basis: Value, order: Value, is_due: bool) -> Value:
    return np.linalg.qr(matrix @ basis[:, order]).Q if is_due else basis


class SoapCount(Part):
    UPDATES = "the bias corrections count updates, and so use t − 1"
    STEPS = "the bias corrections count the first step, which makes no update", Status.MISTAKE


def step_soap(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    s.initialize(QL=eigenvectors(g @ g.T), QR=eigenvectors(g.T @ g))
    s.m = where(s.t == 1, 0, average(s.m, g, h.beta1))
    s.v = where(s.t == 1, 0, average(s.v, (s.QL.T @ g @ s.QR) ** 2, h.beta2))
    s.k = maximum(s.t - 1, 1) if s.choose(SoapCount) is SoapCount.UPDATES else s.t
    first, second = (1 - h.beta1**s.k, 1 - h.beta2**s.k) if h.bias_correction else (1, 1)
    s.u = s.QL @ (s.QL.T @ s.m @ s.QR / first / compute_root(s, h, s.v, second)) @ s.QR.T
    s.L, s.R = average(s.L, g @ g.T, h.beta2), average(s.R, g.T @ g, h.beta2)
    s.is_due = np.logical_and(s.t > 1, np.remainder(s.t - 1, h.period) == 0)
    s.i, s.j = eigenvalue_order(s.L, s.QL, s.is_due), eigenvalue_order(s.R, s.QR, s.is_due)
    s.QL, s.QR = (
        power_iteration(s.L, s.QL, s.i, s.is_due),
        power_iteration(s.R, s.QR, s.j, s.is_due),
    )
    s.v = np.take(np.take(s.v, s.i, axis=0), s.j, axis=1)
    s.decay_lr = where(s.t == 1, 0, h.lr)
    return x - h.lr * s.u


SOAP = Algorithm(
    "SOAP",
    "Vyas et al. 2024, arXiv:2409.11321",
    step_soap,
    MOMENTS | {"lr": 3e-3, "beta1": 0.95, "beta2": 0.95, "period": 10, "decoupled": True},
    published=(Eps.BEFORE_CORRECTION, DecayOrder.AFTER),
    needs_matrix=True,
)


@print_by_name
def newton_schulz(x: Value, step_count: int, a: float, b: float, c: float) -> Value:
    for _ in range(step_count):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


class MuonMomentum(Part):
    AVERAGE = "the momentum is an average"
    SUM = "the momentum is a sum, not an average", "Keras"
    CORRECTED = "the momentum is bias-corrected", "optax"


class MuonEps(Part):
    ADDED = "eps is added to the norm"
    FLOOR = "eps is a lower bound of the norm", "PyTorch"
    CONSTANT = "1e-7 is added to the norm, whatever eps is", "Keras"


class MuonScale(Part):
    TALL = "the step is scaled by sqrt(max(1, rows / columns))"
    WIDE = "the step is scaled by sqrt(max(1, columns / rows))", "optax"
    RMS = "the step is scaled by 0.2·sqrt(max(rows, columns))", "Keras, timm"
    RATIO = "the step is scaled by sqrt(rows / columns)", "an option of PyTorch"
    NONE = "the step is not scaled by the shape", "Muon's pseudocode"


def step_muon(s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    variant = s.choose(MuonMomentum)
    weight = 1 if variant is MuonMomentum.SUM else 1 - h.momentum
    s.m = h.momentum * s.m + weight * g
    m = s.m
    if variant is MuonMomentum.CORRECTED:
        m, g = m / (1 - h.momentum ** (s.t + int(h.nesterov))), g / (1 - h.momentum**s.t)
    s.u = h.momentum * m + weight * g if h.nesterov else m
    eps = 1e-7 if s.choose(MuonEps) is MuonEps.CONSTANT else h.eps
    size = maximum(norm(s.u), eps) if s.choose(MuonEps) is MuonEps.FLOOR else norm(s.u) + eps
    s.u = newton_schulz(s.u / size, h.iterations, h.a, h.b, h.c)
    scale = {
        MuonScale.TALL: sqrt(maximum(1, s.rows / s.columns)),
        MuonScale.WIDE: sqrt(maximum(1, s.columns / s.rows)),
        MuonScale.RMS: 0.2 * sqrt(maximum(s.rows, s.columns)),
        MuonScale.RATIO: sqrt(s.rows / s.columns),
        MuonScale.NONE: 1,
    }[s.choose(MuonScale)]
    return x - h.lr * scale * s.u


MUON = Algorithm(
    "Muon",
    "Jordan et al. 2024, github.com/KellerJordan/Muon",
    step_muon,
    {"lr": 0.02, "momentum": 0.95, "eps": 1e-7, "nesterov": True, "decoupled": True}
    | {"iterations": 5, "a": 3.4445, "b": -4.775, "c": 2.0315},
    aliases=("SingleDeviceMuon",),
    other_shapes=((6, 4),),
    needs_matrix=True,
)
