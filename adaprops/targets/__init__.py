"""Resolves TARGET strings and Python objects to the optimizers under test."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from adaprops.backends import OptimizerSpec, make_spec
from adaprops.backends.devices import place_on_device
from adaprops.backends.discovery import discover
from adaprops.backends.framework import Ask, Question
from adaprops.backends.signatures import get_factory_target
from adaprops.base.errors import UsageError
from adaprops.base.imports import Address, find_address
from adaprops.targets.specs import format_arguments, is_bare_module, load_bare_module, load_factory

# Evaluates a question about the factory at an address in a separate process. Without a guard, it is
# evaluated in the current one.
Guard = Callable[[Question, Address], bool | None]


@dataclass(frozen=True, eq=False)
class Target:
    name: str  # as the user wrote it
    subject: OptimizerSpec
    address: Address | None  # None for a factory with no importable name
    origin: Target | None = None  # the original, if this is a copy in another dtype or device
    tag: str = ""  # the suffix of its name, if the run has it in several dtypes
    given: Any = None  # the object that was passed or imported
    aliases: tuple[str, ...] = ()  # other specs that import the same object

    @property
    def spec(self) -> str | None:
        return self.address.spec if self.address else None

    @property
    def names(self) -> list[str]:
        """The keys under which settings and baselines may refer to it."""
        return [self.name, *(spec + self.tag for spec in (self.spec, *self.aliases) if spec)]

    def on_device(self, device: str | None) -> Target:
        """Return a copy on `device`. Raises UsageError if the framework cannot use that device."""
        subject = self.subject if device is None else place_on_device(self.subject, device)
        if subject is self.subject:
            return self
        return replace(self, subject=subject, origin=self.origin or self)

    def with_algorithm(self, name: str | None) -> Target:
        if name is None:
            return self
        return replace(self, subject=self.subject.with_algorithm(name), origin=self.origin or self)

    def with_dtype(self, dtype: str, *, tagged: bool) -> Target:
        """Return a copy in `dtype`. With `tagged`, its name ends in `[dtype]`."""
        if dtype == self.subject.dtype and not tagged:
            return self
        tag = f"[{dtype}]" if tagged else ""
        subject = self.subject.with_dtype(dtype)
        return replace(self, name=self.name + tag, subject=subject, origin=self, tag=tag)


@dataclass
class FoundTargets:
    targets: list[Target] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)  # the specs that named a whole module
    unbuilt: dict[str, str] = field(default_factory=dict)  # why each optimizer was not built


def find_targets(
    specs: Iterable[str],
    *,
    dtype: str | None = None,
    root: Path | None = None,
    guard: Guard | None = None,
) -> FoundTargets:
    """Return every optimizer that `specs` name, without duplicates.

    Args:
        specs: TARGET strings. A bare module stands for every optimizer in it.
        dtype: Of the parameters. By default it is each framework's widest.
        root: The directory from which specs are imported. By default it is the current one.
        guard: Probes the factories in another process, so that a crash or a hang is contained.
    """
    root, found = root or Path.cwd(), FoundTargets()
    targets: dict[str, Target] = {}
    for spec in specs:
        if not is_bare_module(spec):
            targets[spec] = load_target(spec, dtype=dtype, root=root, guard=guard)
            continue
        factories, unbuilt = _discover_factories(spec, root, guard)
        found.modules.append(spec)
        found.unbuilt |= {f"{spec}:{member}": reason for member, reason in unbuilt.items()}
        for member, factory in factories.items():
            name = f"{spec}:{member}"
            targets[name] = _build_target(factory, Address(name, root), dtype, guard)
    found.targets = list(targets.values())
    return found


def load_target(
    spec: str, *, dtype: str | None = None, root: Path | None = None, guard: Guard | None = None
) -> Target:
    """Return the single optimizer that `spec` names. The keywords are those of `find_targets`."""
    root = root or Path.cwd()
    return _build_target(load_factory(spec, root), Address(spec, root), dtype, guard)


def convert_if_supported(target: Target, dtype: str | None) -> Target:
    """Return `target` in `dtype`, or unchanged if its framework lacks that dtype."""
    if dtype is None or dtype not in target.subject.dtypes:
        return target
    return replace(target, subject=target.subject.with_dtype(dtype))


def make_target(
    optimizer: Any, name: str | None = None, *, dtype: str | None = None, guard: Guard | None = None
) -> Target:
    """Return the Target for a factory, or for a string that names one optimizer."""
    if isinstance(optimizer, str):
        return replace(load_target(optimizer, dtype=dtype, guard=guard), name=name or optimizer)
    subject = make_spec(optimizer, dtype=dtype)
    function = optimizer
    arguments: str | None = ""
    if isinstance(optimizer, partial):
        function, arguments = optimizer.func, format_arguments(optimizer)
    address = find_address(function, function) if arguments is not None else None
    address = address and Address(f"{address.spec}{arguments}", address.root)
    constructor = get_factory_target(subject.factory)
    label = getattr(constructor, "__name__", type(constructor).__name__).strip("<>")
    return Target(name or f"{label}{arguments or ''}", subject, address, given=optimizer)


def _build_target(factory: Any, address: Address, dtype: str | None, guard: Guard | None) -> Target:
    subject = make_spec(factory, dtype=dtype, ask=_bind_guard(guard, address))
    return Target(address.spec, subject, address, given=factory)


def _discover_factories(
    spec: str, root: Path, guard: Guard | None
) -> tuple[dict[str, Any], dict[str, str]]:
    factories, unbuilt = discover(
        load_bare_module(spec, root),
        lambda name: _bind_guard(guard, Address(f"{spec}:{name}", root)),
    )
    if not factories:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in unbuilt.items())
        raise UsageError(f"found no optimizer to build in {spec}: name one, {spec}:Name{reasons}")
    return factories, unbuilt


def _bind_guard(guard: Guard | None, address: Address) -> Ask:
    return operator.call if guard is None else lambda question, _: guard(question, address)
