"""The one step that any optimizer must manage before a check means anything."""

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper, cache_per_spec, isolate
from adaprops.backends.refusals import is_explicit_raise, is_refusal
from adaprops.base.errors import BuildError, OptimizerError, UnsupportedInputError
from adaprops.objectives import bowl


def take_first_step(subject: OptimizerSpec) -> None:
    """Raise an OptimizerError if the optimizer cannot be built, or cannot step by the protocol."""
    objective, start = bowl(2), np.array([1.0, -0.5])
    with isolate(subject, 0):
        stepper = build_stepper(subject, start, objective)
        stepper.step(start, objective.grad(start))
        stepper.declared()


def takes_a_step(subject: OptimizerSpec) -> bool:
    try:
        take_first_step(subject)
    except OptimizerError:
        return False
    return True


def require_accepted(subject: OptimizerSpec) -> None:
    """Raise UnsupportedInputError if the optimizer declines its options on purpose."""
    if subject.options and (reason := _refusal(subject)):
        raise UnsupportedInputError(reason)


@cache_per_spec
def _refusal(subject: OptimizerSpec) -> str | None:
    try:
        take_first_step(subject)
    except OptimizerError as error:
        reason = f"{type(error.__cause__).__name__}: {error.__cause__}"
        # Some refuse only at the first step. There a bare assertion is a crash, not a refusal.
        meant = isinstance(error, BuildError) or any(key in reason for key in subject.options)
        missing = isinstance(error.__cause__, ImportError)  # a package that only this option needs
        if missing or is_refusal(error) or (meant and is_explicit_raise(error)):
            return reason
    return None
