"""PyTorch's global state, devices and memory accounting."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from adaprops.backends.workload import StepObserver, Workload
from adaprops.base.errors import UsageError

_depth = 0  # a process group that a trainer starts lasts until the outermost run ends


@contextmanager
def isolate_torch(
    seed: int, *, cuda: bool = False, float64: bool = False, stance: Any = None
) -> Iterator[None]:
    """Seed the generators, set the default dtype and use one thread. All is restored afterwards."""
    global _depth
    with ExitStack() as undo:
        if not _depth and not _has_process_group():
            undo.callback(_destroy_process_group)
        for generator in (
            torch.default_generator,
            *(torch.cuda.default_generators if cuda else ()),
        ):
            undo.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed % 2**63)
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64 if float64 else torch.float32)
        if (threads := torch.get_num_threads()) > 1:
            undo.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        if stance:
            undo.enter_context(torch.compiler.set_stance(stance))
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1


def _has_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _destroy_process_group() -> None:
    if _has_process_group():
        torch.distributed.destroy_process_group()


def validate_device(device: Any) -> str:
    """Return the full name of `device`, or raise UsageError if PyTorch cannot use it."""
    name = device
    if isinstance(device, str) and device.startswith("gpu"):  # as other frameworks call it
        name = device.replace("gpu", str(torch.accelerator.current_accelerator() or "cuda"))
    try:
        tensor = torch.zeros(1, device=name)
        tensor.cpu()  # the meta device holds no values
        return str(tensor.device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f"PyTorch cannot use device {device!r} ({reason}): try 'cpu'") from None


class TensorWorkload(Workload):
    def run(self, observe: StepObserver = iter) -> None:
        with torch.compiler.set_stance("default"):  # time the code as its users run it
            super().run(observe)

    def peak_bytes(self) -> int:
        """tracemalloc does not see tensors."""
        with torch.autograd.profiler.profile(profile_memory=True) as profiler:
            traced = super().peak_bytes()
        events = [e for e in profiler.kineto_results.events() if e.name() == "[memory]"]
        changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
        return traced + int(np.cumsum([0, *changes]).max())
