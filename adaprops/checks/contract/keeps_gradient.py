"""The caller's gradient is neither modified nor kept by reference."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from adaprops.backends import Capability, Trainer
from adaprops.base.protocol import Array
from adaprops.checks.contract.comparison import format_distinctly
from adaprops.checks.contract.properties import (
    Context,
    Outcome,
    Property,
    ScenarioCheck,
    Violation,
    list_long_scenario,
)
from adaprops.checks.contract.relations import Derived, Relation, locate_lost_state
from adaprops.locating import locate_change
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import Assertion, Observation, Run
from adaprops.scenarios.interpreter import Trajectory, run_scenario
from adaprops.scenarios.model import Scenario


def _evaluate_unmodified(context: Context, run: Trajectory) -> Outcome:
    modified: list[tuple[int, Array, Array]] = []

    def inspect_gradients(trainer: Trainer, step: int) -> None:
        for pair in () if modified else trainer.lent_gradients():
            if not predicates.keeps_gradients([pair]):
                modified.append((step, *pair))

    run_scenario(context.spec, run.scenario, observer=inspect_gradients)
    if not modified:
        return None
    step, given, now = modified[0]
    element = int(np.nan_to_num(np.abs(now - given), nan=np.inf).argmax())
    before, after = format_distinctly(given.item(element), now.item(element))
    scenario = edits.truncate_scenario(run.scenario, step)
    gradients = Run(context.spec, scenario, scenario.parameters[0].key, Observation.GRADIENTS)
    return Violation(
        f"step {step} changed the caller's gradient: element {element} was {before} and is {after}",
        Assertion(predicates.keeps_gradients, {"gradients": gradients}),
        scenario,
        step,
        locate=partial(locate_change, context.spec, scenario, _keeps_gradients),
    )


def _keeps_gradients(trainer: Trainer) -> bool:
    return predicates.keeps_gradients(trainer.lent_gradients())


def _overwrite_gradients(context: Context, scenario: Scenario) -> Iterator[Derived]:
    yield Derived(edits.update_steps(scenario, overwrite=0.0), "if the caller zeroes the gradient")


_OVERWRITTEN = Relation(
    "the optimizer keeps the caller's gradient by reference",
    _overwrite_gradients,
    "if not",
    same_draws=True,
    cause="a buffer that starts as the gradient itself, with no copy",
    locate=locate_lost_state,
)
_PROPERTIES = (
    Property("gradient aliasing", _OVERWRITTEN),
    Property("gradient modification", _evaluate_unmodified, list_examples=list_long_scenario),
)

CHECK = ScenarioCheck(
    "keeps_gradient",
    "an in-place operation on the gradient, such as weight decay, a clip or a negation",
    lambda context: _PROPERTIES,
    needs=Capability.MUTABLE,
)
