"""A sound Keras optimizer, and others with one fault each."""

import keras
from keras import ops


class Sound(keras.optimizers.Optimizer):
    """Gradient descent on an average of the gradients, with its bias corrected."""

    def __init__(self, learning_rate=0.1, momentum=0.5, **kwargs):
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum = momentum

    def build(self, variables):
        super().build(variables)
        self.averages = [self.add_variable_from_reference(v, "average_of") for v in variables]

    def update_step(self, gradient, variable, learning_rate):
        average = self.averages[self._get_variable_index(variable)]
        self.assign(average, self.momentum * average + (1 - self.momentum) * gradient)
        bias = 1 - ops.power(self.momentum, ops.cast(self.count(), "float32"))
        self.assign_sub(variable, ops.cast(learning_rate / bias, variable.dtype) * average)

    def count(self):
        return self.iterations + 1

    def get_config(self):
        return super().get_config() | {"momentum": self.momentum}


class CountsGradients(Sound):
    """As Keras 3.4.1 did: under accumulation, the bias correction runs ahead of the updates."""

    def count(self):
        return self._iterations + 1


class DropsArguments(Sound):
    def __init__(self, learning_rate=0.1, global_clipnorm=None):
        super().__init__(learning_rate)


class ClipsEachForAll(Sound):
    def __init__(self, learning_rate=0.1, global_clipnorm=None):
        super().__init__(learning_rate, clipnorm=global_clipnorm)


class NeverScales(Sound):
    def scale_loss(self, loss):
        return loss


class NeverFinalizes(Sound):
    def finalize_variable_values(self, var_list):
        pass


class ForgetsConfig(Sound):
    def get_config(self):
        return keras.optimizers.Optimizer.get_config(self)


class CountsInPython(Sound):
    """No checkpoint has the count, and under jit it stands still."""

    steps = 0

    def apply(self, grads, trainable_variables=None):
        self.steps += 1
        super().apply(grads, trainable_variables)

    def count(self):
        return self.steps


class WritesToGradient(Sound):
    def update_step(self, gradient, variable, learning_rate):
        gradient *= 0.5
        super().update_step(gradient, variable, learning_rate)


class HoldsOldValue(Sound):
    """On torch, an assignment overwrites the tensor that it took for the old value."""

    def update_step(self, gradient, variable, learning_rate):
        old = variable.value
        super().update_step(gradient, variable, learning_rate)
        self.assign(variable, (old + variable) / 2)


class KeepsFirstRate(Sound):
    def update_step(self, gradient, variable, learning_rate):
        super().update_step(gradient, variable, 0.1)


def accumulating():
    return CountsGradients(gradient_accumulation_steps=4)


def scaled():
    return keras.optimizers.LossScaleOptimizer(Sound(clipnorm=1.0))


def scheduled():
    return Sound(keras.optimizers.schedules.CosineDecay(0.1, 50))
