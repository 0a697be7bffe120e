"""A run leaves the process that it ran in as it found it."""

import os
import random
import subprocess
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import jax
import keras
import mlx.core as mx
import numpy as np
import optax
import pytest
import torch
from keras.src.backend.common import global_state

import adaprops
from adaprops.backends import isolate, make_spec
from adaprops.base.shell import format_command

# Each draws from its framework's global generator, and the first is a bad guest besides.
GUESTS = """
import os, random, sys
import keras, mlx.core as mx, mlx.optimizers, numpy as np, optax, torch

class InNumpy:
    def step(self, x, grad):
        import beside_guests  # only now, so its folder must still be on the path

        os.chdir(os.sep)
        sys.path.append("elsewhere")
        return x - 0.1 * grad * (1 + random.random() + np.random.random())

class InTorch(torch.optim.SGD):
    def step(self):
        torch.rand(1)
        super().step()

class InKeras(keras.optimizers.SGD):
    def update_step(self, gradient, variable, learning_rate):
        super().update_step(gradient * keras.random.uniform(()), variable, learning_rate)

class InMlx(mlx.optimizers.SGD):
    def apply_single(self, gradient, parameter, state):
        return super().apply_single(gradient * mx.random.uniform(), parameter, state)

in_optax = optax.sgd(0.1)
"""


def host():
    seeds = global_state.get_global_attribute("global_seed_generator")
    return {
        "sys.path": list(sys.path),
        "sys.meta_path": list(sys.meta_path),
        "folder": Path.cwd(),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "tracer": sys.gettrace(),
        "random": random.getstate(),
        "numpy": (str(np.random.get_state()), np.geterr()),
        "jax": dict(jax.config.values),
        "torch generator": torch.get_rng_state().tolist(),
        "torch": (torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()),
        "keras generator": seeds and seeds.state.numpy().tolist(),
        "keras names": dict(global_state.get_global_attribute("object_name_uids", {})),
        "mlx": mx.random.state[0].tolist(),
    }


@pytest.mark.parametrize("name", ["InNumpy", "InTorch", "InKeras", "InMlx", "in_optax"])
def test_a_check_leaves_no_trace(name, project, monkeypatch):
    (project / "guests.py").write_text(GUESTS)
    (project / "beside_guests.py").touch()
    for module in ("guests", "beside_guests"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    torch.optim.SGD([torch.ones(1)])  # whose first use imports modules that add warning filters
    keras.random.uniform(())
    before = host()
    report = adaprops.check(f"guests:{name}", checks="repeatable", vary_options=False)
    assert host() == before
    assert report.ok, report


@pytest.mark.parametrize("on", [True, False])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_hosts_own_x64_scope_neither_leaks_out_nor_in(on, dtype):
    subject = make_spec(optax.sgd(0.1), dtype=dtype)
    before = jax.config.jax_enable_x64
    with jax.enable_x64(on):
        with isolate(subject, 0):
            assert jax.numpy.ones(1).dtype == dtype
        assert jax.config.jax_enable_x64 is on
    assert jax.config.jax_enable_x64 is before


@pytest.mark.slow
def test_the_plugin_leaves_the_folder_off_the_path_of_other_tests(pytester):
    pytester.mkdir("tests").joinpath("test_own.py").write_text(
        "import os, sys\ndef test_path(): assert os.getcwd() not in sys.path"
    )
    words = ["tests", "--adaprops=adaprops:AdaNorm", "--adaprops-check=repeatable", "-n0"]
    program = [sys.executable, "-P", "-m", "pytest", *words]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_XDIST_WORKER", raising=False)
        patch.setenv("PYTHONPATH", str(Path(adaprops.__file__).parents[1]))
        # pytester would put the folder on PYTHONPATH itself.
        done = subprocess.run(program, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout


@pytest.mark.parametrize(("family", "names"), [("xunit2", []), ("xunit1", ["verdict", "message"])])
def test_junit_has_properties_only_where_its_schema_allows(pytester, project, family, names):
    words = ["--adaprops=adanorm", "--adaprops-check=repeatable", "--junitxml=a.xml"]
    pytester.runpytest(*words, f"-ojunit_family={family}").assert_outcomes(passed=1)
    found = ElementTree.parse("a.xml").findall(".//testcase/properties/property")
    assert [one.get("name") for one in found] == names


def test_commands_for_windows_have_double_quotes(monkeypatch):
    words = ["pytest", "t.py::test[Adam(0.1,2)]", "my folder\\", 'say "a"', "--flag=a/b.json"]
    monkeypatch.setattr(sys, "platform", "win32")
    line = format_command(words)
    monkeypatch.undo()
    assert line == r'pytest "t.py::test[Adam(0.1,2)]" "my folder\\" "say \"a\"" --flag=a/b.json'
