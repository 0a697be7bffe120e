"""What is recorded of a run: one number for each change of x, in units of its tolerance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.backends.refusals import is_explicit_raise
from adaprops.base.errors import BuildError, OptimizerError, Undefined
from adaprops.base.protocol import Array
from adaprops.scenarios.arrays import make_complex, make_constant
from adaprops.scenarios.interpreter import Trajectory, run_scenario
from adaprops.scenarios.model import Scenario, Shape, count_steps

NOT_FINITE = "NaN"
SINGLE_STEP_COUNT = 13  # steps that are each compared: past the usual periods of 5, 6 and 10
MIN_EXPONENT = -160
MAX_CHANGE = 1e30  # of x, whose tolerance still has an exponent of 8 bits

_TOLERANCE_UNITS = 4  # by which a later run may differ, besides the half unit of quantization

type WeightFunction = Callable[[Sequence[Array]], Array]


def flatten_values(values: Sequence[Array], axis: int | None = None) -> Array:
    """Concatenate to one real array, in which a complex element counts as two."""
    flat = np.concatenate(values, axis=axis)
    return (
        flat.astype(complex, order="C").view(float)
        if flat.dtype.kind == "c"
        else flat.astype(float)
    )


def make_weights(values: Sequence[Array]) -> Array:
    """Return each parameter's weights for a mean that is positive against drifting gradients."""
    parts = []
    for key, value in enumerate(values):
        part = -make_constant(key, value.shape)
        part = part / np.abs(part).sum()
        parts.append(make_complex(part) if value.dtype.kind == "c" else part)
    return flatten_values(parts)


def list_marks(scenario: Scenario) -> tuple[int, ...]:
    """Return the steps after which x is compared: the first few, and each operation's last."""
    first = range(1, min(scenario.step_count, SINGLE_STEP_COUNT) + 1)
    ends = accumulate(map(count_steps, scenario.effective_operations))
    return tuple(sorted({*first, *ends} - {0}))


class Fingerprint(NamedTuple):
    """The weighted mean of a change of x, as mantissa · 2^exponent."""

    mantissa: int
    exponent: int

    @classmethod
    def quantize(cls, mean: float, tolerance: float) -> Fingerprint:
        exponent = math.frexp(tolerance / _TOLERANCE_UNITS)[1] if tolerance else MIN_EXPONENT
        exponent = max(exponent, MIN_EXPONENT)
        return cls(round(math.ldexp(mean, -exponent)), exponent)

    @property
    def mean(self) -> float:
        return math.ldexp(self.mantissa, self.exponent)

    @property
    def tolerance(self) -> float:
        return (_TOLERANCE_UNITS + 0.5) * self.unit

    @property
    def unit(self) -> float:
        return math.ldexp(1, self.exponent)


@dataclass(frozen=True)
class Failure:
    """What ended a run early."""

    kind: str  # NOT_FINITE, or the name of an exception's type
    step: int  # 0 for the constructor
    is_explicit: bool = False  # it came from a `raise` or an `assert` in the optimizer

    def matches(self, other: Failure | None) -> bool:
        """A crash takes its type from whichever operation failed first, so that may change."""
        if other is None or other.step != self.step:
            return False
        is_typed = self.is_explicit or other.is_explicit or NOT_FINITE in (self.kind, other.kind)
        return self.kind == other.kind or not is_typed


@dataclass(frozen=True)
class Trace:
    """A scenario with its recorded result."""

    scenario: Scenario
    marks: tuple[int, ...]
    fingerprints: tuple[Fingerprint, ...] = ()  # one for each mark before the failure
    failure: Failure | None = None
    make_weights: WeightFunction = make_weights
    key: str = field(default="", compare=False)  # of its line in the baseline
    ablations: tuple[Fingerprint, ...] = ()  # none, or one for each option: see ablations.py


@dataclass(frozen=True)
class Outcome:
    starts: Array  # x, flattened, before each span of steps that ends at a mark
    ends: Array  # and after it. A span that fails has no row.
    weights: Array
    failure: Failure | None = None
    error: Exception | None = None

    @cached_property
    def changes(self) -> Array:
        return self.ends - self.starts

    @property
    def means(self) -> list[float]:
        return list(map(float, self.changes @ self.weights))


@dataclass(frozen=True)
class Difference:
    """The first mark at which a run left its trace: by a change of x, or else by its failure."""

    trace: Trace
    outcome: Outcome
    step: int
    agreed_count: int  # of marks before it
    means: tuple[Fingerprint, float] | None = None

    @property
    def last_agreed_step(self) -> int:
        return (0, *self.trace.marks)[self.agreed_count]


def apply_required_options(spec: OptimizerSpec, scenario: Scenario) -> OptimizerSpec:
    return spec.with_options({k: v for k, v in scenario.options.items() if k in spec.required})


def compute_outcome(
    spec: OptimizerSpec,
    trace: Trace,
    run: Callable[[OptimizerSpec, Scenario], Trajectory] = run_scenario,
) -> Outcome:
    """Run the trace's scenario. Whatever the optimizer raises is part of the outcome."""
    try:
        trajectory = run(apply_required_options(spec, trace.scenario), trace.scenario)
    except (OptimizerError, Undefined) as raised:
        empty = np.zeros((0, 1))
        return Outcome(empty, empty, np.zeros(1), Failure(type(raised).__name__, 0), raised)
    paths, error = trajectory.values, trajectory.error
    marks = [mark for mark in trace.marks if not error or mark <= trajectory.step_count]
    # A run that is no longer finite stops early, and its last row stands for the later ones.
    indices = np.minimum([0, *marks], trajectory.step_count)
    rows = flatten_values([path[indices].reshape(len(indices), -1) for path in paths.values()], 1)
    starts, ends = rows[:-1].copy(), rows[1:]
    for step in {step for _, step in trajectory.assigned}.intersection(indices[:-1].tolist()):
        written = [trajectory.assigned.get((key, step), path[step]) for key, path in paths.items()]
        starts[indices.tolist().index(step)] = flatten_values(written)
    layout = tuple((path.shape[1:], path.dtype) for path in paths.values())
    weights = _get_weights(trace.make_weights, layout)
    if not (is_finite := np.isfinite(ends).all(axis=1)).all():
        count = int(is_finite.argmin())
        return Outcome(starts[:count], ends[:count], weights, Failure(NOT_FINITE, marks[count]))
    if error is None:
        return Outcome(starts, ends, weights)
    is_constructor = isinstance(error, BuildError) and not trajectory.step_count
    step = 0 if is_constructor else trajectory.step_count + 1
    failure = Failure(type(error.__cause__ or error).__name__, step, is_explicit_raise(error))
    return Outcome(starts, ends, weights, failure, error)


def find_difference(trace: Trace, outcome: Outcome) -> Difference | None:
    pairs = list(zip(trace.fingerprints, outcome.means, strict=False))
    for index, (recorded, mean) in enumerate(pairs):
        if not abs(mean - recorded.mean) <= recorded.tolerance:
            return Difference(trace, outcome, trace.marks[index], index, (recorded, mean))
    if trace.failure.matches(outcome.failure) if trace.failure else outcome.failure is None:
        return None
    step = min(failure.step for failure in (trace.failure, outcome.failure) if failure)
    return Difference(trace, outcome, step, len(pairs))


@lru_cache(maxsize=128)
def _get_weights(make: WeightFunction, layout: tuple[tuple[Shape, Any], ...]) -> Array:
    return make([np.empty(shape, dtype) for shape, dtype in layout])
