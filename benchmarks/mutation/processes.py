"""Running code that may hang or crash."""

import multiprocessing
import os
import signal
from contextlib import contextmanager, suppress


class OutOfTime(BaseException):
    """Not an Exception, so that the code that hangs cannot catch it."""


class Lost(Exception):
    """A child process died, or passed its limit."""


@contextmanager
def cpu_limit(seconds):
    def expire(number, frame):
        raise OutOfTime

    before = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def in_child(function, *arguments, limit=None):
    """The result of a call in a forked process, which leaves nothing changed or running."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def work():
        os.setpgid(0, 0)
        theirs.send(function(*arguments))

    child = context.Process(target=work)
    child.start()
    theirs.close()
    try:
        if not ours.poll(limit):
            raise Lost(f"no answer in {limit:g} s")
        return ours.recv()
    except EOFError:
        raise Lost("its process died") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.join()
        ours.close()


def cpu_seconds():
    """Of this process and the children that it has waited for."""
    return sum(os.times()[:4])
