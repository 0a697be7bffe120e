"""A cheap recorder of the lines that run in an optimizer's own library."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from adaprops.backends import OptimizerSpec
from adaprops.backends.refusals import optimizer_modules
from adaprops.backends.signatures import get_factory_target
from adaprops.scenarios.monitoring import OnLine, listening

_PLUMBING = frozenset({"torch.optim.optimizer"})  # hooks and checkpoints, the same for all


class Line(NamedTuple):
    file: str
    number: int


@dataclass
class Coverage:
    lines: set[Line] = field(default_factory=set)
    functions: dict[int, CodeType] = field(default_factory=dict)  # by id, as code is slow to hash
    event_count: int = 0  # lines run, with repeats: a cost that is the same on any machine


def own_packages(subject: OptimizerSpec) -> tuple[str, ...]:
    """Prefixes of the modules that the optimizer is written in, each ending in a dot."""
    target = get_factory_target(subject.factory)
    if isinstance(target, tuple):  # of functions, as an optax transformation is
        parts = list(target)
    elif isinstance(target, type):
        parts = list(target.__mro__)
    else:
        parts = [target, *_named_by(target)]
    modules = {str(getattr(part, "__module__", "")) for part in parts} - _PLUMBING
    return tuple(sorted({prefix for module in modules for prefix in _packages(module)}))


def is_own(module: str | None, packages: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(packages) and module not in _PLUMBING


@contextmanager
def recording(subject: OptimizerSpec, *, counts: bool = False) -> Iterator[Coverage]:
    """Record what runs in the optimizer's library. An outer recording sees none of it."""
    seen, packages = Coverage(), own_packages(subject)
    with listening(lambda module: is_own(module, packages), _line_recorder(seen, counts)):
        yield seen


def _line_recorder(seen: Coverage, counts: bool) -> OnLine:
    def on_line(code: CodeType, number: int) -> object:
        seen.lines.add(Line(code.co_filename, number))
        seen.functions[id(code)] = code
        seen.event_count += 1
        return None if counts else sys.monitoring.DISABLE  # a disabled line costs nothing

    return on_line


def _named_by(function: Any) -> list[Any]:
    """What a factory such as `lambda params: torch.optim.SGD(params)` may be building."""
    if not inspect.isfunction(function):
        return []
    names = inspect.getclosurevars(function)
    found = [*names.globals.values(), *names.nonlocals.values()]
    for module in found:  # which grows
        if inspect.ismodule(module):
            members = (vars(module).get(name) for name in function.__code__.co_names)
            found += [m for m in members if m is not None and all(m is not f for f in found)]
    return [part for part in found if callable(part)]


def _packages(module: str) -> tuple[str, ...]:
    """The library that holds this module, unless it is one that optimizers only compute with."""
    if (own := optimizer_modules(module)) is not None:
        return own
    top = module.partition(".")[0]
    return () if top in ("", "jaxlib", *sys.stdlib_module_names) else (f"{top}.",)
