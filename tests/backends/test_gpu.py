"""On a machine with a CUDA device. Elsewhere these are skipped."""

import subprocess
import sys

import pytest
import torch

import adaprops

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
    pytest.mark.usefixtures("project"),
]

ON_GPU = """
import torch


class BreaksOnGpu(torch.optim.SGD):
    def step(self):
        for param in self.param_groups[0]["params"]:
            param.data.mul_(float("nan") if param.is_cuda and not param.grad.any() else 1.0)
        super().step()
"""


def test_a_sound_optimizer_passes_and_the_generator_is_put_back():
    before, adagrad = (
        torch.cuda.get_rng_state(),
        adaprops.from_torch(torch.optim.Adagrad, device="cuda"),
    )
    report = adaprops.check(adagrad, ["resumes", "loewner_monotone"], profile="quick")
    assert report.ok, str(report)
    assert torch.equal(before, torch.cuda.get_rng_state())


def test_a_fault_on_the_device_alone_is_found_and_its_script_shows_it(project):
    (project / "breaks.py").write_text(ON_GPU)
    (project / "placed.py").write_text(
        "import adaprops, breaks\nit = adaprops.from_torch(breaks.BreaksOnGpu, device='cuda')"
    )
    on_cpu, on_gpu = (
        adaprops.check(target, "stays_finite", profile="quick", vary_options=False).results[0]
        for target in ("breaks:BreaksOnGpu", "placed:it")
    )
    assert (on_cpu.verdict, on_gpu.verdict) == ("pass", "fail")
    words = [sys.executable, "-m", *on_gpu.replay.split(), "--script"]
    assert subprocess.run(words, capture_output=True).returncode == 0


def test_a_line_search_works_where_jax_would_choose_the_gpu():
    report = adaprops.check("optax:lbfgs", "descends", profile="quick", vary_options=False)
    assert report.ok, str(report)
