"""The one interpreter of scenarios."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from adaprops.backends import (
    Capability,
    Group,
    OptimizerSpec,
    Sparse,
    Trainer,
    apply_schedule,
    build_trainer,
    cache_per_spec,
    choose_shape,
    get_tracing_variant,
    isolate,
    widen,
)
from adaprops.backends.trainer import ClosureUse
from adaprops.base.errors import OptimizerError, UnsupportedInputError
from adaprops.base.protocol import Array
from adaprops.scenarios import arrays
from adaprops.scenarios.model import (
    LEARNING_RATE,
    AddGroup,
    Assign,
    ExplicitValues,
    Finish,
    ImportState,
    Minimize,
    Operation,
    Parameter,
    ParameterGroup,
    Restore,
    RowFormat,
    Save,
    Scenario,
    SetHyperparameter,
    Step,
    StepOther,
    Values,
    count_steps,
)
from adaprops.scenarios.numbers import is_amount

# Called with the trainer and a step's number. An `observer` runs after the step, before its
# gradient buffers are overwritten.
type Observer = Callable[[Trainer, int], None]

_FINITENESS_INTERVAL = 32  # steps between the tests that end a run which is no longer finite


@dataclass(frozen=True)
class Perturbation:
    """Changes each gradient element by up to `relative_size` of itself, as rounding would."""

    relative_size: float
    seed: int = 0
    includes_parameters: bool = False  # also their initial values


@dataclass(frozen=True, eq=False)
class Trajectory:
    """What an optimizer did in a scenario.

    `values[key]` has shape (step_count + 1, *shape): that parameter at the start and after each
    step. A parameter that is added later holds its initial value until then.
    """

    scenario: Scenario
    values: Mapping[int, Array]
    step_count: int  # less than the scenario's if it raised or stopped being finite
    error: OptimizerError | None = None
    trainer: Trainer | None = field(default=None, repr=False)  # None if the constructor raised
    assigned: Mapping[tuple[int, int], Array] = field(default_factory=dict, repr=False)
    closure_uses: Sequence[ClosureUse] = field(default=(), repr=False)

    def get_updates(self, key: int) -> Array:
        """Return each step's change to a parameter, without what was written from outside."""
        before = self.values[key][:-1].copy()
        for (assigned_key, step), value in self.assigned.items():
            if assigned_key == key and step < self.step_count:
                before[step] = value
        return np.asarray(self.values[key][1:] - before)

    @cached_property
    def non_finite_step(self) -> int | None:
        """The first step after which a parameter holds a NaN or an infinity."""
        finite = np.ones(self.step_count + 1, bool)
        for path in self.values.values():
            finite &= np.isfinite(path).reshape(len(finite), -1).all(axis=1)
        return None if finite.all() else int(finite.argmin())

    @property
    def is_complete(self) -> bool:
        return self.error is None and self.non_finite_step is None

    def equals(self, other: Trajectory) -> bool:
        """Return True if every parameter has the same values in both, bit for bit."""
        return all(np.array_equal(path, other.values[key]) for key, path in self.values.items())

    @cached_property
    def has_moved(self) -> bool:
        return any(self.get_updates(key).any() for key in self.values)


def run_scenario(
    spec: OptimizerSpec,
    scenario: Scenario,
    *,
    seed: int = 0,
    perturbation: Perturbation | None = None,
    observer: Observer | None = None,
    before_step: Observer | None = None,
) -> Trajectory:
    """Run a fresh optimizer. What it raises is returned in the trajectory's `error`."""
    spec = configure_spec(spec, scenario)
    interpreter, error = _Interpreter(spec, scenario, perturbation, observer, before_step), None
    with isolate(spec, seed), widen(spec) if scenario.widened else nullcontext():
        try:
            interpreter.run()
        except OptimizerError as raised:
            error = raised
    return interpreter.make_trajectory(error)


