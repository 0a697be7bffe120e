"""Exception types, and the formatting of exceptions for messages."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from adaprops.base.paths import shorten_path
from adaprops.base.results import printable

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_MAX_LINE_LENGTH = 2000  # of an exception's message, so that its frames stay visible
_MAX_FRAME_COUNT = 4  # the innermost frames, where the cause usually is
_MAX_CHOICE_COUNT = 25  # listed for an unknown name; more would fill the screen


class UsageError(ValueError):
    """Invalid input. The message names the cause and the fix, and is shown with no traceback."""


class MissingModuleError(UsageError):
    """No module with the requested name can be imported."""


@dataclass(frozen=True)
class _LazyMessage:
    """Defers formatting a traceback, which costs about 100 steps and is rarely shown."""

    action: str
    error: BaseException

    def __str__(self) -> str:
        return f"{self.action} raised {describe_exception(self.error)}"


class OptimizerError(Exception):
    """The optimizer raised or violated the protocol. The message addresses its author."""

    @classmethod
    def wrapping(cls, action: str, error: BaseException) -> OptimizerError:
        wrapped = cls(_LazyMessage(action, error))
        wrapped.__cause__ = error
        return wrapped


class BuildError(OptimizerError):
    """The constructor raised."""


class UnsupportedInputError(OptimizerError):
    """The optimizer deliberately rejected a shape or a set of options, so the case is skipped."""


class Undefined(Exception):
    """The property has no meaning for this optimizer. The message says why."""


@contextmanager
def wrap_optimizer_errors(
    action: str, kind: type[OptimizerError] = OptimizerError
) -> Iterator[None]:
    """Re-raise any Exception as `kind`, with a message that names `action`, such as "step()"."""
    try:
        yield
    except Exception as error:
        raise kind.wrapping(action, error) from error


def describe_exception(error: BaseException) -> str:
    """Return the exception and its innermost frames outside adaprops and the standard library."""
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if _is_user_file(Path(f.filename))
    ]
    for frame in frames:
        frame.filename = shorten_path(Path(frame.filename))
    lines = [_format_exception_line(error), *traceback.format_list(frames[-_MAX_FRAME_COUNT:])]
    return "\n".join(printable(line.rstrip(), _MAX_LINE_LENGTH) for line in lines)


def _format_exception_line(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:  # a user-defined __str__ may raise
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


@cache
def _is_user_file(file: Path) -> bool:
    # Outside a virtual environment, site-packages is inside the standard library's directory.
    is_stdlib = file.is_relative_to(sysconfig.get_path("stdlib"))
    if is_stdlib and "site-packages" not in file.parts:
        return False
    return not file.is_relative_to(_PACKAGE_DIRECTORY) and not file.name.startswith("<frozen")


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """Return the error for a `name` that is not in `known`, suggesting the closest match."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(str(name), choices, n=1):
        return UsageError(f"unknown {kind} {name!r}: did you mean {nearest[0]!r}?")
    listed = ", ".join(choices[:_MAX_CHOICE_COUNT])
    listed += ", ..." if len(choices) > _MAX_CHOICE_COUNT else ""
    return UsageError(f"unknown {kind} {name!r}: choose from {listed}")
