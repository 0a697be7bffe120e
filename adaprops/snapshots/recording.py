"""A record as lines of the baseline file, and back. docs/same-steps.md gives the format."""

import base64
import binascii
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from adaprops.base.errors import UsageError
from adaprops.base.formatting import format_count
from adaprops.scenarios.model import Operation, ParameterGroup, Scenario
from adaprops.snapshots.notation import format_value, parse_value
from adaprops.snapshots.signature import Signature
from adaprops.snapshots.traces import MIN_EXPONENT, Failure, Fingerprint, Trace, list_marks

type Lines = dict[str, str]

FORMAT, DEFAULTS, NEEDS, SOURCE = "format", "defaults", "needs", "source"
_VERSION, _NOTES, _TERMS = "2", "notes", "terms"
_WIDENED = "widened"


@dataclass(frozen=True)
class Record:
    traces: Sequence[Trace]
    signature: Signature = field(default_factory=Signature)
    needs: Sequence[str] | None = None  # what a step raises without, such as a closure
    notes: Sequence[str] = ()  # on the states of which there is no checkpoint
    lines: Lines = field(default_factory=dict, compare=False)  # from which it was read
    source_checksums: str = ""  # see statements.py


def write_record(record: Record) -> Lines:
    """Each option, group and operation is written once, and a scenario lists their indices."""
    terms: dict[str, int] = {}
    results = {}
    for trace in record.traces:
        scenario = trace.scenario
        parts: list[Any] = [{name: value} for name, value in scenario.options.items()]
        parts += scenario.trainer_options.items()
        texts = map(format_value, [*parts, *scenario.groups, *scenario.operations])
        indices = [terms.setdefault(text, len(terms)) for text in texts]
        if scenario.widened:
            indices.append(terms.setdefault(repr(_WIDENED), len(terms)))
        results[" ".join(map(str, indices))] = _format_result(trace)
    header = {DEFAULTS: vars(record.signature), NEEDS: record.needs, _NOTES: record.notes}
    texts_by_key = {key: format_value(value) for key, value in header.items()}
    texts_by_key |= {SOURCE: record.source_checksums, _TERMS: f"[{','.join(terms)}]", **results}
    lines = {FORMAT: _VERSION}
    for key, text in texts_by_key.items():
        escaped = text.encode("unicode_escape").decode()
        lines[key] = f"{escaped} {_compute_checksum(key, escaped)}"
    return lines


def read_record(lines: Any) -> Record:
    if not isinstance(lines, Mapping) or FORMAT not in lines:
        raise _make_error(FORMAT, "it is missing")
    if lines[FORMAT] != _VERSION:
        raise UsageError(
            f"the steps are recorded in format {lines[FORMAT]!r:.20}, and this adaprops reads "
            f"formats up to {_VERSION}: upgrade adaprops, or record them again with --update"
        )
    header = {
        key: parse_line(lines, key, lambda _, text: parse_value(text))
        for key in (NEEDS, _NOTES, _TERMS)
    }
    signature = Signature()
    if DEFAULTS in lines:  # a counterexample has it only if it has changed
        signature = parse_line(lines, DEFAULTS, lambda _, text: Signature(**parse_value(text)))
    keys = (key for key in lines if key not in (FORMAT, DEFAULTS, SOURCE, *header))
    traces = [parse_line(lines, key, partial(_read_trace, header[_TERMS])) for key in keys]
    checksums = parse_line(lines, SOURCE, lambda _, text: text) if SOURCE in lines else ""
    return Record(traces, signature, header[NEEDS], header[_NOTES], dict(lines), checksums)


def parse_line[T](lines: Mapping[str, Any], key: str, parse: Callable[[str, str], T]) -> T:
    """Verify the line's checksum, and return `parse(key, text)`. Raises UsageError."""
    if key not in lines:
        raise _make_error(key, "it is missing")
    text, _, checksum = str(lines[key]).rpartition(" ")
    if checksum != _compute_checksum(key, text):
        raise _make_error(key, "its checksum does not match")
    try:
        return parse(key, unescape_text(text))
    except (ValueError, SyntaxError, LookupError, TypeError, struct.error) as error:
        raise _make_error(key, str(error)) from None


def unescape_text(text: str) -> str:
    return text.encode("ascii").decode("unicode_escape")


def unpack_fingerprints(text: str, expected_count: int) -> tuple[Fingerprint, ...]:
    words = [word for (word,) in struct.iter_unpack(">i", base64.b64decode(text + "=="))]
    if len(words) != expected_count:
        raise ValueError(
            f"it has {format_count(len(words), 'number')}, and its scenario needs {expected_count}"
        )
    return tuple(Fingerprint(word >> 8, (word & 255) + MIN_EXPONENT) for word in words)


def _pack_fingerprints(fingerprints: Sequence[Fingerprint]) -> str:
    words = [mantissa << 8 | exponent - MIN_EXPONENT for mantissa, exponent in fingerprints]
    return base64.b64encode(struct.pack(f">{len(words)}i", *words)).decode().rstrip("=")


def _format_result(trace: Trace) -> str:
    packed = _pack_fingerprints(trace.fingerprints)
    if trace.ablations:
        packed += f":{_pack_fingerprints(trace.ablations)}"
    if failure := trace.failure:
        return f"{packed} {failure.kind}{'!' * failure.is_explicit} {failure.step}"
    return packed


def _read_trace(terms: Sequence[Any], key: str, text: str) -> Trace:
    parts = [terms[int(index)] for index in key.split()]
    scenario = Scenario(
        tuple(part for part in parts if isinstance(part, ParameterGroup)),
        tuple(part for part in parts if isinstance(part, Operation.__value__)),
        {name: value for part in parts if isinstance(part, dict) for name, value in part.items()},
        dict(part for part in parts if isinstance(part, tuple)),
        widened=_WIDENED in parts,
    )
    marks, failure = list_marks(scenario), None
    packed, *ending = text.split(" ")
    if ending:
        kind, step = ending
        failure = Failure(kind.removesuffix("!"), int(step), kind.endswith("!"))
    count = sum(failure is None or mark < failure.step for mark in marks)
    packed, _, packed_ablations = packed.partition(":")
    fingerprints = unpack_fingerprints(packed, count)
    ablation_count = len(scenario.options) if packed_ablations else 0
    ablations = unpack_fingerprints(packed_ablations, ablation_count)
    return Trace(scenario, marks, fingerprints, failure, key=key, ablations=ablations)


def _compute_checksum(key: str, text: str) -> str:
    return f"{binascii.crc_hqx(ascii((key, text)).encode(), 0):04x}"


def _make_error(key: str, reason: str) -> UsageError:
    return UsageError(
        f"the recorded steps are damaged at the line {key!r:.120}: {reason}. Restore the baseline, "
        "or record it again with --update"
    )
