"""Long scenarios, for periodic or late work and for errors that accumulate in half precision."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from adaprops.backends import EPS, Capability, OptimizerSpec, Trainer, get_tracing_variant
from adaprops.backends.state import coarsest_eps
from adaprops.cases import Named
from adaprops.scenarios import coverage, edits
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.exploration import Configuration
from adaprops.scenarios.interpreter import run_scenario
from adaprops.scenarios.model import Assign, Operation, Options, Pattern, Scenario, Step, Values
from adaprops.scenarios.numbers import is_amount
from adaprops.scenarios.shapes import choose_initial_values, get_usual_shapes, is_half_precision
from adaprops.snapshots.traces import SINGLE_STEP_COUNT

_MIN_STEP_COUNT, _MAX_STEP_COUNT = 130, 1100  # past periods of 128 and of 1,000
_LINE_BUDGET = 80_000  # of one run, which makes it shorter for a costly step
_PROBE_STEP_COUNT = 6
# The gradients reverse and shrink, in blocks. The cycle repeats, so that its arrays stay cached.
_BLOCK_LENGTH = 31
_BLOCK_SCALES = (1.0, -1.0, 2.0**-2, -(2.0**-2), 2.0**-4, -(2.0**-4))
# x is so large that a step is this share of its spacing, and rounding discards it.
_STALLED_SHARE = 1 / 6
_STALLED_STEP_COUNT = 100
_DECAY_STEP_COUNT = 400  # a decay of 0.999 removes a third, and nothing in bfloat16


@dataclass
class _Row:
    options: Options
    lines: set[coverage.Line]  # that its options add to those of the defaults, each alone


def merge_options(spec: OptimizerSpec, configurations: Sequence[Configuration]) -> list[Options]:
    """Return a few sets of options that hold each choice, and in which none disables another."""
    default_lines = _find_lines(spec, {}) or set()
    rows: list[_Row] = []
    for configuration in (c for c in configurations if c.shape is None):
        options = configuration.options
        is_choice = not any(map(is_amount, options.values()))
        is_held = all(_is_held(rows, name, value) for name, value in options.items())
        if is_held or _names_dtype(options) or not (is_choice or configuration.runs_new_lines):
            continue
        if (lines := _find_lines(spec, options)) is None:
            continue
        for row in (row for row in rows if not row.options.keys() & options.keys()):
            merged, expected = {**row.options, **options}, row.lines | (lines - default_lines)
            if (actual := _find_lines(spec, merged)) is not None and expected <= actual:
                row.options, row.lines = merged, expected
                break
        else:
            rows.append(_Row(options, lines - default_lines))
    return [row.options for row in rows]


def make_long_scenario(spec: OptimizerSpec, options: Options) -> Scenario:
    """The default run is as long as its cost allows. Another ends after its last new line."""
    if Capability.COMPILES in spec.capabilities:
        return _make_scenario(spec, options, _make_blocks(_MAX_STEP_COUNT))
    with coverage.recording(spec, counts=True) as seen:
        run_scenario(spec, _make_scenario(spec, options, _make_blocks(_PROBE_STEP_COUNT)))
    affordable_count = _LINE_BUDGET * _PROBE_STEP_COUNT // max(1, seen.event_count)
    step_count = min(_MAX_STEP_COUNT, max(_MIN_STEP_COUNT, affordable_count))
    scenario = _make_scenario(spec, options, _make_blocks(step_count))
    if not options:
        return scenario
    line_counts: list[int] = []  # after each step
    with coverage.recording(spec) as seen:
        run_scenario(spec, scenario, observer=lambda *_: line_counts.append(len(seen.lines)))
    last_step = line_counts.index(line_counts[-1]) + 1 if line_counts else 0
    return edits.truncate_scenario(scenario, max(_MIN_STEP_COUNT, last_step + _BLOCK_LENGTH))


def list_half_precision_scenarios(spec: OptimizerSpec, options: Options) -> Iterator[Scenario]:
    """Yield runs that depend on compensated summation, and on a state wider than the parameters.

    Under an option they are recorded only if the optimizer has the one or the other.
    """
    if (dtype := _choose_half_dtype(spec)) is None:
        return
    steps = _make_drift(SINGLE_STEP_COUNT), _make_drift(_STALLED_STEP_COUNT)
    reference = get_trajectory(spec, _make_scenario(spec, options, steps))
    if not reference.is_complete or not reference.has_moved:
        return
    update_size = float(np.abs(reference.get_updates(0)).mean())
    scale = 2.0 ** round(math.log2(update_size / (_STALLED_SHARE * EPS[dtype])))
    stalled = _make_scenario(spec, options, steps, dtype, Values(scale=min(scale, 2.0**10)))
    run = get_trajectory(spec, stalled)
    distance = np.abs(run.values[0][-1] - run.values[0][0]).mean()
    # Compensated summation covers the distance in a few jumps. A large step moves x every time.
    is_intermittent = np.count_nonzero(updates := run.get_updates(0)) < updates.size / 2
    if not options or (is_intermittent and distance > update_size * _STALLED_STEP_COUNT / 4):
        yield stalled
    if run.is_complete and run.trainer and _has_wider_state(run.trainer, dtype):
        small = Values(scale=2.0 ** round(math.log2(update_size / 16)))
        decay = _make_drift(1, 8.0), edits.make_steps(_DECAY_STEP_COUNT, Pattern.CONSTANT, 2.0**-8)
        # x is written anew, so that its spacing is far below the last steps.
        ending = Assign(small), _make_drift(1, 2.0**-3), _make_drift(4, 2.0**-3)
        yield _make_scenario(spec, options, (*decay, *ending), dtype, small)


def _is_held(rows: Sequence[_Row], name: str, value: object) -> bool:
    """One value of a number stands for the others."""
    return any(name in r.options and (is_amount(value) or r.options[name] == value) for r in rows)


def _names_dtype(options: Options) -> bool:
    """A narrow dtype would hide what the other options do."""
    return any(isinstance(value, Named) and value.name in EPS for value in options.values())


def _has_wider_state(trainer: Trainer, dtype: str) -> bool:
    arrays = (leaf for leaf in trainer.state() if math.prod(getattr(leaf, "shape", ())) > 1)
    return any(coarsest_eps([array]) < EPS[dtype] for array in arrays)


def _choose_half_dtype(spec: OptimizerSpec) -> str | None:
    dtypes = (spec.dtype, "bfloat16", "float16")
    return next((d for d in dtypes if d in spec.dtypes and is_half_precision(d)), None)


def _find_lines(spec: OptimizerSpec, options: Options) -> set[coverage.Line] | None:
    """Return the lines that run in the spec's dtype or in half precision, or None if x is fixed."""
    tracing, steps = get_tracing_variant(spec), _make_blocks(_PROBE_STEP_COUNT)
    with coverage.recording(spec) as seen:
        run = run_scenario(tracing, _make_scenario(spec, options, steps))
        if tracing is spec:
            run_scenario(spec, _make_scenario(spec, options, steps, _choose_half_dtype(spec)))
    return seen.lines if run.is_complete and (run.has_moved or tracing is not spec) else None


def _make_drift(count: int, scale: float = 1.0) -> Step:
    return edits.make_steps(count, Pattern.DRIFTING, scale)


def _make_blocks(step_count: int) -> list[Step]:
    blocks = zip(range(0, step_count, _BLOCK_LENGTH), cycle(_BLOCK_SCALES), strict=False)
    return [_make_drift(min(_BLOCK_LENGTH, step_count - start), scale) for start, scale in blocks]


def _make_scenario(
    spec: OptimizerSpec,
    options: Options,
    operations: Sequence[Operation],
    dtype: str | None = None,
    initial: Values | None = None,
) -> Scenario:
    return edits.make_scenario(
        get_usual_shapes(spec)[:1],
        *operations,
        options=options,
        dtype=None if dtype == spec.dtype else dtype,
        initial=initial or choose_initial_values(dtype or spec.dtype),
    )
