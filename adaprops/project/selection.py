"""Loads checks by name, set or import spec, and objectives by import spec."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hypothesis.strategies import SearchStrategy

from adaprops.base.containment import contained
from adaprops.base.errors import UsageError, describe_exception
from adaprops.base.imports import Address, find_address, load_object
from adaprops.checks import DEFAULT, select
from adaprops.checks.base import Check, SampledCheck
from adaprops.objectives import Objective

CheckSelection = Iterable[str | Check] | str | Check | None

# The two checks that need something besides the optimizer: a reference, and a baseline.
MATCHES_REFERENCE = "matches_reference"
SAME_STEPS = "same_steps"


@dataclass(frozen=True, eq=False, kw_only=True)
class UserCheck(SampledCheck):
    function: Callable[..., Any]


def list_selection(selection: CheckSelection) -> list[Any]:
    return (
        [*selection]
        if isinstance(selection, Iterable) and not isinstance(selection, str)
        else [selection]
    )


def list_default_checks(
    project_checks: CheckSelection, *, user_defined_only: bool = False
) -> list[str]:
    """Return the checks that run if the caller selects none: the project's, or else DEFAULT."""
    return [
        name
        for name in list_selection(project_checks or DEFAULT)
        if ":" in name or not user_defined_only
    ]


def load_checks(selection: CheckSelection, root: Path) -> list[Check]:
    """Return the selected checks. `module:name` specs are imported from `root`."""
    return select([_load_if_spec(item, root) for item in list_selection(selection)])


def find_check_address(check: Check) -> Address | None:
    if isinstance(check, UserCheck):
        return find_address(check, check.function)
    return Address(check.name, Path.cwd())


def load_objectives(address: Address) -> Objective | SearchStrategy[Objective]:
    """Import an objective, a strategy of them, or a function without arguments that returns one."""
    source, _, name = address.spec.rpartition(":")
    if not source:
        raise UsageError(f"{address.spec!r} does not name objectives: give module:name")
    value = load_object(source, name, address.root)
    try:
        with contained(keep_settings=True):
            value = value() if callable(value) else value
    except KeyboardInterrupt:
        raise
    except UsageError as error:
        raise UsageError(f"in {address.spec}, {error}") from None
    except BaseException as error:
        raise UsageError(
            f"{address.spec} is not an objective, and calling it raised "
            f"{describe_exception(error)}\n"
            "Wrap a function of x with adaprops.objectives.from_function."
        ) from None
    if not isinstance(value, Objective | SearchStrategy):
        raise UsageError(f"{address.spec} is neither an objective nor a strategy of them")
    return value


def _load_if_spec(item: Any, root: Path) -> str | Check:
    value = item
    if isinstance(item, str):
        source, _, name = item.rpartition(":")
        if not source:
            return item
        value = load_object(source, name, root)
    if not isinstance(value, Check):
        raise UsageError(f"{item!r} is not a check: decorate it with @adaprops.define_check")
    return value
