"""The baseline: the committed file of verdicts with which a run is compared.

Each section is keyed by optimizer and has one line per value, so that a change to one optimizer
touches only its own lines.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adaprops.base.errors import UsageError
from adaprops.base.files import (
    MAX_FILE_BYTES,
    get_file_size,
    make_damaged_file_error,
    read_json,
    write_text,
)
from adaprops.base.results import CRASH, PROPERTY, Result, Verdict
from adaprops.cases.checksums import add_checksum, verify_checksum
from adaprops.checks import REVISION
from adaprops.project.expectations import parse_verdict
from adaprops.project.migrations import SCENARIO_REVISION, find_released_kind, migrate_baseline
from adaprops.project.selection import SAME_STEPS

SCHEMA = 3
_SECTIONS = ("verdicts", "not_built", "revisions", "settings", "failures", "steps")
_MULTILINE_DEPTH = 3  # section, optimizer and check each get their own lines


@dataclass(frozen=True)
class KnownFailure:
    kind: str | None  # None in schema 1
    counterexample: dict[str, Any] | None


@dataclass(frozen=True)
class Entry:
    """The recorded outcome of one check on one optimizer."""

    verdict: Verdict
    failures: tuple[KnownFailure, ...] = ()
    revision: int = REVISION  # of adaprops' checks, when this was recorded

    @property
    def kinds(self) -> list[str]:
        return sorted({failure.kind for failure in self.failures if failure.kind})

    def count_failures(self, kind: str) -> int:
        return sum(failure.kind == kind for failure in self.failures)

    @property
    def predates_scenarios(self) -> bool:
        return self.revision < SCENARIO_REVISION

    def translate_kind(self, failure: Result) -> str:
        """Return the failure's kind, as the version that recorded this entry named it."""
        released = find_released_kind(failure, self.kinds) if self.predates_scenarios else None
        return released or str(failure.kind)

    def permits(self, failure: Result, earlier: Sequence[Result]) -> bool:
        """Return True if this entry permits `failure` in addition to the `earlier` ones.

        Crashes of one type are distinguished by line. Edits change line numbers, so only their
        count is compared. Schema 1 stored no kind, so it permits any failure.
        """
        kind = self.translate_kind(failure)
        same_kind = [one for one in earlier if one.site and self.translate_kind(one) == kind]
        return not self.kinds or len(same_kind) < self.count_failures(kind)

    def list_notes(self, result: Result) -> list[str]:
        """Return notes on a permitted failure that differs from the recorded one."""
        if not (result.ok and self.verdict == result.verdict == Verdict.FAIL):
            return []
        label = f"{result.optimizer}: {result.check}"
        found_kinds = list(map(self.translate_kind, result.failures))
        if self.kinds:
            fixed_kinds = (kind for kind in self.kinds if kind not in found_kinds)
            return [
                f"{label} no longer fails by {kind}: --update records that" for kind in fixed_kinds
            ]
        crashes = (kind for kind in found_kinds if str(kind).startswith(CRASH))
        return [
            f"{label} fails by a {kind}, and the baseline cannot tell if that is new"
            for kind in crashes
        ]

    def __str__(self) -> str:
        is_default_kind = self.kinds in ([], [PROPERTY])
        kinds = (
            kind + f" at {self.count_failures(kind)} lines" * (self.count_failures(kind) > 1)
            for kind in self.kinds
        )
        return str(self.verdict) if is_default_kind else f"{self.verdict} ({', '.join(kinds)})"


@dataclass
class Baseline:
    entries: dict[tuple[str, str], Entry] = field(default_factory=dict)  # by optimizer and check
    # The other fields are keyed by optimizer.
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    steps: dict[str, dict[str, str]] = field(default_factory=dict)
    not_built: dict[str, str] = field(default_factory=dict)  # the reason

    @property
    def revision(self) -> int:
        """The revision of the oldest entry, since an update may be partial."""
        return min((entry.revision for entry in self.entries.values()), default=REVISION)

    @property
    def optimizers(self) -> set[str]:
        return {name for name, _ in self.entries}

    def drop_orphans(self) -> None:
        """Delete the settings and the steps that no entry needs."""
        names = self.optimizers
        self.settings = {name: row for name, row in self.settings.items() if name in names}
        self.steps = {n: row for n, row in self.steps.items() if (n, SAME_STEPS) in self.entries}

    def get_entries(self, optimizer: str) -> dict[str, Entry]:
        return {check: entry for (name, check), entry in self.entries.items() if name == optimizer}


