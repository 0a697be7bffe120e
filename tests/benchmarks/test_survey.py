import re

import pytest

from benchmarks.survey.page import write_page
from benchmarks.survey.sweep import Store, run_scripts, sweep
from tests.reproducers.conftest import keep_modules, project, workspace  # noqa: F401


@pytest.mark.slow
def test_a_trap_is_told_from_a_divergence_and_nothing_is_run_twice(project, capsys):  # noqa: F811
    store, targets = Store(project.path / "store"), ["in_numpy:Stops", "in_numpy:Explodes"]
    for _ in range(2):
        sweep(targets, ["avoids_saddles"], store, "quick", jobs=1)
        run_scripts(store, jobs=1)
    assert len(capsys.readouterr().out.splitlines()) == 4

    write_page(store.results(), project.path / "survey.md")
    page = project.read_text("survey.md")
    assert "| `in_numpy:Explodes` | diverges | not run | not run |" in page
    assert "| `in_numpy:Stops` | [**trapped**](#not-yet-labelled) |" in page
    assert "2 of the 2 failures were shown again" in page
    files = re.findall(r"\]\((survey/.*?)\)", page)
    assert len(files) == 2 and all((project.path / file).exists() for file in files)
