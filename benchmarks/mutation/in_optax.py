"""A case in plain optax, run eagerly: compiling every case for every slip would take hours."""

import inspect
import sys
from functools import cache
from unittest import mock

import jax
import numpy as np
import optax

from benchmarks.mutation.cases import EVENT_STEP, Event

EVENTS = (Event.NONE, Event.RATE_CHANGE)  # the others are PyTorch's
RATE = 0.01


def positions(factory, case, problem):
    """The parameters at the start and after each step."""
    options = dict(case.options)
    rate = inspect.signature(factory).parameters["learning_rate"]
    if rate.default is rate.empty or rate.default is None:
        options.setdefault("learning_rate", RATE)
    if case.event is Event.RATE_CHANGE:
        options["learning_rate"] = lambda count: RATE * (1 if count < EVENT_STEP else 0.3)
    dtype = jax.numpy.dtype(case.dtype)
    wide = complex if dtype.kind == "c" else float

    def tree(arrays):
        return [jax.device_put(x.astype(dtype)) for x in arrays]

    # Run eagerly, these would compile their bodies again at every step.
    names = ("cond", "fori_loop", "scan", "while_loop")
    in_python = {name: jax.disable_jit()(getattr(jax.lax, name)) for name in names}
    x64 = case.dtype in ("float64", "complex128")
    with jax.enable_x64(x64), mock.patch.multiple(jax.lax, **in_python):
        optimizer = optax.with_extra_args_support(factory(**options))
        params = tree(problem.start)
        state = optimizer.init(params)
        yield (values := [np.asarray(p).astype(wide) for p in params])
        for step in range(case.steps):
            loss, gradients = problem.evaluate(step, values)
            value = jax.device_put(loss)
            updates, state = optimizer.update(tree(gradients), state, params, value=value)
            # What optax.apply_updates does, which is no part of the optimizer.
            params = [(p + u).astype(dtype) for p, u in zip(params, updates, strict=True)]
            yield (values := [np.asarray(p).astype(wide) for p in params])


def forget_traces():
    """A jitted helper of optax's would go on running the code that it first traced."""
    for helper in _jitted():
        helper.clear_cache()


@cache
def _jitted():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("optax.")]
    kind = type(jax.jit(abs))
    return [thing for module in modules for thing in vars(module).values() if type(thing) is kind]
