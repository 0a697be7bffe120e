"""A temporary file of the output of user code, and excerpts from it."""

import os
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Self

from adaprops.base.results import printable

# An excerpt is part of a failure message, so it must fit on a screen.
_BYTES_AT_EACH_END = 16_000
_LINES_AT_EACH_END = 10
_MAX_LINE_LENGTH = 200
_MAX_FILE_BYTES = 64_000_000  # `trim` truncates a larger file


class Transcript:
    """A file in append mode, which several processes may have open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path.open("a+b", buffering=0)

    @classmethod
    def create(cls) -> Self:
        descriptor, name = tempfile.mkstemp(prefix="adaprops-")
        os.close(descriptor)
        return cls(Path(name))

    def unlink(self) -> None:
        """Call it once every writer has the file open, so that a killed run leaves no file."""
        if os.name == "posix":
            self.path.unlink(missing_ok=True)

    def close(self) -> None:
        self.file.close()
        self.path.unlink(missing_ok=True)

    def clear(self) -> None:
        self.file.truncate(0)

    def trim(self) -> None:
        """Truncate an oversized file, so that an infinite loop cannot fill the disk."""
        if self._get_size() > _MAX_FILE_BYTES:
            self.file.truncate(_BYTES_AT_EACH_END)

    def excerpt(self) -> str:
        """Return the first and the last lines, with consecutive duplicates collapsed."""
        size = self._get_size()
        if size > 2 * _BYTES_AT_EACH_END:
            first = self._read_lines(0, _BYTES_AT_EACH_END)
            last = self._read_lines(size - _BYTES_AT_EACH_END, _BYTES_AT_EACH_END)
            first, last = first[:-1] or first, last[1:] or last  # drops the two partial lines
        else:
            first = last = self._read_lines(0, size)
            if len(first) <= 2 * _LINES_AT_EACH_END:
                return "\n".join(first)
        return "\n".join([*first[:_LINES_AT_EACH_END], "[cut short]", *last[-_LINES_AT_EACH_END:]])

    def _get_size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def _read_lines(self, start: int, size: int) -> list[str]:
        self.file.seek(start)
        lines = self.file.read(size).decode(errors="backslashreplace").splitlines()
        return [
            printable(line, _MAX_LINE_LENGTH) + (" [repeated]" if len(list(duplicates)) > 1 else "")
            for line, duplicates in groupby(filter(str.strip, lines))
        ]
