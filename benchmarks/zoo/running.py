"""One optimizer of a zoo on one seed, in a module that a worker process can import."""

import sys
import time
from contextlib import chdir
from tempfile import TemporaryDirectory

import adaprops


def outcomes(known, seed):
    """For each check, whether its verdict was right, wrong, or open where that is allowed."""
    started = time.process_time()
    with TemporaryDirectory() as folder, chdir(folder):
        results = adaprops.check(known.factory, known.checks, seed=seed, name=known.name).results
    found = {result.check: known.outcome(result.verdict) for result in results}
    for result in results:
        if found[result.check] != "right":
            print(f"{found[result.check]}, seed {seed}, {result}", file=sys.stderr, flush=True)
    return {"outcomes": found, "seconds": round(time.process_time() - started, 1)}
