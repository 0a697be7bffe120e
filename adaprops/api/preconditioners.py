"""Γ_t of any optimizer on given gradients, for users to inspect or plot."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaprops.backends import make_spec
from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array
from adaprops.measure.gamma.history import Preconditioners, read_along
from adaprops.objectives import Problem, bowl
from adaprops.objectives.validation import validate_array


def preconditioners(
    factory: Any,
    gradients: ArrayLike,
    *,
    start: ArrayLike | None = None,
    dtype: str | None = None,
    measure: bool = False,
) -> Preconditioners:
    """Feed `gradients` to a fresh optimizer, and return the Γ_t that it used for each.

    Γ_t acts on the parameter flattened row by row. With momentum, a measured Γ_t includes the
    weight of the newest gradient. Raises `Undefined` if Γ_t cannot be identified, or if the
    declared one is not the one used.

    Args:
        factory: An optimizer's class or factory.
        gradients: Finite values of shape (steps, *parameter shape).
        start: The initial parameter. By default it is all ones.
        dtype: Of the parameter. By default it is the framework's widest.
        measure: Estimate Γ_t from the updates, even if there is a `preconditioner()` method.
    """
    history = _validate_gradients(gradients)
    shape, flat = history.shape[1:], history.reshape(len(history), -1)
    x = np.ones(shape) if start is None else validate_array("start", start, *shape)
    objective = bowl((shape,) if len(shape) > 1 else x.size, float(np.abs(history).max()) or 1.0)
    problem = Problem(objective, x.reshape(1, -1))
    return read_along(make_spec(factory, dtype=dtype), problem, flat, measure=measure)


def _validate_gradients(gradients: ArrayLike) -> Array:
    requirement = (
        "gradients must be finite, of shape (steps, dimensions) or (steps, *parameter shape)"
    )
    try:
        history = np.asarray(gradients)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{requirement}: {error}") from None
    has_valid_shape = history.ndim >= 2 and history.size
    if not (has_valid_shape and history.dtype.kind in "fiu" and np.isfinite(history).all()):
        raise UsageError(f"{requirement}, and these are {history.dtype} of shape {history.shape}")
    return history.astype(float)
