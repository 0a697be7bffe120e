"""The arrays of a scenario: the same, bit for bit, under any NumPy, Python and CPU.

Baselines depend on them, so they never change. Scripts embed the source of these functions.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from adaprops.base.protocol import Array
from adaprops.scenarios.model import (
    MAX_PARAMETER_COUNT,
    ExplicitValues,
    Parameter,
    Pattern,
    Shape,
    Values,
)


def make_random(seed: int, shape: Shape) -> Array:
    """Return multiples of 1/128 with magnitudes in [0.5, 2], which bfloat16 holds exactly."""
    draws = np.random.RandomState(seed).randint(-192, 192, shape, dtype=np.int32)
    return np.asarray((draws + np.where(draws < 0, -64, 64)) / 128)


def make_constant(seed: int, shape: Shape) -> Array:
    return make_random(10 + seed % 10, shape)


def make_drifting(seed: int, shape: Shape) -> Array:
    """Return a constant direction plus noise, which reverses about one sign in eight."""
    return np.asarray(0.75 * make_constant(seed, shape) + 0.625 * make_random(seed + 20, shape))


def make_alternating(seed: int, shape: Shape) -> Array:
    return np.asarray((-1) ** (seed // 10) * make_constant(seed, shape))


def make_ones(seed: int, shape: Shape) -> Array:
    return np.ones(shape)


def make_one_hot(seed: int, shape: Shape) -> Array:
    size = math.prod(shape)
    return np.asarray(np.arange(size).reshape(shape) == seed // 10 % size, float)


def make_zero_row(seed: int, shape: Shape) -> Array:
    values = make_random(seed, shape)
    np.atleast_1d(values)[0] = 0
    return values


def make_graded(seed: int, shape: Shape) -> Array:
    """Return random values whose rows and columns differ in scale, by up to 16 times."""
    exponents = (np.indices(shape) % 5 - 2).sum(axis=0)
    return np.asarray(make_random(seed, shape) * 2.0**exponents)


def make_overflow(seed: int, shape: Shape) -> Array:
    values = make_random(seed, shape)
    values.flat[-1] = np.inf
    return values


PATTERNS: dict[Pattern, Callable[[int, Shape], Array]] = {
    Pattern.RANDOM: make_random,
    Pattern.CONSTANT: make_constant,
    Pattern.DRIFTING: make_drifting,
    Pattern.ALTERNATING: make_alternating,
    Pattern.ONES: make_ones,
    Pattern.ONE_HOT: make_one_hot,
    Pattern.ZERO_ROW: make_zero_row,
    Pattern.GRADED: make_graded,
    Pattern.OVERFLOW: make_overflow,
}


def make_complex(values: Array) -> Array:
    """Return `values` with a different phase for each element."""
    return np.asarray(values * np.exp(1j + 2j * np.arange(values.size).reshape(values.shape)))


def orthogonalize(gradient: Array, x: Array) -> Array:
    """Remove most of each row's component along `x`. The rest keeps its sign above rounding."""
    axes = tuple(range(gradient.ndim > 1, gradient.ndim))
    along = (gradient * x).sum(axes, keepdims=True) / (x * x).sum(axes, keepdims=True)
    return np.asarray(gradient - (1 - 2**-7) * along * x)


def reorder_memory(array: Array, axis_order: tuple[int, ...]) -> Array:
    """Return an equal array whose axes lie in memory in `axis_order`."""
    return array.transpose(axis_order).copy().transpose(np.argsort(axis_order).tolist())


def compute_seed(values: Values, key: int, repetition: int = 0) -> int:
    return MAX_PARAMETER_COUNT * (values.index + repetition) + key


def materialize_array(
    values: Values | ExplicitValues, parameter: Parameter, repetition: int = 0
) -> Array:
    """Return the parameter's array before its view. The caller must not modify it."""
    if isinstance(values, ExplicitValues):
        return values.arrays[parameter.key]
    repetition = 0 if values.pattern is Pattern.CONSTANT else repetition
    seed = compute_seed(values, parameter.key, repetition)
    array = _generate_array(values.pattern, seed, parameter.shape)
    return array if values.scale == 1 else np.asarray(values.scale * array)


@lru_cache(maxsize=1024)
def _generate_array(pattern: Pattern, seed: int, shape: Shape) -> Array:
    return PATTERNS[pattern](seed, shape)
