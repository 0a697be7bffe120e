"""One optimizer's cost on one model."""

from functools import partial
from typing import Any

import numpy as np

from adaprops.backends import Capability, OptimizerSpec, isolate, needs_hessian, reads_loss
from adaprops.base.errors import OptimizerError
from adaprops.bench.clocks import WaitCounter
from adaprops.bench.cost.models import Shape, count_parameters, list_downscaled_models
from adaprops.bench.cost.period import WARMUP_STEPS, detect_period
from adaprops.bench.cost.resource_limits import find_resource_problem
from adaprops.bench.cost.steps import TimedSteps
from adaprops.bench.workloads import prime_allocator

# Steps beyond the minimum are taken only within this many seconds.
_MAX_STEPS, _MIN_STEPS, _TIME_BUDGET = 20, 3, 2.0
_MAX_PERIOD_SECONDS = 60  # a longer period is left out of the average, with a note
_PROBE_AXIS = 96  # long enough for a matrix's root to stand out from a step


def measure_cost(spec: OptimizerSpec, shapes: list[Shape]) -> dict[str, Any]:
    """Return the JSON of the time per step and the state size on parameters of `shapes`."""
    spec, notes = spec.with_dtype("float32"), []
    if reads_loss(spec) or needs_hessian(spec) or "objective" in spec.parameters:
        return build_skipped_result(
            "its step evaluates the model again, so its cost is the model's"
        )
    try:
        if Capability.SHAPES not in spec.capabilities:
            notes.append("it gets all the parameters as one vector")
            shapes = [(count_parameters(shapes),)]
        elif (supported := _filter_supported_shapes(spec, shapes)) != shapes:
            notes.append(f"it takes only {len(supported)} of the {len(shapes)} tensors")
            shapes = supported
        if reason := find_resource_problem(spec, shapes):
            return build_skipped_result(reason)
        return _time_model(spec, shapes, notes)
    except OptimizerError as error:
        return build_skipped_result(str(error).partition("\n")[0])
    except MemoryError:
        return build_skipped_result("it ran out of memory")


def build_skipped_result(reason: str) -> dict[str, Any]:
    return {"skipped": reason}


def _time_model(spec: OptimizerSpec, shapes: list[Shape], notes: list[str]) -> dict[str, Any]:
    period = detect_period(spec, (_PROBE_AXIS,) * min(2, max(map(len, shapes))))
    prime_allocator()
    with isolate(spec, 0):
        steps = TimedSteps(spec, shapes)
        steps.take(WARMUP_STEPS)
        durations = steps.take(_MIN_STEPS) + steps.take(_MAX_STEPS - _MIN_STEPS, _TIME_BUDGET)
        if period and np.median(durations) * period > _MAX_PERIOD_SECONDS:
            notes.append(f"a slower step every {period:,} steps is excluded, to limit the run time")
        elif period:
            durations += steps.take(-len(durations) % period)  # complete the last period
            notes.append(f"a slower step every {period:,} steps is averaged in")
        state, size = steps.trainer.state_bytes(), count_parameters(shapes)
    return {
        "skipped": None,
        "seconds_per_step": float(np.mean(durations)),
        "copy_seconds": _time_copy(size),
        "state_bytes_per_parameter": None if state is None else round(state / size, 2),
        "parameters": size,
        "steps": len(durations),
        "period": period,
        "notes": notes,
    }


def _filter_supported_shapes(spec: OptimizerSpec, shapes: list[Shape]) -> list[Shape]:
    """Return the shapes whose rank the optimizer accepts, or all if it accepts none.

    In that case the timed run reports the error.
    """

    def is_supported(model: list[Shape]) -> bool:
        with isolate(spec, 0):
            try:
                return bool(TimedSteps(spec, model).take(1))
            except OptimizerError:
                return False

    small = next(iter(list_downscaled_models(shapes)), shapes)
    if is_supported(small):
        return shapes
    shape_by_rank = {len(shape): shape for shape in small}
    ranks = {rank for rank, shape in shape_by_rank.items() if is_supported([shape])}
    return [shape for shape in shapes if len(shape) in ranks] or shapes


def _time_copy(size: int) -> float:
    """Return the median seconds to copy `size` float32 values.

    Two pairs of arrays alternate, so that no more of them is cached than of a step's arrays.
    """
    copies = [partial(np.copyto, np.ones(size, "f4"), np.ones(size, "f4")) for _ in range(2)]
    clock = WaitCounter()
    return float(np.median([clock.time_call(copy) for copy in copies * 10]))
