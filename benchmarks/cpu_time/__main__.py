"""CPU time of `adaprops check` in two checkouts: python -m benchmarks.cpu_time OTHER_CHECKOUT

The checkouts alternate in fresh processes, each with one worker. Importing the optimizer's
framework and library is not timed. It needs `fork`, through which the workers are measured.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from adaprops.targets import find_targets

BUILT_INS, ADAM = "", "torch.optim:Adam"
_WORKLOADS = ("built-ins", "adam", "library", "quick")
_COLUMNS = ("CPU-seconds", "this", "other", "speed-up", "steps", "outside `step`")
_COLUMNS += ("other: steps", "other: outside `step`")
_PROBE_PATH = Path(__file__).with_name("probe.py")


@dataclass(frozen=True)
class Costs:
    import_seconds: float
    seconds: float
    defect_seconds: float | None  # until the first defect was printed
    step_seconds: float  # inside the `step` of a PyTorch optimizer
    step_count: int

    def format_steps(self) -> str:
        if not self.step_count:
            return "– | –"
        return f"{self.step_count:,} | {1 - self.step_seconds / self.seconds:.0%}"


class Comparison(NamedTuple):
    this: Costs
    other: Costs


def measure_costs(checkout: Path, target: str, flags: Sequence[str]) -> Costs:
    with tempfile.TemporaryDirectory() as working_directory:
        output_path = Path(working_directory, "costs.json")
        subprocess.run(
            [sys.executable, "-P", _PROBE_PATH, output_path, target, *flags],
            cwd=working_directory,
            env=os.environ | {"PYTHONPATH": str(checkout.resolve()), "OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return Costs(**json.loads(output_path.read_text()))


def print_row(label: str, this: float, other: float, details: str = " | | | ") -> None:
    print(f"| {label} | {this:.2f} | {other:.2f} | {other / this:.2f}× | {details} |", flush=True)


def print_statistics(label: str, pairs: Sequence[tuple[float, float]]) -> None:
    functions: dict[str, Callable[[Sequence[float]], float]] = {
        "median": statistics.median,
        "mean": statistics.mean,
        "slowest": max,
    }
    for name, function in functions.items() if pairs else ():
        print_row(f"{label}, {name} of {len(pairs)}", *map(function, zip(*pairs, strict=True)))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("other_checkout", type=Path)
    add("--workload", action="append", choices=_WORKLOADS, help="repeatable; all by default")
    add("--check", action="append", default=[], help="a check or a set; repeatable")
    add("--library", default="pytorch_optimizer", help="a module of PyTorch optimizers")
    add("--sample", type=int, default=9, help="the number of its optimizers")
    add("--seed", type=int, default=0, help="of the sample")
    add("--rounds", type=int, default=1, help="each row shows the round with the median time")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    workloads = arguments.workload or _WORKLOADS
    checkouts = Path(__file__).parents[2], arguments.other_checkout

    def compare(target: str, *flags: str) -> Comparison:
        argv = [*flags, *(f"--check={check}" for check in arguments.check)]
        rounds = [
            [measure_costs(checkout, target, argv) for checkout in checkouts]
            for _ in range(arguments.rounds)
        ]
        this, other = (
            sorted(costs, key=lambda one: one.seconds)[len(costs) // 2]
            for costs in zip(*rounds, strict=True)
        )
        label = f"`{' '.join(['check', *filter(None, [target]), *argv])}`"
        details = f"{this.format_steps()} | {other.format_steps()}"
        print_row(label, this.seconds, other.seconds, details)
        return Comparison(this, other)

    print(f"| {' | '.join(_COLUMNS)} |\n|---|{'--:|' * (len(_COLUMNS) - 1)}")
    for workload, target in (("built-ins", BUILT_INS), ("adam", ADAM)):
        if workload in workloads:
            compare(target)
    for workload, flags in (("library", []), ("quick", ["--profile=quick"])):
        if workload in workloads:
            names = sorted(target.name for target in find_targets([arguments.library]).targets)
            sample = random.Random(arguments.seed).sample(names, min(arguments.sample, len(names)))
            results = [compare(name, *flags) for name in sample]
            print_statistics(workload, [(this.seconds, other.seconds) for this, other in results])
            defect_times = [(this.defect_seconds, other.defect_seconds) for this, other in results]
            print_statistics(f"{workload}, first defect", list(filter(all, defect_times)))


if __name__ == "__main__":
    main()
