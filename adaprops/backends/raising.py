"""Where an exception began."""

import dis
from pathlib import Path
from types import TracebackType


def innermost(error: BaseException) -> TracebackType | None:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace


def raising_module(error: BaseException) -> str | None:
    """The module whose `raise` or `assert` it came from, or None if an operation failed."""
    trace = innermost(error)
    if trace and dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]] == "RAISE_VARARGS":
        return str(trace.tb_frame.f_globals.get("__name__"))
    return None


def get_crash_site(error: BaseException) -> str | None:
    """The line at which it began. Two crashes there have one cause."""
    trace = error.__cause__ and innermost(error.__cause__)
    return f"{Path(trace.tb_frame.f_code.co_filename).name}:{trace.tb_lineno}" if trace else None
