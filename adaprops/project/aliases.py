"""The other names under which a project refers to an optimizer that Python code passed."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from adaprops.base.errors import UsageError
from adaprops.project.baseline import read_baseline
from adaprops.project.settings import Settings
from adaprops.targets import Target
from adaprops.targets.specs import is_bare_module, load_factory, split_spec, strip_dtype_tag


def add_aliases(
    targets: Sequence[Target], given: Settings, project: Settings, *, update: bool = False
) -> list[Target]:
    """Give each target the names in the baseline or the settings that import the same factory.

    A class is named after the module that defines it, and a project may name one that exports it.
    """
    path = project.overlay(given).baseline_path
    recorded = read_baseline(path, to_update=update).optimizers if path else set()
    known_names = {*recorded, *project.by_target, *project.expectations, *(project.targets or ())}
    names = sorted({strip_dtype_tag(name) for name in known_names if not is_bare_module(name)})
    if all(recorded.intersection(target.names) for target in targets):
        return list(targets)
    factories = dict(_load_factories(names, project))
    return [
        replace(
            target,
            aliases=tuple(n for n, f in factories.items() if _is_same_factory(f, target.given)),
        )
        for target in targets
    ]


def _load_factories(names: list[str], project: Settings) -> Iterator[tuple[str, Any]]:
    """A baseline must not cause an import, so only the project's own targets are imported."""
    project_modules = {
        name if is_bare_module(name) else _get_module(name) for name in project.targets or ()
    }
    for name in names:
        module = _get_module(name)
        if module and (module in sys.modules or module in project_modules):
            with suppress(UsageError):  # it no longer exists, which a full run reports
                yield name, load_factory(name, project.root)


def _get_module(name: str) -> str | None:
    with suppress(UsageError):
        return split_spec(name)[0]
    return None


def _is_same_factory(first: Any, second: Any) -> bool:
    """`first` comes from a spec, so any arguments that it has are literals."""
    if first is second:
        return True
    first, second = (partial(one) if callable(one) else None for one in (first, second))
    if first is None or second is None or first.func is not second.func:
        return False
    # Compare the reprs, since `==` on an array does not give one boolean.
    arguments = [(one.args, sorted(one.keywords.items())) for one in (first, second)]
    return repr(arguments[0]) == repr(arguments[1])
