"""Whether Γ converges, from the range of log Γ in the last three windows [t, 2t] of a run."""

import math

import numpy as np

from adaprops.base.protocol import Array
from adaprops.measure.doublings import PERSISTING, SLOWING, persists, settles
from adaprops.measure.gamma.settling import Settling
from adaprops.measure.rounding import Mask

_ROUNDING_RANGE = 1e-9  # of log Γ in 1,024 steps

# A transient can mask a decay t^−p, but only if p is below the local exponent |d log Γ / d log t|.
_MAX_EXPONENT = 0.01  # throughout the last window
_MAX_FINAL_EXPONENT = 0.05  # at the end of a run that cannot be extended any further
_NEGLIGIBLE_EXPONENT = 0.003  # such a decay changes Γ by 3% in 16,384 steps
# As a transient gives way to a decay, the ratio of successive ranges rises toward 1.
_RATIO_TOLERANCE = 0.01

_HALF_WIDTHS = (math.log(3 / 2), math.log(4 / 3))  # in log t, of the last window's halves


class Trend:
    """Each mask has an element for every run and every gauge of its Γ."""

    def __init__(self, settling: Settling, horizon: int) -> None:
        self.windows = [settling.between(horizon // (2 * k), horizon // k) for k in (4, 2, 1)]
        self.last = self.windows[-1]
        self._early, self._middle, self._late = self._ranges = [span.range for span in self.windows]
        self._halves = [settling.between(k * horizon // 4, (k + 1) * horizon // 4) for k in (2, 3)]
        self._quarters = [
            settling.between(k * horizon // 8, (k + 1) * horizon // 8) for k in range(4, 8)
        ]
        previous_exponent, self._final_exponent = (
            half.range / width for half, width in zip(self._halves, _HALF_WIDTHS, strict=True)
        )
        self._exponent = np.maximum(previous_exponent, self._final_exponent)
        # Each is the factor by which the local exponent changes when t doubles. The centres of
        # the halves are a factor of √2 apart.
        self._early_ratio, self._late_ratio = self._middle / self._early, self._late / self._middle
        self._final_ratio: Array = (self._final_exponent / previous_exponent) ** 2
        # An AdaGrad's log Γ changes by half of this: the largest growth of log Σg² in a coordinate.
        growth = self.last.energy / settling.between(0, horizon // 2).energy
        self._gradient_growth = np.log1p(np.nan_to_num(growth, nan=0.0)).max(-1, keepdims=True)
        # A converged run's gradients are rounding errors, which a sum of |g| still accumulates.
        self._rounding_range = np.minimum(
            2 * np.sqrt(self._gradient_growth * horizon), _ROUNDING_RANGE * max(horizon / 1024, 1)
        )

    def get_minimum(self) -> float:
        return float(self._quarters[-1].surely_below.min())

    def has_converged(self) -> Mask:
        """Constant by now, or close to its limit and approaching that as a power of t."""
        is_constant = self._late <= self._rounding_range
        has_ended = self._quarters[-1].range <= _ROUNDING_RANGE
        has_ended &= self._late <= 0.1 * self._middle
        ratio = self._late_ratio
        is_power_law = (ratio <= SLOWING) & (ratio >= 0.9 * self._early_ratio)
        is_power_law &= ratio <= self._early_ratio + _RATIO_TOLERANCE
        is_power_law &= self._rules_out_decay(self._exponent, _MAX_EXPONENT)
        converged: Mask = ~self.last.vanished & (is_constant | has_ended | is_power_law)
        return converged

    def is_slowing(self) -> Mask:
        """Changing clearly less in each window, and within the last."""
        is_fading = settles([half.range for half in self._halves])
        is_shrinking = ~self.last.vanished & settles(self._ranges, sudden=0.1) & is_fading
        return self.has_converged() | is_shrinking

    def is_converging(self, *, is_last_window: bool = False) -> Mask:
        """Slowing, with no decay that a transient masks."""
        has_no_decay = self._rules_out_decay(self._exponent, _MAX_EXPONENT)
        if is_last_window:
            has_no_decay |= self._rules_out_decay(self._final_exponent, _MAX_FINAL_EXPONENT)
        return self.has_converged() | (self.is_slowing() & has_no_decay)

    def is_drifting(self) -> Mask:
        """Changing in one direction as fast as before, by far more than the gradients explain."""
        _, middle_drift, drift = (window.drift for window in self.windows)
        is_directed = (np.abs(drift) >= 0.5 * self._late) & (middle_drift * drift > 0)
        is_explained = (drift < 0) & (self._late <= 2 * self._gradient_growth)
        # A transient may have enlarged the first window, if the exponent has been steady since.
        is_steady = (self._final_ratio >= PERSISTING) & (self._final_ratio <= 1 / PERSISTING)
        is_lasting = persists(self._ranges) | (persists(self._ranges[1:]) & is_steady)
        drifting: Mask = is_directed & is_lasting & (self._middle > 0) & ~is_explained
        return drifting & ~self.is_slowing()

    def is_monotone(self) -> Mask:
        """The total variation in the last window is at most 1.5 times the net change."""
        variation = np.sum([quarter.range for quarter in self._quarters], axis=0)
        monotone: Mask = variation <= 1.5 * np.abs(self.last.drift)
        return monotone

    def is_oscillating(self) -> Mask:
        """Oscillating with undiminished amplitude."""
        first, second = (half.range for half in self._halves)
        # Without oscillation, the halves' ranges would add up to the net change.
        reverses = (first + second > 1.5 * np.abs(self.last.drift)) & (second > 0)
        is_as_wide = (self._middle > 0) & persists(self._ranges[1:])
        # It may have begun only in the last window, at the end of a long rise.
        follows_rise = self.windows[1].drift >= 0.5 * self._middle
        is_lasting = (first > 0) & persists([first, second])
        oscillating: Mask = reverses & (is_as_wide | (follows_rise & is_lasting))
        return oscillating & ~self.is_slowing()

    def needs_another_window(self) -> bool:
        """Return True if no gauge clearly fails, and doubling the run may decide some gauge."""
        # A change that began late, or has paused, may be a learning rate that drops a few times.
        has_paused = np.any([span.range <= 0.01 * self._late for span in self._quarters], axis=0)
        is_irregular = ((self._late > 4 * self._middle) | has_paused) & ~self.is_slowing()
        if (
            self.last.vanished | self.is_oscillating() | (self.is_drifting() & ~is_irregular)
        ).any():
            return False
        is_transient = self.is_slowing() | (self.is_monotone() & (self._late_ratio < PERSISTING))
        return bool((is_irregular | (is_transient & ~self.is_converging())).any())

    def _rules_out_decay(self, exponent: Array, max_exponent: float) -> Mask:
        """The local exponent is small, and keeps falling at least as fast as it has."""
        keeps_falling = self._late_ratio <= self._early_ratio + _RATIO_TOLERANCE
        is_falling_now = self._final_ratio <= self._late_ratio + _RATIO_TOLERANCE
        keeps_falling &= is_falling_now | ~self.is_monotone()
        is_small = exponent <= max_exponent
        ruled_out: Mask = (exponent <= _NEGLIGIBLE_EXPONENT) | (is_small & keeps_falling)
        return ruled_out
