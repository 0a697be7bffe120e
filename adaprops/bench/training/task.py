"""The definition of a training task, for the built-in models and for a user's own loss."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import autograd
import numpy as np

from adaprops.base.containment import contained
from adaprops.base.errors import UsageError, describe_exception
from adaprops.base.imports import Address, load_object
from adaprops.base.protocol import Array
from adaprops.objectives.validation import validate_integer

_MIN_STEPS, _MAX_STEPS = 10, 10**7


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingTask:
    """A minibatch loss for `adaprops bench --part train`.

    Args:
        initialize: Returns the initial parameters, a list of arrays, from a NumPy generator.
        sample_batch: Returns one minibatch, of any type, from a NumPy generator.
        loss: Returns a scalar from the float32 parameters and a batch.
        validation_batch: The batch on which `loss` is compared with `target_loss`.
        target_loss: The validation loss to reach. It must be below the initial one.
        steps: The length of each run, and of the learning rate schedule.
        grad: Returns one gradient for each parameter, from the arguments of `loss`. If it is
            None, `loss` must be written in autograd.numpy.
    """

    initialize: Callable[[np.random.Generator], Sequence[Array]]
    sample_batch: Callable[[np.random.Generator], Any]
    loss: Callable[[list[Array], Any], Any]
    validation_batch: Any
    target_loss: float
    steps: int = 200
    grad: Callable[[list[Array], Any], Sequence[Any]] | None = None

    def __post_init__(self) -> None:
        validate_integer("steps", self.steps, _MIN_STEPS, _MAX_STEPS)
        if not (isinstance(self.target_loss, Real) and math.isfinite(self.target_loss)):
            raise UsageError(f"target_loss must be a finite number, not {self.target_loss!r}")

    def create_parameters(self, rng: np.random.Generator) -> list[Array]:
        return [np.array(value, np.float32) for value in self.initialize(rng)]

    def compute_gradients(self, parameters: list[Array], batch: Any) -> list[Array]:
        gradients = (self.grad or autograd.grad(self.loss))(parameters, batch)
        return [np.asarray(gradient, np.float32) for gradient in gradients]

    def compute_validation_loss(self, parameters: list[Array]) -> float:
        return float(self.loss(parameters, self.validation_batch))


def load_task(address: Address) -> TrainingTask:
    """Import a user's task and evaluate it once, so that its errors are not an optimizer's."""
    module, _, name = address.spec.rpartition(":")
    task = load_object(module, name, address.root) if module else None
    if not isinstance(task, TrainingTask):
        raise UsageError(f"--task {address.spec} must be the module:name of a TrainingTask")
    rng = np.random.default_rng(0)
    try:
        with contained():
            parameters = task.create_parameters(rng)
            initial_loss = task.compute_validation_loss(parameters)
            gradients = task.compute_gradients(parameters, task.sample_batch(rng))
    except Exception as error:
        raise UsageError(
            f"evaluating {address.spec} raised {describe_exception(error)}\n"
            "Its loss must be written in autograd.numpy, unless it has a grad function."
        ) from None
    expected, actual = ([array.shape for array in arrays] for arrays in (parameters, gradients))
    if actual != expected:
        raise UsageError(f"in {address.spec}, grad returned shapes {actual}, expected {expected}")
    if not task.target_loss < initial_loss < math.inf:
        raise UsageError(
            f"in {address.spec}, the initial validation loss is {initial_loss:.4g}: it must be "
            f"finite and above target_loss={task.target_loss:g}"
        )
    return task
