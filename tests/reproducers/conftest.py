from pathlib import Path

import pytest

from tests.interfaces.conftest import keep_modules, workspace  # noqa: F401
from tests.reproducers.plain import PlainPython

MODULES = [*Path(__file__).parent.glob("in_*.py"), Path(__file__).with_name("toy.py")]


@pytest.fixture(scope="session")
def plain():
    with PlainPython("numpy", "optax", "torch._dynamo") as python:
        yield python


@pytest.fixture
def project(workspace):  # noqa: F811
    """The faulty optimizers, and under mended/ the same without their faults."""
    (workspace.path / "pyproject.toml").unlink()
    for module in MODULES:
        source = module.read_text().replace("from tests.reproducers import", "import")
        workspace.write(module.name, source)
        workspace.write(f"mended/{module.name}", source.replace("FAULTY = True", "FAULTY = False"))
    return workspace
