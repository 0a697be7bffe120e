"""Watching another process for a hang, by a clock that other programs' load does not move."""

import faulthandler
import multiprocessing
import sys
import time
from ctypes import c_longlong
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from adaprops.base import capture, progress
from adaprops.base.transcript import Transcript
from adaprops.workers import linux

# Compiling, importing and our own work may take this many times the limit. So may being stopped.
_PATIENCE = 30


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: BaseException | None = None


@dataclass(frozen=True)
class Link:
    """The watched process's end."""

    pipe: Connection
    steps: c_longlong
    excuses: c_longlong  # goes up while it is busy with something other than a step
    transcript: Path
    crash_log: Path

    def attach(self) -> None:
        progress.report_to(self.pipe.send, self.steps)
        capture.shared = Transcript(self.transcript)
        capture.shared.unlink()
        crash_log = Transcript(self.crash_log)
        crash_log.unlink()
        faulthandler.enable(crash_log.file, all_threads=False)
        sys.meta_path.insert(0, self)

    def find_spec(self, *_: object, **__: object) -> None:
        """An import hook that finds nothing, and so sees a large library load."""
        self.excuses.value += 1


class Watch:
    def __init__(self, limit: float) -> None:
        self.limit = limit  # seconds with no `send_heartbeat`, inside `working_on`
        self.working_on: str | None = None
        self.fraction_done = 0.0  # of the current call
        self.transcript, self._crash_log = Transcript.create(), Transcript.create()
        self.pipe, theirs = multiprocessing.Pipe()
        steps, excuses = (multiprocessing.RawValue(c_longlong) for _ in range(2))
        self.link = Link(theirs, steps, excuses, self.transcript.path, self._crash_log.path)
        self._steps = self._excuses = 0
        self._cpu: dict[Path, float] = {}
        self._restart()

    @property
    def interval(self) -> float:
        """How often to call `stalled`."""
        return min(1, self.limit / 5)

    def receive(self) -> Reply | None:
        """The reply, if it has come. Raises EOFError if none can."""
        try:
            while self.pipe.poll():
                match self.pipe.recv():
                    case progress.WorkingOn(name):
                        self.working_on = name
                        self._restart()
                    case progress.TimeLimit(seconds):
                        self.limit = seconds
                    case progress.FractionDone(fraction):
                        self.fraction_done = fraction
                    case Reply() as reply:
                        return reply
        except OSError as error:
            raise EOFError from error
        return None

    def stalled(self, pid: int) -> bool:
        self.transcript.trim()
        elapsed = time.monotonic() - self._looked
        if self.working_on is None or self.link.steps.value != self._steps:
            self._restart()
        elif elapsed >= self.interval:
            self._looked += elapsed
            # A far longer gap means that this process stood still, and most likely that one too.
            self._spent += self._own_share(pid, min(elapsed, 2 * self.interval))
        return self._spent >= self.limit

    def with_crash(self, message: str) -> str:
        """The message, and the signal and innermost frames if it crashed."""
        return "\n".join([message, *self._crash_log.excerpt().splitlines()[:6]])

    def close(self) -> None:
        self.pipe.close()
        self.link.pipe.close()
        self.transcript.close()
        self._crash_log.close()

    def _restart(self) -> None:
        self._steps, self._spent, self._looked = self.link.steps.value, 0.0, time.monotonic()
        self._cpu = {}

    def _own_share(self, pid: int, elapsed: float) -> float:
        """The time that it spent working or asleep, and not waiting for a processor."""
        threads, before = linux.threads(pid), self._cpu
        self._cpu = {thread.folder: thread.cpu_seconds for thread in threads}
        excused, self._excuses = self.link.excuses.value != self._excuses, self.link.excuses.value
        if any(thread.runnable for thread in threads):
            worked = max(now - before.get(folder, now) for folder, now in self._cpu.items())
            elapsed = min(elapsed, worked)
        elif not all(thread.asleep for thread in threads):
            excused = True
        return elapsed / _PATIENCE if excused else elapsed
