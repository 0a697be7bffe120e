"""A training program as immutable data: options, parameter groups and operations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from adaprops.base.protocol import Array
from adaprops.cases.checksums import hash_json
from adaprops.objectives import Objective

type Shape = tuple[int, ...]
type Options = Mapping[str, Any]

LEARNING_RATE = "lr"
ASSIGNED_INDEX = 99  # of the values that are written from outside, past any short run's steps
MAX_PARAMETER_COUNT = 10  # a parameter's key is the last decimal digit of its arrays' seeds


class Pattern(StrEnum):
    """The structure of a generated array. `arrays.PATTERNS` has the function for each."""

    RANDOM = "random"
    CONSTANT = "constant"
    DRIFTING = "drifting"
    ALTERNATING = "alternating"
    ONES = "equal"
    ONE_HOT = "one-hot"
    ZERO_ROW = "zero-row"
    GRADED = "graded"
    OVERFLOW = "overflowed"  # such a step must be skipped, so the trajectory does not record it


@dataclass(frozen=True)
class Values:
    """Generated arrays, one for each parameter. Each repetition of a step increments `index`."""

    pattern: Pattern = Pattern.RANDOM
    scale: float = 1.0  # a power of two keeps the arrays exact in every dtype
    index: int = 0


@dataclass(frozen=True, eq=False)
class ExplicitValues:
    """Given arrays, by parameter key. Each repetition of a step uses the same ones."""

    arrays: Mapping[int, Array]

    def __repr__(self) -> str:
        return self._representation

    @cached_property
    def _representation(self) -> str:
        contents = {key: array.tobytes().hex() for key, array in self.arrays.items()}
        return f"ExplicitValues({hash_json(contents)})"


@dataclass(frozen=True)
class View:
    """The call `numpy.<function>(array, *arguments)`, such as a flip or a transposition."""

    function: str
    arguments: tuple[int | Shape, ...] = ()

    def apply(self, array: Array) -> Array:
        return np.asarray(getattr(np, self.function)(array, *self.arguments))


@dataclass(frozen=True)
class Parameter:
    """One tensor. Its arrays depend on `key` and `shape` alone, not on the other parameters."""

    key: int = 0
    shape: Shape = (5, 4)  # before `view`
    dtype: str | None = None  # None for the spec's
    initial: Values | ExplicitValues = Values()
    gradient_scale: float = 1.0
    view: View | None = None  # applied to every array of this parameter
    axis_order: tuple[int, ...] = ()  # of the parameter in memory; empty for row-major
    gradient_axis_order: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class ParameterGroup:
    parameters: tuple[Parameter, ...]
    settings: Options = field(default_factory=dict)  # the group's own hyperparameters


class RowFormat(StrEnum):
    """How a gradient that touches only some rows is passed."""

    SPARSE = "sparse"  # a row index may repeat, as in an embedding's gradient
    COALESCED = "coalesced"
    DENSE = "dense"


@dataclass(frozen=True)
class Step:
    """`count` optimizer steps on given gradients."""

    gradient: Values | ExplicitValues = Values(index=1)
    count: int = 1
    missing: tuple[int, ...] = ()  # keys of the parameters whose gradient is None
    overwrite: float | None = None  # fills the gradient buffers after each step, as zero_grad does
    closure: bool = False  # the gradients come only from a closure
    orthogonal: bool = False  # they are nearly orthogonal to x, as in a normalized layer
    rows: tuple[int, ...] = ()  # if any, only these rows (modulo the row count) have a gradient
    row_format: RowFormat = RowFormat.SPARSE

    @property
    def is_skipped(self) -> bool:
        return isinstance(self.gradient, Values) and self.gradient.pattern is Pattern.OVERFLOW


@dataclass(frozen=True)
class Minimize:
    """`count` steps of the only parameter on the gradient of `objective`, times `sign`."""

    objective: Objective
    count: int
    sign: float = 1.0


@dataclass(frozen=True)
class SetHyperparameter:
    """Set `name` to `factor` times its initial value. Of a tuple, the first element is scaled."""

    name: str = LEARNING_RATE
    factor: float = 0.5
    group_index: int | None = None  # None for every group


@dataclass(frozen=True)
class AddGroup:
    group: ParameterGroup


@dataclass(frozen=True)
class Assign:
    """Write parameters from outside the optimizer, as a projection or a loaded model does."""

    values: Values | ExplicitValues = Values(index=ASSIGNED_INDEX)
    keys: tuple[int, ...] | None = None  # None for every parameter


@dataclass(frozen=True)
class Save:
    """Checkpoint the optimizer and the parameters."""

    to_file: bool = False  # also write and read a file, with the framework's default settings


@dataclass(frozen=True)
class Restore:
    """Load the last checkpoint. The steps since then are dropped from the trajectory."""

    fresh: bool = True  # into a new optimizer, or else into the same one


@dataclass(frozen=True, eq=False)
class ImportState:
    """Load a checkpoint that `Trainer.export_state` gave, perhaps under an earlier commit."""

    state: Any


@dataclass(frozen=True)
class StepOther:
    """Build a second optimizer on other parameters, and step it once."""


@dataclass(frozen=True)
class Finish:
    """End the training, which puts a moving average of the parameters in place."""


type Operation = (
    Step
    | Minimize
    | SetHyperparameter
    | AddGroup
    | Assign
    | Save
    | Restore
    | ImportState
    | StepOther
    | Finish
)


@dataclass(frozen=True)
class Scenario:
    groups: tuple[ParameterGroup, ...]  # given to the constructor
    operations: tuple[Operation, ...]
    options: Options = field(default_factory=dict)  # keyword arguments of the constructor
    trainer_options: Options = field(default_factory=dict)  # how the optimizer is called
    widened: bool = False  # the optimizer's casts to a narrower float give float64

    @cached_property
    def all_groups(self) -> tuple[ParameterGroup, ...]:
        """The constructor's groups, then the added ones."""
        added = (op.group for op in self.operations if isinstance(op, AddGroup))
        return (*self.groups, *added)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(parameter for group in self.all_groups for parameter in group.parameters)

    @cached_property
    def effective_operations(self) -> tuple[Operation, ...]:
        """The operations without checkpoints, and without those that a restore undoes."""
        kept: list[Operation] = []
        saved_count = 0
        for operation in self.operations:
            if isinstance(operation, Save):
                saved_count = len(kept)
            elif isinstance(operation, Restore):
                del kept[saved_count:]
            else:
                kept.append(operation)
        return tuple(kept)

    @cached_property
    def step_count(self) -> int:
        """The number of steps that a complete trajectory records."""
        return sum(map(count_steps, self.effective_operations))

    def get_index(self, key: int) -> int:
        """Return the position of parameter `key` in a trainer's lists."""
        return [parameter.key for parameter in self.parameters].index(key)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        operations = [op for op in self.operations if not isinstance(op, AddGroup)]
        return hash((self.parameters, *operations, repr(sorted(self.options.items()))))


def count_steps(operation: Operation) -> int:
    """Return the number of steps that `operation` adds to a trajectory."""
    if isinstance(operation, Step | Minimize):
        return 0 if isinstance(operation, Step) and operation.is_skipped else operation.count
    return int(isinstance(operation, Finish))
