"""The base class of the three AdaGrads: argument validation, shapes and dtypes."""

from abc import ABC, abstractmethod

import numpy as np

from adaprops.base.errors import UsageError
from adaprops.base.protocol import Array

# Squares of numbers in this range, and long sums of them, neither underflow nor overflow in
# float64.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-100, 1e100
_FLOAT64 = np.dtype(np.float64)


class AdaGrad(ABC):
    """x_{t+1} = x_t − Γ_t·g_t with Γ_t = lr·G_t^−½, where G_t includes the current gradient.

    The state is float64 for any input dtype. Subclasses receive only batches, of shape (n, d).

    Args:
        delta0: δ0, in units of the gradient, from 1e-100 to 1e100. G starts at δ0²·I.
        lr: The learning rate, in units of x, from 1e-100 to 1e100.
    """

    batched = True

    def __init__(self, delta0: float = 1.0, lr: float = 1.0) -> None:
        self.delta0 = _validate_positive("delta0", delta0)
        self.lr = _validate_positive("lr", lr)
        self._shape: tuple[int, ...] | None = None

    def step(self, x: Array, grad: Array) -> Array:
        """Return x_{t+1} in x's dtype, for one point (d,) or for independent rows (n, d)."""
        # On small arrays, converting costs as much as the arithmetic, so skip it if possible.
        if not (
            type(x) is type(grad) is np.ndarray
            and x.dtype == grad.dtype == _FLOAT64
            and x.shape == grad.shape == self._shape
        ):
            return self._convert_and_step(_to_real_array("x", x), _to_real_array("grad", grad))
        update = self._compute_update(grad)
        return np.subtract(x, update, update)

    def preconditioner(self) -> float | Array:
        """Return the Γ_t of the last step, with a leading axis if that step was batched."""
        if self._shape is None:
            raise UsageError("there is no preconditioner before the first step: call step() first")
        gamma = self._compute_gamma()
        return gamma if len(self._shape) == 2 else gamma[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(delta0={self.delta0!r}, lr={self.lr!r})"

    @abstractmethod
    def _initialize_state(self, run_count: int, dim: int) -> None:
        """Set G to δ0²·I."""

    @abstractmethod
    def _compute_direction(self, grad: Array) -> Array:
        """Add `grad` to G and return G^−½·grad as a new array. Must not modify or retain `grad`."""

    @abstractmethod
    def _compute_gamma(self) -> Array:
        """Return Γ for each run, as a new array."""

    def _convert_and_step(self, x: Array, grad: Array) -> Array:
        if x.shape != self._shape or grad.shape != self._shape:
            self._bind_shape(x.shape, grad.shape)
        update = self._compute_update(grad.astype(_FLOAT64, copy=False))
        return (x - update).astype(x.dtype, copy=False)

    def _compute_update(self, grad: Array) -> Array:
        update = (
            self._compute_direction(grad)
            if grad.ndim == 2
            else self._compute_direction(grad[None])[0]
        )
        if self.lr != 1:
            update *= self.lr
        return update

    def _bind_shape(self, shape: tuple[int, ...], grad_shape: tuple[int, ...]) -> None:
        if grad_shape != shape:
            raise UsageError(
                f"x has shape {shape} and grad has shape {grad_shape}: they must match"
            )
        if self._shape is not None:
            raise UsageError(
                f"x has shape {shape}, but this optimizer's first step had {self._shape}: "
                "build a new optimizer for each shape"
            )
        if len(shape) not in (1, 2) or 0 in shape:
            raise UsageError(
                f"x has shape {shape}: pass one point (d,) or a batch (n, d), with n and d above 0"
            )
        self._initialize_state(shape[0] if len(shape) == 2 else 1, shape[-1])
        self._shape = shape


def _validate_positive(name: str, value: float) -> float:
    number = value.item() if isinstance(value, np.generic) else value
    if (
        isinstance(number, int | float)
        and number is not True
        and MIN_MAGNITUDE <= number <= MAX_MAGNITUDE
    ):
        return float(number)
    raise UsageError(
        f"{name} must be a positive number, from {MIN_MAGNITUDE:g} to {MAX_MAGNITUDE:g}, "
        f"but it is {value!r}"
    )


def _to_real_array(name: str, values: Array) -> Array:
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return array
    if array.dtype.kind in "iu":
        return array.astype(np.float64)
    raise UsageError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
