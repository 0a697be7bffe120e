"""What the backends supply to a constructor besides its parameters."""

import os
import sys
from dataclasses import dataclass, field
from enum import Enum
from functools import partial

import keras
import mlx.optimizers
import numpy as np
import optax
import pytest
import torch
import torch_optimizer
from torch.optim import SGD, Adam

from adaprops import UsageError
from adaprops.backends import Group, build_trainer, isolate, list_choices, make_spec
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from tests.backends.runs import GRADIENTS, START, run_steps


def get_lrs(spec):
    """The learning rate that each parameter's first step shows, for plain gradient descent."""
    return list(((START - run_steps(spec, GRADIENTS[:1])) / GRADIENTS[0]).mean((1, 2)).round(4))


class TwoLists(SGD):
    def __init__(self, matrix_params, params):
        super().__init__([{"params": params, "lr": 0.1}, {"params": matrix_params, "lr": 0.2}])


class Several(torch.optim.Optimizer):
    def __init__(self, optimizers):
        self.optimizers = optimizers

    def step(self):
        for optimizer in (*self.optimizers, self.optimizers[-1]):
            optimizer.step()


class AssertsKey(SGD):
    def __init__(self, param_groups):
        for group in param_groups:
            assert "fast" in group.keys()  # noqa: SIM118
            group["lr"] = 0.2 if group["fast"] else 0.1
        super().__init__(param_groups)


class ReadsKey(SGD):
    def step(self):
        for group in self.param_groups:
            group["lr"] = 0.2 if group["fast"] else 0.1
        super().step()


class MisspellsKey(SGD):
    def step(self):
        self.param_groups[0]["lr"] *= self.param_groups[0]["decy"]


class Distributed(SGD):
    def step(self):
        for param in self.param_groups[0]["params"]:
            torch.distributed.all_reduce(param.grad)
        super().step()


class Sign(Enum):
    PLUS = 1
    MINUS = -1


@dataclass(frozen=True)
class Scale:
    factor: float = 1.0
    sign: Sign = Sign.PLUS


@dataclass(frozen=True)
class Config:
    double: bool = False
    scale: Scale = field(default_factory=Scale)


def configured(params, config: Config | None = None):
    config = config or Config()
    optimizer = SGD(params)
    lr = 0.1 * (1 + config.double) * config.scale.factor * config.scale.sign.value
    optimizer.param_groups[0]["lr"] = lr
    return optimizer


@pytest.mark.parametrize(
    ("factory", "options", "expected"),
    [
        (TwoLists, {}, [0.1, 0.1]),
        (TwoLists, {"parameter_list": "matrix_params"}, [0.2, 0.2]),
        (TwoLists, {"parameter_list": "split"}, [0.2, 0.1]),
        (Several, {}, [0.002, 0.002]),
        (Several, {"second_base": "first parameter"}, [0.001, 0.002]),
        (Several, {"second_base": "no parameter"}, [0.002, 0.002]),
        (AssertsKey, {}, [0.2, 0.2]),
        (AssertsKey, {"fast": False}, [0.1, 0.1]),
        (ReadsKey, {"fast": False}, [0.1, 0.1]),
        (configured, {"config.double": True}, [0.2, 0.2]),
        (configured, {"config.scale.factor": 0.5, "config.scale.sign": "MINUS"}, [-0.05, -0.05]),
    ],
)
def test_a_choice_reaches_the_optimizer(factory, options, expected):
    spec = make_spec(factory)
    assert all(value in list_choices(spec)[name] for name, value in options.items())
    assert get_lrs(spec.with_options(options)) == expected


@pytest.mark.parametrize(
    ("wrapper", "base", "plain"),
    [
        (partial(torch_optimizer.Lookahead, alpha=1.0), "Adam", Adam),
        (partial(optax.MultiSteps, every_k_schedule=1), "adam", optax.adam),
        (keras.optimizers.LossScaleOptimizer, "Adam", partial(keras.optimizers.Adam, 0.01)),
        (mlx.optimizers.MultiOptimizer, "Adam", mlx.optimizers.Adam),
    ],
)
def test_a_wrapper_gets_a_base_with_state(wrapper, base, plain):
    spec = make_spec(wrapper)
    assert list_choices(spec)["base"][1] == base
    actual = run_steps(spec.with_options({"base": base}))
    assert np.allclose(actual, run_steps(make_spec(plain))) and not np.allclose(
        actual, run_steps(spec)
    )


@pytest.mark.parametrize("module", [keras.optimizers, mlx.optimizers])
@pytest.mark.parametrize("second_base", ["first parameter", "no parameter"])
def test_a_wrapper_of_several_gets_two(module, second_base):
    spec = make_spec(module.MultiOptimizer).with_options({"second_base": second_base})
    with isolate(spec, 0):
        assert len(build_trainer(spec, [Group(START)]).inner.optimizer.optimizers) == 2
    assert get_lrs(spec) == [0.01, 0.01]


def test_what_the_user_gave_is_no_choice():
    assert not list_choices(make_spec(partial(optax.MultiSteps, optax.sgd(0.01), 2)))
    spec = make_spec(partial(configured, config=Config(double=True)))
    assert list(list_choices(spec)) == ["config.scale.factor", "config.scale.sign"]


def test_an_unknown_choice_is_named():
    with pytest.raises(UsageError, match="did you mean 'Adam'"):
        run_steps(make_spec(Several).with_options({"base": "Adan"}))


def test_groups_are_unsupported_beside_a_second_list():
    spec = make_spec(TwoLists)
    with isolate(spec, 0), pytest.raises(UnsupportedInputError, match="several lists"):
        build_trainer(spec, [Group(START, {"lr": 0.5})])


def test_a_misspelled_key_stays_an_error():
    with pytest.raises(OptimizerError, match="KeyError: 'decy'"):
        run_steps(make_spec(MisspellsKey))


def test_a_process_group_lasts_for_the_outermost_run():
    spec, before = make_spec(Distributed), (dict(os.environ), sys.excepthook)
    with isolate(spec, 0):
        assert get_lrs(spec) == [0.001, 0.001]
        assert torch.distributed.get_world_size() == 1
    assert not torch.distributed.is_initialized()
    assert (dict(os.environ), sys.excepthook) == before
