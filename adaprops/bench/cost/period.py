"""Detects the period of expensive steps, such as those that compute Shampoo's matrix root."""

import numpy as np

from adaprops.backends import OptimizerSpec, cache_per_spec, isolate
from adaprops.base.protocol import Array
from adaprops.bench.cost.models import Shape
from adaprops.bench.cost.steps import TimedSteps
from adaprops.bench.workloads import MAX_LONG_RUN_STEPS

WARMUP_STEPS = 2  # steps that allocate and compile

_PROBE_SECONDS = 1.0
# A spike exceeds this multiple of the typical step by this many seconds, which jitter does not.
_SPIKE_FACTOR, _MIN_SPIKE_SECONDS = 2, 1e-4
_TYPICAL_QUANTILE = 0.4  # below the median, since every second step may be a spike


@cache_per_spec
def detect_period(spec: OptimizerSpec, shape: Shape) -> int | None:
    """Return the period in steps, or None, from long runs on one small tensor of `shape`."""
    durations = _time_steps(spec, shape, MAX_LONG_RUN_STEPS, _PROBE_SECONDS)
    for _ in range(2):  # a real spike recurs at the same step, and noise does not
        if find_spike_interval(durations) is None:
            break
        durations = np.minimum(durations, _time_steps(spec, shape, len(durations), np.inf))
    return find_spike_interval(durations)


def find_spike_interval(durations: Array) -> int | None:
    """Return the median number of steps between spikes in `durations`, or None if none recur."""
    typical = np.quantile(durations, _TYPICAL_QUANTILE)
    is_slow = durations > _SPIKE_FACTOR * typical + _MIN_SPIKE_SECONDS
    excess = np.where(is_slow, durations - typical, 0)
    spikes = np.flatnonzero(excess > excess.max() / 3) + WARMUP_STEPS + 1
    if len(spikes) > 1:
        return int(np.median(np.diff(spikes)))
    # The run may have been too short for a second spike.
    return int(spikes[0]) if len(spikes) and 2 * spikes[0] > len(durations) else None


def _time_steps(spec: OptimizerSpec, shape: Shape, count: int, max_seconds: float) -> Array:
    with isolate(spec, 0):
        steps = TimedSteps(spec, [shape])
        steps.take(WARMUP_STEPS)
        return np.array(steps.take(count, max_seconds))
