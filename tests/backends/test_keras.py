"""Keras on its torch back end in this process, and on JAX in another."""

import json
import os
import subprocess
import sys

import keras
import pytest

import adaprops
from adaprops.backends import make_spec
from adaprops.backends.discovery import discover
from adaprops.project.replay import read_saved
from tests.backends import in_keras
from tests.backends.using import (
    ROOT,
    assert_all_go_downhill,
    assert_found,
    assert_gate_sees,
    result_of,
)

OURS = "tests.backends.in_keras"


def test_every_optimizer_of_keras_is_found_and_goes_downhill():
    found, unbuilt = discover(keras.optimizers)
    classes = {k for k, v in vars(keras.optimizers).items() if isinstance(v, type)}
    assert (found.keys(), unbuilt) == (classes - {"Optimizer", "OptimizerMap"}, {})
    assert_all_go_downhill(found)


@pytest.mark.parametrize(
    ("name", "check", "says"),
    [
        ("CountsGradients", "follows_features", "gradient accumulation"),
        ("accumulating", "follows_features", "gradient accumulation"),
        ("DropsArguments", "follows_features", "clipping by global norm"),
        ("ClipsEachForAll", "follows_features", "clipping by global norm"),
        ("NeverScales", "follows_features", "a loss scale"),
        ("NeverFinalizes", "follows_features", "when training ends"),
        ("ForgetsConfig(momentum=0.9)", "resumes", "does not continue the run"),
        ("CountsInPython", "resumes", "does not continue the run"),
        ("WritesToGradient", "keeps_gradient", "changed the caller's gradient"),
        ("HoldsOldValue", "implementations_agree", "differs with stateless_apply"),
        ("KeepsFirstRate", "follows_settings", "ignored it"),
    ],
)
def test_a_fault_is_found_and_written_as_a_script(name, check, says):
    assert_found(f"{OURS}:{name}", check, says)


@pytest.mark.parametrize("name", ["Sound", "scaled", "scheduled"])
@pytest.mark.parametrize("check", ["follows_features", "resumes", "implementations_agree"])
def test_a_sound_one_passes(name, check):
    result = result_of(f"{OURS}:{name}", check)
    assert result.verdict == "pass", result.message


@pytest.mark.slow
def test_a_change_that_shows_only_under_accumulation_turns_the_gate_red():
    assert_gate_sees(f"{OURS}:Sound", f"{OURS}:CountsGradients")


def test_an_instance_and_a_missing_dtype_are_refused_clearly():
    with pytest.raises(adaprops.UsageError, match="instance of Sound"):
        adaprops.check(in_keras.Sound())
    with pytest.raises(adaprops.UsageError, match="choose from float32"):
        adaprops.check(in_keras.Sound, dtype="float64")


def test_a_lambda_is_told_by_what_it_returns():
    assert make_spec(lambda: keras.optimizers.get("adam")).dtype == "float32"
    assert make_spec(lambda: adaprops.AdaNorm()).dtype == "float64"


@pytest.mark.slow
def test_with_no_back_end_chosen_it_runs_on_jax_under_jit(tmp_path, monkeypatch):
    environment = {k: v for k, v in os.environ.items() if k != "KERAS_BACKEND"}
    environment |= {"KERAS_HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    words = [f"{OURS}:{name}" for name in ("scaled", "CountsInPython")]
    words += ["--check=resumes", "--check=implementations_agree", "--profile=quick"]
    command = [sys.executable, "-m", "adaprops", "check", *words, "--no-vary-options", "--json=a"]
    command += ["--baseline=b.json", "--update"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "a").read_bytes())["results"]
    failed = {(r["optimizer"].split(":")[1], r["check"]) for r in results if r["verdict"] != "pass"}
    # A missing gradient makes JAX trace again, so the count advances, and a checkpoint loses it.
    expected = {("CountsInPython", check) for check in ("implementations_agree", "resumes")}
    assert (len(results), failed) == (4, expected)

    monkeypatch.chdir(tmp_path)
    saved = read_saved(min((tmp_path / ".adaprops").glob("*.json")))
    with pytest.raises(adaprops.UsageError, match="set KERAS_BACKEND=jax"):
        saved.evaluate(saved.task())
    with pytest.raises(adaprops.UsageError, match="=jax -> KERAS_BACKEND=torch"):
        adaprops.check(words[0], checks="resumes", profile="quick", baseline=tmp_path / "b.json")
