"""Print, as a Markdown table, the gate's result on each commit in commits.toml."""

import os

# Before NumPy loads: a process with threads is not safe to fork.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
from collections import Counter
from importlib import import_module

from benchmarks.real_commits.replay import read_commits, replay_commit


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_commits", description=__doc__)
    parser.add_argument("clones", help="the path of each git clone, as in 'clones/{owner}/{name}'")
    parser.add_argument("prefixes", nargs="*", help="only commits whose hash starts with one")
    arguments = parser.parse_args()
    for module in ("torch._dynamo", "adaprops.cli.commands"):  # once, and not in every child
        import_module(module)
    counts: Counter[tuple[str, str]] = Counter()
    print("| commit | target | expected | actual | message |\n|---|---|---|---|---|")
    for commit in read_commits():
        if commit.hash.startswith(tuple(arguments.prefixes) or ""):
            actual, message = replay_commit(commit, arguments.clones)
            counts[commit.expected, actual] += 1
            cells = commit.hash[:8], f"`{commit.target}`", commit.expected, actual, message
            print(f"| {' | '.join(cells)} |", flush=True)
    for (expected, actual), count in sorted(counts.items()):
        print(f"\nexpected {expected}, actual {actual}: {count}")


if __name__ == "__main__":
    main()
