"""JAX and optax: the whole run is one compiled scan, vectorized over the starts."""

from functools import partial

import jax
import jax.numpy as jnp
import optax


def _gradient(task, x):
    y = x @ task.rotation.T
    return ((task.curvatures - task.pulls * jax.lax.rsqrt(1 + y * y)) * y) @ task.rotation


def _norm(delta0):
    def update(grad, total):
        total = total + grad @ grad
        return -grad * jax.lax.rsqrt(total), total

    return optax.GradientTransformation(lambda x: delta0**2, update)


def _diag(delta0):
    return optax.adagrad(1.0, initial_accumulator_value=delta0**2, eps=0.0)


def _full(delta0):
    def update(grad, matrix):
        matrix = matrix + jnp.outer(grad, grad)
        values, vectors = jnp.linalg.eigh(matrix, symmetrize_input=False)
        return -vectors @ (grad @ vectors * jax.lax.rsqrt(values)), matrix

    return optax.GradientTransformation(lambda x: delta0**2 * jnp.eye(len(x)), update)


@partial(jax.jit, static_argnames=("variant", "steps"))
def run(variant, task, noise=None, steps=None):
    optimizer = {"AdaNorm": _norm, "AdaDiag": _diag, "AdaFull": _full}[variant](task.delta0)

    def step(carry, jitter):
        x, state = carry
        grad = _gradient(task, x)
        move, state = jax.vmap(optimizer.update)(grad if jitter is None else grad + jitter, state)
        return (x + move, state), None

    start = (task.starts, jax.vmap(optimizer.init)(task.starts))
    return jax.lax.scan(step, start, noise, length=steps)[0][0]


@partial(jax.jit, static_argnames=("variant", "steps"))
def run_stacked(variant, tasks, steps):
    return jax.vmap(lambda task: run(variant, task, steps=steps))(tasks)


def warmed(variant, task, noise=None, steps=None):
    """A run that is compiled, with its inputs on the device."""
    task, noise = jax.device_put((task, noise))
    compiled = run.lower(variant, task, noise, steps).compile()
    return lambda: compiled(task, noise).block_until_ready()
