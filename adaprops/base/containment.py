"""Runs user code without letting it alter or exit the calling process."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import NoReturn

from adaprops.base import progress, search_path
from adaprops.base.capture import Capture, capture_output


@contextmanager
def contained(*, keep_settings: bool = False) -> Iterator[Capture]:
    """Capture output, intercept `os._exit` and restore the working directory afterwards.

    Args:
        keep_settings: If False, also restore sys.path, os.environ, the recursion limit and the
            garbage collector's state. Use True for imports: a module may set variables that it
            reads later.
    """
    with ExitStack() as cleanup:
        cleanup.enter_context(chdir(Path.cwd()))
        cleanup.enter_context(search_path.extend_sys_path())
        if not keep_settings:
            cleanup.callback(sys.path.__setitem__, slice(None), list(sys.path))
            cleanup.callback(set_environment, dict(os.environ))
            cleanup.callback(sys.setrecursionlimit, sys.getrecursionlimit())
            cleanup.callback(gc.enable if gc.isenabled() else gc.disable)
        if progress.listener is None and threading.current_thread() is threading.main_thread():
            cleanup.enter_context(_intercept_os_exit())
        yield cleanup.enter_context(capture_output())


@contextmanager
def attempted() -> Iterator[None]:
    """Like `contained`, but suppress every exception except KeyboardInterrupt."""
    with contained():
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException:
            return


def set_environment(values: dict[str, str]) -> None:
    for name in os.environ.keys() - values.keys():
        del os.environ[name]
    os.environ.update(values.items() - os.environ.items())


@contextmanager
def _intercept_os_exit() -> Iterator[None]:
    """Make `os._exit` raise SystemExit.

    Unsupervised, status 0 would end a test run as a success.
    """
    original_exit, caller = os._exit, (os.getpid(), threading.get_ident())

    def raise_system_exit(status: int) -> NoReturn:
        if os._exit is not original_exit and (os.getpid(), threading.get_ident()) == caller:
            raise SystemExit(f"it called os._exit({status})")
        original_exit(status)

    os._exit = raise_system_exit
    try:
        yield
    finally:
        os._exit = original_exit
