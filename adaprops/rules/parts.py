"""The parts that many algorithms share: weight decay, momentum, bias corrections and eps."""

import numpy as np
from numpy import maximum, sqrt, where

from adaprops.rules.formula import print_by_name
from adaprops.rules.model import Algorithm, Hyperparameters, Part, State, Status, Value


class DecayUse(Part):
    APPLIED = "weight decay is applied"
    IGNORED = "the weight decay has no effect", Status.MISTAKE
    CONSTANT = "the weight decay is not multiplied by x", Status.MISTAKE


class DecayOrder(Part):
    SIMULTANEOUS = "the decay and the update both read the old x", "optax"
    BEFORE = "x decays before the update reads it", "Keras"
    AFTER = "x decays after the update", "timm's LaProp, SOAP's authors"
    PROXIMAL = "x is divided by 1 + lr·decay after the update", "Adan's authors"


def take_step(algorithm: Algorithm, s: State, h: Hyperparameters, x: Value, g: Value) -> Value:
    """Return the next x, with weight decay. A step that assigns `decay_lr` decays by that."""
    if not (decay := h.weight_decay) or s.choose(DecayUse) is DecayUse.IGNORED:
        return algorithm.step(s, h, x, g)
    if s.choose(DecayUse) is DecayUse.CONSTANT:
        return algorithm.step(s, h, x, g) - h.lr * decay
    if not h.decoupled and algorithm.has_own_decay:
        h.inner_decay = decay
    elif not h.decoupled:
        s.g = g + decay * x
        g = s.g
    if not h.decoupled:
        return algorithm.step(s, h, x, g)
    order = s.choose(DecayOrder)
    if order is DecayOrder.BEFORE:
        s.x = (1 - (1 if h.fixed_decay else h.lr) * decay) * x
        return algorithm.step(s, h, s.x, g)
    updated = algorithm.step(s, h, x, g)
    if "decay_lr" in vars(s):
        decay = (s.decay_lr / h.lr if h.fixed_decay else s.decay_lr) * decay
    elif not h.fixed_decay:
        decay = h.lr * decay
    if order is DecayOrder.PROXIMAL:
        return updated / (1 + decay)
    return (1 - decay) * updated if order is DecayOrder.AFTER else updated - decay * x


def average(old: Value, new: Value, beta: Value) -> Value:
    return beta * old + (1 - beta) * new


class Dampening(Part):
    EVERY_STEP = "every gradient is dampened", "MLX"
    NOT_FIRST = "the first gradient enters the momentum undampened", "PyTorch"


def accumulate_momentum(
    s: State, h: Hyperparameters, direction: Value, beta: Value, dampening: Value = 0
) -> Value:
    """Return heavy-ball or Nesterov momentum."""
    if not beta:
        return direction
    if dampening and s.choose(Dampening) is Dampening.NOT_FIRST:
        dampening = where(s.t == 1, 0, dampening)
    s.m = beta * s.m + (1 - dampening) * direction
    return direction + beta * s.m if h.nesterov else s.m


class Correction(Part):
    BOTH = "both moments are bias-corrected"
    FIRST_ONLY = "the second moment has no bias correction", Status.MISTAKE
    SECOND_ONLY = "the first moment has no bias correction", Status.MISTAKE
    STEP_AHEAD = "the bias corrections use t + 1", Status.MISTAKE
    DOUBLE_COUNT = "the step count of the bias corrections advances by 2", Status.MISTAKE
    UNROOTED = "the second bias correction is applied outside the root", Status.MISTAKE


def compute_corrections(s: State, h: Hyperparameters) -> tuple[Value, Value]:
    """Return the divisors of the first and the second moment."""
    if not h.bias_correction:
        return 1, 1
    variant = s.choose(Correction)
    t = s.t + 1 if variant is Correction.STEP_AHEAD else s.t
    t = 2 * t - 1 if variant is Correction.DOUBLE_COUNT else t
    first = 1 if variant is Correction.SECOND_ONLY else 1 - h.beta1**t
    second = 1 if variant is Correction.FIRST_ONLY else 1 - h.beta2**t
    return first, second**2 if variant is Correction.UNROOTED else second


class Nesterov(Part):
    TWO_CORRECTIONS = "Nesterov's two terms have separate bias corrections", "optax"
    ONE_CORRECTION = "Nesterov's two terms share one bias correction", "timm"


def estimate_first_moment(s: State, h: Hyperparameters, g: Value, correction: Value) -> Value:
    s.m = average(s.m, g, h.beta1)
    if not h.nesterov:
        return s.m / correction
    if h.bias_correction and s.choose(Nesterov) is Nesterov.TWO_CORRECTIONS:
        s.m_hat = average(s.m / (1 - h.beta1 ** (s.t + 1)), g / correction, h.beta1)
    else:
        s.m_hat = average(s.m, g, h.beta1) / correction
    return s.m_hat


class Maximum(Part):
    UNCORRECTED = "the running maximum is taken before the bias correction", "PyTorch"
    CORRECTED = "the running maximum is taken after the bias correction", "optax"


