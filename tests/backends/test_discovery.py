import importlib
import json
import subprocess
import sys
import textwrap
from contextlib import suppress
from types import ModuleType

import numpy as np
import optax
import pytest
import torch

from adaprops.backends import build_stepper, isolate, make_spec
from adaprops.backends.discovery import discover
from adaprops.base.errors import OptimizerError
from adaprops.objectives import bowl

LIBRARIES = ["torch.optim", "pytorch_optimizer", "torch_optimizer", "optax", "optax.contrib"]

MODULE = """
    import abc
    import optax
    from torch.optim import Adam

    class Base(abc.ABC):
        @abc.abstractmethod
        def step(self, x, grad): ...

    class Descent(Base):
        def __init__(self, lr): self.lr = lr
        def step(self, x, grad): return x - self.lr * grad

    class Picky(Descent):
        def __init__(self, budget): ...

    class Mine(Adam): ...

    class Schedule:
        def step(self): ...

    Alias = Descent
    ready = optax.sgd(0.1)
    clipping = optax.clip(1.0)

    def tuned(step_size=0.1): return optax.chain(optax.clip(1.0), optax.scale(-step_size))
    def train(learning_rate=0.1): raise SystemExit("discovery must not call this")
"""


def test_a_users_module(project, monkeypatch):
    (project / "discoverable.py").write_text(textwrap.dedent(MODULE))
    monkeypatch.syspath_prepend(project)
    found, unbuilt = discover(importlib.import_module("discoverable"))
    assert list(found) == ["Descent", "Mine", "ready", "tuned"]
    assert found["Descent"]().lr == 0.01
    assert list(unbuilt) == ["Picky"]
    assert "budget=..." in unbuilt["Picky"]


def test_bases_and_plain_transformations_are_left_out():
    assert "Optimizer" not in discover(torch.optim)[0]
    found, unbuilt = discover(optax)
    assert {"adam", "lbfgs", "polyak_sgd"} <= found.keys()
    assert not {"clip", "scale", "identity", "scale_by_learning_rate", "chain"} & {*found, *unbuilt}


@pytest.mark.slow
def test_nearly_every_public_optimizer_is_driven():
    objective, driven = bowl(4), 0
    for library in LIBRARIES:
        for factory in discover(importlib.import_module(library))[0].values():
            subject, x = make_spec(factory), np.array([1.0, -2.0, 0.5, 3.0])
            with isolate(subject, 0), suppress(OptimizerError):
                stepper = build_stepper(subject, x, objective)
                for _ in range(12):
                    x = stepper.step(x, objective.grad(x))
                driven += bool(np.isfinite(x).all())
    assert driven >= 220


WILD = """
    import os, sys, time
    import optax

    def quits(): sys.exit(0)
    def dies(): os._exit(0)
    def hangs(): time.sleep(1000)
    def found() -> optax.GradientTransformation: os._exit(0)
    def clips(): return optax.clip(1.0)
    hidden = lambda: [optax.sgd(0.1)][0]  # only calling it shows what it gives
"""


@pytest.mark.slow
def test_a_factory_that_exits_or_hangs_costs_only_its_own_results(tmp_path):
    (tmp_path / "wild.py").write_text(textwrap.dedent(WILD))

    def verdicts(words):
        command = [sys.executable, "-m", "adaprops", "check", "--json=out.json", *words.split()]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
        results = json.loads((tmp_path / "out.json").read_bytes())["results"]
        return {result["optimizer"]: result["verdict"] for result in results}

    assert verdicts("wild:hangs --check=descends --timeout=0.2") == {"wild:hangs": "error"}
    errors = dict.fromkeys(["wild:found", "wild:quits", "wild:dies"], "error")
    words = "wild wild:quits wild:dies wild:hidden --check=descends"
    assert verdicts(words) == errors | {"wild:hidden": "pass"}


def test_an_optax_function_that_cannot_be_built_is_not_dropped():
    def broken() -> optax.GradientTransformation:
        raise ValueError

    module = ModuleType(__name__)
    module.broken = broken
    assert list(discover(module)[0]) == ["broken"]


def test_a_users_transformation_that_needs_arguments_is_listed():
    def heavy_ball(step_size) -> optax.GradientTransformation: ...

    module = ModuleType(__name__)
    module.heavy_ball = heavy_ball
    assert "step_size=..." in discover(module)[1]["heavy_ball"]
