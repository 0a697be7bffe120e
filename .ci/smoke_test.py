"""A little of each interface and of each framework that is installed. .ci/smoke runs this."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

FRAMEWORKS = {
    "torch": "torch.optim:Adagrad(lr=0.1)",
    "optax": "optax:adagrad(0.1)",
    "keras": "keras.optimizers:Adagrad(0.1)",
    "mlx": "mlx.optimizers:Adagrad(0.1)",
}
ANNOTATED = """
from typing import TYPE_CHECKING
import adaprops

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from optax import GradientTransformation

class Descent:
    def __init__(self, lr: NDArray | float = 0.1):
        self.lr = lr

    def step(self, x: NDArray, grad: NDArray) -> NDArray:
        return x - self.lr * grad

def descent(learning_rate: NDArray = 0.1) -> GradientTransformation:
    return __import__("optax").sgd(learning_rate)

@adaprops.define_check
def runs(optimizer: NDArray) -> NDArray:
    optimizer.step([1.0], [1.0])
"""


@pytest.fixture
def run(tmp_path):
    def run(*words):
        done = subprocess.run(
            [sys.executable, "-m", *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Warning" not in done.stdout + done.stderr
        return done.stdout

    return run


def test_the_command_with_its_gate_and_report(run):
    words = ["adaprops", "check", "adadiag", "--profile=quick", "--baseline=b.json"]
    run(*words, "--update", "--html=report.html")


def test_the_plugin_with_its_benchmarks(run):
    words = ["--adaprops=adanorm", "--adaprops-check=descends", "--adaprops-bench"]
    assert "2 passed" in run(
        "pytest", *words, "-k", "descends or d16384", "--benchmark-max-time=0.1"
    )


def test_each_framework(run, tmp_path):
    targets = [target for package, target in FRAMEWORKS.items() if find_spec(package)]
    print("not installed:", [package for package in FRAMEWORKS if not find_spec(package)])
    words = ["--check=resumes", "--profile=quick", "--no-vary-options", "--json=a.json"]
    run("adaprops", "check", *targets, *words)
    assert len(json.loads((tmp_path / "a.json").read_bytes())["results"]) == len(targets)


def test_annotations_that_name_imports_for_type_checkers(run, tmp_path):
    with_optax = find_spec("optax") is not None
    (tmp_path / "typed.py").write_text("import optax\n" * with_optax + ANNOTATED)
    said = run("adaprops", "check", "typed", "--check=typed:runs", "--profile=quick")
    assert f"{1 + with_optax} pass" in said
