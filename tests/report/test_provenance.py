import json
import platform
from importlib import metadata
from pathlib import Path

import pytest

from adaprops.report.provenance import collect_provenance


def test_it_names_the_versions_in_use_and_a_targets_own_library():
    versions = collect_provenance("adaprops check 'pluggy:Thing(lr=1)' json --seed 1")["versions"]
    assert versions["python"] == platform.python_version()
    for name in ("adaprops", "numpy", "hypothesis", "pluggy"):
        assert versions[name] == metadata.version(name)
    assert "json" not in versions


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("src/mine.py:Mine --html=out/a.html", "src/mine.py:Mine --html=out/a.html"),
        ("{here}/src/mine.py:Mine", "./src/mine.py:Mine"),
        ("--rootdir {home} {here}", "--rootdir ~ ."),
        ("--html={home}/out/a.html", "--html=~/out/a.html"),
        ("--json /srv/someone/a.json", "--json .../a.json"),
        ("'/srv/some one/mine.py:Mine(a=1)' b/c", "'.../mine.py:Mine(a=1)' b/c"),
        (r"'C:\Users\someone\mine.py:Mine'", "'.../mine.py:Mine'"),
    ],
)
def test_it_holds_no_absolute_path(project, typed, kept):
    found = collect_provenance("adaprops check " + typed.format(here=project, home=Path.home()))
    assert found["command"] == f"adaprops check {kept}"
    assert str(project) not in json.dumps(found)
