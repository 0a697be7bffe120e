"""Writes a report without losing anything else that its destination holds."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from adaprops.base.capture import flush_streams
from adaprops.base.errors import UsageError
from adaprops.base.files import get_file_size, write_text

_STANDARD_DESCRIPTORS = (1, 2)
_DESCRIPTOR_PATH = re.compile(r"/(dev|proc/self)/fd/\d+")
_HEADER_BYTES = 1000  # in which a page has its title
_PAGE_HEADER = re.compile(rb"(?s)<!doctype html>.*<title>adaprops|## \S+ adaprops( bench)?: ")
# The top-level keys of our JSON reports, and of pytest-benchmark's.
_JSON_REPORT_KEYS = ({"schema", "results"}, {"machine_info", "benchmarks"})


def is_shared_output(path: Path) -> bool:
    """Return True if other output goes to `path` too, so that a report is appended to it."""
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return bool(
        _find_standard_descriptor(path)
        or _DESCRIPTOR_PATH.fullmatch(path.as_posix())
        or (summary and Path(summary).resolve() == path.resolve())
    )


def require_replaceable(path: Path) -> None:
    """Raise UsageError unless `path` is missing, empty or an earlier report."""
    if get_file_size(path) and not (path.is_file() and _is_report(path)):
        raise UsageError(
            f"{path} is not a report, and a report would replace it: name another file, "
            "or delete this one"
        )


def write_report(path: Path, text: str) -> None:
    if not is_shared_output(path):
        require_replaceable(path)  # again, since it may have been created during the run
        write_text(path, text)
        return
    flush_streams()
    # Reopening a standard stream by its path would give it a second file offset.
    descriptor = _find_standard_descriptor(path)
    separator = "\n" if get_file_size(path) else ""
    try:
        with open(descriptor or path, "ab", closefd=descriptor is None) as file:
            file.write(f"{separator}{text}".encode(errors="backslashreplace"))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _find_standard_descriptor(path: Path) -> int | None:
    for descriptor in _STANDARD_DESCRIPTORS:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _is_report(path: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError, MemoryError), path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if re.match(rb'\{\s*"(schema|machine_info)"', header):
            keys = json.loads(header + file.read()).keys()
            return any(expected <= keys for expected in _JSON_REPORT_KEYS)
        return _PAGE_HEADER.match(header) is not None
    return False
