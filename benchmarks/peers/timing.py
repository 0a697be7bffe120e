"""Timing contenders in turn, and writing the figures down."""

import math
import os
import subprocess
import sys
import time
from contextlib import contextmanager


@contextmanager
def one_core():
    """XLA starts threads whatever its flags say, so keep them on one core where the OS can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def race(contenders, rounds):
    """Each contender's best time in seconds, and what it returned."""
    best, results = dict.fromkeys(contenders, math.inf), {}
    for _ in range(rounds):
        for name, run in contenders.items():
            started = time.perf_counter()
            results[name] = run()
            best[name] = min(best[name], time.perf_counter() - started)
    return best, results


def python(*arguments, cwd=None, **variables):
    """What a new Python process prints. It must succeed."""
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        sys.exit(f"python {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def figure(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def times(ratio):
    return f"{ratio:.2f}×" if ratio < 1 else f"{ratio:.1f}×"


def standing(ratio, must, aim):
    return "aim met" if ratio >= aim else "met" if ratio >= must else "**missed**"


def against(ratio, must, aim):
    return f"{must}× / {aim}×: {standing(ratio, must, aim)}"


def section(title, method, rows):
    """Rows are mappings from a column's heading to its text."""
    columns = list(rows[0])
    lines = [columns, ["---"] + ["--:"] * (len(columns) - 1), *(row.values() for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"## {title}\n\n{method}\n\n{table}\n"
