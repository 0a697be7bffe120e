"""What runs inside a worker process."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback

from adaprops.base.capture import flush_streams
from adaprops.base.containment import set_environment
from adaprops.workers import linux
from adaprops.workers.excuses import is_excused
from adaprops.workers.watch import Link, Reply


def serve(link: Link, interval: float, environment: dict[str, str]) -> None:
    """Make each call that the parent sends, and send back what it returned or raised."""
    gc.freeze()  # so that the collector neither scans nor copies what the parent imported
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        os.setpgrp()  # so that whatever an optimizer starts can be ended with it
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may still write to the terminal
    parent = multiprocessing.parent_process()
    assert parent is not None
    linux.end_group_when_closed(parent.sentinel)
    linux.be_first_out_of_memory()
    set_environment(environment)  # a fork server has that of the time when it started
    link.attach()
    threading.Thread(target=_look_on, args=(link, interval), daemon=True).start()
    while True:
        try:
            call = link.pipe.recv()
        except EOFError:
            return
        try:
            reply = Reply(call())
        except BaseException as error:
            error.add_note(traceback.format_exc())  # for a fault of ours, which the parent raises
            reply = Reply(error=error)
        flush_streams()  # since a worker ends by being killed
        link.pipe.send(reply)


def _look_on(link: Link, interval: float) -> None:
    """Tell the parent when time goes on something other than a step, and end when it does."""
    parent, main = multiprocessing.parent_process(), threading.main_thread().ident
    assert parent is not None and main is not None
    while parent.is_alive():
        steps = link.steps.value
        parent.join(interval / 4)
        if link.steps.value == steps and is_excused(sys._current_frames()[main], serve.__code__):
            link.excuses.value += 1
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
