"""The --adaprops-* flags of the current pytest run, for tests that call the Python API."""

import argparse
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adaprops.project.replay import SavedFailure
    from adaprops.project.settings import Settings


@dataclass
class PytestState:
    rootdir: Path | None = None  # None outside pytest
    flags: Settings | None = None  # None if no flag was given
    replay: SavedFailure | None = None
    # What the run has done, since doing nothing must not count as a pass.
    checked: set[str] = field(default_factory=set)
    compared: bool = False
    replayed: bool = False
    notes: list[str] = field(default_factory=list)  # for pytest's summary


# A stack, because pytest runs can nest.
ACTIVE = [PytestState()]


def parse_seed(text: str) -> int:
    """Parse a non-negative integer, or "random" for a random 32-bit seed."""
    if text == "random":
        return int.from_bytes(os.urandom(4))
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a seed: give 0 or more, or 'random'")
    return int(text)
