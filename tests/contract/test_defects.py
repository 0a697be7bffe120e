"""Runs the lines that confirm each finding in reports/defects.md."""

import re
from importlib.metadata import version
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "reports" / "defects.md").read_text(encoding="utf-8")
SHARED, *BLOCKS = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_a_finding_shows_without_adaprops(block):
    assert "adaprops" not in SHARED + block
    assert "assert" in block or "raises" in block
    exec(SHARED + block, {})


def test_the_page_names_the_releases_that_are_installed():
    releases = dict(re.findall(r"(?m)^## (\w+) ([\d.]+)$", PAGE))
    assert len(releases) == 5
    assert releases == {name: version(name).partition("+")[0] for name in releases}
