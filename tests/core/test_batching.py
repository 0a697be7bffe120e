"""Runs share a batch only where that changes nothing."""

from functools import partial

import numpy as np
import pytest
import torch

import adaprops
from adaprops.backends import build_stepper, isolate, make_spec
from adaprops.measure.run import Run, positions
from adaprops.measure.traits.batching import rows_are_independent
from adaprops.objectives import bowl
from tests.zoo.base import Diagonal
from tests.zoo.in_torch import InTorch
from tests.zoo.trapped import (
    DeadZoneInOneOfManyCoordinates,
    StopsAfterLargeGradients,
    StopsOnSmallGradient,
)


@pytest.mark.parametrize(
    ("factory", "exact"),
    [
        (adaprops.AdaNorm, True),
        (adaprops.AdaFull, True),
        (torch.optim.Adam, True),
        (torch.optim.Adafactor, False),  # it scales the step by the whole tensor's size
        (Diagonal, False),
    ],
)
def test_batches_are_used_only_where_they_are_exact(factory, exact):
    assert [rows_are_independent(make_spec(factory), dim) for dim in (3, 12)] == [exact] * 2


class StopsLateOnSmallGradient(Diagonal):
    def move(self, grad):
        return super().move(grad) * (self.t < 700 or np.linalg.norm(grad) > 1e-6)


class StopsOnSmallRelativeStep(Diagonal):
    def move(self, grad):
        step = super().move(grad)
        return step * (np.linalg.norm(step) > 1e-9 * np.linalg.norm(self.x))


class HalvesOnceAllSumsAreLarge(Diagonal):
    def accumulate(self, grad):
        super().accumulate(grad)
        self.total = self.total / (2 if self.t > 40 and self.total.min() > 100 else 1)


class SlowsSlightlyOnAHugeGradient(Diagonal):
    def rate(self, grad):
        return 1 - 1e-6 * (np.abs(grad).max() > 2e4)


@pytest.mark.parametrize(
    ("kind", "exact"),
    [
        (Diagonal, True),
        (StopsOnSmallGradient, False),
        (StopsAfterLargeGradients, False),
        (StopsLateOnSmallGradient, False),
        (SlowsSlightlyOnAHugeGradient, False),
        (StopsOnSmallRelativeStep, False),
        (HalvesOnceAllSumsAreLarge, False),
        (DeadZoneInOneOfManyCoordinates, False),
    ],
)
def test_no_batch_is_used_that_would_hide_a_fault(kind, exact):
    assert rows_are_independent(make_spec(partial(InTorch, kind=kind)), 12) == exact


@pytest.mark.slow
def test_a_failure_that_only_a_batch_causes_is_not_reported(project):
    class LateCrossTalk(Diagonal):
        batched = True

        def rate(self, grad):
            return 2.0 if self.t > 100 and grad.ndim == 2 and len(grad) > 3 else 1.0

    assert rows_are_independent(make_spec(LateCrossTalk), 2)  # the long trial has three rows
    assert adaprops.check(LateCrossTalk, "loewner_monotone", profile="quick").ok


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("options", [{}, {"foreach": True, "weight_decay": 0.1}])
def test_the_optimized_stepper_takes_the_same_steps(dtype, options):
    spec = make_spec(partial(torch.optim.Adam, lr=0.1, **options), dtype=dtype)
    objective, start = bowl(3), np.array([1.0, -0.5, 2.0])

    def run(stepper):
        first = Run(stepper.step, start, objective.grad).take(5)
        restarted = Run(stepper.fork().step, -start, objective.grad).take(5)
        continued = Run(stepper.step, first[-1].moved, objective.grad).take(5)
        return positions([*first, *restarted, *continued])

    with isolate(spec, 0):
        optimized = spec.backend.optimize_stepper(build_stepper(spec, start, objective))
        general = build_stepper(spec, start, objective)
        assert type(optimized) is not type(general)
        assert np.array_equal(run(optimized), run(general))
