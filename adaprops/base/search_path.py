"""The directories of the targets. They are on sys.path only while user code runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# True for those that precede site-packages. They are kept, since a step may import lazily.
_directories: dict[str, bool] = {}
_inserted_stack: list[list[str]] = []  # what each active `extend_sys_path` has inserted


def register_directory(directory: Path, *, first: bool) -> None:
    """Add `directory` to sys.path in every `extend_sys_path` block, at the front if `first`."""
    _directories[str(directory)] = _directories.pop(str(directory), False) or first
    _insert_directories()


@contextmanager
def extend_sys_path() -> Iterator[None]:
    """Put the registered directories on sys.path for the duration of the block."""
    _inserted_stack.append([])
    _insert_directories()
    try:
        yield
    finally:
        for directory in _inserted_stack.pop():
            with suppress(ValueError):
                sys.path.remove(directory)


def _insert_directories() -> None:
    """Only the latest goes first, so that one project's modules never shadow another's."""
    latest = next(
        (directory for directory in reversed(_directories) if _directories[directory]), None
    )
    for directory in reversed(_directories) if _inserted_stack else ():
        if directory not in sys.path or (directory == latest and sys.path[0] != directory):
            sys.path.insert(0 if directory == latest else len(sys.path), directory)
            _inserted_stack[-1].append(directory)
