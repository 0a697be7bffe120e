"""Local minimization, for a function whose infimum is not known."""

from collections import deque
from typing import Protocol

import numpy as np

from adaprops.base.protocol import Array

# Limits for an unbounded f. After 60 halvings a step is below rounding error.
_MAX_STEPS, _MAX_HALVINGS = 2000, 60
_HISTORY_SIZE = 64  # enough to match full BFGS on small problems
_ARMIJO_CONSTANT = 1e-4  # the standard value for sufficient decrease


class Differentiable(Protocol):
    def value(self, x: Array) -> Array: ...

    def grad(self, x: Array) -> Array: ...


@np.errstate(all="ignore")
def find_local_minimum(f: Differentiable, x: Array, initial_step_length: float) -> Array:
    """Run L-BFGS from `x` until `f` stops decreasing. `initial_step_length` is in units of x."""
    value, grad = f.value(x), f.grad(x)
    scale = float(initial_step_length / np.linalg.norm(grad))
    history = deque[tuple[Array, Array]](maxlen=_HISTORY_SIZE)
    for _ in range(_MAX_STEPS):
        step = -_apply_inverse_hessian(history, scale, grad)
        for _ in range(_MAX_HALVINGS):
            if (new_value := f.value(x + step)) < value + _ARMIJO_CONSTANT * grad @ step:
                break
            step = step / 2
        else:
            break
        x, value, previous_grad = x + step, new_value, grad
        grad = f.grad(x)
        if (curvature := (grad_change := grad - previous_grad) @ step) > 0:
            history.append((step, grad_change))
            scale = float(curvature / (grad_change @ grad_change))
        else:  # f curves downward here, so the next step may be longer
            history.clear()
            scale = float(2 * np.linalg.norm(step) / np.linalg.norm(grad))
    return x


def _apply_inverse_hessian(history: deque[tuple[Array, Array]], scale: float, grad: Array) -> Array:
    """The two-loop recursion, over pairs of a step and its change in the gradient."""
    result, weights = grad.copy(), []
    for step, grad_change in reversed(history):
        weights.append(step @ result / (step @ grad_change))
        result -= weights[-1] * grad_change
    result *= scale
    for (step, grad_change), weight in zip(history, reversed(weights), strict=True):
        result += (weight - grad_change @ result / (step @ grad_change)) * step
    return result
