"""The table of docs/porting.md is what `identify` finds, and a second method confirms its rows."""

import re
from pathlib import Path

import pytest

from adaprops.targets import load_target
from benchmarks.rules.porting import MODULES, NAMES, format_row
from tests.backends.using import BRIEF
from tests.contract.verdicts import assert_verdict

PAGE = Path(__file__).parents[2].joinpath("docs", "porting.md").read_text(encoding="utf-8")


def load_spec(module, name, arguments):
    name = name.lower() if module == "optax" else name
    return load_target(f"{module}:{name}(0.01, {arguments.removeprefix('defaults')})").subject


@pytest.mark.slow
@pytest.mark.parametrize("module", MODULES)
@pytest.mark.parametrize("name", NAMES)
def test_row_is_current_and_its_arguments_agree(name, module):
    row = format_row(name, module)
    assert row in PAGE.splitlines()
    first, second = re.search(r"\| `?([^|`]*)`? and `?([^|`]*)`? \|$", row).groups()
    reference, port = load_spec("torch.optim", name, first), load_spec(module, name, second)
    assert_verdict("pass", port, "matches_reference", reference=reference, profile=BRIEF)
