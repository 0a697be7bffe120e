"""Count the silent mutations at the default arguments that matches_definition fails on."""

import argparse
import random
import sys
from collections import Counter

from adaprops.backends import isolate, make_spec
from adaprops.base.results import Verdict
from adaprops.checks.base import RunConfig
from adaprops.checks.definition.matches_definition import CHECK
from adaprops.rules.catalog import find_algorithm
from adaprops.targets import find_targets
from benchmarks.mutation import in_optax
from benchmarks.mutation.cases import Case
from benchmarks.mutation.drawing import draw, slips_in
from benchmarks.mutation.libraries import load
from benchmarks.mutation.oracle import EPSILON, ULPS, _coverage, difference, run
from benchmarks.mutation.slips import applied


def get_verdict(factory):
    spec = make_spec(factory)
    with isolate(spec, 0):
        return CHECK.list_results(spec, RunConfig())[0].verdict


def list_verdicts(target, seed, count):
    """Yield each drawn mutation that silently changes a step, with the check's verdict on it."""
    factory, case = load(target), Case()
    in_optax.forget_traces()
    with _coverage(factory.__module__.partition(".")[0]) as lines:
        original = run(factory, case)
    if original.error or get_verdict(factory) != Verdict.PASS:
        print(f"left out: {target}, which raises or does not pass unmutated")
        return
    jittered = run(factory, case, ULPS * EPSILON[case.dtype])
    mutations = [
        mutation
        for module in sorted({module for module, _ in lines})
        for mutation in slips_in(module, {line for name, line in lines if name == module})
    ]
    for mutation in draw(mutations, count, random.Random(f"{seed} {target}")):
        with applied(mutation):
            in_optax.forget_traces()
            mutated = run(factory, case)
            if not mutated.error and difference(case, original, mutated, jittered):
                yield mutation, get_verdict(factory)


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.rules.mutation", description=__doc__
    )
    parser.add_argument("modules", nargs="+", help="such as torch.optim")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--optimizers", type=int, default=20, help="how many to draw in all")
    parser.add_argument("--mutations", type=int, default=12, help="how many to draw in each")
    arguments = parser.parse_args()
    names = [target.name for target in find_targets(arguments.modules).targets]
    names = [name for name in names if find_algorithm(name.partition(":")[2])]
    random.Random(arguments.seed).shuffle(names)
    totals, caught = Counter(), Counter()
    for target in names[: arguments.optimizers]:
        for mutation, verdict in list_verdicts(target, arguments.seed, arguments.mutations):
            kind = "a default value" if mutation.in_default else "the code"
            totals[kind] += 1
            caught[kind] += verdict == Verdict.FAIL
            if verdict != Verdict.FAIL and not mutation.in_default:
                print(f"{verdict}: {target}, {mutation}\n{mutation.diff()}")
        print(target, dict(caught), dict(totals), file=sys.stderr, flush=True)
    for kind, total in totals.items():
        print(f"mutations of {kind}: {caught[kind]} of {total} fail")


if __name__ == "__main__":
    main()
