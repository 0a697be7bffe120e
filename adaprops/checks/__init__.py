"""Every check by name, one property to a file. A file is imported when its check is asked for."""

from collections.abc import Iterable
from importlib import import_module

from adaprops.base.errors import unknown
from adaprops.checks.base import Check

SETS: dict[str, tuple[str, ...]] = {
    "core": ("avoids_saddles", "loewner_monotone", "positive_limit"),
    "contract": (
        "stays_finite",
        "descends",
        "repeatable",
        "resumes",
        "keeps_gradient",
        "any_shape",
        "respects_groups",
        "late_gradient",
        "implementations_agree",
        "follows_settings",
        "follows_features",
    ),
    "definition": ("matches_definition",),
    "paper": (
        "summable_gradients",
        "preconditioner_bound",
        "escape_rate",
        "small_remainder",
        "local_diffeomorphism",
    ),
    "claims": ("scale_invariant", "matches_reference"),
    "regression": ("same_steps",),
}
DEFAULT = ("core", "contract", "definition")

# Raised when a release adds a check or widens a search. A baseline holds the one it was made with.
REVISION = 3
# The revision of each check that the first release lacked.
ADDED_IN = {"follows_settings": 2, "follows_features": 2, "same_steps": 2, "matches_definition": 3}

SHAPES_REVISION = 3  # from this one on, objectives have parameter shapes

# Checks that users defined.
DEFINED: dict[str, Check] = {}


def check_names() -> list[str]:
    return [name for names in SETS.values() for name in names] + list(DEFINED)


def check_named(name: str) -> Check:
    if name in DEFINED:
        return DEFINED[name]
    if name not in check_names():
        raise unknown("check", name, [*check_names(), *SETS])
    [package] = (key for key, names in SETS.items() if name in names)
    parent = "snapshots" if package == "regression" else f"checks.{package}"
    check: Check = import_module(f"adaprops.{parent}.{name}").CHECK
    return check


def select(wanted: Iterable[str | Check] | str | None) -> list[Check]:
    """The checks that these names, sets and checks stand for, each once."""
    wanted = DEFAULT if wanted is None else [wanted] if isinstance(wanted, str) else wanted
    chosen: dict[str, Check] = {}
    for item in wanted:
        if isinstance(item, str):
            chosen |= {name: check_named(name) for name in SETS.get(item, (item,))}
        else:
            chosen[item.name] = item
    return list(chosen.values())
