"""Rotated wells. Each library has its own gradient of them, and all must end at one point."""

from typing import Any, NamedTuple

import numpy as np


class Task(NamedTuple):
    """The gradient is ((curvatures − pulls/√(1 + y²))·y) @ rotation, with y = x @ rotationᵀ."""

    rotation: Any
    curvatures: Any
    pulls: Any
    starts: Any
    delta0: Any  # L


def draw_task(rng, dim, starts):
    curvatures = rng.uniform(0.1, 1, dim)
    pulls = curvatures * np.resize([2.0, 0.0], dim)  # double wells and bowls by turns
    rotation = np.linalg.qr(rng.normal(size=(dim, dim))).Q
    return Task(rotation, curvatures, pulls, rng.uniform(-3, 3, (starts, dim)), curvatures.max())
