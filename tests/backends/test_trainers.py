"""What every built-in trainer promises to the interpreter of scenarios."""

from functools import partial

import jax
import keras
import mlx.optimizers
import numpy as np
import optax
import pytest
import torch
from torch.optim import SGD, Adam, lr_scheduler

from adaprops.backends import (
    Capability,
    Group,
    build_trainer,
    find_last_step,
    from_torch,
    isolate,
    make_spec,
)
from adaprops.backends.jax_settings import get_quick_compiler_options, quick_jit
from adaprops.base.errors import OptimizerError
from tests.backends.runs import GRADIENTS, START, run_steps, take_steps

ADAMS = [Adam, keras.optimizers.Adam, mlx.optimizers.Adam]


@pytest.mark.parametrize("factory", [*ADAMS, optax.adam])
def test_one_checkpoint_rolls_a_trainer_back_twice(factory):
    spec = make_spec(factory)
    with isolate(spec, 0):
        trainer = build_trainer(spec, [Group(START)])
        values, checkpoint = take_steps(trainer), trainer.save()
        expected = take_steps(trainer)
        for _ in range(2):
            trainer.assign(list(values))
            trainer.load(checkpoint)
            np.testing.assert_array_equal(take_steps(trainer), expected)


@pytest.mark.parametrize("factory", ADAMS)
def test_a_restored_trainer_keeps_the_changed_lr_and_scales_the_initial_one(factory):
    spec = make_spec(factory)
    with isolate(spec, 0):
        original, restored = (build_trainer(spec, [Group(START)]) for _ in range(2))
        original.scale_rate(0.25)
        restored.load(original.save())
        assert original.saves_hyperparameters
        for _ in range(2):
            np.testing.assert_array_equal(take_steps(restored), take_steps(original))
            original.scale_rate(2.0)
            restored.scale_rate(2.0)


@pytest.mark.parametrize("factory", ADAMS)
def test_parameter_state_is_a_copy_of_that_parameters_own(factory):
    spec = make_spec(factory)
    with isolate(spec, 0):
        trainer = build_trainer(spec, [Group(START)])
        take_steps(trainer)
        before = [trainer.get_parameter_state(index) for index in range(2)]
        trainer.step([GRADIENTS[0, 0], None])
        after = [trainer.get_parameter_state(index) for index in range(2)]
    assert len(before[0]) >= 2
    assert not any(np.array_equal(value, after[0][name]) for name, value in before[0].items())
    np.testing.assert_equal(after[1], before[1])


def test_a_hyperparameter_is_set_in_one_group_and_a_tensor_in_place():
    lr = torch.tensor(0.5)
    spec = make_spec(partial(SGD, lr=lr))
    with isolate(spec, 0):
        trainer = build_trainer(spec, [Group([np.ones(1)]), Group([np.ones(1)])])
        trainer.set_hyperparameter(1, "weight_decay", 1.0)
        trainer.set_hyperparameter(0, "lr", 0.25)  # the groups share the tensor
        trainer.step([np.ones(1)] * 2)
    assert (trainer.values(), lr) == ([0.75, 0.5], 0.5)
    scheduled = from_torch(SGD, scheduler=lr_scheduler.ConstantLR)
    assert Capability.HYPERPARAMETERS in spec.capabilities & ~scheduled.capabilities


def test_memory_layouts_and_dtypes_reach_the_optimizer():
    spec, column_major = make_spec(SGD), np.asfortranarray(START[0])
    with isolate(spec, 0):
        trainer = build_trainer(spec, [Group([column_major], dtypes=["bfloat16"])])
        trainer.step([column_major])
    [param] = trainer.inner.params
    assert (param.stride(), param.grad.stride(), param.dtype) == ((1, 2), (1, 2), torch.bfloat16)


class FailsAtThirdStep(lr_scheduler.StepLR):
    def get_lr(self):
        if self.last_epoch == 3:
            raise ValueError("a bug")
        return super().get_lr()


def make_one_cycle_after_warmup(optimizer):
    parts = [lr_scheduler.ConstantLR(optimizer), lr_scheduler.OneCycleLR(optimizer, 0.1, 5)]
    return lr_scheduler.SequentialLR(optimizer, parts, milestones=[2])


def test_a_schedulers_error_ends_a_run_only_at_its_declared_length():
    one_cycle = partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=5)
    assert find_last_step(from_torch(SGD, scheduler=one_cycle), 20) == 6
    assert find_last_step(from_torch(SGD, scheduler=make_one_cycle_after_warmup), 20) == 8
    with pytest.raises(OptimizerError, match="a bug"):
        run_steps(from_torch(SGD, scheduler=partial(FailsAtThirdStep, step_size=3)))


def test_runs_share_a_compilation_and_a_twin_does_not():
    traces = []

    def counting() -> optax.GradientTransformation:
        return optax.stateless(lambda grads, params: traces.append(grads) or grads)

    spec = make_spec(counting)
    run_steps(spec)
    traces.clear()
    run_steps(spec)
    assert not traces
    run_steps(spec.make_twin())
    assert len(traces) == 1


def test_a_rejected_compiler_option_does_not_drop_the_other(monkeypatch):
    jit, calls = jax.jit, []

    def strict_jit(function, compiler_options):
        if "xla_cpu_use_fusion_emitters" in compiler_options:
            raise RuntimeError("No such compile option")
        calls.append(compiler_options)
        return jit(function, compiler_options=compiler_options)

    monkeypatch.setattr(jax, "jit", strict_jit)
    get_quick_compiler_options.cache_clear()
    try:
        assert quick_jit(lambda x: x + 1)(1) == 2
    finally:
        get_quick_compiler_options.cache_clear()
    assert calls[-1] == {"xla_backend_optimization_level": 0}
