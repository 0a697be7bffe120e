"""For each failure of a core check, the experiments that may show it, the likeliest first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adaprops.base.protocol import Array
from adaprops.checks.core import measurements
from adaprops.checks.experiments import Experiment, ForkedRuns, Runs
from adaprops.measure.gamma.declared import DeclaredMeter
from adaprops.measure.gamma.flip import FlipMeter
from adaprops.measure.gamma.matrix import MatrixMeter
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.null import NullMeter
from adaprops.measure.gamma.order import Breach
from adaprops.measure.gamma.readings import Mismatch
from adaprops.measure.gamma.trace import GammaTrace
from adaprops.measure.saddles.escape import NEAR
from adaprops.measure.saddles.traps import Trap
from adaprops.objectives import Problem

type _Schedule = tuple[type[Runs], Sequence[int]]  # the steps to read, and how to reach them

_SLIGHT_RISE = 1e-3  # a script's cruder bound on rounding may hide one this small
_MAX_REPLAYED_STEP = 256  # up to here, repeating the run for each probe is cheap
_MAX_DISAGREEMENT = 0.2  # between a script's reading and the check's, relative
_DIAGONAL_READERS = {FlipMeter: measurements.read_by_flip, NullMeter: measurements.read_by_null}


def reproduce_trap(problem: Problem, trap: Trap) -> Experiment:
    arguments = {
        "saddle": trap.saddle,
        "step_count": trap.steps,
        "radius": _round(trap.radius),
        "neighbour_step_count": trap.neighbour_steps,
    }
    measure, predicate = measurements.measure_escape, measurements.has_escaped
    return Experiment(problem, measure, arguments, predicate, {"radius": NEAR})


def reproduce_mismatch(trace: GammaTrace, mismatch: Mismatch) -> Experiment:
    meter = trace.meter
    return Experiment(
        trace.problem.starting_at(trace.problem.starts[mismatch.row]),
        measurements.measure_mismatch,
        {"step": mismatch.step, "is_linear": meter.linear, "rounding": _round(8 * meter.eps)},
        measurements.is_as_declared,
        {"tolerance": _round(max(1e-10, 64 * meter.eps))},
    )


def reproduce_breach(trace: GammaTrace, breach: Breach, horizon: int) -> Iterator[Experiment]:
    steps, is_full = sorted({breach.since, breach.step}), _is_full(trace.meter)
    predicate, limits = _choose_predicate(breach)
    # A trace keeps Γ at only a few steps of each doubling.
    seen = np.array([trace.spectra[step][breach.row] for step in steps if step in trace.spectra])

    def confirms(gammas: Array, errors: Array) -> bool:
        if is_full or len(seen) < len(steps):
            return True
        differs = np.abs(gammas - seen) > _MAX_DISAGREEMENT * np.abs(gammas)
        if breach.what == "rises":  # with other random numbers, the other entries may differ
            differs = differs & (gammas[1] - errors[1] > gammas[0] + errors[0])
        return not differs.any()

    def list_experiments(*schedules: _Schedule) -> Iterator[Experiment]:
        return _list_experiments(trace, breach.row, schedules, predicate, limits, is_late=False)

    schedules: list[_Schedule] = [(Runs, steps)]
    if breach.step > _MAX_REPLAYED_STEP or isinstance(trace.meter, NullMeter | MatrixMeter):
        schedules.insert(0, (ForkedRuns, steps))
    yield from (replace(one, confirms=confirms) for one in list_experiments(*schedules))
    if breach.what != "rises" or is_full or trace.rise is None:
        return
    if breach.factor < 1 + _SLIGHT_RISE:
        yield from list_experiments((Runs, [breach.since, trace.rise.greatest(horizon)[0]]))
    if breach.step <= _MAX_REPLAYED_STEP // 4:
        # With other random numbers than the check drew, the rise may come at another step.
        yield from list_experiments((ForkedRuns, list(range(1, 2 * breach.step + 17))))


def reproduce_no_limit(
    trace: GammaTrace, at: tuple[int, int], horizon: int, ranges: Array
) -> Iterator[Experiment]:
    """`ranges` are those of log Γ in the last doubling, and infinite where Γ reached 0."""
    row, half = at[0], horizon // 2
    if np.isinf(ranges[at]):
        ends = [(ForkedRuns, [1, horizon]), (Runs, [1, horizon])]
        return _list_experiments(trace, row, ends, measurements.stays_positive, {}, is_late=True)
    seen = {step: gammas[row] for step, gammas in trace.spectra.items() if half <= step <= horizon}
    few = {half, horizon}
    for sign in (1, -1):
        few.add(max(seen, key=lambda step: np.nan_to_num(sign * seen[step], nan=-np.inf).max()))
    stride = horizon // 32 + 1  # odd, so that it meets every phase of a short cycle
    many = {*few, *range(half + half % stride, horizon + 1, stride)}
    schedules = [(ForkedRuns, sorted(many)), (Runs, sorted(few))]
    limits = {"max_factor": 1 + _round(np.expm1(ranges[at] / 3))}

    def confirms(gammas: Array, errors: Array) -> bool:
        return measurements.has_settled(gammas, errors, np.exp(10 * ranges[row].max()))

    found = _list_experiments(trace, row, schedules, measurements.has_settled, limits, is_late=True)
    return (replace(experiment, confirms=confirms) for experiment in found)


def _choose_predicate(breach: Breach) -> tuple[Callable[..., bool], dict[str, Any]]:
    if breach.what == "asymmetric":
        return measurements.is_symmetric, {"tolerance": _round(np.nan_to_num(breach.size / 2))}
    if breach.what == "negative":
        return measurements.is_nonnegative, {}
    if breach.direction is None:
        return measurements.never_grows, {}
    factor = 1 + _round(min((breach.factor - 1) / 2, _SLIGHT_RISE))
    return measurements.never_grows_along, {"direction": breach.direction, "factor": factor}


def _list_experiments(
    trace: GammaTrace,
    row: int,
    schedules: Sequence[_Schedule],
    predicate: Callable[..., bool],
    limits: dict[str, Any],
    *,
    is_late: bool,
) -> Iterator[Experiment]:
    problem = trace.problem.starting_at(trace.problem.starts[row])
    for runs, steps in schedules:
        for read, from_origin, floor in _list_readings(trace.meter, is_late=is_late):
            arguments = {"steps": steps, "read": read, "rounding": _round(8 * trace.meter.eps)}
            arguments |= {"from_origin": from_origin, "floor": _round(floor)}
            measure = measurements.measure_gammas
            yield Experiment(problem, measure, arguments, predicate, limits, runs)


def _list_readings(meter: Meter, *, is_late: bool) -> list[tuple[Any, bool, float]]:
    """Return each reader with a `Probe`'s settings. Late in a run, the gradients may be 0."""
    if isinstance(meter, DeclaredMeter):
        return [(measurements.read_declared, False, 0.0)]
    if isinstance(meter, MatrixMeter):
        read = measurements.read_matrix if is_late else measurements.read_rescaled_matrix
        settings = [(True, 1.25), (True, 0.75), (True, 0.5), (False, 0.375)]
        return [(read, from_origin, meter.eps**power) for from_origin, power in settings]
    read = next(
        (r for kind, r in _DIAGONAL_READERS.items() if type(meter) is kind), measurements.read_ratio
    )
    real = [(read, False, 0.0)]
    invented = (
        [] if meter.real else [(read, True, meter.eps**2), (read, False, meter.eps ** (1 / 3))]
    )
    return invented + real if is_late else real + invented


def _is_full(meter: Meter) -> bool:
    declared = meter.run.batch.declared() if isinstance(meter, DeclaredMeter) else None
    return isinstance(meter, MatrixMeter) or (declared is not None and declared.ndim == 3)


def _round(number: float) -> float:
    """To two significant digits, for a script's reader."""
    return float(f"{number:.2g}")
