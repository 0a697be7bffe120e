"""The runs on which the oracle compares an optimizer with its slipped copy."""

import random
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from itertools import combinations

import numpy as np

EVENT_STEP = 4


class Gradients(Enum):
    NOISY = auto()  # a steady direction with as much noise
    BOWL = auto()  # of a quadratic, at the parameters
    STEADY = auto()
    SHRINKING = auto()
    SPIKED = auto()
    WITH_ZEROS = auto()  # all zero on the first and a later step, and a part zero throughout


class Event(Enum):
    NONE = auto()
    MISSING_GRADIENT = auto()
    SECOND_GROUP = auto()
    RATE_CHANGE = auto()
    SAVE_AND_LOAD = auto()
    REUSED_BUFFER = auto()
    CLOSURE = auto()
    SPARSE_GRADIENT = auto()


@dataclass(frozen=True)
class Case:
    options: dict = field(default_factory=dict)
    shapes: tuple = ((4, 6), (5,))
    dtype: str = "float64"
    gradients: Gradients = Gradients.NOISY
    scale: float = 1.0  # of the gradients
    size: float = 1.0  # of the parameters at the start
    event: Event = Event.NONE
    steps: int = 12

    def __str__(self):
        words = [f"{name}={value!r}" for name, value in self.options.items()]
        for name in (each.name for each in fields(self)[1:]):
            if (value := getattr(self, name)) != getattr(Case, name):
                words.append(f"{name} {value.name.lower() if isinstance(value, Enum) else value}")
        return ", ".join(words) or "the defaults"


class Problem:
    """A case's numbers. With `jitter`, each is off by up to that share, as if by rounding."""

    def __init__(self, case, jitter=0.0):
        self._case, self._jitter = case, jitter
        self._rng, self._errors = np.random.default_rng(0), np.random.default_rng(1)
        self._centres = [self._normal(shape) for shape in case.shapes]
        self.start = [self._rounded(case.size * self._normal(shape)) for shape in case.shapes]

    def evaluate(self, step, values):
        """The loss and the gradients."""
        offsets = [x - centre for x, centre in zip(values, self._centres, strict=True)]
        loss = self._case.scale * sum(float(np.vdot(d, d).real) for d in offsets) / 2
        pairs = zip(self._centres, offsets, strict=True)
        return loss, [self._rounded(self._case.scale * self._gradient(step, *p)) for p in pairs]

    def _gradient(self, step, centre, offset):
        noisy = centre + self._normal(centre.shape)
        match self._case.gradients:
            case Gradients.BOWL:
                return offset
            case Gradients.STEADY:
                return centre
            case Gradients.SHRINKING:
                return noisy * 0.2 ** max(0, step - 2)
            case Gradients.SPIKED:
                return noisy * (1e3 if step == EVENT_STEP + 2 else 1)
            case Gradients.WITH_ZEROS:
                return noisy * (centre.real > -0.5) * (step not in (0, EVENT_STEP))
        return noisy

    def _normal(self, shape):
        real = self._rng.standard_normal(shape)
        return (
            real + 1j * self._rng.standard_normal(shape) if "complex" in self._case.dtype else real
        )

    def _rounded(self, x):
        if self._jitter:
            x = x * (1 + self._jitter * self._errors.uniform(-1, 1, np.shape(x)))
        return np.asarray(x)


VARIATIONS = {
    "shapes": [
        ((4, 6),),
        ((),),
        ((1,), (1, 5)),
        ((5, 5), (5, 5)),
        ((3, 4, 5),),
        ((4, 3, 2, 2),),
        ((40, 6), (6, 40)),
    ],
    "dtype": ["float32", "bfloat16", "complex128"],
    "gradients": list(Gradients)[1:],
    "scale": [1e-3, 1e-8, 1e-16, 1e4],
    "size": [0.0, 1e-4, 100.0],
    "event": list(Event)[1:],
}
COSTLY = [Case(shapes=((160, 130),), steps=3), Case(shapes=((4, 6),), steps=1100)]


def cases(alternatives, mixtures):
    """The simplest first: one thing varied, then two, then random mixtures."""
    rng = random.Random(0)
    yield Case()
    yield from (Case({name: v}) for name, values in alternatives.items() for v in values)
    changes = [{name: v} for name, values in VARIATIONS.items() for v in values]
    yield from (Case(**change) for change in changes)
    # A switch picks a code path, so it is tried both ways, and beside each variation.
    switches = [{n: v} for n, values in alternatives.items() for v in values if type(v) is bool]
    others = [{n: values[0]} for n, values in alternatives.items() if type(values[0]) is not bool]
    pairs = [Case(a | b) for a, b in combinations(others + switches, 2) if a.keys() != b.keys()]
    crossed = [Case(on, **change) for on in switches for change in changes]
    for group in (pairs, crossed):
        yield from rng.sample(group, min(len(group), mixtures))
    for _ in range(mixtures):
        share = rng.choice([0.2, 0.5, 0.8])
        options = {name: rng.choice(v) for name, v in alternatives.items() if rng.random() < share}
        varied = {name: rng.choice(v) for name, v in VARIATIONS.items() if rng.random() < 0.3}
        yield replace(Case(options), **varied)
    yield from COSTLY
