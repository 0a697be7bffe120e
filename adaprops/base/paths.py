"""File paths as reports show them."""

import re
import sys
from pathlib import Path

_PATH_START = r"""(?<![^\s=,'"`(\[])"""
_ROOT = r"(?:/|[A-Za-z]:\\)(?=[^\s/])"
# Inside quotes a path may contain spaces.
_DIRECTORY = rf"""(?:(?<=['"]){_ROOT}[^'"\n]*|{_PATH_START}{_ROOT}[^\s'",]*)[/\\]"""
_DIRECTORY_PREFIX = re.compile(_DIRECTORY)
_SITE_PACKAGES_PREFIX = re.compile(rf"{_DIRECTORY}(?:site|dist)-packages[/\\]")


def shorten_path(file: Path) -> str:
    """Return `file` relative to the current directory or to sys.path, the same on any machine."""
    roots = sorted((Path(entry) for entry in sys.path if entry), key=lambda root: -len(root.parts))
    # A virtual environment may lie inside the current directory.
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    for root in roots if is_installed else (Path.cwd(), *roots):
        if file.is_relative_to(root):
            return file.relative_to(root).as_posix()
    return str(file)


def shorten_paths(text: str) -> str:
    """Return `text` without absolute paths, which would identify the user or the machine.

    A path becomes relative to site-packages, the current directory or the home directory. Any
    other keeps only its last component.
    """
    if "/" not in text and "\\" not in text:
        return text
    text = _SITE_PACKAGES_PREFIX.sub("", text)
    for directory, abbreviation in ((Path.cwd(), "."), (Path("~").expanduser(), "~")):
        if directory != directory.parent:
            pattern = rf"""{_PATH_START}{re.escape(str(directory))}(?![^\s'"/\\])"""
            text = re.sub(pattern, abbreviation, text)
    return _DIRECTORY_PREFIX.sub(".../", text)
