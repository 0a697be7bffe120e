"""Print, as a Markdown table, the update rule of each optimizer in some modules."""

import argparse
import time

from adaprops.backends import clear_cache, isolate
from adaprops.base.containment import contained
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from adaprops.rules.description import list_differences
from adaprops.rules.identification import (
    compare_with_algorithm,
    find_named_algorithm,
    identify_rule,
)
from adaprops.targets import find_targets


def describe_optimizer(spec):
    """Return the rule and its differences. A name in the catalog is compared as the check does."""
    named = find_named_algorithm(spec)
    try:
        with contained(), isolate(spec, 0):
            result = compare_with_algorithm(spec, named) if named else identify_rule(spec)
    except (OptimizerError, UnsupportedInputError) as reason:
        return "none", str(reason).partition("\n")[0]
    name = result.match.rule.algorithm.name
    if not result.is_exact:
        return "none", f"nearest: {name}"
    return name, "<br>".join(str(one).partition("\n")[0] for one in list_differences(result))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rules.survey", description=__doc__)
    parser.add_argument("targets", nargs="+", help="modules or optimizers")
    parser.add_argument("--named", action="store_true", help="only names that the catalog has")
    arguments = parser.parse_args()
    print("| optimizer | rule | differences from the published rule | CPU s |\n|---|---|---|--:|")
    for target in find_targets(arguments.targets).targets:
        if arguments.named and not find_named_algorithm(target.subject):
            continue
        started = time.process_time()
        rule, differences = describe_optimizer(target.subject)
        differences, seconds = differences.replace("|", "\\|"), time.process_time() - started
        print(f"| `{target.name}` | {rule} | {differences} | {seconds:.2f} |", flush=True)
        clear_cache(target.subject)


if __name__ == "__main__":
    main()
