"""Run zoos over many seeds: python -m benchmarks.zoo broken --seeds 20"""

import argparse
import json
import shlex
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from adaprops.report.provenance import collect_provenance
from benchmarks.zoo.running import outcomes
from tests.zoo.verdicts import GROUPS

OUTCOMES = ("right", "open", "wrong")


def run_group(pool, zoo, seeds, folder):
    """All outcomes. With a folder, each run is kept there and is not made again."""

    def file(known, seed):
        return folder and folder / f"{known.name}-{known.verdict}-{seed}.json"

    runs = [(known, seed) for seed, known in product(range(seeds), zoo)]
    pending = [
        None if folder and file(*run).exists() else pool.submit(outcomes, *run) for run in runs
    ]
    for run, future in zip(runs, pending, strict=True):
        found = future.result() if future else json.loads(file(*run).read_text())
        if folder and future:
            file(*run).write_text(json.dumps(found))
        yield from found["outcomes"].values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=GROUPS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-k", default="", help="only names that hold this")
    parser.add_argument("--keep", type=Path, help="a folder of results, to go on from")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    words = [*arguments.groups, "--seeds", str(arguments.seeds)]
    words += ["-k", arguments.k] if arguments.k else []
    origin = collect_provenance(shlex.join(["python", "-m", "benchmarks.zoo", *words]))
    versions = ", ".join(f"{name} {version}" for name, version in origin["versions"].items())
    print(f"`{origin['command']}`, with {versions}, on {origin['hardware']['processor']}:\n")
    print(f"| zoo | optimizers | seeds | {' | '.join(OUTCOMES)} |\n|---|{'--:|' * 5}")
    wrong = 0
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for group in arguments.groups:
            zoo = [known for known in GROUPS[group] if arguments.k in known.name]
            counts = Counter(run_group(pool, zoo, arguments.seeds, arguments.keep))
            size, cells = len({known.name for known in zoo}), (counts[key] for key in OUTCOMES)
            print(f"| {' | '.join(map(str, (group, size, arguments.seeds, *cells)))} |", flush=True)
            wrong += counts["wrong"]
    print()
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
