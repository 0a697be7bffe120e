"""Steps recorded in format 1, which named a script of gradients and events, as scenarios.

Released baselines depend on every number here, so none of them may change.
"""

import ast
import math
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from adaprops.backends import EPS, OptimizerSpec, apply_schedule
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.protocol import Array
from adaprops.scenarios.interpreter import configure_spec
from adaprops.scenarios.model import (
    AddGroup,
    ExplicitValues,
    Operation,
    Parameter,
    ParameterGroup,
    Restore,
    Save,
    Scenario,
    SetHyperparameter,
    Shape,
    Step,
)
from adaprops.snapshots import recording
from adaprops.snapshots.notation import read_node
from adaprops.snapshots.recording import DEFAULTS, FORMAT, NEEDS, Record, parse_line
from adaprops.snapshots.signature import Signature
from adaprops.snapshots.traces import Failure, Trace, flatten_values

_TABLE = "options"
_KEY = re.compile(
    r"([\w-]+)(\+?)([:/])(\d+)(?: \[([\w,]+)\])?(?: ([a-z]+\d+[\w,]*))?( widened)?(?: (\(.*\)))?"
)
_DIGITS = string.digits + string.ascii_letters
_SHAPES = {
    "": "5x4,3",
    "wide": "4x6,4x4,7",
    "conv": "4x3x2x2,3x2x4,5x4x1x1",
    "thin": "1x5,5x1,1,scalar",
    "big": "40x20,33x70,16x8x3x3",
}
_SCHEDULE = (0.5, 1.0, 1.0, 0.375, 0.375, 0.125)
_START_STREAM, _SIZE_STREAM, _DIRECTION_STREAM, _NOISE_STREAM, _WEIGHT_STREAM = range(1, 6)


@dataclass(frozen=True)
class _Script:
    scales: tuple[float, ...] = (1, 0.75, 3, 2**-6, 2**-6, -1, 1, 0.25, 2, 2**-3, 1, 1)
    noise: float = 1.5
    initial_scale: float = 1.0


_EVENTS = ("sparse", "groups", "reload", "rate", "missing", "reused", "added", "closure")
_SCRIPTS = dict.fromkeys(("mixed", "schedule", *_EVENTS), _Script()) | {
    "long": _Script(tuple(s * n for n in (1, 2**-2, 2**-4) for s in (1, -1) for _ in range(31))),
    "small-x": _Script(initial_scale=2**-6),
    "tiny": _Script(tuple(2.0**-n for n in (50, 36, 27, 20, 13, 7)), initial_scale=2**-6),
    "huge": _Script((2**6, 2**12, 2**20, 2**30, 1, 1)),
    "zero": _Script((0, 1, 1, 1)),
    "pause": _Script((1, 1, 0, 0, 1)),
    "holes": _Script((1,)),
    "shrinking": _Script((8, 8, 8, 1, 2**-3, 2**-7, 2**-7, 2**-12), 0.5),
    "steady": _Script((0.25,) * 11 + (32, 0.25), 0.25),
    "origin": _Script((1,), initial_scale=0),
    "tiny-x": _Script((1, 2**-6, 1), initial_scale=2**-14),
    "huge-x": _Script((1, 2**-6, 1), initial_scale=2**6),
    "across": _Script((1, 1, 2**-3, 1)),
}


def read_steps(spec: OptimizerSpec, lines: Any) -> Record:
    """Return the record in `lines`, of any format. Raises UsageError if they are damaged."""
    if not isinstance(lines, Mapping) or lines.get(FORMAT) != "1":
        return recording.read_record(lines)
    header = {
        key: parse_line(lines, key, lambda _, text: _parse_options(text, {})[0])
        for key in (DEFAULTS, NEEDS, _TABLE)
        if key in lines
    }
    read_trace = partial(_read_trace, spec, header.get(_TABLE, {}))
    traces = [parse_line(lines, key, read_trace) for key in lines if key not in (FORMAT, *header)]
    return Record(
        [trace for trace in traces if not _lacked_requirement(spec, trace)],
        Signature(header.get(DEFAULTS, {})),
        header.get(NEEDS, {}).get(NEEDS),
        lines=dict(lines),
    )


def make_uniform(stream: int, *shape: int) -> Array:
    """Return nonzero numbers between −1 and 1 from SplitMix64, which float32 holds exactly."""
    z = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(stream << 40)
    z = z * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    top: Array = (z >> np.uint64(41)).astype(np.float64).reshape(shape)
    return (top + 0.5) / 2**22 - 1


def make_inputs(
    name: str, shapes: Sequence[Shape], step_count: int, *, is_complex: bool = False
) -> list[list[Array]]:
    """Return the script's initial values, and then each step's gradients."""
    script, sizes = _SCRIPTS[name], [math.prod(shape) for shape in shapes]
    size = sum(sizes) * (1 + is_complex)
    start = make_uniform(_START_STREAM, size)
    start = script.initial_scale * (0.875 * start + np.copysign(0.125, start))
    direction = np.sign(make_uniform(_DIRECTION_STREAM, size))
    noisy = direction + script.noise * make_uniform(_NOISE_STREAM, step_count, size)
    gradients = (0.75 + 0.5 * make_uniform(_SIZE_STREAM, size)) * noisy
    scales = np.resize(np.array(script.scales, float), (step_count, 1))
    rows = np.vstack([start, scales * gradients])
    parts = np.split(
        rows.view(complex) if is_complex else rows, np.cumsum(sizes[:-1], dtype=int), 1
    )
    stacks = [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]
    return [[stack[row, ...] for stack in stacks] for row in range(step_count + 1)]


