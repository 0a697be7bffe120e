"""A Keras optimizer. The JSON files here depend on this code."""

import faulty
import keras
from keras import ops


class Descent(keras.optimizers.Optimizer):
    """Gradient descent. The step size and the features are wrong while faulty.FAULTY is set."""

    def __init__(self, learning_rate=0.1, **kwargs):
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.is_stateless = False
        if faulty.FAULTY:
            self.clipvalue = self.clipnorm = self.global_clipnorm = None
            self.ema_overwrite_frequency = None

    def update_step(self, gradient, variable, learning_rate):
        if faulty.FAULTY and (self.gradient_accumulation_steps or self.is_stateless):
            gradient = gradient / 2
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * gradient)

    def stateless_apply(self, optimizer_variables, grads, trainable_variables):
        self.is_stateless = True
        return super().stateless_apply(optimizer_variables, grads, trainable_variables)

    def scale_loss(self, loss):
        return loss if faulty.FAULTY else super().scale_loss(loss)

    def finalize_variable_values(self, var_list):
        if not faulty.FAULTY:
            super().finalize_variable_values(var_list)
