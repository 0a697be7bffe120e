"""Runs one command in this process, and writes its costs as JSON. It is run by path.

It uses only `adaprops.cli.main`, so that it works with any checkout on PYTHONPATH.
Usage: probe.py OUTPUT_PATH TARGET [FLAG...], where an empty TARGET means the built-ins.
"""

import io
import json
import multiprocessing
import os
import pkgutil
import re
import sys
import time
from pathlib import Path


class StepCounter:
    """Counts the steps of a PyTorch optimizer class and their CPU time, in forked workers too."""

    def __init__(self) -> None:
        self.step_count, self.worker_pid = (multiprocessing.RawValue("q") for _ in range(2))
        self.step_seconds, self.worker_seconds = (multiprocessing.RawValue("d") for _ in range(2))
        self._start = 0.0

    def attach(self, optimizer_class: type) -> None:
        from torch.optim import optimizer as hooks

        def start_step(optimizer, *_):
            if isinstance(optimizer, optimizer_class):
                self._start = time.process_time()

        def end_step(optimizer, *_):
            if isinstance(optimizer, optimizer_class):
                self.worker_pid.value, self.worker_seconds.value = os.getpid(), time.process_time()
                self.step_count.value += 1
                self.step_seconds.value += self.worker_seconds.value - self._start

        hooks.register_optimizer_step_pre_hook(start_step)
        hooks.register_optimizer_step_post_hook(end_step)

    def get_cpu_seconds(self) -> float:
        """Return the time of this process, of its ended workers, and of the running one."""
        is_running = any(
            child.pid == self.worker_pid.value for child in multiprocessing.active_children()
        )
        return sum(os.times()[:4]) + (self.worker_seconds.value if is_running else 0.0)


class DefectWatcher(io.TextIOWrapper):
    """Standard output, with the CPU time at which it first names a defect."""

    def __init__(self, counter: StepCounter) -> None:
        super().__init__(sys.stdout.buffer, encoding="utf-8")
        self._counter, self.cpu_seconds = counter, None

    def write(self, text: str) -> int:
        if self.cpu_seconds is None and re.search(r"(?<!no )\bdefects?\b", text):
            self.cpu_seconds = self._counter.get_cpu_seconds()
        return super().write(text)


def main() -> None:
    output_path, target, *flags = sys.argv[1:]
    counter = StepCounter()
    if target:
        import torch

        torch.optim.SGD([torch.ones(1)]).step()  # torch imports its compiler here
        counter.attach(pkgutil.resolve_name(target))
    import_seconds = counter.get_cpu_seconds()
    import adaprops.cli

    sys.stdout = watcher = DefectWatcher(counter)
    status = adaprops.cli.main(["check", *filter(None, [target]), "--jobs=1", *flags])
    if status not in (0, 1):
        sys.exit(status)
    costs = {
        "import_seconds": import_seconds,
        "seconds": counter.get_cpu_seconds() - import_seconds,
        "defect_seconds": watcher.cpu_seconds and watcher.cpu_seconds - import_seconds,
        "step_seconds": counter.step_seconds.value,
        "step_count": counter.step_count.value,
    }
    Path(output_path).write_text(json.dumps(costs))


if __name__ == "__main__":
    main()