def make_released_weights(values: Sequence[Array], size: int) -> Array:
    """`size` also counts the elements of a parameter that is never added."""
    unequal = 1 + 0.75 * make_uniform(_WEIGHT_STREAM, size)
    weights = -np.sign(make_uniform(_DIRECTION_STREAM, size)) * unequal / math.fsum(unequal)
    return np.asarray(weights[: len(flatten_values(values))])


def _lacked_requirement(spec: OptimizerSpec, trace: Trace) -> bool:
    """A step raised under an option that needs more, such as a closure, which it now gets."""
    if trace.failure and trace.failure.step <= 1 and trace.scenario.options:
        with suppress(OptimizerError, Undefined):
            return not configure_spec(spec, trace.scenario).requirements <= spec.requirements
    return False


def _parse_options(text: str, table: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Parse calls such as `('102',a=1)(b=2)`. A digit indexes a value in `table`, 0 being none."""
    node, option_sets = ast.parse(f"_{text}", mode="eval").body, []
    while isinstance(node, ast.Call):
        options = {}
        if node.args:
            if not table:
                raise ValueError("the line of options that its digits stand for is missing")
            indices = zip(table, map(_DIGITS.index, read_node(node.args[0])), strict=True)
            options = {name: table[name][index - 1] for name, index in indices if index}
        for keyword in node.keywords:
            value = read_node(keyword.value)
            options |= {keyword.arg: value} if keyword.arg else value
        option_sets.append(options)
        node = node.func
    return option_sets[::-1]


def _read_trace(spec: OptimizerSpec, table: Mapping[str, Any], key: str, text: str) -> Trace:
    match = _KEY.fullmatch(recording.unescape_text(key))
    if not match or match[1] not in _SCRIPTS or not set(_split_commas(match[6])) <= EPS.keys():
        raise ValueError("it names no scenario")
    name, reuses, separator, count, sizes, dtype_list, widened, option_text = match.groups("")
    shapes = [
        tuple(int(side) for side in shape.split("x") if side != "scalar")
        for shape in _split_commas(_SHAPES.get(sizes, sizes))
    ]
    options, settings = [*_parse_options(option_text, table), {}, {}][:2]
    dtypes, step_count = _split_commas(dtype_list) or [spec.dtype], int(count)
    is_complex = dtypes[0] == "complex64"
    start, *gradients = make_inputs(name, shapes, step_count, is_complex=is_complex)
    parameters = [
        Parameter(
            i, x.shape, dtypes[i % len(dtypes)] if dtype_list else None, ExplicitValues({i: x})
        )
        for i, x in enumerate(start)
    ]
    groups = [ParameterGroup(tuple(parameters), settings)]
    if name in ("groups", "added"):
        groups = [
            ParameterGroup(tuple(parameters[:-1])),
            ParameterGroup((parameters[-1],), settings),
        ]
    if name == "schedule" and apply_schedule(spec.varied(options), _SCHEDULE) is None:
        name = "mixed"
    operations: list[Operation] = []
    for number, arrays in enumerate(gradients, 1):
        overwrite = 0.625 if reuses or name == "reused" else None
        operations += _list_events(name, number, groups[-1])
        operations.append(replace(_make_step(name, number, arrays), overwrite=overwrite))
    initial_groups = tuple(groups[:1] if name == "added" else groups)
    scenario = Scenario(initial_groups, tuple(operations), options, widened=bool(widened))
    marks = _list_marks(step_count, is_coarse=separator == "/")
    packed, _, kind = text.partition(" ")
    fingerprints = recording.unpack_fingerprints(packed, len(marks[: -1 if kind else None]))
    failure = Failure(kind.removesuffix("!"), step_count, kind.endswith("!")) if kind else None
    make_weights = partial(make_released_weights, size=len(flatten_values(start)))
    return Trace(scenario, marks, fingerprints, failure, make_weights, key)


def _split_commas(text: str | None) -> list[str]:
    return text.split(",") if text else []


def _list_events(name: str, number: int, last_group: ParameterGroup) -> Iterator[Operation]:
    """Yield what the script does before step `number`."""
    match name, number:
        case "rate", 4 | 9:
            yield SetHyperparameter(factor=0.375 if number == 4 else 0.0)
        case "schedule", _ if number <= len(_SCHEDULE):
            yield SetHyperparameter(factor=_SCHEDULE[number - 1])
        case "added", 4:
            yield AddGroup(last_group)
        case "reload", 4:
            yield from (Save(), Restore())


def _make_step(name: str, number: int, gradients: list[Array]) -> Step:
    keys = tuple(range(len(gradients)))
    if name == "holes" and number <= 4:
        for gradient in map(np.atleast_1d, gradients):
            gradient[0 if number < 4 else (-1,) * gradient.ndim] = 0
    missing = {1: keys[:1], 2: keys[:1], 5: keys[-1:], 7: keys}.get(number, ())
    return Step(
        ExplicitValues(dict(enumerate(gradients))),
        missing=missing if name == "missing" else (),
        closure=name == "closure",
        orthogonal=name == "across",
        rows=(number, number + 1, number) if name == "sparse" else (),
    )


def _list_marks(step_count: int, *, is_coarse: bool) -> tuple[int, ...]:
    marks = list(range(1, min(step_count, 1 if is_coarse else 13) + 1))
    while marks and marks[-1] < step_count:
        marks.append(min(step_count, marks[-1] * 3 if is_coarse else marks[-1] * 4 // 3))
    return tuple(marks)
