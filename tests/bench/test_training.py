"""`bench --part train`: the models, the training loop, the study and the command."""

import json
import sys
from dataclasses import replace

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaprops import AdaFull, TrainingTask
from adaprops.backends import make_spec
from adaprops.bench.training import loop
from adaprops.bench.training.models import BUILDERS
from adaprops.bench.training.study import study_task
from adaprops.cli import main
from adaprops.targets import load_target

TASK_SOURCE = """
import numpy as np
from dataclasses import replace
from adaprops import TrainingTask

def sample_batch(rng):
    inputs = rng.normal(size=(8, 3))
    return inputs, inputs @ np.arange(6.0).reshape(3, 2)

def compute_loss(weights, batch):
    return float(np.mean((batch[0] @ weights[0] - batch[1]) ** 2))

def compute_gradients(weights, batch):
    return [batch[0].T @ (batch[0] @ weights[0] - batch[1]) / 8]

task = TrainingTask(
    initialize=lambda rng: [rng.normal(size=(3, 2))],
    sample_batch=sample_batch,
    loss=compute_loss,
    grad=compute_gradients,
    validation_batch=sample_batch(np.random.default_rng(99)),
    target_loss=0.1,
    steps=30,
)
without_grad = replace(task, grad=None)
transposed = replace(task, grad=lambda weights, batch: [weights[0].T])
already_solved = replace(task, target_loss=1e6)
"""


def sample_batch(rng):
    inputs = rng.normal(size=(8, 3)).astype("float32")
    return inputs, inputs[:, :2]


REGRESSION = TrainingTask(
    initialize=lambda rng: [rng.normal(size=(3, 4)), rng.normal(size=(4, 2))],
    sample_batch=sample_batch,
    loss=lambda weights, batch: anp.mean((batch[0] @ weights[0] @ weights[1] - batch[1]) ** 2),
    validation_batch=sample_batch(np.random.default_rng(99)),
    target_loss=0.1,
    steps=20,
)


class NumpyAdam:
    def __init__(self, lr=1e-3):
        self.lr, self.count, self.first, self.second = lr, 0, 0.0, 0.0

    def step(self, x, grad):
        assert x.ndim == 1
        self.count += 1
        self.first = 0.9 * self.first + 0.1 * grad
        self.second = 0.999 * self.second + 0.001 * grad**2
        root = np.sqrt(self.second / (1 - 0.999**self.count))
        return x - self.lr * self.first / (1 - 0.9**self.count) / (root + 1e-8)


def load_spec(target):
    return load_target(target).subject.with_dtype("float32")


@pytest.fixture
def task_module(project, write_optimizers):
    (project / "regression.py").write_text(TASK_SOURCE)
    yield
    sys.modules.pop("regression", None)


@pytest.mark.parametrize("name", BUILDERS)
def test_gradient_matches_finite_differences(name):
    task, rng = BUILDERS[name](), np.random.default_rng(0)
    weights, batch = task.initialize(rng), task.sample_batch(rng)
    assert 1000 < sum(weight.size for weight in weights) < 100_000
    for index, gradient in enumerate(autograd.grad(task.loss)(weights, batch)):
        direction = 1e-7 * rng.normal(size=gradient.shape)
        upper, lower = (
            task.loss([*weights[:index], weights[index] + step, *weights[index + 1 :]], batch)
            for step in (direction, -direction)
        )
        assert (upper - lower) / 2 == pytest.approx(np.vdot(gradient, direction), rel=1e-4)


def test_token_frequencies_are_heavy_tailed():
    task, rng = BUILDERS["transformer"](), np.random.default_rng(0)
    tokens = np.concatenate([task.sample_batch(rng)[1] for _ in range(200)], axis=None)
    counts = np.sort(np.bincount(tokens))[::-1]
    slope = np.polyfit(np.log(np.arange(1, len(counts) + 1)), np.log(counts), 1)[0]
    assert -1.3 < slope < -0.8


def test_transformer_is_causal():
    """The last position's embedding must receive no gradient from the earlier labels."""
    task, rng = BUILDERS["transformer"](), np.random.default_rng(0)
    weights, (tokens, labels) = task.initialize(rng), task.sample_batch(rng)
    relabelled = np.hstack([(labels[:, :-1] + 1) % 128, labels[:, -1:]])
    first, second = (
        autograd.grad(task.loss)(weights, (tokens, y))[1] for y in (labels, relabelled)
    )
    np.testing.assert_allclose(first[-1], second[-1], atol=1e-12)
    assert np.abs(first[0] - second[0]).max() > 1e-4


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(10, 2000))
def test_schedule_rises_to_one_and_then_decays(steps):
    factors = np.array(loop.compute_schedule(steps))
    peak = factors.argmax()
    assert len(factors) == steps and factors[peak] == 1 and 0 < factors[-1] < 0.03
    assert (np.diff(factors[: peak + 1]) > 0).all() and (np.diff(factors[peak:]) < 0).all()


