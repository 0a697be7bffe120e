"""Accumulation, loss scaling, clipping and a moving average do what a training loop would.

Each is compared with the same optimizer with the feature off, and that work done by hand.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from adaprops.backends import Capability, Features
from adaprops.base.protocol import Array
from adaprops.checks.contract.properties import (
    Context,
    Outcome,
    Property,
    ScenarioCheck,
    Violation,
)
from adaprops.checks.contract.relations import Derived, Relation
from adaprops.scenarios import arrays, edits, predicates
from adaprops.scenarios.assertions import Assertion, Observation, Run
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import ExplicitValues, Finish, Pattern, Scenario, Step
from adaprops.scenarios.shapes import choose_initial_values

# Scales are powers of two, so that they round nothing. These are tried under every option.
_MAIN_FEATURES = {
    "gradient accumulation": Features(accumulation=3),
    "a loss scale": Features(loss_scale=64.0),
    "a moving average": Features(ema=0.75),
}
_FEATURES = _MAIN_FEATURES | {
    "a dynamic loss scale": Features(growth_steps=3),
    "clipping by value": Features(clip_value=1.0),
    "clipping by norm": Features(clip_norm=2.0),
    "clipping by global norm": Features(global_clip_norm=3.0),
    "clipping under a loss scale": Features(loss_scale=64.0, clip_norm=2.0),
    "accumulation under a loss scale": Features(accumulation=2, loss_scale=64.0),
    "a moving average that overwrites": Features(ema=0.75, ema_period=4),
}
# Some are clipped and some are not, so that a rule which ignores their size cannot hide it.
_SCALES = (1.0, 8.0, 0.125, 0.125, 4.0, 1.0, 0.25, 16.0, 1.0, 0.125, 2.0, 1.0)
_OVERFLOW_INDEX = 4  # of the step whose gradient is infinite, under a dynamic scale


def _make_featured(context: Context, like: Scenario, features: Features) -> Scenario:
    """There are two parameters, since a global norm is theirs together."""
    steps = [edits.make_steps(1, scale=scale, index=t) for t, scale in enumerate(_SCALES, 1)]
    if features.growth_steps:
        steps.insert(_OVERFLOW_INDEX, edits.make_steps(1, Pattern.OVERFLOW))
    shapes, initial = context.usual_shapes[:1] * 2, choose_initial_values(context.spec.dtype)
    scenario = edits.make_scenario(shapes, *steps, options=like.options, initial=initial)
    return replace(scenario, trainer_options={"features": features})


def _select_by_hand(name: str, context: Context, scenario: Scenario) -> Scenario | None:
    if scenario.options and name not in _MAIN_FEATURES:
        return None
    features = _FEATURES[name]
    featured = _make_featured(context, scenario, features)
    steps, count = edits.list_steps(featured), features.accumulation or 1
    operations = steps
    if (
        features.accumulation
        or features.clip_value
        or features.clip_norm
        or features.global_clip_norm
    ):
        gradients = [
            [arrays.materialize_array(s.gradient, p) for p in featured.parameters] for s in steps
        ]
        means = np.reshape(gradients, (-1, count, *np.shape(gradients[0]))).mean(axis=1)
        operations = [
            Step(ExplicitValues(dict(enumerate(_clip(features, mean))))) for mean in means
        ]
    return replace(featured, operations=tuple(operations), trainer_options={"features": Features()})


def _clip(features: Features, gradients: Array) -> list[Array]:
    if limit := features.clip_value:
        return list(np.clip(gradients, -limit, limit))
    if limit := features.clip_norm:
        return [g * limit / max(limit, float(np.linalg.norm(g))) for g in gradients]
    if limit := features.global_clip_norm:
        return list(gradients * limit / max(limit, float(np.linalg.norm(gradients))))
    return list(gradients)


def _evaluate(name: str, context: Context, by_hand: Trajectory) -> Outcome:
    features = _FEATURES[name]
    featured = _make_featured(context, by_hand.scenario, features)
    setting = ", ".join(f"{k}={v:g}" for k, v in asdict(features).items() if v is not None)
    failure = f"{name} ({setting}) does not act as the same work by hand"

    def transform(context: Context, scenario: Scenario) -> Iterator[Derived]:
        count = features.ema_period - 1 if features.ema_period else featured.step_count
        steps = [step // (features.accumulation or 1) for step in range(count + 1)]
        yield Derived(
            edits.truncate_scenario(featured, count), "with the feature", original_steps=steps
        )

    outcome = Relation(failure, transform, "by hand", same_draws=True)(context, by_hand)
    if outcome is None and features.ema:
        return _evaluate_average(context, by_hand, featured, features, failure)
    return outcome or _evaluate_loss_scale(context, featured, features, setting)


def _evaluate_average(
    context: Context, by_hand: Trajectory, featured: Scenario, features: Features, failure: str
) -> Outcome:
    count = features.ema_period or featured.step_count
    featured = edits.truncate_scenario(featured, count)
    featured = featured if features.ema_period else edits.append_operations(featured, Finish())
    context.run(featured)
    path, eps = by_hand.values[0], context.spec.eps
    arguments = {
        "path": Run(
            context.spec, edits.truncate_scenario(by_hand.scenario, count), 0, Observation.PATH
        ),
        "value": Run(context.spec, featured),
        "momentum": features.ema,
        "tolerance": float(
            2 * eps * count * np.abs(path).max() + eps**0.5 * np.ptp(path, axis=0).max()
        ),
    }
    assertion = Assertion(predicates.is_moving_average, arguments)
    when = f"after step {count}" if features.ema_period else "when training ends"
    message = f"{failure}: {when}, p0 is not the average of its earlier values"
    return None if assertion.holds() else Violation(message, assertion, featured)


def _evaluate_loss_scale(
    context: Context, featured: Scenario, features: Features, setting: str
) -> Outcome:
    """It halves on an overflow, and doubles after `growth_steps` steps without one."""

    def observe(count: int) -> Run:
        scenario = edits.set_operations(featured, featured.operations[:count])
        return Run(context.spec, scenario, observation=Observation.LOSS_SCALE)

    period, finite_count = features.growth_steps, 0
    expected = observe(0).observe() if period else features.loss_scale or 1.0
    for count, step in enumerate(featured.operations if period else featured.operations[:1], 1):
        finite_count = 0 if isinstance(step, Step) and step.is_skipped else finite_count + 1
        if period and finite_count % period == 0:
            expected *= 2 if finite_count else 0.5
        assertion = Assertion(predicates.is_equal, {"expected": expected, "actual": observe(count)})
        if not assertion.holds():
            actual = observe(count).observe()
            message = (
                f"with {setting}, the loss scale after step {count} is {actual:g} "
                f"and not {expected:g}"
            )
            return Violation(message, assertion, observe(count).scenario)
    return None


_PROPERTIES = [
    Property(name, partial(_evaluate, name), partial(_select_by_hand, name)) for name in _FEATURES
]

CHECK = ScenarioCheck(
    "follows_features",
    "a count of gradients where one of updates belongs, or an argument that is not passed on",
    lambda context: _PROPERTIES,
    needs=Capability.FEATURES,
)
