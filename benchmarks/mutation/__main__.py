"""Put slips in public optimizers, and count those that the gate `same_steps` catches."""

import os

# Before NumPy loads: a process with threads is not safe to fork.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import gc
import shlex
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from adaprops.report.provenance import collect_provenance
from benchmarks.mutation import gate, judging, own_tests, report
from benchmarks.mutation.cache import Cache, versions
from benchmarks.mutation.libraries import LIBRARIES
from benchmarks.mutation.processes import cpu_seconds

GOAL = 0.98


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="draws the optimizers and the slips")
    add(
        "--optimizers",
        type=int,
        nargs=len(LIBRARIES),
        default=[library.optimizers for library in LIBRARIES],
        metavar="N",
        help=f"how many to draw from {', '.join(library.module for library in LIBRARIES)}",
    )
    add("-k", default="", help="only targets that hold this, such as optax or :Adam")
    add("--exclude", nargs="*", default=[], metavar="TARGET", help="drawn targets to leave out")
    add("--timeout", type=float, default=30, help="seconds after which a slip counts as hanging")
    add("--cache", type=Path, default=Path("~/.cache/adaprops-mutation"), help="%(default)s")
    add("--own-tests", type=Path, metavar="DIR", help="pytorch_optimizer's unpacked sdist")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--misses", action="store_true", help="only the changes that were not caught last time")
    only("--no-gate", action="store_true", help="only fill the cache")
    only("--markdown", type=Path, metavar="FILE", help="write the report here")
    arguments = parser.parse_args()
    if arguments.own_tests and not (arguments.own_tests / "tests").is_dir():
        parser.error(f"{arguments.own_tests} has no folder named tests")
    return arguments


def main():
    arguments = parse()
    cache = Cache(arguments.cache.expanduser())
    import_module("torch._dynamo")  # torch loads it with the first optimizer, in every child
    gc.freeze()
    groups = []
    counts = zip(LIBRARIES, arguments.optimizers, strict=True)
    libraries = [replace(library, optimizers=count) for library, count in counts]
    for group in judging.trials(libraries, arguments.seed, arguments.k, cache, arguments.timeout):
        if group[0].target in arguments.exclude:
            continue
        changing = [trial for trial in group if trial.change]
        say(f"{group[0].target}: {len(changing)} of {len(group)} slips change a step")
        if arguments.misses:
            group = [trial for trial in changing if not cache.peek(("red", trial.key))]
        groups += [group] if group else []
    trials = [trial for group in groups for trial in group]
    if not trials:
        sys.exit("no slip is selected")
    say(f"the oracle is done, at {cpu_seconds():.0f} CPU-seconds")
    if arguments.own_tests:
        run_own_tests(arguments.own_tests.resolve(), trials, cache)
    if arguments.no_gate:
        return 0

    started = cpu_seconds()
    for group in groups:
        gate.score(group, arguments.timeout)
        for trial in group:
            cache.put(("red", trial.key), trial.red)
        missed = sum(not trial.red for trial in group if trial.change)
        say(f"{group[0].target}: {missed} missed, at {cpu_seconds() - started:.0f} CPU-seconds")
    text = report.markdown(trials, origin(cpu_seconds() - started))
    if arguments.markdown:
        arguments.markdown.write_text(text, encoding="utf-8")
    else:
        print(text)
    caught = [bool(trial.red) for trial in trials if trial.change]
    return int(sum(caught) < GOAL * len(caught))


def run_own_tests(checkout, trials, cache):
    tested = [trial for trial in trials if trial.change and trial.library == own_tests.LIBRARY]

    def key(trial):
        return "own tests", str(checkout), trial.key

    if new := [trial for trial in tested if cache.peek(key(trial)) is None]:
        for trial, fails in zip(new, own_tests.failures(checkout, new), strict=True):
            cache.put(key(trial), fails)
    for trial in tested:
        trial.tests_fail = cache.peek(key(trial))
    caught = sum(trial.tests_fail for trial in tested)
    say(f"its own tests catch {caught} of {len(tested)}, at {cpu_seconds():.0f} CPU-seconds")


def origin(seconds):
    run = collect_provenance(shlex.join(["python", "-m", "benchmarks.mutation", *sys.argv[1:]]))
    used = ", ".join(f"{name} {version}" for name, version in versions().items())
    return (
        f"`{run['command']}`, with {used}, on {run['hardware']['processor']}. "
        f"The gate's runs took {seconds:.0f} CPU-seconds."
    )


def say(text):
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
