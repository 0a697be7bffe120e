"""No gradient that training produces leads to a NaN, an infinity or an exception."""

import math
from collections.abc import Iterator
from typing import Any

from adaprops.backends import Capability, choose_shape
from adaprops.checks.contract.properties import Context, ScenarioCheck
from adaprops.scenarios.edits import make_scenario, make_steps
from adaprops.scenarios.exploration import Configuration
from adaprops.scenarios.model import Options, Pattern, Scenario, Shape, Step, Values
from adaprops.scenarios.numbers import is_amount
from adaprops.scenarios.settings import candidates
from adaprops.scenarios.shapes import LARGE_SIZE, list_large_shapes, list_other_dtypes

# The smallest gradients, whose fourth or second power underflows, and the largest ones.
_TINY_SCALES, _HUGE_SCALE = (2.0**-40, 2.0**-83), 2.0**20
_FLOAT16_TINY_SCALES, _FLOAT16_HUGE_SCALE = (2.0**-10, 2.0**-23), 2.0**6
_FLOAT64_HUGE_SCALE = 2.0**26

_RANDOM = Values()
_DEFAULT_STEP_COUNT, _OPTION_STEP_COUNT = 8, 3  # of each extreme gradient
# Under an option, an average with this decay settles to its last bit within this many steps.
_SHORT_DECAY, _SHORT_CONSTANT_STEP_COUNT = 0.9, 192
# Whether a difference of averages rounds below 0 depends on the value, so many are tried. A NumPy
# optimizer often holds a full matrix, so it gets fewer.
_CONSTANT_SIZE, _FLAT_CONSTANT_SIZE = 64, 12


def _list_scenarios(context: Context) -> Iterator[Scenario]:
    spec = context.spec
    others = list_other_dtypes(spec)
    single = "float32" if "float32" in others else None
    for dtype in (None, *others):
        for size in (2, 6) if dtype == single else (6,):
            shape = choose_shape(spec, size)
            yield from _list_extremes(context, shape, {}, dtype, _DEFAULT_STEP_COUNT)
    for shape in list_large_shapes(spec)[-4:-2]:
        yield from _list_extremes(context, shape, {}, None, _OPTION_STEP_COUNT)
    size = _CONSTANT_SIZE if Capability.SHAPES in spec.capabilities else _FLAT_CONSTANT_SIZE
    # Long enough for an average with a decay of 0.99 to settle to its last bit in float32.
    constant = make_steps(2 * context.config.profile.steps, Pattern.CONSTANT)
    yield make_scenario([choose_shape(spec, size)], constant, dtype=single)
    # Each dtype is compiled anew, and compiled steps are quick enough for long runs.
    compiles = Capability.COMPILES in spec.capabilities
    for configuration in (c for c in context.configurations if _opens_code(context, c)):
        options, dtype = configuration.options, None if compiles else single
        shape = configuration.shape or context.usual_shapes[0]
        yield from _list_extremes(context, shape, options, dtype, _OPTION_STEP_COUNT)
        if configuration.shape is None and len(options) == 1:
            count = context.config.profile.steps // 2 if compiles else _SHORT_CONSTANT_STEP_COUNT
            options = options if compiles else {**_shorten_averages(context), **options}
            constant = make_steps(count, Pattern.CONSTANT)
            yield make_scenario([shape], constant, options=options, dtype=dtype)


def _opens_code(context: Context, configuration: Configuration) -> bool:
    """Another value of a float that is on already only gives the same code other numbers."""
    defaults = (context.spec.arguments.get(name) for name in configuration.options)
    is_new = any(not (isinstance(value, float | tuple) and value) for value in defaults)
    return configuration.is_distinct or (
        is_new and any(map(is_amount, configuration.options.values()))
    )


def _list_extremes(
    context: Context, shape: Shape, options: Options, dtype: str | None, count: int
) -> Iterator[Scenario]:
    tiny_scales, huge_scale = _TINY_SCALES, _HUGE_SCALE
    if (dtype or context.spec.dtype) == "float16":
        tiny_scales, huge_scale = _FLOAT16_TINY_SCALES, _FLOAT16_HUGE_SCALE
    elif (dtype or context.spec.dtype) == "float64":
        huge_scale = _FLOAT64_HUGE_SCALE

    def make(*steps: Step, initial: Values = _RANDOM) -> Scenario:
        return make_scenario([shape], *steps, options=options, dtype=dtype, initial=initial)

    zero, size = make_steps(count, scale=0.0), math.prod(shape)
    yield make(zero, make_steps(2), zero)
    yield make(make_steps(count), initial=Values(scale=0.0))
    yield make(zero, initial=Values(scale=0.0))
    yield make(make_steps(count, Pattern.ZERO_ROW), initial=Values(Pattern.ZERO_ROW))
    yield make(make_steps(count, Pattern.ONE_HOT))
    yield make(make_steps(count, Pattern.ONES), initial=Values(Pattern.ONES))
    yield make(make_steps(count, Pattern.ALTERNATING))
    for scale in tiny_scales:
        yield make(make_steps(count, scale=scale))
    # One axis at a time at first: a full matrix loses its δ0 beside one huge dense gradient.
    axes = make_steps(size if size <= LARGE_SIZE else 1, Pattern.ONE_HOT, huge_scale)
    yield make(axes, make_steps(count // 2, scale=huge_scale))
    spike = make_steps(1, Pattern.ONE_HOT, huge_scale, index=0)
    yield make(make_steps(2), spike, make_steps(count // 2, index=4))


def _shorten_averages(context: Context) -> Options:
    def shorten(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(shorten, value))
        return _SHORT_DECAY if isinstance(value, float) and _SHORT_DECAY < value < 1 else value

    spec = context.spec
    names = (c.name for c in candidates(spec) if c.numeric and c.name not in context.config.options)
    values = {name: spec.arguments.get(name) for name in names}
    return {name: shorten(value) for name, value in values.items() if shorten(value) != value}


CHECK = ScenarioCheck(
    "stays_finite",
    "a division by a norm or a root with no eps, or an eps that the dtype rounds to zero",
    lambda context: (),
    _list_scenarios,
)
