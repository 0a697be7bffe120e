"""Runs of the optimizer that tell update rules apart."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, product

import numpy as np

from adaprops.backends import (
    EPS,
    Capability,
    OptimizerSpec,
    cache_per_spec,
    choose_shape,
    list_variants,
    measure_eps,
    widen,
)
from adaprops.base.errors import UnsupportedInputError
from adaprops.base.protocol import Array
from adaprops.measure.first_step import takes_a_step
from adaprops.rules.arguments import DECAY_FACTORS, NUMBERS, SWITCHES, Binding, make_options
from adaprops.rules.model import Algorithm, Values
from adaprops.scenarios import arrays
from adaprops.scenarios.interpreter import run_scenario
from adaprops.scenarios.model import (
    Options,
    Parameter,
    ParameterGroup,
    Pattern,
    Scenario,
    Shape,
    Step,
)
from adaprops.scenarios.model import Values as Generated

_ELEMENT_COUNT = 20
# The drop in scale shows a running maximum, and the last steps trigger AdamP's projection.
_SHORT_STEPS = (
    Step(Generated(index=1), 4),
    Step(Generated(scale=2**-4, index=5), 4),
    Step(Generated(Pattern.GRADED, 2**-1, 9), 2),
    Step(Generated(index=11), 2, orthogonal=True),
)
_LONG_STEPS = (Step(Generated(index=1), 110),)  # past periods and warm-ups of 100 steps
# Of x and of the gradients. Small gradients show a default eps, and large values show clipping.
_SCALES = ((2**-12, 2**-13), (2**-12, 2**-27), (2**3, 2**7))

# Of the largest update. Even on float64 parameters, libraries keep scalars in float32.
_RELATIVE_TOLERANCE = 2e-6
_MAX_BETA = 0.9999  # beyond it, a tolerance for cancellation would admit other rules
_ROUNDING_MARGIN = 8  # times the epsilon of the working precision


@dataclass(frozen=True, eq=False)
class Probe:
    """A run of the optimizer, and the hyperparameters that a rule needs to predict it."""

    scenario: Scenario
    values: Values
    path: Array  # x at the start and after each step
    gradients: Array
    parameter_eps: float
    working_eps: float
    varied_options: Options = field(default_factory=dict)  # the option and the code path, if any

    @property
    def label(self) -> str:
        return format_options(self.varied_options)

    @cached_property
    def update_sizes(self) -> Array:
        """For each step, the largest change of an element."""
        updates = np.abs(np.diff(self.path, axis=0))
        return np.asarray(updates.reshape(len(updates), -1).max(axis=1))

    @cached_property
    def tolerances(self) -> Array:
        """For each step, the largest error of a prediction that rounding explains."""
        # 1 − beta**t has a relative error of up to eps / (1 − beta).
        betas = [self.values.get(name, 0.0) for name in DECAY_FACTORS]
        cancellation = 1 / (1 - min(max(b for b in (0.0, *betas) if b < 1), _MAX_BETA))
        relative = _RELATIVE_TOLERANCE + _ROUNDING_MARGIN * self.working_eps
        relative += 2 * cancellation * self.parameter_eps
        sizes = np.abs(self.path).reshape(len(self.path), -1).max(axis=1)
        rounding = _ROUNDING_MARGIN * self.parameter_eps * np.maximum(sizes[:-1], sizes[1:])
        return np.asarray(np.nan_to_num(relative * self.update_sizes + rounding, posinf=0.0))

    def truncate(self, step_count: int) -> Probe:
        path, gradients = self.path[: step_count + 1], self.gradients[:step_count]
        return replace(self, path=path, gradients=gradients)


@dataclass
class Prober:
    """Chooses and runs the probes for one algorithm. It skips those that the optimizer rejects."""

    spec: OptimizerSpec
    algorithm: Algorithm
    binding: Binding
    values: Values  # as the optimizer was given, with any fitted constants
    skipped: list[str] = field(default_factory=list)

    @cached_property
    def shape(self) -> Shape:
        return choose_shape(self.spec, _ELEMENT_COUNT)

    @cached_property
    def amplified(self) -> Values:
        """The values with every active term made large, and with no weight decay."""
        active = [
            name
            for name in self._settable_numbers
            if self.values[name] or self.algorithm.defaults[name] or name == "momentum"
        ]
        changes = {name: self._amplify(name) for name in active}
        if "weight_decay" in self._settable_numbers:
            changes["weight_decay"] = 0.0
        if self.accepts({**self.values, **changes}):
            return {**self.values, **changes}
        accepted = dict(self.values)
        for name, value in changes.items():
            accepted |= {name: value} if self.accepts(accepted | {name: value}) else {}
        return accepted

    @cached_property
    def decayed(self) -> Values:
        if "weight_decay" not in self._settable_numbers:
            return self.amplified
        return {**self.amplified, "weight_decay": self._amplify("weight_decay")}

    def accepts(self, values: Values) -> bool:
        return self._run(values) is not None

    def list_base_probes(self) -> Iterator[Probe]:
        """Yield the probes that one rule has to predict, the most telling first."""
        runs = [(self.amplified, self._make_scenario())]
        if self.decayed != self.amplified:
            runs.append((self.decayed, self._make_scenario()))
        if Capability.SHAPES in self.spec.capabilities:
            runs += [(self.decayed, self._make_scenario(s)) for s in self.algorithm.other_shapes]
        runs += [(self.values, self._make_scenario(scales=scales)) for scales in _SCALES]
        runs.append((self.values, self._make_scenario(steps=_LONG_STEPS)))
        yield from filter(None, (self._run(values, scenario) for values, scenario in runs))

    def list_variations(self) -> Iterator[Probe]:
        """Yield a probe for each option of the definition, on each code path."""
        settings: list[tuple[Options, Values]] = [({}, self.decayed)]
        for name, argument in self.binding.items():
            if name in SWITCHES and argument.is_settable:
                value: float = not self.values[name]
            elif name in self._settable_numbers and not self.decayed[name]:
                value = self._amplify(name)
            else:
                continue
            settings.append(({str(argument): value}, {**self.decayed, name: value}))
        paths = [v.options for v in list_variants(self.spec) if v.options and not v.is_slow]
        for path, (setting, values) in islice(product([{}, *paths], settings), 1, None):
            if probe := self._run(values, options=path):
                yield replace(probe, varied_options={**setting, **path})
            elif not (path and setting):
                self.skipped.append(format_options({**setting, **path}))

    @cached_property
    def _settable_numbers(self) -> list[str]:
        return [
            name
            for name, argument in self.binding.items()
            if argument.is_settable and name in NUMBERS and NUMBERS[name].probe_value
        ]

    def _amplify(self, name: str) -> float:
        value = NUMBERS[name].probe_value or 0.0
        return value if isinstance(value, int) else math.copysign(value, self.values[name])

    def _make_scenario(
        self,
        shape: Shape | None = None,
        steps: tuple[Step, ...] = _SHORT_STEPS,
        scales: tuple[float, float] = (1.0, 1.0),
    ) -> Scenario:
        initial = Generated(scale=scales[0])
        parameter = Parameter(0, shape or self.shape, initial=initial, gradient_scale=scales[1])
        return Scenario((ParameterGroup((parameter,)),), steps)

    def _run(
        self, values: Values, scenario: Scenario | None = None, options: Options | None = None
    ) -> Probe | None:
        options = make_options(self.spec, self.binding, values) | dict(options or {})
        probe = run_probe(self.spec, replace(scenario or self._make_scenario(), options=options))
        return probe and replace(probe, values=values)


def format_options(options: Options) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def prepare_spec(spec: OptimizerSpec) -> OptimizerSpec:
    """Return the spec with no scheduler, and in the most precise dtype that it accepts."""
    if spec.trainer_options.get("scheduler"):
        spec = spec.with_trainer_options({"scheduler": None})
    widest = spec.with_dtype(spec.dtypes[0])
    return widest if takes_a_step(widest) else spec


@cache_per_spec
def has_narrow_operations(spec: OptimizerSpec) -> bool:
    """Return whether a step computes in less precision than its parameters have."""
    parameter = Parameter(0, choose_shape(spec, _ELEMENT_COUNT))
    scenario = Scenario((ParameterGroup((parameter,)),), _SHORT_STEPS[:1])
    return measure_eps(spec, lambda: run_scenario(spec, scenario)) > spec.eps


@cache_per_spec
@np.errstate(all="ignore")
def run_probe(spec: OptimizerSpec, scenario: Scenario) -> Probe | None:
    """Return None if the optimizer raises, or if extreme gradients make x non-finite."""
    try:
        with (
            widen(spec)
            if spec.dtype == "float64" and has_narrow_operations(spec)
            else nullcontext()
        ):
            trajectory = run_scenario(spec, scenario)
    except UnsupportedInputError:
        return None
    [parameter] = scenario.parameters
    if trajectory.error or trajectory.trainer is None:
        return None
    if trajectory.non_finite_step is not None and parameter.gradient_scale != 1:
        return None
    path = trajectory.values[0].astype(float)
    # The trainer negates the gradients if an option inverts `maximize`.
    sign = spec.sign * (-1 if spec.arguments.get("maximize") is True else 1)
    gradients: list[Array] = []
    for step in (step for step in scenario.operations if isinstance(step, Step)):
        for repetition in range(min(step.count, trajectory.step_count - len(gradients))):
            g = parameter.gradient_scale * arrays.materialize_array(
                step.gradient, parameter, repetition
            )
            gradients.append(
                arrays.orthogonalize(g, path[len(gradients)]) if step.orthogonal else g
            )
    working_eps = max(spec.eps, trajectory.trainer.state_eps())
    if spec.dtype != "float64" and has_narrow_operations(spec):
        working_eps = EPS["bfloat16"]
    probe = Probe(scenario, {}, path, sign * np.array(gradients), spec.eps, working_eps)
    return probe.truncate(trajectory.non_finite_step or trajectory.step_count)
