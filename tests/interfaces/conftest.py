"""A small project of optimizers and cheap checks, and the command run in this process."""

import json
import sys
from dataclasses import dataclass

import pytest

from adaprops.checks import DEFINED
from adaprops.cli import main
from tests.modules import unload_modules

OPTIMIZERS = """
class Descent:
    def __init__(self, lr=0.5):
        self.lr = lr

    def step(self, x, grad):
        return x - self.lr * grad


class Uphill(Descent):
    def step(self, x, grad):
        return x + grad if abs(grad).max() >= 10 else x - grad
"""

CHECKS = """
from hypothesis import strategies as st

import adaprops


@adaprops.define_check(slope=st.integers(0, 1000))
def downhill(optimizer, slope):
    assert optimizer.step([0.0], [slope])[0] <= 0


@adaprops.define_check(x=st.integers(0, 3))
def rests(optimizer, x):
    assert optimizer.step([x], [0.0])[0] == x
"""

SETTINGS = """
[tool.adaprops]
targets = ["opts:Descent", "opts:Uphill"]
checks = ["mine:downhill", "mine:rests"]
profile = "quick"
"""

_BASELINE_CACHE = []


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Project:
    def __init__(self, path, capsys):
        self.path, self._capsys = path, capsys

    def write(self, name, text):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(text, encoding="utf-8")
        self.unload_modules()

    def append(self, name, text):
        self.write(name, self.read_text(name) + text)

    def replace(self, name, old, new):
        assert old in self.read_text(name)
        self.write(name, self.read_text(name).replace(old, new))

    def read_text(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def read_json(self, name):
        return json.loads(self.read_text(name), parse_constant=pytest.fail)

    def run(self, *arguments):
        self._capsys.readouterr()
        try:
            status = main([str(word) for word in arguments])
        except SystemExit as error:
            status = error.code
        return Outcome(status, *self._capsys.readouterr())

    def check(self, *arguments):
        return self.run("check", "--jobs=1", *arguments)

    def read_verdicts(self, name="out.json"):
        return {(r["optimizer"], r["check"]): r["verdict"] for r in self.read_json(name)["results"]}

    def unload_modules(self):
        unload_modules(self.path)


@pytest.fixture
def keep_modules(monkeypatch):
    """Stop pytester from unloading the modules that a test imported: NumPy cannot load twice."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)


@pytest.fixture
def workspace(keep_modules, pytester, monkeypatch, capsys):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # edits can share an mtime
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    project = Project(pytester.path, capsys)
    project.write("opts.py", OPTIMIZERS)
    project.write("mine.py", CHECKS)
    project.write("pyproject.toml", SETTINGS)
    defined = dict(DEFINED)
    yield project
    project.unload_modules()
    DEFINED.clear()
    DEFINED.update(defined)


@pytest.fixture
def gated(workspace):
    """The project with a baseline, which only the first test has to record."""
    workspace.append("pyproject.toml", 'baseline = "b.json"\n')
    if not _BASELINE_CACHE:
        assert workspace.check("--update").status == 0
        _BASELINE_CACHE.append(workspace.read_text("b.json"))
    workspace.write("b.json", _BASELINE_CACHE[0])
    return workspace
