"""Finding where two runs differ by more than rounding explains."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from adaprops.backends import EPS, OptimizerSpec, measure_eps
from adaprops.backends.state import holds_generator
from adaprops.base.errors import Undefined
from adaprops.base.protocol import Array
from adaprops.scenarios.interpreter import Perturbation, Trajectory, configure_spec, run_scenario
from adaprops.scenarios.model import View
from adaprops.scenarios.predicates import rescale_update

MIN_RELATIVE_TOLERANCE = 1e-6  # of the distance moved: a float32 constant in float64 code is no bug
_NOISE_MARGIN = 4  # times the largest effect that a perturbation was seen to have
_MIN_PERTURBATION = 16 * EPS["float64"]  # so that it changes every element


@dataclass(frozen=True)
class Gap:
    step: int
    element: int
    expected_update: Any
    actual_update: Any
    tolerance: float


@dataclass(frozen=True)
class Comparison:
    """A run, and another one that should have the same parameters after each step."""

    spec: OptimizerSpec
    expected: Trajectory
    actual: Trajectory
    actual_spec: OptimizerSpec
    relative_tolerance: float = MIN_RELATIVE_TOLERANCE
    rescales: bool = False  # the updates may differ by a factor
    expected_steps: Sequence[int] = ()  # for each step of `actual`, if they are not the same
    _perturbed: list[Trajectory] = field(default_factory=list, init=False)

    def find_gap(self, key: int) -> Gap | None:
        """Return the first gap that exceeds rounding in the precision that the runs compute in."""
        if np.array_equal(self._read(self.expected, key), self.actual.values[key]):
            return None
        if self._find_gap(key, self._compute_tolerance(key, self._dtype_eps)) is None:
            return None
        return self._find_gap(key, self._compute_tolerance(key, self.working_eps))

    def confirm_gap(self, key: int, perturbation_count: int) -> Gap | None:
        """Return the first gap that also far exceeds the effect of perturbing the gradients.

        Some methods amplify rounding without limit, as an eigenvector of a singular matrix does.
        """
        tolerance, gap = self._compute_tolerance(key, self.working_eps), None
        noise, size = np.zeros_like(tolerance), max(self.working_eps, _MIN_PERTURBATION)
        for seed in range(perturbation_count):
            if seed == len(self._perturbed):
                perturbation = Perturbation(size, seed)
                scenario = self.expected.scenario
                self._perturbed.append(run_scenario(self.spec, scenario, perturbation=perturbation))
            noise = np.maximum(noise, self._measure_deviation(self._perturbed[seed], key))
            if (gap := self._find_gap(key, tolerance + _NOISE_MARGIN * noise)) is None:
                break
        return gap

    def require_repeatable(self, key: int) -> None:
        tolerance = self._compute_tolerance(key, self.working_eps)
        if (self._measure_deviation(self._repeated, key) > tolerance).any():
            raise Undefined("two runs on one input differ, so none can be compared: see repeatable")

    @cached_property
    def draws_random_numbers(self) -> bool:
        for spec, run in ((self.spec, self.expected), (self.actual_spec, self.actual)):
            reseeded = run_scenario(spec, run.scenario, seed=1)
            if not run.equals(reseeded):
                return True
        return bool(self.expected.trainer and holds_generator(self.expected.trainer.state()))

    def get_view(self, key: int) -> View | None:
        return next(p.view for p in self.actual.scenario.parameters if p.key == key)

    @cached_property
    def _repeated(self) -> Trajectory:
        return run_scenario(self.spec, self.expected.scenario)

    @cached_property
    def _dtype_eps(self) -> float:
        runs = ((self.spec, self.expected), (self.actual_spec, self.actual))
        return max(
            EPS[p.dtype or spec.dtype] for spec, run in runs for p in run.scenario.parameters
        )

    @cached_property
    def working_eps(self) -> float:
        scenario, trainers = self.expected.scenario, (self.expected.trainer, self.actual.trainer)
        configured = configure_spec(self.spec, scenario)
        seen = measure_eps(configured, lambda: run_scenario(self.spec, scenario))
        return max(self._dtype_eps, seen, *(t.working_eps() for t in trainers if t))

    def _read(self, trajectory: Trajectory, key: int) -> Array:
        """Return a path of the expected scenario, in the actual one's steps and shape."""
        path = trajectory.values[key]
        if view := self.get_view(key):
            path = np.array([view.apply(value) for value in path])
        return path[list(self.expected_steps)] if self.expected_steps else path

    def _compute_tolerance(self, key: int, eps: float) -> Array:
        """For each step: 2 ulps of x for each step so far, and a fraction of the distance moved."""
        x_eps = max(self._dtype_eps, min(eps, EPS["float32"]))
        sizes = _get_row_maxima(self.expected.values[key]).cumsum()
        distances = np.r_[0, _get_row_maxima(self.expected.get_updates(key)).cumsum()]
        tolerance = 2 * x_eps * sizes + max(self.relative_tolerance, eps**0.5) * distances
        return np.asarray(
            tolerance[list(self.expected_steps)] if self.expected_steps else tolerance
        )

    def _measure_deviation(self, other: Trajectory, key: int) -> Array:
        expected = self._read(self.expected, key)
        if not other.is_complete:
            return np.full(len(expected), np.inf)
        return np.maximum.accumulate(_get_row_maxima(self._read(other, key) - expected))

    def _find_gap(self, key: int, tolerance: Array) -> Gap | None:
        expected, actual = self._read(self.expected, key), self.actual.values[key]
        if self.rescales:
            actual = np.array(
                [rescale_update(expected[0], *p) for p in zip(expected, actual, strict=True)]
            )
        [steps] = np.nonzero(_get_row_maxima(actual - expected) > tolerance)
        if not steps.size:
            return None
        step = int(steps[0])
        element = int(np.abs(actual[step] - expected[step]).argmax())
        before = expected[max(step - 1, 0)].item(element)
        if (assigned := self.actual.assigned.get((key, step - 1))) is not None:
            before = assigned.item(element)
        updates = (path[step].item(element) - before for path in (expected, actual))
        return Gap(step, element, *updates, tolerance=float(tolerance[step]))  # type: ignore[misc]


def format_distinctly(first: Any, second: Any) -> tuple[str, str]:
    """Return both numbers to four significant digits, or to as many as tell them apart."""
    texts = [(f"{first + 0.0:.{n}g}", f"{second + 0.0:.{n}g}") for n in range(4, 18)]
    return next((pair for pair in texts if pair[0] != pair[1]), texts[0])


def _get_row_maxima(path: Array) -> Array:
    return np.asarray(np.abs(path).reshape(len(path), path[:1].size).max(axis=1, initial=0))
