"""Size-limited reads and atomic writes of baselines, counterexamples and reports."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from adaprops.base.errors import UsageError

OUTPUT_DIRECTORY = Path(".adaprops")  # holds counterexamples and the cache; safe to delete
# Parsed JSON can take 25 times its size in memory. A library of 100 optimizers needs a few MB.
MAX_FILE_BYTES = 32 * 2**20
# Our own files nest about 15 deep. Copying or printing a value recurses once for each level.
_MAX_DEPTH = 100
_LOCK_POLL_SECONDS = 0.02  # short, since a lock is held only to rewrite one file


def get_file_size(path: Path) -> int | None:
    """Return the size in bytes, or None if `path` is missing. PermissionError propagates."""
    try:
        return path.stat().st_size
    except FileNotFoundError, NotADirectoryError:
        return None


def read_bytes(path: Path, kind: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Read a `kind` of file, such as "baseline". Raises UsageError beyond `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {kind} {path}: {error.strerror}") from None
    if len(content) > max_bytes:
        raise UsageError(f"the {kind} {path} is too large: the limit is {max_bytes // 2**20} MiB")
    return content


def write_text(path: Path, text: str) -> None:
    """Replace the file atomically, so that an interrupted run leaves the old one intact."""
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, data: dict[str, Any]) -> None:
    write_text(path, format_json(data))


def format_json(data: dict[str, Any]) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


@contextmanager
def lock_file(path: Path, timeout: float = 10) -> Iterator[None]:
    """Hold an exclusive lock file beside `path`. Raises UsageError after `timeout` seconds."""
    target, deadline = path.resolve(), time.monotonic() + timeout
    lock = target.with_name(f".{target.name}.lock")
    while True:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise UsageError(
                    f"another run is writing {path}: if none is, delete {lock}"
                ) from None
            time.sleep(_LOCK_POLL_SECONDS)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def read_json(path: Path, kind: str, schema: int) -> dict[str, Any]:
    """Read a `kind` of file, such as "baseline", whose newest known schema is `schema`."""
    return parse_json(read_bytes(path, kind), path, kind, schema)


def parse_json(content: bytes, path: Path, kind: str, schema: int) -> dict[str, Any]:
    """As `read_json`, for `content` that is already in memory. `path` is for error messages."""
    try:
        data = json.loads(content, object_pairs_hook=_build_unique_dict)
    except KeyError as error:
        raise make_damaged_file_error(
            path, kind, f"it has {error} twice, possibly from a bad merge"
        ) from None
    except ValueError as error:
        raise make_damaged_file_error(path, kind, f"it is not JSON ({error})") from None
    except RecursionError:
        raise make_nesting_error(path) from None
    except MemoryError:
        raise UsageError(f"the {kind} {path} does not fit into the available memory") from None
    require_shallow(data, path)
    file_schema = data.get("schema") if isinstance(data, dict) else None
    if type(file_schema) is not int or file_schema < 1:
        raise make_damaged_file_error(path, kind, "it has no schema number")
    if file_schema > schema:
        raise UsageError(
            f"the {kind} {path} has schema {file_schema}, and this adaprops reads up to {schema}: "
            "upgrade adaprops"
        )
    return dict(data)


def require_shallow(data: object, path: Path) -> None:
    """Raise UsageError if the lists and dicts that were read from `path` nest too deeply."""
    containers: list[Any] = [[data]]
    for _ in range(_MAX_DEPTH + 1):
        children = (one.values() if isinstance(one, dict) else one for one in containers)
        containers = [one for one in chain.from_iterable(children) if type(one) in (dict, list)]
    if containers:
        raise make_nesting_error(path)


def make_nesting_error(path: Path) -> UsageError:
    return UsageError(f"{path} is nested too deeply: the limit is {_MAX_DEPTH} levels")


def make_damaged_file_error(path: Path, kind: str, reason: str) -> UsageError:
    return UsageError(f"the {kind} {path} is damaged: {reason}. Restore it, or write it again.")


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raises KeyError for a duplicate key."""
    if len(unique := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return unique
