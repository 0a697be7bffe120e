"""Short runs on fixed inputs, directly on a trainer."""

import numpy as np

from adaprops.backends import Group, build_trainer, isolate, list_variants

START = list(np.random.default_rng(0).normal(size=(2, 2, 3)))
GRADIENTS = np.random.default_rng(1).normal(size=(4, 2, 2, 3))


def take_steps(trainer, gradients=GRADIENTS):
    for step in gradients:
        trainer.step(list(step))
    return np.array(trainer.values())


def run_steps(spec, gradients=GRADIENTS):
    with isolate(spec, 0):
        return take_steps(build_trainer(spec, [Group(START)]), gradients)


def apply_variant(spec, label):
    [variant] = (variant for variant in list_variants(spec) if label in variant.label)
    return spec.varied(variant.options).with_trainer_options(variant.trainer_options)


def agrees_with_variant(spec, label):
    expected = run_steps(spec)
    assert not np.allclose(expected, START)
    return np.allclose(run_steps(apply_variant(spec, label)), expected, rtol=100 * spec.eps, atol=0)
