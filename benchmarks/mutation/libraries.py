"""The public optimizers that get slips."""

import inspect
import random
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import torch

from benchmarks.mutation.cases import Case
from benchmarks.mutation.oracle import run


@dataclass(frozen=True)
class Library:
    module: str
    optimizers: int  # to draw
    slips: int  # in each


LIBRARIES = [
    Library("torch.optim", 8, 12),
    Library("pytorch_optimizer", 22, 12),
    Library("torch_optimizer", 8, 12),
    Library("optax", 7, 8),
    Library("optax.contrib", 5, 8),
]


def load(target):
    module, name = target.split(":")
    return getattr(import_module(module), name)


def choose(library, seed):
    """A seeded draw of those that can move a matrix, given no argument but a learning rate."""
    names = sorted(name for name, thing in vars(import_module(library.module)).items())
    targets = [f"{library.module}:{name}" for name in names if not name.startswith(("_", "scale_"))]
    targets = [target for target in targets if _is_own_optimizer(target)]
    random.Random(f"{seed} {library.module}").shuffle(targets)
    working = filter(_moves, targets)
    return sorted(target for _, target in zip(range(library.optimizers), working, strict=False))


def _is_own_optimizer(target):
    thing = load(target)
    if inspect.isclass(thing):
        fits = issubclass(thing, torch.optim.Optimizer)
    else:
        fits = inspect.isfunction(thing) and "learning_rate" in inspect.signature(thing).parameters
    module, name = target.split(":")
    return fits and thing.__name__ == name and thing.__module__.startswith(module)


def _moves(target):
    result = run(load(target), Case(shapes=((4, 6),)))
    return result.error is None and bool(np.any(result.path[0][0] != result.path[-1][0]))