def configure_spec(spec: OptimizerSpec, scenario: Scenario) -> OptimizerSpec:
    """Return the spec under the scenario's options, dtype and learning-rate schedule."""
    dtypes = {parameter.dtype or spec.dtype for parameter in scenario.parameters}
    dtype = dtypes.pop() if len(dtypes) == 1 else spec.dtype
    spec = _apply_options(spec, _Options(scenario.options), dtype)
    spec = spec.with_trainer_options(scenario.trainer_options)
    if Capability.RATE in spec.capabilities or not (factors := list_lr_factors(scenario)):
        return spec
    if (scheduled := apply_schedule(spec, factors)) is None:
        raise UnsupportedInputError("the learning rate cannot be changed between steps")
    return scheduled


class _Options(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))


@cache_per_spec
def _apply_options(spec: OptimizerSpec, options: _Options, dtype: str) -> OptimizerSpec:
    """Requirements are found by trial, so that is repeated only for an option that changes them."""
    choices = (_Options([item]) for item in options.items() if not is_amount(item[1]))
    if any(_adds_requirement(spec, choice) for choice in choices):
        return spec.with_options(options).varied({}, dtype)
    return spec.varied(options, None if dtype == spec.dtype else dtype)


@cache_per_spec
def _adds_requirement(spec: OptimizerSpec, option: _Options) -> bool:
    ones = np.ones(choose_shape(spec, 4))
    with isolate(spec, 0), suppress(OptimizerError):
        build_trainer(get_tracing_variant(spec.varied(option)), [Group([ones])]).step([ones])
        return False
    return not spec.with_options(option).requirements <= spec.requirements


def list_lr_factors(scenario: Scenario) -> tuple[float, ...]:
    """Return each step's factor on the learning rate, up to and with the last change."""
    factors, factor, step_count = list[float](), 1.0, 0
    for operation in scenario.effective_operations:
        if isinstance(operation, SetHyperparameter) and operation.name == LEARNING_RATE:
            factors = factors[:step_count] + [factor] * (step_count - len(factors))
            factors.append(factor := operation.factor)
        step_count += count_steps(operation)
    return tuple(factors)


@cache_per_spec
def get_group_defaults(spec: OptimizerSpec) -> dict[str, Any]:
    """Return the hyperparameters that the constructor gives a group. Raises OptimizerError."""
    if Capability.GROUPS not in spec.capabilities:
        return {}
    with isolate(spec, 0):
        return build_trainer(spec, [Group([np.ones((2, 2))])]).group_settings()


def resolve_hyperparameter(
    spec: OptimizerSpec, group: ParameterGroup, change: SetHyperparameter
) -> Any:
    """Return the value that `change` gives to `group`, or None if it has no such number."""
    match group.settings.get(change.name, get_group_defaults(spec).get(change.name)):
        case None | bool():
            return None
        case [first, *rest]:
            return None if first is None else (change.factor * float(first), *rest)
        case initial:
            return change.factor * float(initial)


@dataclass(frozen=True)
class _Checkpoint:
    state: Any
    values: list[Array]
    row_count: int
    lr_factor: float | None


