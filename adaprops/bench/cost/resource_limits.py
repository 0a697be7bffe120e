"""Predicts from downscaled models whether a model fits the memory and time limits."""

import math
import os
from contextlib import suppress
from pathlib import Path

from adaprops.backends import OptimizerSpec, isolate
from adaprops.bench.cost.models import Shape, count_parameters, list_downscaled_models
from adaprops.bench.cost.period import WARMUP_STEPS
from adaprops.bench.cost.steps import TimedSteps

_MAX_STEP_SECONDS = 5  # a measurement takes several steps
_DENSE_STATE_BYTES = 1000  # per parameter; more suggests a full matrix
_PARAMETER_COPIES = 8  # the parameters, the gradients, and their conversions
_STATE_COPIES = 3  # copies of the state that a step may hold at once
_DEFAULT_FREE_BYTES = 8e9  # assumed where the platform does not report it


def find_resource_problem(
    spec: OptimizerSpec, shapes: list[Shape], *, allow_dense: bool = True
) -> str | None:
    """Return why a model of `shapes` would exceed a limit, or None if it fits.

    Each downscaled model runs only if extrapolation from the smaller ones predicts that it fits.
    Without `allow_dense`, a state above `_DENSE_STATE_BYTES` per parameter exceeds a limit too.
    """
    memory_limit, full_size = _get_free_bytes() / 2, count_parameters(shapes)
    sizes, states, times = list[int](), list[float](), list[float]()
    for model in [*list_downscaled_models(shapes), shapes]:
        size = count_parameters(model)
        # Dense state is extrapolated to the full size at once, to avoid allocating it.
        is_dense = bool(sizes) and states[-1] > _DENSE_STATE_BYTES * sizes[-1]
        if is_dense and not allow_dense:
            return f"its state takes over {_DENSE_STATE_BYTES:,} bytes for each parameter"
        state = _extrapolate(sizes, states, full_size if is_dense else size)
        required_bytes = 4 * _PARAMETER_COPIES * full_size + _STATE_COPIES * state
        if required_bytes > memory_limit:
            return (
                f"it would need {required_bytes / 1e9:,.0f} GB or more, and the limit is half of "
                f"the free memory, {memory_limit / 1e9:.1f} GB"
            )
        if (seconds := _extrapolate(sizes, times, size)) > _MAX_STEP_SECONDS:
            return (
                f"a step would take {seconds:,.1f} s or more, "
                f"and the limit is {_MAX_STEP_SECONDS} s"
            )
        if model is not shapes:
            with isolate(spec, 0):
                steps = TimedSteps(spec, model)
                times.append(min(steps.take(WARMUP_STEPS + 1)[1:]))
                states.append(steps.trainer.state_bytes() or 0)
            sizes.append(size)
    return None


def _extrapolate(sizes: list[int], values: list[float], size: int) -> float:
    """Return the value at `size` by the power law of the last two `values`, at most cubic."""
    if len(values) < 2 or not values[-2] > 0:
        return values[-1] if values else 0.0
    exponent = math.log(max(values[-1] / values[-2], 1), sizes[-1] / sizes[-2])
    return float(values[-1] * (size / sizes[-1]) ** min(exponent, 3))


def _get_free_bytes() -> float:
    """Return the available memory, which a container may limit to less than the machine's."""
    limits = []
    with suppress(OSError, ValueError, AttributeError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        available = Path("/proc/meminfo").read_text().split("MemAvailable:")[-1]
        limits.append(1024 * int(available.split()[0]))
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits, default=_DEFAULT_FREE_BYTES)
