"""An axis of a chart: its range, its ticks, and the position of a value on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_MAX_EXPONENT = 300
_MAX_VALUE = 10.0**_MAX_EXPONENT  # larger values are clipped, so that differences stay finite
_MIN_EXPONENT = -320  # smaller powers of 10 underflow
_ROUNDING = 1e-12  # values whose relative range is below this are constant
_MARGIN = 0.04  # at each end, as a fraction of the data's range
_CONSTANT_LOG_MARGIN = 0.3  # in decades: a factor of 2
_MAX_TICK_INTERVALS = 6
_TICK_TOLERANCE = 1e-9  # keeps a tick that rounding puts just beyond an end
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    limits: tuple[float, float] | None = None  # by default, the data's range plus a margin
    format_tick: Callable[[float], str] | None = None
    min_relative_range: float = 0.0  # data that varies less than this does not fill the axis


class Scale:
    """An axis whose range is fitted to `values`."""

    def __init__(self, axis: Axis, values: ArrayLike) -> None:
        self.axis = axis
        coordinates = self._transform(axis.limits or values)
        finite = coordinates[np.isfinite(coordinates)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        margin = self._compute_margin(low, high)
        self._low, self._high = low - margin, high + margin

    def normalize(self, values: ArrayLike) -> Floats:
        """Map the axis to [0, 1]. A missing value gives NaN, as does one ≤ 0 on a log axis."""
        with np.errstate(over="ignore"):
            return (self._transform(values) - self._low) / (self._high - self._low)

    def list_ticks(self) -> list[tuple[float, str]]:
        """Return the normalized position and the label of each tick."""
        choose_ticks = _choose_log_ticks if self.axis.log else _choose_linear_ticks
        values = choose_ticks(self._low, self._high)
        is_decimal = all(value == 0 or 0.000999 < abs(value) < 1e6 for value in values)
        format_tick = self.axis.format_tick or (_format_decimal if is_decimal else _format_power)
        return [
            (position, format_tick(value))
            for position, value in zip(self.normalize(values).tolist(), values, strict=True)
            if -_TICK_TOLERANCE <= position <= 1 + _TICK_TOLERANCE
        ]

    def _compute_margin(self, low: float, high: float) -> float:
        magnitude = max(abs(low), abs(high), 1.0 if self.axis.log else 0.0)
        if high - low > max(_ROUNDING * magnitude, 1 / _MAX_VALUE):
            relative = self.axis.min_relative_range
            min_range = math.log10(1 + relative) if self.axis.log else relative * magnitude
            margin = max(_MARGIN * (high - low), (min_range - (high - low)) / 2)
            return 0.0 if self.axis.limits else margin
        if self.axis.log:
            return _CONSTANT_LOG_MARGIN
        return magnitude / 2 if magnitude > 1 / _MAX_VALUE else 1.0

    def _transform(self, values: ArrayLike) -> Floats:
        clipped: Floats = np.clip(np.array(values, dtype=float), -_MAX_VALUE, _MAX_VALUE)
        return np.log10(np.where(clipped > 0, clipped, np.nan)) if self.axis.log else clipped


def _choose_log_ticks(low: float, high: float) -> list[float]:
    """`low` and `high` are exponents of 10."""
    decades = high - low
    if decades > 2:
        stride = math.ceil(decades / _MAX_TICK_INTERVALS)
        first, last = math.ceil(low / stride) * stride, math.floor(min(high, _MAX_EXPONENT))
        return [10.0**power for power in range(first, last + 1, stride) if power > _MIN_EXPONENT]
    if decades > 0.9:
        powers = range(math.floor(low), math.ceil(high))
        return [digit * 10.0**power for power in powers for digit in (1, 2, 5)]
    return _choose_linear_ticks(10**low, 10**high)


def _choose_linear_ticks(low: float, high: float) -> list[float]:
    min_spacing = max((high - low) / _MAX_TICK_INTERVALS, 1 / _MAX_VALUE)
    unit = 10.0 ** math.floor(math.log10(min_spacing))
    spacing = next(digit * unit for digit in (1, 2, 5, 10, 20) if digit * unit >= min_spacing)
    return [n * spacing for n in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)]


def _format_decimal(value: float) -> str:
    return f"{value:,.14g}".replace("-", "−")


def _format_power(value: float) -> str:
    if value == 0:
        return "0"
    digits, exponent = f"{value:.13e}".split("e")
    mantissa = _format_decimal(float(digits))
    power = f"10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
    return power if mantissa == "1" else f"{mantissa}×{power}"
