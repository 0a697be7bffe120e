import json
import sys

import pytest

from adaprops.bench import comparison, items, measuring, suite
from adaprops.bench.ratios import Timing
from adaprops.bench.suite import DIMS
from adaprops.cli import main

OPTIMIZERS = """
import os, time
import numpy as np

class Mine:
    def __init__(self, lr={lr}):
        self.lr, self.total = lr, 1.0

    def step(self, x, grad):
        self.total = self.total + grad * grad
        return x - self.lr * grad / np.sqrt(self.total)

class Broken(Mine):
    def step(self, x, grad):
        return 1 / 0

class Hangs(Mine):
    def step(self, x, grad):
        time.sleep(1000 * (len(x) == 16))
        return super().step(x, grad)

class Exits(Mine):
    def step(self, x, grad):
        os._exit(0)
"""


@pytest.fixture
def write_optimizers(project, monkeypatch):
    """Writes mine.py, as a commit to the user's project would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(project)

    def write(lr=1.0):
        (project / "mine.py").write_text(OPTIMIZERS.format(lr=lr))
        sys.modules.pop("mine", None)

    write()
    yield write
    sys.modules.pop("mine", None)


@pytest.fixture
def slowdown_factors(monkeypatch):
    """Mock the gate's clock. Each timing is multiplied by the next item of the list, or by 1."""
    queue = []

    def measure_timing(run, dim, **options):
        factor = queue.pop(0) if queue else 1
        return Timing([factor * (1 + i / 100) for i in range(21)], 1e-6)

    monkeypatch.setattr(comparison, "measure_timing", measure_timing)
    return queue


@pytest.fixture
def bench(write_optimizers, slowdown_factors, monkeypatch, capfd):
    """Run a shortened `adaprops bench --part small`, and return the exit status and the output."""
    # In this process, where the patches apply.
    monkeypatch.setattr(measuring.Worker, "call", lambda _, function, *args: function(*args))

    def run(*argv, dims=2):
        for module in (suite, items):
            monkeypatch.setattr(module, "DIMS", DIMS[:dims])
        status = main(
            ["bench", "--benchmark-max-time=0", "--benchmark-min-rounds=1", "--part=small", *argv]
        )
        return status, "".join(capfd.readouterr())

    return run


@pytest.fixture
def read_json(project):
    return lambda name: json.loads((project / name).read_text(encoding="utf-8"))
