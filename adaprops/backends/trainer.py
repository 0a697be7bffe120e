"""An optimizer with parameters of any shapes, in groups, as the contract checks see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from adaprops.backends.state import coarsest_eps, leaves
from adaprops.base.protocol import Array
from adaprops.objectives import Objective


@dataclass(frozen=True)
class Sparse:
    """A gradient as an embedding gives it: some rows, which may repeat and then add up."""

    rows: Sequence[int]
    values: Array  # one for each of `rows`
    shape: tuple[int, ...]

    def dense(self) -> Array:
        total = np.zeros(self.shape, self.values.dtype)
        np.add.at(total, list(self.rows), self.values)
        return total


Gradients = Sequence[Any]  # for each parameter an array; None with GAPS; or Sparse with LAYOUTS


@dataclass(frozen=True)
class Group:
    values: Sequence[Array]  # the parameters at the start, in the memory layout to give them
    settings: Mapping[str, Any] = field(default_factory=dict)
    dtypes: Sequence[str] = ()  # one for each parameter, in place of the subject's; needs GROUPS


@dataclass(frozen=True, eq=False)
class StoredTensor:
    """A framework's tensor in an exported state. NumPy may lack its dtype."""

    dtype: str
    values: Array


@dataclass(frozen=True)
class ClosureUse:
    """What one step did with a closure that was its only source of gradients."""

    calls: int
    with_gradients: bool  # whether autograd was on during every call
    returned_loss: bool


class Trainer(ABC):
    """One optimizer with its parameters, listed in the order of their groups.

    It is constructed as `Trainer(build, groups, dtype, **trainer_options)`, and needs only the
    abstract methods. Which others it has decides its capabilities. See docs/adapters.md.

    A trainer from `build_trainer` copies the arrays that go in or out, and whatever the
    optimizer raises comes out of it as an OptimizerError.
    """

    takes_none: ClassVar[bool] = False  # for a parameter's gradient
    reads_loss: ClassVar[bool] = False  # `step` wants its objective
    saves_hyperparameters: ClassVar[bool] = False  # its checkpoint holds a changed learning rate
    # It casts and copies arrays itself, so it gets them in any dtype and memory layout. It takes
    # the option `negate_gradients`, and `step` gets the objective.
    converts_arrays: ClassVar[bool] = False
    ended = False  # its schedule is over, and further steps do nothing

    @abstractmethod
    def values(self) -> list[Array]: ...

    @abstractmethod
    def assign(self, values: Sequence[Array]) -> None: ...

    @abstractmethod
    def step(self, grads: Gradients, objective: Objective | None = None) -> None:
        """Take one step. An optimizer that looks further sees the `Loss` of these arguments."""

    def save(self) -> Any:
        """A checkpoint of the optimizer, made by its framework's own means. Needs SAVES."""
        raise NotImplementedError

    def load(self, checkpoint: Any) -> None:
        """Needs SAVES."""
        raise NotImplementedError

    def export_state(self) -> Any:
        """A checkpoint for the baseline: literals, containers, arrays and `StoredTensor`s."""
        raise NotImplementedError

    def import_state(self, state: Any) -> None:
        """Load such a checkpoint as a user loads a file, and leave `state` unmodified."""
        raise NotImplementedError

    def state(self) -> Iterable[Any]:
        """The arrays, generators and other leaves that the optimizer holds."""
        return leaves(self)

    def get_parameter_state(self, index: int) -> Mapping[str, Array]:
        """Copies of the state that belongs to that parameter alone, scalars included."""
        return {}

    def state_bytes(self) -> int | None:
        """The size of its state, without the parameters and gradients, for the benchmarks."""
        return None

    def staged(self, grads: Gradients) -> Callable[[], object]:
        """Convert the gradients now and give the step alone, for the benchmarks to time."""
        return partial(self.step, grads)

    def state_eps(self) -> float:
        """The machine epsilon of the coarsest floating-point array in the state."""
        return coarsest_eps(self.state())

    def working_eps(self) -> float:
        """That, or a coarser one in which a step is known to compute."""
        return self.state_eps()

    def fork(self) -> Self:
        """A quick copy, for a framework whose Stepper is a Trainer."""
        raise NotImplementedError

    def lent_gradients(self) -> list[tuple[Array, Array]]:
        """Each gradient as the last step was given it, and as it is now. Needs MUTABLE."""
        raise NotImplementedError

    def overwrite_gradients(self, value: float) -> None:
        """Fill those arrays in place, as a caller who reuses them does. Needs MUTABLE."""
        raise NotImplementedError

    def add_group(self, group: Group) -> None:
        """Needs GROUPS."""
        raise NotImplementedError

    def group_settings(self) -> dict[str, Any]:
        """The settings that a group gets unless it names its own. Needs GROUPS."""
        raise NotImplementedError

    def scale_rate(self, factor: float) -> None:
        """Set each group's rate to this multiple of its first, as a scheduler does. Needs RATE.

        Raises UnsupportedInputError if this optimizer has no rate that can be set.
        """
        raise NotImplementedError

    def set_hyperparameter(self, group_index: int, name: str, value: Any) -> None:
        """Change it between steps, as a scheduler does. Needs HYPERPARAMETERS."""
        raise NotImplementedError

    def dtypes(self) -> list[str]:
        """Those that the parameters have now. Needs DTYPES."""
        raise NotImplementedError

    def step_by_closure(self, grads: Gradients) -> ClosureUse:
        """Needs CLOSURES."""
        raise NotImplementedError

    def save_and_read(self) -> None:
        """Write a checkpoint file and read it, with the framework's defaults. Needs GROUPS."""
        self.save()

    def updates_outside_step(self, grads: Gradients) -> bool:
        """Whether a backward pass, or a method for one parameter, applies these gradients."""
        return False

    def find_unloadable_key(self) -> str | None:
        """The key of the state or of a group whose value makes `save_and_read` fail."""
        return None

    def loss_scale(self) -> float:
        """What the loop multiplies the next loss by. Needs FEATURES."""
        raise NotImplementedError

    def finish(self) -> None:
        """End the training, which puts a moving average in place. Needs FEATURES."""
        raise NotImplementedError
