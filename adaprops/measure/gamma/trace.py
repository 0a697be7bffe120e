"""A run on an objective, with Γ_t measured along it. The checks on Γ share these runs."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from adaprops.backends import OptimizerSpec, cache_per_spec, isolate
from adaprops.base.errors import OptimizerError
from adaprops.base.protocol import Array
from adaprops.measure.divergence import LOST, Bounds, Divergence
from adaprops.measure.gamma.meter import Meter
from adaprops.measure.gamma.meters import by_first_meter
from adaprops.measure.gamma.order import Breach, DiagonalOrder, MatrixOrder
from adaprops.measure.gamma.pilots import reads_only_sizes
from adaprops.measure.gamma.readings import Mismatch, Readings, Unidentified, on_schedule
from adaprops.measure.gamma.rise import Rise
from adaprops.measure.gamma.settling import Settling
from adaprops.measure.gamma.spectrum import eigenvalues
from adaprops.measure.rounding import row_size
from adaprops.measure.run import Move, Run, Source
from adaprops.measure.traits import Traits
from adaprops.objectives import Problem

Stop = Divergence | Mismatch | Unidentified | OptimizerError
_MAX_CHUNK_ELEMENTS = 2**19  # in the readings of one chunk


@dataclass(frozen=True)
class TraceSettings:
    max_distance: float = LOST  # in lengths, beyond which the run has diverged
    real: bool = False  # Γ is measured on the run's own gradients only
    extra_probes: tuple[int, ...] = ()  # steps


class GammaRun:
    """Steps a meter in chunks, and passes the readings of each chunk to its traces."""

    def __init__(
        self, spec: OptimizerSpec, problem: Problem, meter: Meter, source: Source, bounds: Bounds
    ) -> None:
        self.spec, self.meter = spec, meter
        self.traces: list[GammaTrace] = []
        self.step_count = 0  # up to which the traces are complete
        self.stop: Stop | None = None
        self._seed, self._bounds = problem.seed, bounds
        self._run = Run(meter.step, spec.rounded(problem.starts), source, bounds)
        self._reading_size = problem.starts.size

    def advance(self, horizon: int, until: Callable[[], object] = bool) -> None:
        """Run to step `horizon`, unless the run stops or `until` returns a true value."""
        while self.step_count < horizon and not self.stop and not until():
            # Seeding each chunk makes the run the same however it is divided among checks.
            with isolate(self.spec, self._seed + self.step_count):
                try:
                    self._take_chunk()
                except (Mismatch, Unidentified, OptimizerError) as stop:
                    divergence = self._bounds.divergence
                    self.stop = divergence if divergence and not divergence.overshot else stop

    def _take_chunk(self) -> list[Move]:
        # The size divides every span of `Settling`.
        size = 32 if self.step_count < 64 else 64 if self.step_count < 512 else 128
        while size > 16 and size * self._reading_size > _MAX_CHUNK_ELEMENTS:
            size //= 2
        moves, readings = self._run.take(size), self.meter.read()
        if self._bounds.divergence:
            self.stop = self._bounds.divergence
            for trace in self.traces:
                trace.examine(readings.before(self._run.steps).select_rows(trace.rows))
            return moves
        self.step_count, self._reading_size = self._run.steps, math.prod(readings.gamma.shape[1:])
        energy = np.square([move.grad for move in moves]).sum(axis=0)
        for trace in self.traces:
            trace.examine(own_readings := readings.select_rows(trace.rows))
            trace.settling.add(own_readings, energy[trace.rows], self.step_count)
        return moves


class GammaTrace:
    """A summary of Γ in some `rows` of a run. Queries take a step, since runs are shared."""

    def __init__(self, run: GammaRun, problem: Problem, rows: slice = slice(None)) -> None:
        self.run, self.meter, self.problem, self.rows = run, run.meter, problem, rows
        self.settling = Settling()
        self.spectra: dict[int, Array] = {}  # (n, k) eigenvalues, at a few steps in each window
        self.breach: Breach | None = None  # the first
        self.rise: Rise | None = None  # from that step on
        self.matches_solo_run = False  # it is a row of a shared run, verified to equal a solo run
        self._diagonals, self._matrices = DiagonalOrder(), MatrixOrder()
        run.traces.append(self)

    def get_breach(self, horizon: int) -> Breach | None:
        return self.breach if self.breach and self.breach.step <= horizon else None

    def get_stop(self, horizon: int) -> Stop | None:
        """Return what ended the run before `horizon`, if anything did."""
        return self.run.stop if self.run.step_count < horizon else None

    def is_realistic(self, step: int) -> bool:
        """Return True if the readings up to `step` use only inputs that a real run could give."""
        meter = self.meter
        if meter.real or not meter.invents:
            return True
        has_searched = meter.searched is not None and meter.searched <= step
        return not has_searched and reads_only_sizes(self.run.spec)

    def examine(self, readings: Readings) -> None:
        if not len(readings.steps):
            return
        if self.breach is None:
            self.breach = (self._matrices if readings.full else self._diagonals).breach(readings)
            self.rise = Rise(self.breach) if self.breach else None
        if self.rise:
            self.rise.add(readings)
        breach_steps = (self.breach.step, self.breach.since) if self.breach else ()
        for i, step in enumerate(readings.steps.tolist()):
            if step in breach_steps or on_schedule(step, 8):
                gamma, error = readings.gamma[i], readings.error[i]
                if readings.full:
                    self.spectra[step] = eigenvalues(gamma, readings.eps)
                else:
                    self.spectra[step] = np.where(error <= 0.1 * row_size(gamma), gamma, np.nan)


def trace_gamma(
    spec: OptimizerSpec,
    problem: Problem,
    horizon: int,
    settings: TraceSettings,
    *,
    until_breach: bool = False,
) -> GammaTrace:
    """Return the trace of a run to step `horizon`. Raises Undefined if no meter fits."""
    traces = _get_traces(spec, problem, Traits(spec, problem).batched, settings)

    def advance(meter_class: type[Meter]) -> GammaTrace:
        if meter_class not in traces:
            meter = meter_class(spec, problem, real=settings.real)
            meter.extra_probes.update(settings.extra_probes)
            bounds = Bounds(problem, settings.max_distance)
            run = GammaRun(spec, problem, meter, problem.objective.grad, bounds)
            traces[meter_class] = GammaTrace(run, problem)
        trace = traces[meter_class]
        trace.run.advance(horizon, until=lambda: until_breach and trace.breach)
        stop = None if until_breach and trace.get_breach(horizon) else trace.get_stop(horizon)
        if isinstance(stop, Unidentified | Mismatch):
            raise stop
        return trace

    with suppress(Mismatch):
        return by_first_meter(spec, problem, advance)
    return list(traces.values())[-1]  # whose run stopped on that mismatch


@cache_per_spec
def _get_traces(spec: OptimizerSpec, *key: object) -> dict[type[Meter], GammaTrace]:
    return {}