def read_baseline(path: Path, *, to_update: bool = False) -> Baseline:
    """Raises UsageError if the file is damaged, or if it is missing and `to_update` is False."""
    if not get_file_size(path):
        if to_update:
            return Baseline()
        raise UsageError(
            f"the baseline {path} is missing or empty: "
            "write it with `adaprops check --baseline FILE --update`"
        )
    try:
        return _load_baseline(path)
    except UsageError as error:
        # It may be another file, named by mistake.
        advice = (
            "\n--update does not replace a file that it cannot read: delete it to create a new one"
        )
        raise UsageError(f"{error}{advice if to_update else ''}") from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    """Write `baseline` atomically. Raises UsageError if it would exceed MAX_FILE_BYTES."""
    sections: dict[str, dict[str, Any]] = {name: {} for name in _SECTIONS}
    revision = baseline.revision
    for (optimizer, check), entry in sorted(baseline.entries.items()):
        sections["verdicts"].setdefault(optimizer, {})[check] = entry.verdict
        if entry.revision != revision:
            sections["revisions"].setdefault(optimizer, {})[check] = entry.revision
        if entry.failures:
            failures = [_encode_failure(check, failure) for failure in entry.failures]
            sections["failures"].setdefault(optimizer, {})[check] = failures
    for optimizer, reason in sorted(baseline.not_built.items()):
        sections["not_built"][optimizer] = {"reason": reason}
    for optimizer, settings in sorted(baseline.settings.items()):
        sections["settings"][optimizer] = dict(sorted(settings.items()))
    sections["steps"] = dict(sorted(baseline.steps.items()))
    data = {"schema": SCHEMA, "revision": revision, **sections}
    text = _format_multiline(data, depth=0) + "\n"
    if len(text.encode(errors="backslashreplace")) > MAX_FILE_BYTES:  # it could not be read again
        raise UsageError(
            f"the baseline {path} would exceed the limit of {MAX_FILE_BYTES // 2**20} MiB: "
            "divide the targets among several baselines"
        )
    write_text(path, text)


def _load_baseline(path: Path) -> Baseline:
    data = read_json(path, "baseline", SCHEMA)
    if "kind" in data:
        raise UsageError(f"{path} is a {data['kind']}: the verdicts need a file of their own")
    data = migrate_baseline(data, _SECTIONS)
    if missing := [name for name in _SECTIONS if not _is_nested_dict(data.get(name))]:
        raise make_damaged_file_error(path, "baseline", f"it has no {missing[0]} by optimizer")
    baseline = Baseline(settings=data["settings"], steps=data["steps"])
    baseline.not_built = {name: str(row.get("reason")) for name, row in data["not_built"].items()}
    try:
        for optimizer, by_check in data["verdicts"].items():
            for check in by_check:
                baseline.entries[optimizer, check] = _decode_entry(data, optimizer, check)
            if not all(isinstance(line, str) for line in data["steps"].get(optimizer, {}).values()):
                raise ValueError("a line of its steps is not a string")
    except ValueError as error:
        raise make_damaged_file_error(
            path, "baseline", f"under {optimizer}, {error}".rstrip("?")
        ) from None
    return baseline


def _decode_entry(data: dict[str, Any], optimizer: str, check: str) -> Entry:
    revision = data["revisions"].get(optimizer, {}).get(check, data.get("revision"))
    failures = data["failures"].get(optimizer, {}).get(check, [])
    verdict = parse_verdict(data["verdicts"][optimizer][check])
    if type(revision) is not int or revision < 1:
        raise ValueError(f"{check} has no revision number")
    if check == SAME_STEPS and verdict == Verdict.FAIL:
        raise ValueError(f"{check} is expected to fail, which would permit any change")
    if check == SAME_STEPS and verdict == Verdict.PASS and not data["steps"].get(optimizer):
        raise ValueError("the steps are missing")
    if revision > 1 and optimizer not in data["settings"]:
        raise ValueError("the settings are missing")
    requires_failures = verdict == Verdict.FAIL and revision > 1  # or it would permit any
    if not isinstance(failures, list) or (requires_failures and not failures):
        raise ValueError(f"{check} does not list its failures")
    return Entry(verdict, tuple(_decode_failure(check, stored) for stored in failures), revision)


def _decode_failure(check: str, stored: Any) -> KnownFailure:
    match stored:
        case {"kind": str() | None as kind, "counterexample": checksummed}:
            return KnownFailure(
                kind, None if checksummed is None else verify_checksum(check, checksummed)
            )
    raise ValueError(f"a failure of {check} has no kind or no counterexample")


def _encode_failure(check: str, failure: KnownFailure) -> dict[str, Any]:
    case = failure.counterexample
    return {
        "kind": failure.kind,
        "counterexample": None if case is None else add_checksum(check, case),
    }


def _is_nested_dict(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(row, dict) for row in value.values())


def _format_multiline(value: Any, depth: int) -> str:
    """Return JSON with a line for each key down to `_MULTILINE_DEPTH`, and for each failure."""
    indentation = "  " * depth
    if depth < _MULTILINE_DEPTH and isinstance(value, dict) and value:
        lines = [
            f"{_format_inline(key)}: {_format_multiline(item, depth + 1)}"
            for key, item in value.items()
        ]
        opening, closing = "{", "}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        lines, opening, closing = [_format_inline(item) for item in value], "[", "]"
    else:
        return _format_inline(value)
    body = ",\n".join(f"{indentation}  {line}" for line in lines)
    return f"{opening}\n{body}\n{indentation}{closing}"


def _format_inline(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
