"""What is running and how long the rest may take: a bar on a terminal, or lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from adaprops.base.formatting import format_count
from adaprops.base.results import printable

# Seconds between log lines. The interval doubles, so that a long run writes few of them.
_FIRST_LOG_INTERVAL, _MAX_LOG_INTERVAL = 5, 160
_MIN_SECONDS_FOR_MINUTES = 90


def _write_stderr(line: str) -> None:
    with suppress(OSError):
        print(line, file=sys.stderr, flush=True)


class ProgressDisplay:
    """A context manager that draws a bar on stderr, or else passes lines to `write_log`."""

    def __init__(self, total: int, write_log: Callable[[str], None] = _write_stderr) -> None:
        console = Console(stderr=True)
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,  # its thread would keep workers from being forked
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not console.is_terminal,
        )
        self._row = self._bar.add_task("", total=total)
        self._total, self._done_count = total, 0
        self._started, self._write_log = time.monotonic(), write_log
        self._next_log_time, self._log_interval = self._started, _FIRST_LOG_INTERVAL

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_bar()

    def advance(self) -> None:
        self._done_count += 1

    def show_running(self, activity: str) -> None:
        """Estimate the remaining time from the count of `advance`. A short run logs nothing."""
        elapsed = time.monotonic() - self._started
        if elapsed >= _FIRST_LOG_INTERVAL or not self._bar.disable:
            done_count = self._done_count
            remaining = elapsed * (self._total / done_count - 1) if done_count else None
            self.show(activity, done_count, remaining)

    def show(self, activity: str, done_count: int, remaining_seconds: float | None) -> None:
        status = f"running {activity}{_format_remaining(remaining_seconds)}"
        status = printable(" ".join(status.splitlines()))
        self._bar.update(self._row, completed=done_count, description=status, refresh=True)
        if self._bar.disable and (now := time.monotonic()) >= self._next_log_time:
            self._write_log(f"{done_count} of {self._total} done; {status}")
            self._log_interval = min(2 * self._log_interval, _MAX_LOG_INTERVAL)
            self._next_log_time = now + self._log_interval

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Remove the bar while other text is printed."""
        self._stop_bar()
        yield
        self._bar.start()

    def _stop_bar(self) -> None:
        if not self._bar.disable:  # or rich would print an empty line
            self._bar.stop()


def _format_remaining(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < _MIN_SECONDS_FOR_MINUTES:
        return f"; about {max(1, round(seconds))} s left"
    return f"; about {format_count(round(seconds / 60), 'minute')} left"
