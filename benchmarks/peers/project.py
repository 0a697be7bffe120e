"""A user's project, and whole processes run in it. Each gives its peak memory in bytes."""

import os
import subprocess
import sys
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Event, Thread

MINE = """
import numpy as np

class AdaGrad:
    lr, decay, total = 1.0, 1.0, 1.0

    def step(self, x, grad):
        self.total = self.decay * self.total + grad**2
        return x - self.lr * grad / np.sqrt(self.total)

class Leaky(AdaGrad):
    decay = 0.99
"""
# For a module of many optimizers: its first line, each optimizer, and how many there are.
MANY = {
    "numpy": ("import mine", "class O{n}(mine.AdaGrad): lr = {lr}", (3, 30, 300)),
    "torch": (
        "import torch",
        "class O{n}(torch.optim.Adagrad):\n"
        "    def __init__(self, params, lr={lr}): super().__init__(params, lr)",
        (2, 20),
    ),
    "optax": (
        "import optax",
        "def o{n}(learning_rate={lr}): return optax.adagrad(learning_rate)",
        (1, 10),
    ),
}


@contextmanager
def project():
    """Holds the modules `mine`, `numpy_3`, `numpy_30` and so on."""
    with TemporaryDirectory() as folder, chdir(folder):
        Path("mine.py").write_text(MINE)
        for kind, (first, each, counts) in MANY.items():
            for count in counts:
                lines = [first, *(each.format(n=n, lr=0.1 + n / 1000) for n in range(count))]
                Path(f"{kind}_{count}.py").write_text("\n".join(lines))
        yield


def command(*words, status=0):
    return _run(["-m", "adaprops", *words], status)


def pytest(*words, status=0):
    return _run(["-m", "pytest", "-q", *words], status)


def script(code):
    return _run(["-c", f"import adaprops\n{code}"], 0)


def _run(arguments, status):
    # With cached bytecode, as after any install, even where the environment forbids it.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    sizes, ended = [0], Event()

    def watch():
        while not ended.wait(0.05):
            sizes.append(_resident_bytes(process.pid))

    with TemporaryFile("w+", errors="replace") as output:
        words = [sys.executable, *arguments]
        process = subprocess.Popen(words, env=variables, stdout=output, stderr=output)
        Thread(target=watch, daemon=True).start()
        process.wait()
        ended.set()
        if process.returncode != status:
            output.seek(0)
            sys.exit(f"{arguments} gave {process.returncode}, not {status}:\n{output.read()}")
    return max(sizes)


def _resident_bytes(pid):
    """Of the process and all below it."""
    with suppress(OSError):  # it has just ended
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident_bytes, children))
    return 0
