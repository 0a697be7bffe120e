"""Telling an optimizer's refusal from its crash."""

import re
import traceback

from adaprops.backends.framework import Framework
from adaprops.backends.raising import raising_module
from adaprops.backends.spec import CPU
from adaprops.base.errors import OptimizerError

# Compiled code raises these errors, so only their text tells them from a bug.
_RESOURCE = re.compile(r"(?i)(\b|is_)(accelerator|compiler|cuda|driver|gpu|mps|rocm|xpu)s?\b")


def optimizer_modules(module: str) -> tuple[str, ...] | None:
    """If it is a framework's: where that keeps its optimizers, or nothing if it is not there."""
    name = f"{module}."
    for framework in Framework.defined:
        if name.startswith(framework.optimizer_modules):
            return framework.optimizer_modules
    return () if any(name.startswith(f.library_modules) for f in Framework.defined) else None


def is_explicit_raise(error: OptimizerError) -> bool:
    """Whether it began at a `raise` or `assert` in the optimizer's code, and not in a library."""
    module = error.__cause__ and raising_module(error.__cause__)
    return bool(module) and optimizer_modules(str(module)) != ()


def is_missing_resource(error: OptimizerError, device: str) -> bool:
    """Return True if a package is not installed, or if a run on the CPU needs another device."""
    cause = error.__cause__
    if device != CPU or not isinstance(cause, OSError | RuntimeError | AssertionError):
        return isinstance(cause, ImportError)
    # A bare assertion has only its source line.
    text = str(cause) or traceback.extract_tb(cause.__traceback__)[-1].line
    return bool(_RESOURCE.search(text or ""))


def is_refusal(error: OptimizerError) -> bool:
    """Whether the optimizer declined its input clearly. An IndexError is a crash."""
    return isinstance(error.__cause__, ValueError | NotImplementedError) and is_explicit_raise(
        error
    )
