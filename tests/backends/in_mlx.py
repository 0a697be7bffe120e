"""A sound MLX optimizer, and others with one fault each."""

import mlx.core as mx
from mlx.optimizers import Optimizer


class Sound(Optimizer):
    """Gradient descent on an average of the gradients, with its bias corrected if asked."""

    def __init__(self, learning_rate=0.1, betas=[0.5], bias_correction=False):  # noqa: B006
        super().__init__()
        self._maybe_schedule("learning_rate", learning_rate)
        self.beta, self.bias_correction = betas[0], bias_correction

    def init_single(self, parameter, state):
        state["m"] = mx.zeros_like(parameter)

    def apply_single(self, gradient, parameter, state):
        state["m"] = self.beta * state["m"] + (1 - self.beta) * gradient
        move = self.learning_rate.astype(gradient.dtype) * state["m"]
        return parameter - (move / self.bias(gradient.dtype) if self.bias_correction else move)

    def bias(self, dtype):
        return (1 - self.beta**self.step).astype(dtype)


class Widens(Sound):
    """As MLX 0.26.3 did: a float32 correction turns half precision into float32."""

    def bias(self, dtype):
        return 1 - self.beta**self.step


class CorrectsLate(Sound):
    def bias(self, dtype):
        return (1 - self.beta ** (self.step + 1)).astype(dtype)


class WritesToGradient(Sound):
    def apply_single(self, gradient, parameter, state):
        gradient += 0.01 * parameter
        return super().apply_single(gradient, parameter, state)


class CountsInPython(Sound):
    steps = 0

    def apply_single(self, gradient, parameter, state):
        self.steps += 1
        return super().apply_single(gradient / self.steps, parameter, state)


class IgnoresBetas(Sound):
    def __init__(self, learning_rate=0.1, betas=[0.9]):  # noqa: B006
        super().__init__(learning_rate)
