"""The device that an optimizer runs on. It is the CPU unless the user names another."""

import multiprocessing
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from adaprops.backends.spec import CPU, OptimizerSpec
from adaprops.base.errors import UsageError

_GPU_VISIBILITY_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def parse_device(device: Any) -> str:
    """Return the name of `device`, which may be a framework's own object, as "type[:index]"."""
    name = str(device).lower()
    if not re.fullmatch(r"[a-z]\w*(:\d+)?", name, flags=re.ASCII) or isinstance(device, bool):
        raise UsageError(f"device is {device!r}: give a name such as cpu, cuda or cuda:1")
    return CPU if get_device_type(name) == CPU else name


def get_device_type(device: str) -> str:
    return device.partition(":")[0]


def get_device_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def place_on_device(spec: OptimizerSpec, device: str) -> OptimizerSpec:
    """Return `spec` on `device`, or unchanged if its framework has no devices.

    Raises UsageError if the framework cannot use `device`.
    """
    if device == spec.device or not spec.backend.has_devices:
        return spec
    return spec.with_device(CPU if device == CPU else spec.backend.resolve_device(device))


def configure_worker_devices(factories: Iterable[Any], device: str | None = None) -> None:
    """Keep a worker that needs no GPU from initializing one, which costs seconds and memory.

    Call it after importing the `factories`, and before running them. It changes the process's
    environment, so outside a worker it does nothing.
    """
    if multiprocessing.parent_process() is None:
        return
    own_devices = {one.device for one in factories if isinstance(one, OptimizerSpec)}
    if own_devices | {device or CPU} != {CPU}:
        # JAX would reserve three quarters of the GPU's memory in each worker.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return
    os.environ.update(dict.fromkeys(_GPU_VISIBILITY_VARIABLES, ""), JAX_PLATFORMS=CPU)
    if jax := sys.modules.get("jax"):  # it read the variable when it was imported
        jax.config.update("jax_platforms", CPU)
