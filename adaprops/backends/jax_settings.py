"""JAX's switches, for the adapters that run on it. Importing this imports JAX."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback  # ten times as quick as pure_callback

from adaprops.backends.devices import get_device_index, get_device_type
from adaprops.backends.spec import CPU
from adaprops.base.errors import UsageError


@contextmanager
def x64(on: bool, device: str = CPU) -> Iterator[None]:
    """In this thread, where the host may have its own setting, and in those of callbacks.

    Work goes to `device` meanwhile, and not to a GPU that JAX would prefer.
    """
    config: Any = jax.config
    switch: Any = jax.enable_x64
    before = switch.get_global()
    config.update("jax_enable_x64", on)
    try:
        with switch(on), jax.default_device(find_device(device)):
            yield
    finally:
        config.update("jax_enable_x64", before)


def quick_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=get_quick_compiler_options())


def call_back(function: Callable[[Any], Any], x: Any, shape: tuple[int, ...]) -> Any:
    """A NumPy function of x, from code that may be compiled. The result has x's dtype."""
    if not isinstance(x, jax.core.Tracer):  # or each call would be compiled
        return jax.numpy.asarray(function(x))
    result = jax.ShapeDtypeStruct(shape, x.dtype)  # type: ignore[no-untyped-call]
    config: Any = jax.config
    if getattr(config.jax_default_device, "platform", CPU) != CPU:  # NumPy cannot see its buffers
        return jax.pure_callback(
            lambda at: np.asarray(function(np.asarray(at)), x.dtype), result, x
        )

    def fill(context: Any, out: Any, at: Any) -> None:
        np.asarray(out)[...] = function(np.asarray(at))

    return buffer_callback(fill, result)(x)


@cache
def training_jit(quick: Any, *donated: int) -> Callable[..., Any]:
    """As a training loop compiles it: in full, and free to reuse these arguments' memory."""
    return jax.jit(quick.__wrapped__, donate_argnums=donated)


def buffer_bytes(jitted: Any, *arguments: Any) -> int:
    """What a call holds at once: its arguments, results and temporaries."""
    plan = jitted.lower(*arguments).compile().memory_analysis()
    return int(plan.argument_size_in_bytes + plan.output_size_in_bytes + plan.temp_size_in_bytes)


def on_device(arrays: Any) -> Any:
    """Copies that share no memory, so that each can be donated."""
    return wait_for(jax.tree.map(jax.numpy.copy, arrays))


def wait_for(arrays: Any) -> Any:
    return jax.block_until_ready(arrays)  # type: ignore[no-untyped-call]


@cache
def find_device(device: str) -> Any:
    """Raises UsageError if JAX cannot use `device`."""
    try:
        return jax.devices(get_device_type(device))[get_device_index(device)]
    except (RuntimeError, IndexError) as error:
        reason = str(error).splitlines()[0]
        advice = "add cpu to JAX_PLATFORMS" if device == CPU else "try 'cpu'"
        raise UsageError(f"JAX cannot use device {device!r} ({reason}): {advice}") from None


@cache
def get_quick_compiler_options() -> dict[str, Any]:
    """On arrays this small, compiling costs more than running. These options shorten it."""
    accepted = {}
    for name, value in (
        ("xla_backend_optimization_level", 0),
        ("xla_cpu_use_fusion_emitters", False),
    ):
        with suppress(RuntimeError, TypeError):  # XLA's options come and go between releases
            jax.jit(lambda: 0, compiler_options={name: value})()
            accepted[name] = value
    return accepted
