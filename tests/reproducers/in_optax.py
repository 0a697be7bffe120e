"""optax optimizers with one fault each. The tests mend them by the next line."""

import jax
import optax

FAULTY = True


def averages(learning_rate=0.1) -> optax.GradientTransformation:
    return (optax.adam if FAULTY else optax.adagrad)(learning_rate)


def divides(learning_rate=0.1) -> optax.GradientTransformation:
    return optax.adam(learning_rate, eps=0.0 if FAULTY else 1e-8)


def knows_jit(learning_rate=0.1) -> optax.GradientTransformation:
    def update(grads, state, params=None):
        rate = learning_rate / (1 + (FAULTY and isinstance(grads, jax.core.Tracer)))
        return jax.tree.map(lambda grad: -rate * grad, grads), state

    return optax.GradientTransformation(lambda params: (), update)


def reads_rate_once(learning_rate: optax.ScalarOrSchedule = 0.1) -> optax.GradientTransformation:
    return optax.sgd(learning_rate(0) if FAULTY and callable(learning_rate) else learning_rate)