@pytest.mark.parametrize(
    "target",
    [
        "torch.optim:Adam",
        pytest.param("optax:adam", marks=pytest.mark.slow),
        pytest.param("keras.optimizers:Adam(epsilon=1e-10)", marks=pytest.mark.slow),
        pytest.param("mlx.optimizers:Adam(bias_correction=True)", marks=pytest.mark.slow),
    ],
)
def test_adam_has_the_same_loss_curve_in_every_framework(target):
    expected = loop.train(make_spec(NumpyAdam, dtype="float32"), REGRESSION, 0.1, seed=3)
    actual = loop.train(load_spec(target), REGRESSION, 0.1, seed=3)
    assert expected.losses[-1] < expected.losses[0] / 2
    np.testing.assert_allclose(actual.losses, expected.losses, rtol=1e-3)


def test_optimizer_receives_each_layer_in_its_own_shape():
    import torch

    received = []

    def build_optimizer(params, lr=0.1):
        received.append([tuple(param.shape) for param in params])
        return torch.optim.SGD(params, lr)

    loop.train(make_spec(build_optimizer, dtype="float32"), REGRESSION, 0.01, seed=0)
    assert received[-1] == [(3, 4), (4, 2)]


def test_closure_evaluates_the_current_minibatch():
    run = loop.train(load_spec("torch.optim:LBFGS"), REGRESSION, 1.0, seed=0)
    assert run.error is None and run.losses[-1] < 1e-3


def test_crossing_ignores_a_loss_that_rises_above_the_target_again():
    steps = [0, 10, 20, 30]
    assert loop._interpolate_crossing(steps, np.array([4, 0.5, 3, 0]), 1.5) == 25
    assert np.isnan(loop._interpolate_crossing(steps, np.array([4, 0.5, 0.5, np.inf]), 1.5))


def test_unreached_target_is_reported_without_steps():
    entry = study_task(make_spec(NumpyAdam), replace(REGRESSION, target_loss=-1), "quick", 0)
    assert (entry["steps"], entry["solved"], entry["working_rates"]) == (None, 0, None)
    assert entry["curve"]["median"][-1] < entry["curve"]["median"][0]


def test_full_matrix_optimizer_is_skipped_on_a_network():
    entry = study_task(make_spec(AdaFull), BUILDERS["classifier"](), "quick", 0)
    assert "bytes for each parameter" in entry["skipped"]


def test_command_trains_a_user_task_and_writes_its_figures(task_module, project, capsys):
    options = "--task regression:task --profile quick --jobs 1 --json out.json --figures figures"
    assert main(["bench", "mine:Mine", "adanorm", *options.split(), "--html", "out.html"]) == 0
    data = json.loads((project / "out.json").read_text())
    assert data["method"]["parts"] == ["train"]
    for result in data["results"]:
        [entry] = result["train"].values()
        low, high = entry["steps_interval"]
        assert 1 <= low <= entry["steps"] <= high and entry["solved"] > 0
        assert entry["working_rates"][0] <= entry["rate"] <= entry["working_rates"][1]
        assert len(entry["sweep"]["rates"]) == data["method"]["train"]["tuning_runs"]
    assert "Fewest steps on the task regression:task" in capsys.readouterr().out
    table = (project / "figures/loss-curves-on-the-task-regression-task.csv").read_text()
    assert table.startswith("series,steps,validation loss,low,high\n")
    assert f"\nadanorm,30,{entry['curve']['median'][-1]:.8g}," in table


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("without_grad", "autograd.numpy"),
        ("transposed", "grad returned shapes [(2, 3)], expected [(3, 2)]"),
        ("already_solved", "above target_loss=1e+06"),
        ("sample_batch", "must be the module:name of a TrainingTask"),
    ],
)
def test_invalid_task_is_a_usage_error(task_module, capsys, name, expected):
    assert main(["bench", "adanorm", "--task", f"regression:{name}"]) == 2
    assert expected in capsys.readouterr().err
