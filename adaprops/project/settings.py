"""The user's settings. Flags, keywords and each table in pyproject.toml give one layer."""

import math
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from hypothesis.strategies import SearchStrategy

from adaprops.backends.devices import parse_device
from adaprops.backends.state import dtype_name
from adaprops.base.errors import UsageError, unknown
from adaprops.base.imports import Address
from adaprops.base.profiles import profile_named
from adaprops.base.results import Verdict
from adaprops.objectives import Objective
from adaprops.project import values
from adaprops.project.acceptance import AcceptedCause, parse_accepted_causes
from adaprops.project.expectations import Expectations, parse_expectations
from adaprops.project.pyproject import find_table
from adaprops.project.selection import CheckSelection
from adaprops.rules.catalog import get_algorithm

# Seconds for one step. The thorough profile also compiles steps, which can take minutes.
_DEFAULT_TIMEOUT = 60
_THOROUGH_TIMEOUT = 900

_REPORT_KEYS = ("json", "html", "markdown")
_RECORDABLE_VERDICTS = (Verdict.ERROR, Verdict.UNDECIDED)
_TARGET_KEYS = (
    *("dtype", "dtypes", "device", "options", "shapes"),
    *("reference", "algorithm", "vary_options", "same_steps"),
)
_KEYS = (
    *("targets", "target", "checks", "profile", "seed", "objectives", "expectations", "expected"),
    *("baseline", "record", "jobs", "timeout", "verbose", "cache", "accept"),
    *(*_REPORT_KEYS, *_TARGET_KEYS),
)
# Their TOML values need no validation besides that of Settings.
_VERBATIM_KEYS = (
    *("device", "algorithm", "options", "shapes", "vary_options", "same_steps"),
    *("profile", "cache", "jobs", "timeout", "verbose"),
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One layer, validated when it is built. None leaves a setting to the layer below."""

    root: Path = field(default_factory=Path.cwd)  # from which this layer's names are imported
    # For each target:
    dtypes: list[str] | None = None
    device: str | None = None
    options: values.Options | None = None
    shapes: Any = None  # becomes `values.Shapes`
    reference: Any = None  # an optimizer; a name becomes an Address
    algorithm: str | None = None  # for matches_definition, if the optimizer has another name
    vary_options: bool | None = None
    same_steps: bool | None = None
    # For the whole run:
    targets: list[str] | None = None
    checks: CheckSelection = None
    profile: str | None = None
    seed: int | None = None
    objectives: Objective | SearchStrategy[Objective] | Address | str | None = None  # see reference
    baseline: Path | str | Literal[False] | None = None  # False ignores that of a lower layer
    cache: bool | None = None
    # What each result holds, for a report:
    coverage: bool | None = None  # the lines that ran
    scripts: bool | None = None  # a reproducer for each failure
    plots: bool | None = None  # the evidence of a pass, which is on by default
    # Each is read from its own layer, and not merged:
    expectations: Expectations = field(default_factory=dict)
    accepted: list[AcceptedCause] = field(default_factory=list)
    by_target: dict[str, Settings] = field(default_factory=dict)  # or by bare module
    record: list[Verdict] = field(default_factory=list)
    reports: dict[str, Path] = field(default_factory=dict)  # by the name of their flag
    jobs: int | None = None
    timeout: float | None = None
    verbose: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.baseline, Path | str | None) and self.baseline is not False:
            raise UsageError(f"baseline is {self.baseline!r}: give a path, or False for none")
        if not isinstance(self.objectives, Objective | SearchStrategy | Address | str | None):
            raise UsageError("objectives= takes one objective, or a Hypothesis strategy of them")
        for key in ("vary_options", "same_steps", "cache", "verbose"):
            values.parse_boolean(key, getattr(self, key))
        parsers: dict[str, Callable[[Any], object]] = {
            "dtypes": lambda names: list(dict.fromkeys(map(dtype_name, names))),
            "device": parse_device,
            "options": values.parse_options,
            "shapes": values.parse_shapes,
            "reference": self._resolve_name,
            "algorithm": lambda name: get_algorithm(str(name)).name,
            "profile": lambda name: profile_named(str(name)).name,
            "seed": lambda seed: values.parse_integer("seed", seed, 0),
            "objectives": self._resolve_name,
            "jobs": lambda count: values.parse_integer("jobs", count, 1),
            "timeout": lambda seconds: values.parse_seconds("timeout", seconds),
        }
        for key, parse in parsers.items():
            if (value := getattr(self, key)) is not None:
                object.__setattr__(self, key, parse(value))

    @property
    def dtype(self) -> str | None:
        """The first of `dtypes`. A flag or a keyword gives only one."""
        return self.dtypes[0] if self.dtypes else None

    @property
    def baseline_path(self) -> Path | None:
        return None if self.baseline is None or self.baseline is False else Path(self.baseline)

    def overlay(self, upper: Self) -> Self:
        """Return this layer with each setting that `upper` gives replaced."""
        return replace(
            self, **{key: value for key, value in vars(upper).items() if value is not None}
        )

    def _resolve_name(self, value: Any) -> Any:
        return Address(value, self.root) if isinstance(value, str) else value

    def get_timeout(self, flag: float | None, profile: str | None = None) -> float:
        """Return the timeout for one step in seconds, or infinity if it is set to 0.

        `flag` is the value of --timeout. A timeout for a whole check would stop runs that progress.
        """
        timeout = self.timeout if flag is None else values.parse_seconds("--timeout", flag)
        if timeout is None:
            is_thorough = (profile or self.profile) == "thorough"
            return _THOROUGH_TIMEOUT if is_thorough else _DEFAULT_TIMEOUT
        return timeout or math.inf


def read_settings() -> Settings:
    """Return the layer from the nearest [tool.adaprops], or an empty one if there is none."""
    if (found := find_table()) is None:
        return Settings()
    path, table = found
    try:
        return _parse_table(table, path.parent, _KEYS)
    except UsageError as error:
        raise UsageError(f"in [tool.adaprops] of {path}, {error}") from None


def _parse_table(table: Any, root: Path, keys: Collection[str]) -> Settings:
    _require_keys(table, keys)
    paths = {
        key: root / str(values.parse_string(key, table[key]))
        for key in ("baseline", *_REPORT_KEYS)
        if key in table
    }
    seed = table.get("seed")
    return Settings(
        root=root,
        targets=values.parse_names("targets", table.get("targets")),
        checks=values.parse_names("checks", table.get("checks")),
        dtypes=values.parse_names("dtypes", _get_either_key(table, "dtype", "dtypes", None)),
        seed=int.from_bytes(os.urandom(4)) if seed == "random" else seed,
        objectives=values.parse_string("objectives", table.get("objectives")),
        reference=values.parse_string("reference", table.get("reference")),
        # `expected` is the keyword's name in Python, so people write that too.
        expectations=parse_expectations(_get_either_key(table, "expected", "expectations", {})),
        accepted=parse_accepted_causes(table.get("accept", [])),
        by_target=_parse_target_tables(table.get("target", {}), root),
        baseline=paths.pop("baseline", None),
        record=_parse_record(table.get("record")),
        reports=paths,
        **{key: table[key] for key in _VERBATIM_KEYS if key in table},
    )


def _parse_target_tables(tables: Any, root: Path) -> dict[str, Settings]:
    if not isinstance(tables, dict):
        raise UsageError(
            "list the optimizers under 'targets': 'target' is for tables of their settings, "
            'such as [tool.adaprops.target."myopt:Adam"]'
        )
    parsed = {}
    for name, table in tables.items():
        try:
            parsed[name] = _parse_table(table, root, _TARGET_KEYS)
        except UsageError as error:
            raise UsageError(f'under target."{name}", {error}') from None
    return parsed


def _parse_record(value: Any) -> list[Verdict]:
    names = values.parse_names("record", value or None) or []
    for name in names:
        if name not in _RECORDABLE_VERDICTS:
            raise unknown("verdict to record", name, map(str, _RECORDABLE_VERDICTS))
    return list(map(Verdict, names))


def _require_keys(table: Any, keys: Collection[str]) -> None:
    if not isinstance(table, dict):
        raise UsageError("there must be one table of settings")
    for key in table:
        if key not in keys:
            raise unknown("key", key, keys)


def _get_either_key(table: dict[str, Any], key: str, synonym: str, default: Any) -> Any:
    if key in table and synonym in table:
        raise UsageError(f"{key} and {synonym} are one setting: keep one of them")
    return table.get(key, table.get(synonym, default))
