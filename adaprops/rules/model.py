"""An update rule as data: an algorithm, the variants of its parts, and its hyperparameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from functools import cached_property
from types import SimpleNamespace
from typing import Any

type Value = Any  # an array or a number, or a `formula.Symbol` while a rule is printed
type Values = Mapping[str, float]  # by hyperparameter name; a boolean option is a bool


class Status(StrEnum):
    """What a deviation from the published rule means, the least severe first."""

    OPTION = "option"  # an argument asks for it
    CONVENTION = "convention"  # a maintained library does it on purpose
    DESIGN = "unconventional"  # it may be deliberate
    MISTAKE = "known mistake"


# The libraries that use a variant on purpose, or the status of one that is no convention.
type Usage = str | Status


class Part(Enum):
    """A part of a rule that implementations vary. Each member is one variant.

    The first member is the published one, unless the algorithm's `published` names another.
    """

    def __init__(self, description: str, usage: Usage = Status.DESIGN) -> None:
        self.description = description
        self.usage = usage


# A variant of a part, or the name of a boolean option that acts as if it had the other value.
type Deviation = Part | str


class Hyperparameters(SimpleNamespace):
    """A rule's hyperparameters. One that the algorithm lacks is 0, which turns it off."""

    def __getattr__(self, name: str) -> Value:
        return 0


class State(SimpleNamespace):
    """The variables of one run of a rule. One that was never assigned is 0."""

    def __init__(self, variants: Mapping[type[Part], Part], shape: tuple[int, ...]) -> None:
        vars(self).update(variants=variants, parts_read={}, shape=shape, t=0)
        vars(self).update(rows=shape[0], columns=shape[-1])

    def __getattr__(self, name: str) -> Value:
        return 0

    def choose[P: Part](self, part: type[P]) -> P:
        """Return the variant of `part`, and record that the run depends on it."""
        self.parts_read[part] = None
        variant: P = self.variants.get(part) or next(iter(part))
        return variant

    def initialize(self, **values: Value) -> None:
        """Set the values that these variables have before the first step."""
        if self.t == 1:
            vars(self).update(values)


# Takes the state, the hyperparameters, x and its gradient, and returns the next x.
type StepFunction = Callable[[State, Hyperparameters, Value, Value], Value]


@dataclass(frozen=True, eq=False)
class Algorithm:
    name: str
    citation: str
    step: StepFunction
    own_defaults: Values  # each hyperparameter and boolean option that `step` reads
    aliases: tuple[str, ...] = ()
    published: tuple[Part, ...] = ()
    usages: Mapping[Deviation, Usage] = field(default_factory=dict)  # where they are not the usual
    other_shapes: tuple[tuple[int, ...], ...] = ()  # on which the formula takes another branch
    has_own_decay: bool = False  # `step` applies `inner_decay`, in place of an L2 penalty
    needs_matrix: bool = False

    @cached_property
    def defaults(self) -> Values:
        """With those of weight decay, which libraries add to every algorithm."""
        decay = {"weight_decay": 0.0, "decoupled": False, "fixed_decay": False}
        return {**self.own_defaults, **decay, **self.own_defaults}


@dataclass(frozen=True)
class Rule:
    algorithm: Algorithm
    deviations: frozenset[Deviation] = frozenset()

    @property
    def variants(self) -> dict[type[Part], Part]:
        chosen = (*self.algorithm.published, *self.deviations)
        return {type(variant): variant for variant in chosen if isinstance(variant, Part)}

    def resolve_values(self, values: Values) -> dict[str, float]:
        """Return `values` over the algorithm's defaults, with the deviating options inverted."""
        resolved = {**self.algorithm.defaults, **values}
        return resolved | {d: not resolved[d] for d in self.deviations if isinstance(d, str)}
