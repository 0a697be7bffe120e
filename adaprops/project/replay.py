"""Writes, reads and replays counterexample files."""

import base64
import json
import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from adaprops.backends import get_environment
from adaprops.base.errors import UsageError, describe_exception
from adaprops.base.files import (
    MAX_FILE_BYTES,
    OUTPUT_DIRECTORY,
    make_damaged_file_error,
    parse_json,
    read_json,
    write_json,
)
from adaprops.base.paths import shorten_paths
from adaprops.base.results import Result
from adaprops.base.shell import format_command
from adaprops.cases.checksums import add_checksum, hash_json, verify_checksum
from adaprops.objectives.source import contains_unnamed_function
from adaprops.project.migrations import migrate_saved_failure
from adaprops.project.task import Task, resolve_config
from adaprops.project.task_spec import INCOMPLETE, TaskSpec
from adaprops.reproducers import Reproducer

SCHEMA = 3
_FILE_KIND = "counterexample"
_MAX_NAME_LENGTH = 60  # of each name in a file name, which file systems limit to 255 bytes
# In place of a path: this prefix, then the file's JSON, compressed and in URL-safe base64.
_INLINE_PREFIX = "data:"
_INLINE_LABEL = Path("<inline>")  # in error messages
_SAVED_PATH = re.compile(rf"{re.escape(OUTPUT_DIRECTORY.name)}/[\w-]+\.json")


@dataclass(frozen=True)
class SavedFailure:
    path: Path
    spec: TaskSpec
    case: dict[str, Any]
    backend: str | None = None  # the setting that selected the framework's back end
    test: str | None = None  # the pytest node that can rebuild a task which is not importable
    has_unnamed_objective: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.spec.optimizer.name, self.spec.check.name

    @property
    def importable(self) -> bool:
        return self.spec.is_importable and not self.has_unnamed_objective

    @property
    def command(self) -> str:
        """The command or the Python call that replays it."""
        path = self.path.as_posix()
        if self.importable:
            return format_command(["adaprops", "replay", path])
        if self.test:
            return format_command(["pytest", self.test, f"--adaprops-replay={path}"])
        return f"adaprops.check(optimizer, replay={path!r})"

    def checks(self) -> list[str] | None:
        """Return the check's spec, if it can be imported without running the test's module."""
        address = self.spec.check.address
        return [address.spec] if address and address.root == Path.cwd().resolve() else None

    def task(self) -> Task:
        """Import the saved task. Raises UsageError if a part of it has no importable name."""
        if not self.importable:
            raise UsageError(
                f"{self.path} is for an optimizer, a check or an objective with no importable "
                f"name. Replay it with: {self.command}"
            )
        return Task.from_spec(self.spec)

    def evaluate(self, task: Task) -> Result:
        """Return the verdict on this case alone, under the settings that found it."""
        return self._call_with_case(task, Task.replay)

    def build_reproducer(self, task: Task) -> Reproducer:
        try:
            return self._call_with_case(task, Task.build_reproducer)
        except UsageError as error:
            raise UsageError(f"no script for {self.path}: {error}") from None

    def _call_with_case[T](self, task: Task, method: Callable[[Task, dict[str, Any]], T]) -> T:
        if self.backend not in (None, get_environment(task.target.subject)):
            raise UsageError(f"{self.path} was found on another back end: set {self.backend!s:.60}")
        saved = resolve_config(replace(self.spec.settings, objectives=None))
        config = replace(task.setup, profile=saved.profile, seed=saved.seed)
        config = replace(config, shapes=saved.shapes, vary_options=saved.vary_options)
        task = replace(task, setup=config)
        try:
            return method(task, self.case)
        except KeyboardInterrupt, UsageError:
            raise
        except BaseException as error:
            raise UsageError(
                f"{task.check.name} cannot evaluate {self.path}, so run the check again. "
                f"It stopped on {describe_exception(error)}"
            ) from None


