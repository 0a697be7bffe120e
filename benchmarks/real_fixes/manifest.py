"""The selected bug fixes, as fixes.toml lists them."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Fix:
    set_number: int
    repository: str  # OWNER/NAME on GitHub
    commit: str
    paths: list[str]  # git pathspecs of the files that the target imports
    target: str
    fault: str
    environment: dict[str, str] = field(default_factory=dict)


def read_fixes() -> list[Fix]:
    manifest = tomllib.loads(Path(__file__).with_name("fixes.toml").read_text(encoding="utf-8"))
    return [Fix(**entry) for entry in manifest["fix"]]
