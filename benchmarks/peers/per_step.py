"""One step of a batch, against warm peers: JAX compiled, and PyTorch eager."""

from functools import partial

import numpy as np

from benchmarks.peers import with_adaprops, with_jax, with_torch
from benchmarks.peers.timing import against, figure, one_core, race, section, standing, times
from benchmarks.peers.wells import draw_task

STEPS = 260
METHOD = (
    f"µs for one step of the whole batch, gradient included, over {STEPS} steps on rotated wells "
    "with δ0 = L. JAX is compiled, and PyTorch is eager. Each peer must end within 1e-9 of ours."
)
# By (d, starts): the ratio that must be reached, and the one aimed for.
FULL_TARGETS = {
    (2, 64): None,
    (8, 1): None,
    (8, 64): (2, 4),
    (8, 1024): (2, 4),
    (32, 64): (4, 8),
    (128, 8): (8, 16),
    (512, 1): (15, 40),
}


@one_core()
def adafull():
    rows = []
    for (dim, starts), targets in FULL_TARGETS.items():
        task, noise = _inputs(dim, starts)
        ours = partial(with_adaprops.run, "AdaFull", task)
        peers = {
            "JAX": with_jax.warmed("AdaFull", task, noise),
            "torch": partial(with_torch.full, task, noise),
        }
        asking = {"ours with Γ": partial(ours, noise, ask=True)}
        quiet = {"ours, no noise": partial(ours, [None] * STEPS)}
        rounds = 2 if starts * dim**2 > 50_000 else 5
        micros = _micros({**peers, "ours": partial(ours, noise), **asking}, rounds)
        micros |= _micros(quiet, rounds)
        peer = min(micros["JAX"], micros["torch"])
        rows.append(
            _figures(dim, starts, micros)
            | {
                "ratio": times(peer / micros["ours"]),
                "ratio with Γ": times(peer / micros["ours with Γ"]),
                "must / aim": against(peer / micros["ours"], *targets) if targets else "–",
                "with Γ": standing(peer / micros["ours with Γ"], *targets) if targets else "–",
            }
        )
    method = (
        f"{METHOD} The gradients carry noise, so that G changes at every step. "
        "The peers call `eigh` at every step, and ratios are to the faster one. "
        '"With Γ" also calls `preconditioner()` at every step, which the peers are spared. '
        "Without noise a run converges, and ours then reuses Γ."
    )
    return section("AdaFull", method, rows)


@one_core()
def adadiag():
    whole, alone = [], []
    for dim, starts in [(8, 64), (8, 1024), (32, 64), (128, 8)]:
        task, noise = _inputs(dim, starts)
        others = {
            "optax": with_jax.warmed("AdaDiag", task, steps=STEPS),
            "ours": partial(with_adaprops.run, "AdaDiag", task, [None] * STEPS),
        }
        row, ratio = _against_torch(partial(with_torch.adagrad, task, STEPS), others, dim, starts)
        floor = _micros({"floor": partial(with_adaprops.floor, task, STEPS)}, rounds=15)["floor"]
        row |= {"floor": figure(floor), "must / aim": against(ratio, 3, 8)}
        whole.append(row)
        ours = {"ours": partial(with_adaprops.adadiag_alone, task, noise)}
        alone.append(
            _against_torch(partial(with_torch.adagrad_alone, task, noise), ours, dim, starts)[0]
        )
    method = (
        f"{METHOD} The target is against the faster form of `torch.optim.Adagrad`. The floor is "
        "what NumPy takes for just the two matrix products, two square roots and two divisions of "
        "a step. Its float64 square root uses no wide vector instructions, and it cannot fuse "
        "passes over an array, so on large batches it falls behind."
    )
    given = "The same on given gradients, whose cost otherwise weighs on both sides."
    return section("AdaDiag", method, whole) + "\n" + section("AdaDiag's step alone", given, alone)


def _against_torch(adagrad, others, dim, starts):
    """A row of the table, and the ratio to the faster form."""
    forms = {"torch": partial(adagrad, fused=False), "torch, fused": partial(adagrad, fused=True)}
    micros = _micros(forms | others, rounds=15)
    row = _figures(dim, starts, micros)
    if "optax" in micros:
        row["ratio to optax"] = times(micros["optax"] / micros["ours"])
    ratio = min(micros[form] for form in forms) / micros["ours"]
    row["ratio to torch"] = times(micros["torch"] / micros["ours"])
    return row | {"to the faster torch": times(ratio)}, ratio


def _inputs(dim, starts):
    rng = np.random.default_rng(0)
    return draw_task(rng, dim, starts), rng.normal(0, 0.05, (STEPS, starts, dim))


def _micros(contenders, rounds):
    seconds, ends = race(contenders, rounds)
    for name, end in ends.items():
        np.testing.assert_allclose(end, ends.get("ours", end), rtol=0, atol=1e-9, err_msg=name)
    return {name: 1e6 * time / STEPS for name, time in seconds.items()}


def _figures(dim, starts, micros):
    return {"d, starts": f"{dim}, {starts}"} | {name: figure(us) for name, us in micros.items()}
