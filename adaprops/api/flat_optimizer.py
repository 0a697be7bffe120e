"""An optimizer of any framework as `step(x, grad)`, as a user's own check receives it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from adaprops.backends import (
    Capability,
    Group,
    OptimizerSpec,
    Stepper,
    Trainer,
    build_stepper,
    build_trainer,
    choose_shapes,
)
from adaprops.base.errors import Undefined
from adaprops.base.protocol import Array
from adaprops.base.shapes import Layout, split_vector
from adaprops.objectives import Objective, bowl


class FlatOptimizer:
    """Builds the optimizer at the first step, when the shape of x is known."""

    def __init__(self, spec: OptimizerSpec, objective: Objective | None) -> None:
        self._spec, self._objective = spec, objective
        self._runner: Stepper | Trainer | None = None

    def step(self, x: ArrayLike, grad: ArrayLike) -> Array:
        """Return the updated parameters. `x` and `grad` must have the same shape."""
        point, gradient = np.asarray(x, dtype=float), np.asarray(grad, dtype=float)
        if point.shape != gradient.shape:
            raise ValueError(
                f"step() takes x and grad of one shape, not {point.shape} and {gradient.shape}"
            )
        self._runner = self._runner or self._build_runner(point)
        if isinstance(self._runner, Stepper):
            return self._runner.step(point.ravel(), gradient.ravel()).reshape(point.shape)
        self._runner.assign(split_vector(point.ravel(), self._shapes))
        self._runner.step(split_vector(gradient.ravel(), self._shapes))
        return self._runner.values()[0].reshape(point.shape)

    def preconditioner(self) -> Array:
        """Return the Γ of the last step. Raises Undefined if the optimizer declares none."""
        if self._runner is None:
            raise ValueError("preconditioner() gives the Γ of the last step: take one first")
        gamma = self._runner.declared() if isinstance(self._runner, Stepper) else None
        if gamma is None:
            raise Undefined(
                "the optimizer has no preconditioner(): to measure Γ, let the check take "
                "`preconditioners`"
            )
        return gamma

    def _build_runner(self, x: Array) -> Stepper | Trainer:
        spec, objective = self._spec, self._objective
        layout: Layout = x.size if x.ndim == 1 else (x.shape,)
        if objective is not None and objective.dim == x.size:
            shaped = objective if x.ndim == 1 else replace(objective, shapes=(x.shape,))
            return build_stepper(spec, x.ravel(), shaped)
        if Capability.SHAPES not in spec.capabilities:
            return build_stepper(spec, x.ravel(), bowl(layout))
        # With no objective, a trainer gives closures a loss that agrees with each gradient.
        self._shapes = choose_shapes(spec, layout)
        return build_trainer(spec, [Group(split_vector(x.ravel(), self._shapes))])
