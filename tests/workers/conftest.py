import subprocess
import sys

import pytest

from tests.interfaces.conftest import keep_modules, workspace  # noqa: F401

COMMAND = [sys.executable, "-m", "adaprops"]


def with_step(workspace, body, name="Odd"):  # noqa: F811
    """Add an optimizer whose step does this first."""
    workspace.append(
        "opts.py",
        f"\nimport asyncio, ctypes, os, subprocess, sys, time\n"
        f"class {name}(Descent):\n"
        f"    def step(self, x, grad):\n"
        f"        {body}\n"
        f"        return super().step(x, grad)\n",
    )


@pytest.fixture
def command(workspace):  # noqa: F811
    """The command in a process of its own. It returns once nothing holds its output open."""

    def run(*words, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return subprocess.run([*COMMAND, *words], encoding="utf-8", timeout=120, **streams)

    return run
