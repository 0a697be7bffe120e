"""Print, as a Markdown table, which of the bug fixes in fixes.toml the contract checks catch."""

import argparse
from pathlib import Path

from benchmarks.real_fixes.comparison import Comparison
from benchmarks.real_fixes.manifest import read_fixes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_fixes", description=__doc__)
    add = parser.add_argument
    add("clones", help="the path of each git clone, as in 'clones/{owner}/{name}'")
    add("--output", type=Path, required=True, help="a directory of reports, which are reused")
    add("--checkout", type=Path, default=Path(__file__).parents[2], help="the adaprops to run")
    add("--set", type=int, default=1, choices=(1, 2), dest="set_number")
    add("-k", default="", dest="keyword", help="only targets that contain this text")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if not (arguments.checkout / "adaprops").is_dir():
        raise SystemExit(f"--checkout {arguments.checkout} has no adaprops directory")
    arguments.output.mkdir(parents=True, exist_ok=True)
    comparison = Comparison(arguments.clones, arguments.checkout, arguments.output)
    fixes = [fix for fix in read_fixes() if fix.set_number == arguments.set_number]
    fixes = [fix for fix in fixes if arguments.keyword in fix.target]
    print("| repository | commit | target | resolved failures |\n|---|---|---|---|")
    caught_count = 0
    for fix in fixes:
        try:
            resolved = comparison.find_resolved_failures(fix)
            outcome = "; ".join(f"{check} ({kind})" for check, kind in resolved) or "missed"
            caught_count += bool(resolved)
        except ChildProcessError as error:
            outcome = f"missed: {error}"
        print(f"| {fix.repository} | {fix.commit[:8]} | `{fix.target}` | {outcome} |", flush=True)
    print(f"\n{caught_count} of {len(fixes)} caught")


if __name__ == "__main__":
    main()
