"""Values and derivatives of a user's function, by autograd or from the user's own gradient."""

from functools import lru_cache, partial
from typing import Any, cast

import autograd
import autograd.numpy as anp
import numpy as np

from adaprops.base.errors import UsageError, describe_exception
from adaprops.base.formatting import format_count
from adaprops.base.protocol import Array
from adaprops.objectives.recording import Function, record_function, to_numpy_call
from adaprops.objectives.validation import MAX_DIM
from adaprops.objectives.vectorize import vectorize

_PROBE_DISTANCES = (0.01, 0.1, 1.0, 3.0, 10.0)  # from the given point, in units of x
_FLOAT32_DIFFERENCE_STEP = 3e-3  # near the cube root of its epsilon
_GRADIENT_TOLERANCE = 0.01  # relative; loose enough for float32 and for ReLU's kinks
_REPLAY_TOLERANCE = 1e-9  # relative; batching changes only the order of summation


class Derivatives:
    """`value` and `grad` take one point (d,) or a batch (n, d)."""

    difference_step = 1e-5  # for differences of gradients, relative to the length scale
    _requirement = "using autograd.numpy in place of numpy and math unless grad= is given"

    def __init__(self, function: Function, point: Array) -> None:
        self._function = function
        self._grad = autograd.grad(function)
        self._batched_value: Function | None = None  # both take a (d, n) array
        self._batched_grad: Function | None = None
        self._require_differentiable(point)
        with np.errstate(all="ignore"):
            # A large function gains little from batching, and its temporaries would be huge.
            batched = vectorize(function, point.copy()) if len(point) <= MAX_DIM else None
            if batched is not None:
                batched_grad = _record_per_batch_size(
                    partial(_compute_batched_gradients, batched), point
                )
                if self._matches_unbatched(batched_grad, point):
                    self._batched_value = _record_per_batch_size(batched, point)
                    self._batched_grad = batched_grad

    def value(self, x: Array) -> Array:
        value: Array
        if x.ndim == 1:
            value = cast(Array, np.asarray(self._function(x), dtype=np.float64).reshape(())[()])
        elif self._batched_value is None:
            value = np.array([self.value(row) for row in x])
        else:
            value = self._batched_value(x.T).reshape(len(x))
        return value

    def grad(self, x: Array) -> Array:
        rows = x.reshape(-1, x.shape[-1])
        gradients: Array = (
            np.array([self._grad(row) for row in rows])
            if self._batched_grad is None
            else self._batched_grad(rows.T).T
        )
        return gradients.reshape(x.shape)

    def hessian(self, x: Array) -> Array:
        hessian: Array = autograd.jacobian(self._grad)(x)
        return (hessian + hessian.T) / 2

    def _matches_unbatched(self, batched_grad: Function, point: Array) -> bool:
        """Return False if recording changed the gradient, as it does for a stateful function."""
        distances = np.repeat(_PROBE_DISTANCES, 3)[:, None]
        probes = point + distances * np.random.default_rng(0).normal(
            size=(len(distances), len(point))
        )
        try:
            expected = self.grad(probes)
            tolerance = _REPLAY_TOLERANCE * np.nan_to_num(np.abs(expected)).max(
                axis=1, keepdims=True
            )
            return np.allclose(batched_grad(probes.T).T, expected, 0, tolerance, equal_nan=True)
        except Exception:  # autograd lacks some derivatives for some shapes
            return False

    def _require_differentiable(self, point: Array) -> None:
        try:
            with np.errstate(all="ignore"):
                results = [self.value(point.copy()), self.grad(point)]
                results += [self.hessian(point)] if len(point) <= MAX_DIM else []
        except Exception as error:
            raise UsageError(
                f"f must take {format_count(len(point), 'number')}, like the given point, "
                f"to one number, "
                f"{self._requirement}, but it raised {describe_exception(error)}"
            ) from None
        if not all(np.isfinite(result).all() for result in results):
            raise UsageError(
                f"f, its gradient or its Hessian is not finite at {point[:12].tolist()}: f must be "
                "twice differentiable there (write sum(x**2) for norm(x)**2)"
            )


class GivenDerivatives(Derivatives):
    """For a function in any framework, with its gradient. The Hessian is a finite difference."""

    _requirement = "and grad must take the same to a gradient of the same shapes"

    def __init__(self, function: Function, grad: Function, point: Array) -> None:
        self._function, self._grad = function, grad
        self._batched_value = self._batched_grad = None
        self._require_differentiable(point)
        gradient = self.grad(point + 1e-3)  # `point` may be a saddle, where it is 0
        if np.array_equal(gradient, gradient.astype(np.float32)):
            self.difference_step = _FLOAT32_DIFFERENCE_STEP
        self._require_consistent(point)

    def hessian(self, x: Array) -> Array:
        steps = self.difference_step * (np.abs(x).max() or 1.0) * np.eye(len(x))
        hessian: Array = (self.grad(x + steps) - self.grad(x - steps)) / (2 * steps[0, 0])
        return (hessian + hessian.T) / 2

    def _require_consistent(self, point: Array) -> None:
        """Compare grad with a central difference of f, at whichever step agrees best."""
        magnitude, rng = np.abs(point).max() or 1.0, np.random.default_rng(0)
        x = point + 0.01 * magnitude * rng.normal(size=point.shape)
        gradient = self.grad(x)
        # Random weights expose a permuted gradient, and its signs keep the slope large.
        direction = np.sign(gradient) * rng.uniform(size=x.shape)
        steps = magnitude * np.geomspace(1e-7, 1e-2, 6)
        upper, lower = (self.value(x + side * np.outer(steps, direction)) for side in (1, -1))
        expected, slopes = gradient @ direction, (upper - lower) / (2 * steps)
        actual = slopes[np.nan_to_num(np.abs(slopes - expected), nan=np.inf).argmin()]
        if not abs(actual - expected) <= _GRADIENT_TOLERANCE * expected:
            raise UsageError(
                f"grad is not the gradient of f: along one direction it gives a slope of "
                f"{expected:.4g}, and finite differences of f give {actual:.4g}"
            )


def _compute_batched_gradients(batched: Function, columns: Array) -> Any:
    pull_back, values = autograd.core.make_vjp(batched, columns)
    # The cotangent derives from the input, so that the whole backward pass is recorded.
    return pull_back(anp.ones_like(columns[0]).reshape(values.shape))


def _record_per_batch_size(function: Function, point: Array) -> Function:
    """Wrap a function of (d, n) arrays so that it is recorded once for each n, if possible."""

    @lru_cache(maxsize=32)
    def record_for_size(count: int) -> Function:
        with np.errstate(all="ignore"):
            columns = np.tile(point, (count, 1)).T
            return record_function(function, columns, to_numpy_call, strict=False) or function

    return lambda columns: record_for_size(columns.shape[1])(columns)
