"""A process for optimizers' code, so that a hang or a crash there does not end the run."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from adaprops.backends import FRAMEWORKS, frameworks
from adaprops.base.errors import describe_exception
from adaprops.workers import linux
from adaprops.workers.process import serve
from adaprops.workers.watch import Reply, Watch

_ENDED = "the optimizer ended its process, by a crash, an exit or running out of memory"
# Windows cannot fork. On macOS, Metal crashes in a child that was forked after MLX or torch loaded.
_SPAWN_PLATFORMS = ("win32", "darwin")


class WorkerLost(Exception):
    """The optimizer ended the process, or hung. The message is written for its author."""

    output = ""  # what it had printed


class TimedOut(WorkerLost):
    at_first_step = False


class Worker:
    """Makes one call at a time. Its process starts when first needed, and again after `close`."""

    def __init__(
        self, limit: float, on_wait: Callable[[], None] = lambda: None, *, uses_gpu: bool = False
    ) -> None:
        self.limit, self._on_wait, self._uses_gpu = limit, on_wait, uses_gpu
        self._process: BaseProcess | None = None
        self._reply: Reply | None = None

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        self.start(function, *arguments)
        finished([self], self._on_wait)
        returned: T = self.result()
        return returned

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        if self._process is None or not self._process.is_alive():
            self.close()
            self._launch()
        self._reply, self.watch.fraction_done = None, 0.0
        with suppress(OSError):  # it has just died, which `finished` will see
            self.watch.pipe.send(partial(function, *arguments))

    def result(self) -> Any:
        """Once `finished` has named it: what the call returned. Raises what the call raised."""
        assert self._reply is not None
        if (error := self._reply.error) is None:
            return self._reply.value
        if isinstance(error, KeyboardInterrupt):  # no Ctrl-C reaches a worker
            error = WorkerLost(f"the optimizer raised {describe_exception(error)}")
        if isinstance(error, WorkerLost):
            error.output = self.watch.transcript.excerpt()
        self.close()
        raise error

    def close(self) -> None:
        """End the process, and any that it started."""
        if self._process is not None:
            self._process.kill()
            if sys.platform != "win32" and self._process.pid:
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.join()
            self.watch.close()
        self._process = None

    def _launch(self) -> None:
        self.watch = watch = Watch(self.limit)
        with watch.link.pipe:
            arguments = (watch.link, watch.interval, dict(os.environ))
            process = _context(self._uses_gpu).Process(target=serve, args=arguments)
            process.start()
            self._process = process

    def _has_finished(self) -> bool:
        assert self._process is not None and self._process.pid is not None
        alive = self._process.is_alive()  # first, so that its last words are still read
        try:
            self._reply = self.watch.receive()
        except EOFError:
            alive = False
        if self._reply is None and not alive:
            self._reply = Reply(error=WorkerLost(self.watch.with_crash(_ENDED)))
        elif self._reply is None and self.watch.stalled(self._process.pid):
            stall = TimedOut(
                f"timed out after {self.limit:g} s with no progress: "
                "if the optimizer is only slow, raise --timeout"
            )
            stall.at_first_step = self.watch.link.steps.value <= 1
            self._reply = Reply(error=stall)
        return self._reply is not None


def finished(workers: Sequence[Worker], on_wait: Callable[[], None] = lambda: None) -> list[Worker]:
    """Wait until some of these busy workers have replied, died or passed their limit."""
    watches = [worker.watch for worker in workers]
    while True:
        on_wait()
        wait([watch.pipe for watch in watches], min(watch.interval for watch in watches))
        if done := [worker for worker in workers if worker._has_finished()]:
            return done


def can_fork() -> bool:
    """Forking saves importing everything again, and is safe until a library starts threads."""
    return sys.platform not in _SPAWN_PLATFORMS and linux.is_single_threaded()


def prepare_frameworks() -> None:
    """Load here what each worker would otherwise load for itself."""
    for framework in frameworks() if sys.platform not in _SPAWN_PLATFORMS else ():
        framework.before_fork()


def _context(uses_gpu: bool) -> Any:
    # CUDA cannot start in a fork of a process that has queried it, as importing Keras does.
    if sys.platform in _SPAWN_PLATFORMS or uses_gpu:
        return multiprocessing.get_context("spawn")
    if can_fork():
        return multiprocessing.get_context("fork")
    # A server that has imported the frameworks, and none of the user's modules, has no threads.
    compilers = [name for framework in FRAMEWORKS for name in framework.compiler_modules]
    loaded = [name for name in [*sys.modules] if name.startswith("adaprops.") or name in compilers]
    multiprocessing.set_forkserver_preload(loaded)
    return multiprocessing.get_context("forkserver")
