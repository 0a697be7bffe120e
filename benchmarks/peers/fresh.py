"""Many small problems in a new process, as a CI job meets them."""

import sys
from functools import partial

import numpy as np

from benchmarks.peers.timing import against, figure, one_core, python, race, section, times
from benchmarks.peers.wells import Task, draw_task

PROBLEMS, STARTS, STEPS, MAX_DIM = 50, 64, 500, 16


@one_core()
def fresh():
    rows = []
    for variant in ("AdaNorm", "AdaDiag", "AdaFull"):
        full = variant == "AdaFull"
        ways = [way for way in WAYS if not (full and way == "JAX, padded")]
        contenders = {way: partial(python, "-m", __name__, way, variant) for way in ways}
        seconds, printed = race(contenders, rounds=1 if full else 2)
        np.testing.assert_allclose([*map(float, printed.values())], float(printed["ours"]), 1e-9)
        ratio = min(time for way, time in seconds.items() if way != "ours") / seconds["ours"]
        rows.append(
            {"variant": variant}
            | {way: figure(seconds[way]) if way in seconds else "–" for way in WAYS}
            | {"ratio": times(ratio), "must / aim": against(ratio, 3, 10)}
        )
    method = (
        f"Seconds for a whole process, imports and compiling included: {PROBLEMS} drawn wells, "
        f"d from 2 to {MAX_DIM}, {STARTS} starts, {STEPS} steps, no noise. JAX compiles once for "
        f"each d or, padded to d = {MAX_DIM}, once in all. The ratio is to the faster of the two. "
        "Padding would only enlarge AdaFull's decompositions. Ours stops updating G once a batch "
        "has converged so far that G cannot change, while the peers go on."
    )
    return section("Many problems in a fresh process", method, rows)


def _ours(variant, tasks):
    from benchmarks.peers import with_adaprops

    return [with_adaprops.run(variant, task, [None] * STEPS) for task in tasks]


def _jax(variant, tasks):
    from benchmarks.peers import with_jax

    return [with_jax.run(variant, task, steps=STEPS) for task in tasks]


def _jax_padded(variant, tasks):
    from benchmarks.peers import with_jax

    def padded(task):
        extra = (0, MAX_DIM - len(task.rotation))
        square_or_flat = (np.pad(array, extra) for array in task[:3])
        return (*square_or_flat, np.pad(task.starts, ((0, 0), extra)), task.delta0)

    stacked = Task(*map(np.array, zip(*map(padded, tasks), strict=True)))
    return np.asarray(with_jax.run_stacked(variant, stacked, STEPS))


WAYS = {"JAX": _jax, "JAX, padded": _jax_padded, "ours": _ours}

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    drawn = [draw_task(rng, dim, STARTS) for dim in rng.integers(2, MAX_DIM + 1, PROBLEMS)]
    print(sum(np.abs(np.asarray(end)).sum() for end in WAYS[sys.argv[1]](sys.argv[2], drawn)))