def save_counterexample(task: Task, result: Result, rootdir: Path | None) -> Result:
    """Write the result's counterexample, if it has one, and add the command that replays it.

    `rootdir` is that of the pytest run in progress, if there is one.
    """
    if result.counterexample is None:
        return result
    spec, backend = task.to_spec(), get_environment(task.target.subject)
    is_unnamed = spec.settings.objectives is None and contains_unnamed_function(
        result.counterexample
    )
    test = None if spec.is_importable and not is_unnamed else _get_current_test_id(rootdir)
    data = {"schema": SCHEMA, **spec.to_json(), **({"backend": backend} if backend else {})}
    if is_unnamed:
        data["load"]["objectives"] = None
    data |= {"test": test, **add_checksum(result.check, result.counterexample)}
    label = f"{result.optimizer[-_MAX_NAME_LENGTH:]}-{result.check[:_MAX_NAME_LENGTH]}"
    label = re.sub(r"[^A-Za-z0-9_]+", "-", label)
    path = OUTPUT_DIRECTORY / f"{label.strip('-')}-{hash_json(data)[:8]}.json"
    try:
        write_json(path, data)
    except UsageError as error:  # a read-only directory must not abort the run
        return replace(result, message=f"{result.message}\nnot saved for replay: {error}")
    saved = SavedFailure(path, spec, result.counterexample, backend, test, is_unnamed)
    return replace(result, replay=saved.command)


def inline_counterexample(command: str, max_length: int) -> str | None:
    """Return a replay command that holds its file's content in place of the path.

    Return None if it would exceed `max_length` characters, or if the file has been deleted.
    """
    if (match := _SAVED_PATH.search(command)) is None:
        return command
    try:
        data = read_json(Path(match[0]), _FILE_KIND, SCHEMA)
    except UsageError:
        return None
    data |= {key: shorten_paths(data[key]) for key in ("optimizer", "reference") if data[key]}
    compressed = zlib.compress(json.dumps(data, separators=(",", ":")).encode(), level=9)
    encoded = base64.urlsafe_b64encode(compressed).decode().rstrip("=")
    command = command.replace(match[0], _INLINE_PREFIX + encoded)
    return command if len(command) <= max_length else None


def _decode_inline(text: str) -> dict[str, Any]:
    decompressor = zlib.decompressobj()
    with suppress(ValueError, zlib.error):
        compressed = base64.urlsafe_b64decode(text.removeprefix(_INLINE_PREFIX) + "==")
        content = decompressor.decompress(compressed, MAX_FILE_BYTES)
    if not decompressor.eof:
        raise UsageError(
            f"the argument that starts with {_INLINE_PREFIX!r} is truncated or damaged: "
            "copy the whole command from the report"
        )
    return parse_json(content, _INLINE_LABEL, _FILE_KIND, SCHEMA)


def read_saved(path: Path) -> SavedFailure:
    """`path` is a counterexample file, or the argument that `inline_counterexample` wrote."""
    if str(path).startswith(_INLINE_PREFIX):
        data, path = _decode_inline(str(path)), _INLINE_LABEL
    else:
        data = read_json(path, _FILE_KIND, SCHEMA)
    data = migrate_saved_failure(data)
    try:
        spec = TaskSpec.from_json(data)
        if not isinstance(test := data.get("test", False), str | None):
            raise ValueError(INCOMPLETE)
        case = verify_checksum(spec.check.name, data)
    except ValueError as error:
        raise make_damaged_file_error(path, _FILE_KIND, str(error)) from None
    return SavedFailure(path, spec, case, data.get("backend"), test, "objectives" in data["load"])


def _get_current_test_id(rootdir: Path | None) -> str | None:
    """Return the running test's node id, relative to the current directory."""
    node = os.environ.get("PYTEST_CURRENT_TEST", "")
    if not node or rootdir is None:
        return None
    file, _, name = node.rpartition(" ")[0].partition("::")
    return f"{Path(os.path.relpath(rootdir / file)).as_posix()}::{name}"
