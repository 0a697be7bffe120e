"""Redirects the stdout and stderr of user code, from Python or C, to a transcript."""

import ctypes
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from adaprops.base import progress
from adaprops.base.transcript import Transcript

_LIBC = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")

shared: Transcript | None = None  # set in a supervised process, so that it survives a crash
_active: Capture | None = None


class Capture:
    def __init__(self, transcript: Transcript | None = None) -> None:
        self._transcript = transcript

    def text(self) -> str:
        """Return an excerpt of the output so far. Call it inside `capture_output`."""
        flush_streams()
        return self._transcript.excerpt() if self._transcript else ""


@contextmanager
def capture_output() -> Iterator[Capture]:
    """Redirect both streams until the block ends or a debugger starts. Calls may nest."""
    global _active
    # The streams are process-wide, so two threads could not both restore them.
    if threading.current_thread() is not threading.main_thread() or _is_in_debugger():
        yield Capture()
        return
    if _active is not None:
        yield _active
        return
    transcript = shared or Transcript.create()
    transcript.unlink()
    transcript.clear()
    _active = Capture(transcript)
    try:
        with ExitStack() as cleanup:
            _redirect_streams(transcript, cleanup)
            yield _active
    finally:
        _active = None
        if transcript is not shared:
            transcript.close()


def _redirect_streams(transcript: Transcript, cleanup: ExitStack) -> None:
    def stop_capturing() -> None:
        cleanup.close()
        progress.tell(progress.WorkingOn(None))  # disables the timeout while debugging

    flush_streams()
    for descriptor in (1, 2):
        with suppress(OSError):  # it is closed
            saved = os.dup(descriptor)
            cleanup.callback(os.close, saved)
            cleanup.callback(os.dup2, saved, descriptor)
            os.dup2(transcript.file.fileno(), descriptor)
    cleanup.callback(flush_streams)
    cleanup.enter_context(
        redirect_stdout(_RedirectedStream(sys.stdout, transcript, cleanup, stop_capturing))
    )
    cleanup.enter_context(
        redirect_stderr(_RedirectedStream(sys.stderr, transcript, cleanup, stop_capturing))
    )


class _RedirectedStream:
    """Forwards to the original stream after the capture, as a logging handler may keep it."""

    def __init__(
        self,
        original: TextIO,
        transcript: Transcript,
        cleanup: ExitStack,
        stop_capturing: Callable[[], None],
    ) -> None:
        self._original, self._stop_capturing = original, stop_capturing
        self._target: TextIO = os.fdopen(
            os.dup(transcript.file.fileno()), "a", 1, "utf-8", "backslashreplace"
        )
        cleanup.callback(self._restore_target)

    def write(self, text: str) -> int:
        if self._target is not self._original and _is_in_debugger():
            self._stop_capturing()
        return self._target.write(text)

    def flush(self) -> None:
        self._target.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def _restore_target(self) -> None:
        transcript_stream, self._target = self._target, self._original
        with suppress(OSError, ValueError):
            transcript_stream.close()


def _is_in_debugger() -> bool:
    """Return True inside a debugger based on bdb, which prints its location when it stops."""
    if "bdb" not in sys.modules:
        return False
    frames = traceback.walk_stack(inspect.currentframe())
    is_tracing = getattr(sys.gettrace(), "__module__", None) == "bdb"
    return is_tracing or any(
        frame.f_globals.get("__name__") in ("bdb", "pdb") for frame, _ in frames
    )


def flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        with suppress(OSError, ValueError):
            stream.flush()
    _LIBC.fflush(None)
