"""A changed checkpoint, signature or widened step is printed as a script that shows it."""

import subprocess
import sys

import pytest

from tests.interfaces.conftest import keep_modules, workspace  # noqa: F401
from tests.snapshots.optimizers import ADAM, MATRIX, RMSPROP

ORTHOGONAL = MATRIX.replace("DIRECTION", "orthogonal")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (RMSPROP, "decay=0.9, eps=1e-8", "eps=1e-8, decay=0.9"),
        (ADAM, '"v"', '"second"'),
        (ORTHOGONAL, "1.5 * x", "1.501 * x"),
    ],
    ids=["signature", "checkpoint", "widened"],
)
def test_the_script_fails_until_the_change_is_undone(workspace, source, old, new):  # noqa: F811
    def run_script():
        command = [sys.executable, "-B", "script.py"]
        return subprocess.run(command, cwd=workspace.path, capture_output=True, text=True)

    arguments = "written:Optimizer", "--check=same_steps", "--baseline=steps.json"
    (workspace.path / "pyproject.toml").unlink()
    workspace.write("written.py", source)
    assert workspace.check(*arguments, "--update").status == 0
    workspace.write("written.py", source.replace(old, new))
    assert workspace.check(*arguments).status == 1
    [saved] = (workspace.path / ".adaprops").glob("*.json")
    outcome = workspace.run("replay", saved, "--script")
    workspace.write("script.py", outcome.out)
    assert "it fails same_steps" in run_script().stderr, outcome
    workspace.write("written.py", source)
    assert run_script().returncode == 0, outcome
