"""For descends: a quadratic that is fitted to the optimizer is minimized, and not left again."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from adaprops.backends import OptimizerSpec, choose_shape
from adaprops.base.errors import OptimizerError, Undefined
from adaprops.base.protocol import Array
from adaprops.checks.contract.properties import (
    Context,
    Exemption,
    Outcome,
    Property,
    Violation,
    describe_failed_run,
)
from adaprops.checks.ladder import gentler
from adaprops.measure.calibration import fit
from adaprops.objectives import Objective, Problem, bowl
from adaprops.scenarios import arrays, edits, predicates
from adaprops.scenarios.assertions import Assertion, Observation, Run, get_trajectory
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import ExplicitValues, Minimize, Options, Scenario
from adaprops.scenarios.shapes import is_half_precision

_OFFSET = 2.0  # of the minimum, so that weight decay alone does not lead to it
_MAX_START_DISTANCE = 1.25
_MAX_DIM = 12
_MAX_STEP_COUNT = 4096  # on a quadratic of lower curvature
_SETTLED = 0.01  # of the initial loss
_UNAPPLIED = "an update that is computed and not applied, or a mask that covers too much"


def compute_losses(path: Array, objective: Objective) -> Array:
    """Return the loss above its minimum at each step, as a fraction of the first."""
    losses = np.array([objective.value(x.real.ravel()) for x in path]) - objective.infimum
    return np.asarray(np.nan_to_num(losses / losses[0], nan=np.inf, posinf=np.inf))


def moves_at_all(path: Array, objective: Objective) -> bool:
    return bool((path != path[0]).any())


def stays_near_minimum(path: Array, objective: Objective) -> bool:
    losses = compute_losses(path, objective)
    return bool(losses.min() >= 0.5 or losses[3 * len(losses) // 4 :].max() <= 1)


def reduces_loss(path: Array, objective: Objective) -> bool:
    """The loss is halved, or still falls: a step that is tied to |x| crosses nothing quickly."""
    earlier, last = np.array_split(compute_losses(path, objective), 4)[2:]
    return bool(np.median(last) < 0.5 or (last.mean() < earlier.mean() < 1 and last.max() < 1))


def moves_every_element(path: Array, objective: Objective) -> bool:
    has_moved = (path != path[0]).any(axis=0)
    return bool(has_moved.all() or compute_losses(path, objective).min() >= 0.5)


# Each predicate, with its message and its usual cause.
_RULES: dict[Callable[[Array, Objective], bool], tuple[str, str]] = {
    moves_at_all: ("x never moved in {count} steps on a quadratic", _UNAPPLIED),
    stays_near_minimum: (
        "the loss on a quadratic fell to {lowest:.3g} of its initial value, and then left the "
        "minimum and rose to {highest:.3g} times that value",
        "a step size that grows as the gradient vanishes",
    ),
    reduces_loss: (
        "after {count} steps on a quadratic the loss is {last:.3g} times its initial value, and is "
        "not falling",
        "",
    ),
    moves_every_element: ("element {idle} never moved in {count} steps on a quadratic", _UNAPPLIED),
}


def make_quadratic_scenario(
    spec: OptimizerSpec, problem: Problem, count: int, options: Options
) -> Scenario:
    shape = choose_shape(spec, problem.objective.dim)
    initial = ExplicitValues({0: problem.starts[0].reshape(shape)})
    operation = Minimize(problem.objective, count)
    return edits.make_scenario([shape], operation, options=options, initial=initial)


def _list_examples(context: Context) -> Iterator[Scenario]:
    profile, given = context.config.profile, context.config.options.keys()
    own = [c.options for c in context.configurations if c.options and c.options.keys() <= given]
    for options in ({}, *own) if not context.spec.is_complex else ():
        for dim, count in (
            (2, profile.steps),
            (min(profile.max_dim, _MAX_DIM), profile.steps // 4),
        ):
            with suppress(OptimizerError):  # the generated scenarios report it
                problem = _fit_quadratic(context, dim, options)
                yield make_quadratic_scenario(context.spec, problem, count, options)


def _fit_quadratic(context: Context, dim: int, options: Options) -> Problem:
    spec = context.spec.with_options(options)
    away = np.clip(arrays.make_random(0, (1, dim)), -_MAX_START_DISTANCE, _MAX_START_DISTANCE)
    problem = Problem(bowl(dim, 1.0, offset=_OFFSET), _OFFSET + away)
    try:
        return fit(spec, problem)
    except OptimizerError:
        return problem
    except Undefined:  # strong weight decay agrees only with a minimum at the origin
        return fit(spec, Problem(bowl(dim, 1.0), away), allow_decay=True)


def _evaluate(context: Context, run: Trajectory) -> Outcome:
    if run.error and run.non_finite_step is None:
        return describe_failed_run(context.spec, run)
    violation = _find_blindness(context, run) or _find_broken_rule(context, run)
    if violation is None or violation.assertion.predicate is predicates.is_different:
        return violation
    # Any learning rate is too large for some quadratic, so a failure must hold on others too.
    [operation] = run.scenario.operations
    assert isinstance(operation, Minimize)
    initial = arrays.materialize_array(
        run.scenario.parameters[0].initial, run.scenario.parameters[0]
    )
    others = gentler(Problem(operation.objective, initial.reshape(1, -1)))
    if any(_settles(context, problem, run.scenario.options) for problem in others):
        return Exemption.LOWER_CURVATURE
    if is_half_precision(dtype := context.spec.dtype):
        single = replace(context, spec=context.spec.with_dtype("float32"))
        if not isinstance(_evaluate(single, get_trajectory(single.spec, run.scenario)), Violation):
            message = f"rounding to {dtype} defeats it, as float32 does not: {violation.message}"
            cause = "a step below the spacing of x, with no copy in higher precision"
            return replace(violation, message=message, cause=cause)
    return violation


def _find_blindness(context: Context, run: Trajectory) -> Violation | None:
    """Weight decay alone can drift toward the minimum."""
    [operation] = run.scenario.operations
    assert isinstance(operation, Minimize)
    for count in (min(16, operation.count), operation.count):
        backward = edits.set_operations(run.scenario, [replace(operation, count=count, sign=-1.0)])
        path = get_trajectory(context.spec, backward).values[0]
        if not run.has_moved or not np.array_equal(path, run.values[0][: len(path)]):
            return None
    assertion = context.assert_values(
        predicates.is_different, 0, first=run.scenario, second=backward
    )
    message = "x takes the same path on a quadratic when every gradient is reversed"
    return Violation(message, assertion, run.scenario, cause=_UNAPPLIED)


def _find_broken_rule(context: Context, run: Trajectory) -> Violation | None:
    [operation] = run.scenario.operations
    assert isinstance(operation, Minimize)
    path, objective = run.values[0], operation.objective
    for predicate, (template, cause) in _RULES.items():
        if not predicate(path, objective):
            losses = compute_losses(path, objective)
            message = template.format(
                count=run.step_count,
                lowest=losses.min(),
                highest=losses[losses.argmin() :].max(),
                last=losses[-1],
                idle=(path == path[0]).all(axis=0).argmax(),
            )
            observed = Run(context.spec, run.scenario, observation=Observation.PATH)
            assertion = Assertion(predicate, {"path": observed, "objective": objective})
            return Violation(message, assertion, run.scenario, cause=cause)
    return None


def _settles(context: Context, problem: Problem, options: Options) -> bool:
    scenario = make_quadratic_scenario(context.spec, problem, _MAX_STEP_COUNT, options)
    run = get_trajectory(context.spec, scenario)
    if run.error or _find_broken_rule(context, run):
        return False
    return bool(compute_losses(run.values[0], problem.objective).min() < _SETTLED)


QUADRATIC = Property(
    "quadratic",
    _evaluate,
    lambda context, scenario: scenario if isinstance(scenario.operations[0], Minimize) else None,
    list_examples=_list_examples,
    uses_plan=False,
    takes_failed_runs=True,
    is_shrinkable=False,
    family="direction",
)
