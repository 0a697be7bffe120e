"""What Linux tells of processes, and does for them. Elsewhere it tells nothing."""

import ctypes
import os
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

AVAILABLE = sys.platform == "linux" and Path("/proc/self/stat").exists()

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Thread:
    folder: Path
    runnable: bool  # on a processor, or waiting for one
    asleep: bool  # of its own will: neither stopped, nor waiting for a disk
    cpu_seconds: float  # with that of the children which its process has waited for


def descendants(pid: int) -> list[int]:
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*") if AVAILABLE else ():
        if fields := _stat(folder):
            children[int(fields[1])].append(int(folder.name))
    found = children.pop(pid, [])
    for child in found:
        found += children.pop(child, [])
    return found


def threads(pid: int) -> list[Thread]:
    """Those of the process and of all its descendants."""
    found = []
    for member in (pid, *descendants(pid)) if AVAILABLE else ():
        with suppress(OSError):
            for folder in Path(f"/proc/{member}/task").iterdir():
                if fields := _stat(folder):
                    seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
                    found.append(Thread(folder, fields[0] == b"R", fields[0] in b"SZ", seconds))
    return found


def seconds_queued(thread: Thread) -> float:
    """How long it has waited for a processor, in all. 0 if that is not known."""
    try:
        return int((thread.folder / "schedstat").read_bytes().split()[1]) / 1e9
    except OSError:
        return 0.0


def counts_queueing() -> bool:
    """A kernel that was built without the count gives 0 for how often a thread has run."""
    file = Path("/proc/self/schedstat")
    return AVAILABLE and file.exists() and int(file.read_bytes().split()[2]) > 0


def sleeps() -> int:
    """How often this thread has given up its processor of its own will."""
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def is_single_threaded() -> bool:
    return AVAILABLE and len(list(Path("/proc/self/task").iterdir())) == 1


def adopt_orphans() -> None:
    """So that a descendant stays one, though its parent ends or it starts a session."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def end_descendants() -> None:
    with suppress(ChildProcessError):
        while True:
            for pid in descendants(os.getpid()):
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


def end_group_when_closed(pipe: int) -> None:
    """The kernel sends the signal, so it comes even while a step holds the GIL."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, fcntl.fcntl(pipe, fcntl.F_GETFL) | os.O_ASYNC)


def be_first_out_of_memory() -> None:
    """When memory runs out the kernel then ends the largest worker, and not the run."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")


def _stat(folder: Path) -> list[bytes]:
    """The fields after the name, as in proc_pid_stat(5). Empty if it has gone."""
    try:
        return (folder / "stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []
