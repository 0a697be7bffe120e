"""Run matches_definition before and after commits that fixed a formula. Prints a Markdown table."""

import argparse
import io
import subprocess
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import adaprops

PYTORCH_OPTIMIZER = "kozistr/pytorch_optimizer", "pytorch_optimizer", "pytorch_optimizer.optimizer"
# The repository, the directory to export, the package, the commit and the optimizer.
FIXES = [
    (*PYTORCH_OPTIMIZER, "402723c6", "adan:Adan"),
    (*PYTORCH_OPTIMIZER, "0d55bc12", "lars:LARS"),
    (*PYTORCH_OPTIMIZER, "9b5a687d", "adabelief:AdaBelief"),
    (*PYTORCH_OPTIMIZER, "53b90f8b", "qhadam:QHAdam"),
    (*PYTORCH_OPTIMIZER, "53b90f8b", "sgd:SGDW"),
    (*PYTORCH_OPTIMIZER, "8281be7c", "adafactor:AdaFactor"),
    ("google-deepmind/optax", "optax", "optax", "723e6bf6", "_src.alias:adabelief"),
]


def check_revision(clone, directory, package, revision, target):
    """Return the result as text. It imports the revision, so it needs its own process."""
    archive = subprocess.check_output(["git", "-C", clone, "archive", revision, directory])
    with TemporaryDirectory() as root, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(root, filter="data")
        subpackage = Path(root, *package.split("."))
        if "." in package:  # these import every optimizer, and some no longer import
            for parent in (subpackage, subpackage.parent):
                (parent / "__init__.py").write_text("")
        sys.path.insert(0, root)
        report = adaprops.check(f"{package}.{target}", checks="matches_definition", baseline=False)
    [result] = report.results
    reasons = (failure.message.partition("\n")[0].partition("; ")[2] for failure in result.failures)
    return f"{result.verdict}: {'; '.join(reasons)}".removesuffix(": ")


def run_forked(*arguments):
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(check_revision, *arguments).result()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rules.history", description=__doc__)
    parser.add_argument("clones", help="the path of each git clone, as in 'clones/{owner}/{name}'")
    pattern = parser.parse_args().clones
    import_module("torch._dynamo")  # torch loads it with the first optimizer, in every child
    print("| repository | commit | optimizer | before | after |\n|---|---|---|---|---|")
    for repository, directory, package, commit, target in FIXES:
        owner, name = repository.split("/")
        clone = pattern.format(owner=owner, name=name)
        before, after = (
            run_forked(clone, directory, package, revision, target)
            for revision in (f"{commit}^", commit)
        )
        optimizer = target.partition(":")[2]
        print(f"| {repository} | {commit} | {optimizer} | {before} | {after} |", flush=True)


if __name__ == "__main__":
    main()
