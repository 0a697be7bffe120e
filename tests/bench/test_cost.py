"""Cost at real sizes, with no test of the time itself."""

from functools import partial

import numpy as np
import optax
import pytest
import torch

from adaprops import AdaFull
from adaprops.backends import Group, build_trainer, isolate, make_spec
from adaprops.bench import clocks
from adaprops.bench.cost.models import count_parameters, get_model_shapes, list_transformer_shapes
from adaprops.bench.cost.period import find_spike_interval
from adaprops.bench.cost.timing import measure_cost
from adaprops.targets import load_target

SHAPES = [(8, 6), (8,)] * 20
FRAMEWORKS = ["torch.optim:Adam", "optax:adam", "mlx.optimizers:Adam", "keras.optimizers:Adam"]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Each step takes 1 ms, plus the seconds that it appends to the returned list."""
    extra_seconds = []

    def time_call(self, step):
        extra_seconds.clear()
        step()
        return 1e-3 + sum(extra_seconds)

    monkeypatch.setattr(clocks.WaitCounter, "time_call", time_call)
    monkeypatch.setattr(clocks.WaitCounter, "__init__", lambda self: None)
    return extra_seconds


def test_models_have_millions_of_parameters_in_many_tensors():
    layer = torch.nn.TransformerEncoderLayer(32, 4, 128)
    assert count_parameters(list_transformer_shapes(32)) == sum(
        p.numel() for p in layer.parameters()
    )
    assert all(
        count_parameters(m) > 2e6 and len(m) >= 16 for m in get_model_shapes("default", []).values()
    )


@pytest.mark.parametrize("target", FRAMEWORKS)
def test_adam_state_is_two_floats_and_staged_step_matches_step(target):
    spec, shapes = load_target(target).subject.with_dtype("float32"), [(40, 30), (40,)]
    grads, final_values = [np.full(shape, 0.5, np.float32) for shape in shapes], []
    with isolate(spec, 0):
        for staged in (False, True):
            trainer = build_trainer(spec, [Group([np.ones(shape) for shape in shapes])])
            for _ in range(3):
                trainer.staged(grads)() if staged else trainer.step(grads)
            final_values.append(trainer.values()[0])
        assert trainer.state_bytes() / count_parameters(shapes) == pytest.approx(8, abs=0.05)
    assert (final_values[0] < 1).all()
    np.testing.assert_allclose(*final_values, rtol=1e-6)


@pytest.mark.parametrize(
    ("sgd", "momentum", "size"),
    [(torch.optim.SGD, 0, 0), (torch.optim.SGD, 0.9, 4), (optax.sgd, 0.9, 4)],
)
def test_state_is_counted_over_all_the_tensors(sgd, momentum, size):
    result = measure_cost(make_spec(partial(sgd, momentum=momentum)), SHAPES)
    assert (result["state_bytes_per_parameter"], result["period"]) == (size, None)


@pytest.mark.parametrize("period", [7, 50, 600])
def test_periodic_work_is_averaged_in(clock, period):
    class Periodic:
        t = 0

        def step(self, x, grad):
            self.t += 1
            clock.extend([0.02] * (self.t % period == 0))
            return x - grad

    result = measure_cost(make_spec(Periodic), SHAPES)
    assert result["period"] == period
    assert result["seconds_per_step"] == pytest.approx(1e-3 + 0.02 / period)


def test_work_that_happens_once_has_no_period():
    assert find_spike_interval(np.where(np.arange(2000) == 25, 1, 1e-3)) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "shapes", "reason"),
    [
        (AdaFull, get_model_shapes("default", [])["transformer block"], "GB or more"),
        (torch.optim.SGD, [(10**6, 10**6)], "GB or more"),
        (optax.lbfgs, SHAPES, "evaluates the model"),
    ],
)
def test_unsupported_model_is_skipped_with_a_reason(factory, shapes, reason):
    assert reason in measure_cost(make_spec(factory), shapes)["skipped"]


def test_a_step_that_would_be_too_slow_is_never_taken(clock):
    class Cubic:
        def step(self, x, grad):
            assert len(x) < 5000
            clock.append((len(x) / 1000) ** 3)
            return x - grad

    assert "s or more" in measure_cost(make_spec(Cubic), [(10**6,)])["skipped"]


def test_matrix_only_optimizer_is_timed_on_matrices():
    result = measure_cost(make_spec(torch.optim.Muon), SHAPES)
    assert result["parameters"] == 20 * 48 and "only 20 of the 40" in result["notes"][0]


class Quantized(torch.Tensor):
    """A wrapper subclass, which has no storage of its own, as low-bit optimizers keep state in."""

    def __new__(cls, like):
        self = torch.Tensor._make_wrapper_subclass(cls, like.shape, dtype=like.dtype)
        self.codes, self.scales = torch.zeros(like.shape, dtype=torch.int8), torch.ones(len(like))
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs=None):
        raise NotImplementedError(function)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("make_state", "expected_bytes"),
    [
        (Quantized, 64 + 8 * 4),
        (lambda like: torch.eye(8).to_sparse_csr().clone(), 9 * 8 + 8 * 8 + 8 * 4),
        (lambda like: torch.eye(8).to_sparse_csc().clone(), 9 * 8 + 8 * 8 + 8 * 4),
        (lambda like: torch.eye(8).to_sparse_bsr((2, 2)).clone(), 5 * 8 + 4 * 8 + 16 * 4),
        (lambda like: torch.eye(8).to_sparse(), 16 * 8 + 8 * 4),
        (lambda like: torch.eye(8).to_mkldnn(), 64 * 4),
    ],
)
def test_state_in_any_kind_of_tensor_is_measured(make_state, expected_bytes):
    class KeepsState(torch.optim.SGD):
        def step(self):
            for param in self.param_groups[0]["params"]:
                self.state[param].setdefault("kept", make_state(param))
            super().step()

    result = measure_cost(make_spec(KeepsState), [(8, 8)])
    assert result["skipped"] is None
    assert result["state_bytes_per_parameter"] == round(expected_bytes / 64, 2)