class _Interpreter:
    def __init__(
        self,
        spec: OptimizerSpec,
        scenario: Scenario,
        perturbation: Perturbation | None,
        observer: Observer | None,
        before_step: Observer | None,
    ) -> None:
        self._spec, self._scenario, self._observer = spec, scenario, observer
        self._perturbation, self._before_step = perturbation, before_step
        self._rng = np.random.default_rng(perturbation.seed) if perturbation else None
        self._groups = list(scenario.groups)
        self._parameters = [parameter for group in self._groups for parameter in group.parameters]
        self._trainer: Trainer | None = None
        self._rows: list[list[Array]] = []
        self._added_values: dict[int, Array] = {}
        self._assigned: dict[tuple[int, int], Array] = {}
        self._closure_uses: list[ClosureUse] = []
        self._checkpoint: _Checkpoint | None = None
        self._lr_factor: float | None = None
        self._has_diverged = False

    def run(self) -> None:
        self._trainer = build_trainer(self._spec, list(map(self._make_group, self._groups)))
        self._rows.append(self._trainer.values())
        for operation in self._scenario.operations:
            if not self._has_diverged:
                self._execute(self._trainer, operation)

    def make_trajectory(self, error: OptimizerError | None) -> Trajectory:
        rows, values = self._rows or [[]], {}
        for index, parameter in enumerate(self._scenario.parameters):
            path = [row[index] for row in rows if index < len(row)]
            if len(path) < len(rows):
                initial = self._added_values.get(parameter.key)
                initial = self._make_initial(parameter) if initial is None else initial
                path = [initial] * (len(rows) - len(path)) + path
            values[parameter.key] = np.array(path, np.result_type(path[-1], np.float64))
        return Trajectory(
            self._scenario,
            values,
            len(rows) - 1,
            error,
            self._trainer,
            self._assigned,
            self._closure_uses,
        )

    def _execute(self, trainer: Trainer, operation: Operation) -> None:
        match operation:
            case Step() | Minimize():
                take_step = self._step if isinstance(operation, Step) else self._minimize
                for repetition in range(operation.count):
                    if self._before_step:
                        self._before_step(trainer, len(self._rows))
                    take_step(trainer, operation, repetition)  # type: ignore[arg-type]
                    if self._has_diverged:
                        break
            case SetHyperparameter():
                self._set_hyperparameter(trainer, operation)
            case AddGroup(group):
                trainer.add_group(self._make_group(group))
                self._groups.append(group)
                self._parameters += group.parameters
                for parameter, value in zip(self._parameters, trainer.values(), strict=True):
                    self._added_values.setdefault(parameter.key, value)
            case Assign():
                self._assign(trainer, operation)
            case Save(to_file):
                state, values = trainer.save(), trainer.values()
                self._checkpoint = _Checkpoint(state, values, len(self._rows), self._lr_factor)
                if to_file:
                    trainer.save_and_read()
            case Restore(fresh):
                self._restore(trainer, fresh=fresh)
            case ImportState(state):
                trainer.import_state(state)
            case StepOther():
                with isolate(self._spec, 1):  # drawing from a global generator is no interference
                    values = [np.asarray(-value) for value in trainer.values()]
                    build_trainer(self._spec, [Group(values)]).step(values)
            case Finish():
                trainer.finish()
                self._record_step(trainer)

    def _step(self, trainer: Trainer, step: Step, repetition: int) -> None:
        gradients = [
            None if p.key in step.missing else self._make_gradient(trainer, p, step, repetition)
            for p in self._parameters
        ]
        if step.closure:
            self._closure_uses.append(trainer.step_by_closure(gradients))
        else:
            trainer.step(gradients)
        if not step.is_skipped:
            self._record_step(trainer)
        if step.overwrite is not None:
            trainer.overwrite_gradients(step.overwrite)

    def _minimize(self, trainer: Trainer, operation: Minimize, repetition: int) -> None:
        [x] = self._rows[-1]
        gradient = operation.sign * operation.objective.grad(x.ravel().astype(float))
        trainer.step([gradient.reshape(x.shape)], operation.objective)
        self._record_step(trainer)

    def _record_step(self, trainer: Trainer) -> None:
        self._rows.append(row := trainer.values())
        if self._observer:
            self._observer(trainer, len(self._rows) - 1)
        if len(self._rows) % _FINITENESS_INTERVAL == 0:
            self._has_diverged = not all(np.isfinite(value).all() for value in row)

    def _set_hyperparameter(self, trainer: Trainer, change: SetHyperparameter) -> None:
        if change.name == LEARNING_RATE and change.group_index is None:
            if Capability.RATE in self._spec.capabilities:  # or else it is in the schedule
                trainer.scale_rate(change.factor)
                self._lr_factor = change.factor
            return
        for index, group in enumerate(self._groups):
            value = resolve_hyperparameter(self._spec, group, change)
            if change.group_index in (None, index) and value is not None:
                trainer.set_hyperparameter(index, change.name, value)

    def _assign(self, trainer: Trainer, operation: Assign) -> None:
        values = [
            self._make_array(operation.values, parameter)
            if operation.keys is None or parameter.key in operation.keys
            else value
            for parameter, value in zip(self._parameters, trainer.values(), strict=True)
        ]
        trainer.assign(values)
        for parameter, value in zip(self._parameters, trainer.values(), strict=True):
            self._assigned[parameter.key, len(self._rows) - 1] = value

    def _restore(self, trainer: Trainer, *, fresh: bool) -> None:
        checkpoint = self._checkpoint
        assert checkpoint is not None, "a Restore needs an earlier Save"
        # The global generators are the caller's to restore, so this must not advance them.
        with isolate(self._spec, 0):
            if fresh:
                saved = iter(checkpoint.values)
                groups = [self._make_group(group, saved) for group in self._groups]
                initial_count = len(self._scenario.groups)
                trainer = build_trainer(self._spec.make_twin(), groups[:initial_count])
                for group in groups[initial_count:]:
                    trainer.add_group(group)
            else:
                trainer.assign(checkpoint.values)
            trainer.load(checkpoint.state)
        if self._lr_factor is not None and not trainer.saves_hyperparameters:
            trainer.scale_rate(1.0 if checkpoint.lr_factor is None else checkpoint.lr_factor)
        self._trainer, self._lr_factor = trainer, checkpoint.lr_factor
        del self._rows[checkpoint.row_count :]

    def _make_group(self, group: ParameterGroup, saved: Any = None) -> Group:
        """`saved` iterates over the values to use in place of the initial ones."""
        values = []
        for parameter in group.parameters:
            value = self._make_initial(parameter) if saved is None else next(saved)
            order = parameter.axis_order
            values.append(arrays.reorder_memory(value, order) if order else value)
        dtypes = [parameter.dtype or self._spec.dtype for parameter in group.parameters]
        return Group(values, group.settings, dtypes if set(dtypes) != {self._spec.dtype} else ())

    def _make_initial(self, parameter: Parameter) -> Array:
        array = self._make_array(parameter.initial, parameter)
        is_perturbed = self._perturbation and self._perturbation.includes_parameters
        return self._perturb(array) if is_perturbed else array

    def _make_gradient(
        self, trainer: Trainer, parameter: Parameter, step: Step, repetition: int
    ) -> Array | Sparse:
        gradient = self._perturb(self._make_array(step.gradient, parameter, repetition))
        if parameter.gradient_scale != 1:
            gradient = np.asarray(parameter.gradient_scale * gradient)
        if step.orthogonal:
            x = trainer.values()[self._parameters.index(parameter)]
            gradient = arrays.orthogonalize(gradient, x)
        if step.rows:
            return make_row_gradient(gradient, step.rows, step.row_format)
        order = parameter.gradient_axis_order
        return arrays.reorder_memory(gradient, order) if order else gradient

    def _make_array(
        self, values: Values | ExplicitValues, parameter: Parameter, repetition: int = 0
    ) -> Array:
        array = arrays.materialize_array(values, parameter, repetition)
        if (parameter.dtype or self._spec.dtype) == "complex64" and array.dtype.kind != "c":
            array = arrays.make_complex(array)
        return np.array(parameter.view.apply(array), order="C") if parameter.view else array

    def _perturb(self, array: Array) -> Array:
        if self._perturbation is None or self._rng is None:
            return array
        noise = self._perturbation.relative_size * self._rng.uniform(-1, 1, array.shape)
        return np.asarray(array * (1 + noise))


def make_row_gradient(dense: Array, rows: Sequence[int], row_format: RowFormat) -> Array | Sparse:
    """Return the gradient whose `rows` hold the first rows of `dense`, in `row_format`."""
    indices = [row % len(dense) for row in rows]
    sparse = Sparse(indices, dense[np.arange(len(indices)) % len(dense)], dense.shape)
    if row_format is RowFormat.SPARSE:
        return sparse
    unique, total = sorted(set(indices)), sparse.dense()
    return total if row_format is RowFormat.DENSE else Sparse(unique, total[unique], dense.shape)
