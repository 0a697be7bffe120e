"""The device setting, as far as a machine without a GPU can show it. See also test_gpu.py."""

import json
import os

import pytest
import torch

import adaprops
from adaprops.backends import isolate, list_variants, make_spec
from adaprops.cli import main

pytestmark = pytest.mark.usefixtures("project")

TARGETS = ["torch.optim:SGD", "optax:sgd", "keras.optimizers:SGD", "mlx.optimizers:SGD"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_device_that_the_framework_lacks_is_a_usage_error(target):
    with pytest.raises(adaprops.UsageError, match="cannot use device 'cuda:99'"):
        adaprops.check(target, "resumes", device="cuda:99")


@pytest.mark.parametrize(
    ("device", "message"), [("cuda", "no target's framework has devices"), ("a b", "give a name")]
)
def test_the_command_rejects_a_device_that_would_have_no_effect(device, message, capsys):
    assert main(["check", "adanorm", f"--device={device}"]) == 2
    assert message in capsys.readouterr().err


def test_pytest_and_the_settings_take_a_device(project, pytester):
    result = pytester.runpytest("--adaprops=torch.optim:SGD", "--adaprops-device=cuda:99")
    assert "cannot use device 'cuda:99'" in result.stderr.str()
    pytester.makepyprojecttoml('[tool.adaprops.target."torch.optim"]\ndevice = "cuda:99"')
    with pytest.raises(adaprops.UsageError, match="cannot use device"):
        adaprops.check("torch.optim:SGD", "resumes")
    assert adaprops.check("torch.optim:SGD", "descends", device="cpu", profile="quick").ok


def test_the_baseline_records_the_device_and_rejects_another(project):
    path = project / "b.json"
    assert adaprops.check("adanorm", "same_steps", baseline=path, update=True).ok
    assert json.loads(path.read_text())["settings"]["adanorm"]["device"] == "cpu"
    path.write_text(path.read_text().replace('"cpu"', '"cuda"'))
    with pytest.raises(adaprops.UsageError, match="device cuda -> cpu"):
        adaprops.check("adanorm", "same_steps", baseline=path)


def test_keras_stays_on_the_cpu_when_its_default_device_is_another():
    import keras

    spec = make_spec(keras.optimizers.SGD)
    with keras.device("meta"), isolate(spec, 0):
        assert keras.ops.ones(1).device.type == "cpu"


def test_only_another_device_is_compared_with_the_plain_path_on_the_cpu():
    spec = make_spec(torch.optim.Adam)
    assert not any("device" in variant.trainer_options for variant in list_variants(spec))
    [variant] = (v for v in list_variants(spec.with_device("cuda:0")) if "CPU" in v.label)
    assert variant.trainer_options == {"device": "cpu"}
    assert variant.options == {"foreach": False, "fused": False, "capturable": False}


def test_a_worker_for_the_cpu_sees_no_gpu(project):
    (project / "sees_no_gpu.py").write_text(
        "import os\n"
        "class Descent:\n"
        "    def step(self, x, grad):\n"
        "        assert os.environ['CUDA_VISIBLE_DEVICES'] == ''\n"
        "        assert os.environ['JAX_PLATFORMS'] == 'cpu'\n"
        "        return x - grad / 2\n"
    )
    environment = dict(os.environ)
    assert main(["check", "sees_no_gpu", "--check=keeps_gradient", "--profile=quick"]) == 0
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"):
        assert os.environ.get(name) == environment.get(name)
