"""Asking the gate, through its command alone."""

import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from adaprops.cli import main
from benchmarks.mutation.processes import Lost, in_child

WALL_LIMIT = 600  # for a whole command, should its own --timeout fail
OTHER_KERNELS = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_CBWR": "COMPATIBLE",
    "OPENBLAS_CORETYPE": "Nehalem",
}


def score(trials, limit, check="same_steps"):
    """Record one optimizer as it is, and give each of its trials the gate's answer."""
    import_module("adaprops.cli.commands")  # once, and not in every child
    target = trials[0].target
    words = ["--check", check, "--baseline", "baseline.json", "--timeout", str(limit)]
    with TemporaryDirectory() as folder, chdir(folder):

        def ask(slip, *flags):
            try:
                return in_child(_command, target, slip, [*words, *flags], limit=WALL_LIMIT)
            except Lost as loss:
                return None, str(loss)

        status, said = ask(None, "--update")
        if status == 0:
            # The control is compiled and patched in like a slip, but changes nothing.
            status, said = ask(replace(trials[0].slip, start=0, end=0, text=""))
        if status != 0:
            for trial in trials:
                trial.remark = f"the gate is not green with no slip: {said}"
            return
        is_portable = _passes_under_other_kernels(target, words)
        for trial in trials:
            trial.is_portable = is_portable
            status, said = ask(trial.slip)
            if status in (0, 1):
                trial.red = status == 1
            else:
                trial.remark = f"the gate gave no verdict: {said}"


def _passes_under_other_kernels(target, arguments):
    """Compare the unchanged optimizer in a new interpreter, since kernels are chosen at import."""
    command = [sys.executable, "-m", "adaprops", "check", "benchmarks.mutation.slipped:optimizer"]
    environment = os.environ | OTHER_KERNELS | {"MUTATION_TRIAL": json.dumps([target, None])}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    process = subprocess.run(
        [*command, "--jobs", "1", *arguments], env=environment, capture_output=True, check=False
    )
    return process.returncode == 0


def _command(target, slip, words):
    os.environ["MUTATION_TRIAL"] = json.dumps([target, slip and asdict(slip)])
    output = Path("output.txt")
    with output.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    with open(1, "w", closefd=False) as stream, redirect_stdout(stream), redirect_stderr(stream):
        status = main(["check", "benchmarks.mutation.slipped:optimizer", "--jobs", "1", *words])
    return status, " ".join(output.read_text(encoding="utf-8").split())[-300:]
