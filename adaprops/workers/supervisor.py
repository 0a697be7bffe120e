"""Runs the command so that only it can set the exit status, and nothing outlives it. For Linux.

The command imports users' modules, which may exit, crash, hang or start processes. So there are
three processes. The one that the user started only waits. Its child, the keeper, watches the third,
which does the work. When either of those ends, however it ends, the keeper ends all that is left.
"""

import atexit
import math
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from typing import NoReturn

from adaprops.base.capture import flush_streams
from adaprops.base.results import with_output
from adaprops.workers import linux
from adaprops.workers.watch import Link, Reply, Watch

_SECONDS_TO_EXIT = 5  # for the exit handlers of users' modules


def supervised(command: Callable[[], int], complain: Callable[[str], int]) -> int:
    """The status that `command` returns. If it never does, that of `complain`, told why."""
    # A terminal or a CI job signals a whole group, and `kill` one process. The work is interrupted
    # once either way, since it heeds only the signal that is passed down to it.
    stops = {signal.SIGINT, signal.SIGTERM}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*stops, signal.SIGUSR2})
    lifeline, held = os.pipe()
    keeper = _fork(partial(_keep, command, complain, lifeline, held))
    os.close(lifeline)
    heeded = [stop for stop in stops if signal.getsignal(stop) != signal.SIG_IGN]
    previous = {
        stop: signal.signal(stop, lambda *_: os.kill(keeper, signal.SIGUSR2)) for stop in heeded
    }
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.waitid(os.P_PID, keeper, os.WEXITED | os.WNOWAIT)
    for stop, handler in previous.items():
        signal.signal(stop, handler)
    status = os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1])
    os.close(held)
    return status if status >= 0 else complain(f"the run {_ending(status)}")


def _keep(
    command: Callable[[], int], complain: Callable[[str], int], lifeline: int, held: int
) -> int:
    os.close(held)
    linux.adopt_orphans()
    try:
        watch = Watch(math.inf)
    except OSError as error:
        return complain(f"cannot make a temporary file: {error}")
    work = _fork(partial(_work, command, watch.link))
    watch.link.pipe.close()
    os.setpgrp()  # so that it outlives a kill of the command's group
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    signal.signal(signal.SIGUSR2, lambda *_: os.kill(work, signal.SIGUSR2))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGUSR2})
    try:
        outcome = _await(work, watch, lifeline)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    finally:
        linux.end_descendants()
    if isinstance(outcome, int):
        return outcome
    message = watch.with_crash(f"{watch.working_on or 'the run'} {outcome}")
    return complain(with_output(message, watch.transcript.excerpt()))


def _await(work: int, watch: Watch, lifeline: int) -> int | str:
    """The command's status, or what became of it."""
    while lifeline not in wait([watch.pipe, lifeline], watch.interval):
        gone = _reap_all_but(work)  # first, so that its last words are still read
        try:
            if reply := watch.receive():
                wait([watch.pipe, lifeline], _SECONDS_TO_EXIT)
                return int(reply.value)
        except EOFError:
            gone = True
        if gone:
            os.kill(work, signal.SIGKILL)  # it may have closed the pipe, or become another program
            return _ending(os.waitstatus_to_exitcode(os.waitpid(work, 0)[1]))
        if watch.stalled(work):
            return f"made no progress for {watch.limit:g} s: if it is only slow, raise --timeout"
    return 130  # nobody is left to read it


def _reap_all_but(work: int) -> bool:
    """Clear away the orphans that have ended, and say whether the work has."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if ended.si_pid == work:
            return True
        os.waitpid(ended.si_pid, 0)
    return False


def _work(command: Callable[[], int], link: Link) -> int:
    stops = {signal.SIGINT, signal.SIGTERM}
    for stop in stops:
        signal.signal(stop, lambda *_: None)
    signal.signal(signal.SIGUSR2, signal.default_int_handler)
    link.attach()
    pid, status = os.getpid(), 130
    with suppress(KeyboardInterrupt):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {*stops, signal.SIGUSR2})
        status = command()
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    flush_streams()
    if os.getpid() == pid:  # a copy that a module forked has no say
        link.pipe.send(Reply(status))
        atexit._run_exitfuncs()
    return status


def _ending(status: int) -> str:
    if status < 0:
        return f"ended on signal {-status} ({signal.strsignal(-status)}), with no result"
    return f"ended its process with status {status}, and gave no result"


def _fork(body: Callable[[], int]) -> int:
    def run() -> NoReturn:
        status = 2
        try:
            status = body()
        except BaseException:
            traceback.print_exc()
        finally:
            flush_streams()
            os._exit(status)

    flush_streams()
    return os.fork() or run()
