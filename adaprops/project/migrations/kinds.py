"""Maps a current failure to the kind that it had before the scenario engine."""

from collections.abc import Iterable

from adaprops.base.results import CRASH, PROPERTY, Result

SCENARIO_REVISION = 3  # of the checks: the first in which the contract is stated on scenarios

# The kinds that each property's failures had, where that was not `property` or its own name.
_RELEASED_KINDS = {
    "checkpoint file": ("checkpoint",),
    "direction": (PROPERTY, "size"),
    "idle value": ("idle parameter",),
    "lr change": ("rate",),
    "zero lr": ("rate", "rate 0"),
    "sparse descent": ("sparse",),
    "sparse index": ("sparse",),
}
_NAMED_KINDS = ("closure", "dtype", "transposition", "momentum", "weight decay")


def find_released_kind(failure: Result, kinds: Iterable[str]) -> str | None:
    """Return the one of `kinds` that `failure` would have had. They held no option values."""
    case, kind = failure.counterexample or {}, (failure.kind or "").partition(" with ")[0]
    name, options = case.get("property", ""), set(case.get("options", ()))
    prefixes = _RELEASED_KINDS.get(name, (name,) if name in _NAMED_KINDS else (PROPERTY, name))
    if "scenario" not in case or (kind.startswith(CRASH) and name != "checkpoint file"):
        prefixes = (kind,)
    elif name == "checkpoint file":
        prefixes = (kind, *prefixes)
    elif "bfloat16" in kind and name != "dtype":  # it was searched only on request, with no kind
        return None
    for released in kinds:
        prefix, _, option_list = released.partition(" with ")
        names = set(filter(None, option_list.split(", ")))
        # The setting that is moved into the groups was not counted among the options.
        if prefix in prefixes and (
            names == options or (name == "group setting" and names < options)
        ):
            return released
    return None
