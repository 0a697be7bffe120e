"""Ours, through the public `step`."""

import numpy as np

import adaprops


def run(variant, task, noise, *, ask=False):
    optimizer, x, gradient = getattr(adaprops, variant)(task.delta0), task.starts, _gradient(task)
    for jitter in noise:
        grad = gradient(x)
        x = optimizer.step(x, grad if jitter is None else grad + jitter)
        if ask:
            optimizer.preconditioner()
    return x


def adadiag_alone(task, grads):
    optimizer, x = adaprops.AdaDiag(task.delta0), task.starts
    for grad in grads:
        x = optimizer.step(x, grad)
    return x


def floor(task, steps):
    """Only the costly passes of a gradient and an AdaDiag step."""
    x, work = 1 + task.starts**2, np.empty_like(task.starts)
    for _ in range(2 * steps):
        x.dot(task.rotation, work)
        np.divide(x, np.sqrt(x, work), work)
    return work


def _gradient(task):
    """In place, and with constants of the batch's shape, since NumPy broadcasts slowly."""
    ones = np.ones_like(task.starts)
    curvatures, pulls, y, work = (ones * row for row in (task.curvatures, task.pulls, 0, 0))
    rotation, back = task.rotation, task.rotation.T.copy()
    square, add, sqrt, divide, subtract = np.square, np.add, np.sqrt, np.divide, np.subtract
    multiply = np.multiply

    def gradient(x):
        x.dot(back, y)
        sqrt(add(square(y, work), ones, work), work)
        subtract(curvatures, divide(pulls, work, work), work)
        return multiply(work, y, work).dot(rotation)

    return gradient
