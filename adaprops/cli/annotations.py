"""Causes as GitHub Actions workflow commands, which annotate the lines of a pull request."""

import os
from collections.abc import Iterable
from pathlib import Path

from adaprops.base.causes import Cause
from adaprops.base.news import News
from adaprops.cli.findings import describe_cause
from adaprops.cli.terminal import print_line

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def print_annotations(causes: Iterable[Cause]) -> None:
    """Print nothing outside GitHub Actions."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd()).resolve()
    for cause in causes:
        worst = cause.worst
        if worst.location is None:
            continue
        path, _, line = worst.location.rpartition(":")
        file = _find_in_workspace(path, workspace).translate(_PROPERTY_ESCAPES)
        title = f"adaprops {worst.check} ({worst.news})".translate(_PROPERTY_ESCAPES)
        level = "warning" if worst.news is News.DESIGN else "error"
        message = describe_cause(cause).translate(_MESSAGE_ESCAPES)
        print_line(f"::{level} file={file},line={line},title={title}::{message}")


def _find_in_workspace(path: str, workspace: Path) -> str:
    """A path of an installed package starts at its import root, which may be src/ in the diff."""
    for root in (Path.cwd().resolve(), workspace, *sorted(workspace.glob("*/"))):
        if (file := root / path).is_file() and file.is_relative_to(workspace):
            return file.relative_to(workspace).as_posix()
    return path