class Eps(Part):
    AFTER_CORRECTION = "eps is added after the bias correction", "PyTorch's Adam"
    BEFORE_CORRECTION = "eps is added before the bias correction", "Keras's Adam"
    FLOOR = "eps is a lower bound of the root", "HeavyBall"
    UNDER_ROOT = "eps is under the root", Status.MISTAKE


class Guard(Part):
    NONE = "no constant is added under the root"
    CONSTANT = "1e-15 is added under the root", "pytorch_optimizer"


def compute_root(s: State, h: Hyperparameters, v: Value, correction: Value = 1) -> Value:
    """Return the denominator: the root of the second moment `v`, with eps and its maximum."""
    if h.amsgrad:
        if h.bias_correction and s.choose(Maximum) is Maximum.CORRECTED:
            v, correction = v / correction, 1
        s.v_max = maximum(s.v_max, v)
        v = s.v_max
    if s.choose(Guard) is Guard.CONSTANT:
        v = v + 1e-15
    match Eps.UNDER_ROOT if h.eps_in_root else s.choose(Eps):
        case Eps.AFTER_CORRECTION:
            return sqrt(v / correction + h.eps_root) + h.eps
        case Eps.BEFORE_CORRECTION:
            return (sqrt(v + h.eps_root) + h.eps) / correction**0.5
        case Eps.FLOOR:
            return maximum(sqrt(v / correction), h.eps)
        case Eps.UNDER_ROOT:
            return sqrt(v / correction + h.eps)


def estimate_moments(s: State, h: Hyperparameters, g: Value) -> tuple[Value, Value]:
    """Return Adam's numerator and denominator."""
    first, second = compute_corrections(s, h)
    m_hat = estimate_first_moment(s, h, g, first)
    s.v = average(s.v, g**2, h.beta2)
    s.d = compute_root(s, h, s.v, second)
    return m_hat, s.d


class Threshold(Part):
    GIVEN = "rectification starts at the given threshold"
    FIVE = "rectification starts once rho exceeds 5, not 4", "RAdam's authors, PyTorch"


class Warmup(Part):
    CORRECTED = "the steps before rectification use the corrected momentum"
    UNCORRECTED = "the steps before rectification use the uncorrected momentum"


def rectify(s: State, h: Hyperparameters, adaptive: Value, m_hat: Value) -> Value:
    """Return RAdam's direction: `adaptive` once its variance is finite, and `m_hat` before."""
    s.rho_max = 2 / (1 - h.beta2) - 1
    s.rho = s.rho_max - 2 * s.t * h.beta2**s.t / (1 - h.beta2**s.t)
    s.r = sqrt((s.rho - 4) * (s.rho - 2) * s.rho_max / ((s.rho_max - 4) * (s.rho_max - 2) * s.rho))
    threshold = 5 if s.choose(Threshold) is Threshold.FIVE else h.threshold
    if not h.sgd_warmup:
        return where(s.rho > threshold, s.r * adaptive, 0)
    plain = m_hat if s.choose(Warmup) is Warmup.CORRECTED else s.m
    return where(s.rho > threshold, s.r * adaptive, plain)


@print_by_name
def rms(x: Value) -> Value:
    return sqrt(np.mean(x**2))


@print_by_name
def matrix_power(matrix: Value, exponent: float) -> Value:
    """Return a power of a symmetric positive definite matrix."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * eigenvalues**exponent) @ eigenvectors.T


@print_by_name
def identity(size: int) -> Value:
    return np.eye(size)


class Cosine(Part):
    ADDED = "eps is added to the norms in the cosine"
    FLOOR = "eps is a lower bound of the norms in the cosine", "AdamP's authors"


@print_by_name
def count_invariant_rows(x: Value, g: Value, delta: float, eps: float, min_norm: float) -> int:
    """Return len(x) if each row is nearly orthogonal to its gradient, 1 if only x is, else 0."""
    for row_count in (len(x), 1) if x.ndim > 1 else ():
        rows = x.reshape(row_count, -1), g.reshape(row_count, -1)
        norms = maximum(np.linalg.norm(rows, axis=2) + eps, min_norm)
        cosines = np.abs(np.vecdot(*rows)) / norms.prod(axis=0)
        if cosines.max() < delta / sqrt(x.size / row_count):
            return row_count
    return 0


@print_by_name
def remove_radial(u: Value, x: Value, row_count: int, eps: float) -> Value:
    if not row_count:
        return u
    rows = x.reshape(row_count, -1)
    unit = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + eps)
    return u - (unit * np.vecdot(unit, u.reshape(rows.shape))[:, None]).reshape(u.shape)


def project(s: State, h: Hyperparameters, u: Value, x: Value, g: Value) -> tuple[Value, Value]:
    """Return AdamP's projection of `u`, and its factor on the weight decay."""
    eps, min_norm = (h.eps, 0) if s.choose(Cosine) is Cosine.ADDED else (0, h.eps)
    s.n = count_invariant_rows(x, g, h.delta, eps, min_norm)
    s.u = remove_radial(u, x, s.n, h.eps)
    return s.u, where(s.n > 0, h.decay_ratio, 1)
