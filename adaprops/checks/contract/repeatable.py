"""Two fresh optimizers with one seed agree, and stepping a third disturbs neither."""

from collections.abc import Iterator
from functools import partial

import numpy as np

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
from adaprops.locating import locate_divergence
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.assertions import Assertion, Run
from adaprops.scenarios.interpreter import Trajectory, run_scenario
from adaprops.scenarios.model import Scenario, StepOther
from adaprops.scenarios.shapes import get_eps

_ULP_COUNT = 64  # by which the same arithmetic may differ, where arrays are aligned differently


def _evaluate_repetition(context: Context, first: Trajectory) -> Outcome:
    """No allowance is made for amplified rounding, as the inputs are the same bit for bit."""
    twin = context.spec.make_twin()
    second = run_scenario(twin, first.scenario)
    ulp = get_eps(context.spec, first.scenario)
    for key, path in first.values.items():
        distance = np.abs(first.get_updates(key)).reshape(first.step_count, -1).max(axis=1).sum()
        tolerance = ulp * (2 * len(path) * np.abs(path).max() + _ULP_COUNT * distance)
        for step, (expected, actual) in enumerate(zip(path, second.values[key], strict=False)):
            if not np.array_equal(expected, actual) and not predicates.is_close(
                expected, actual, float(tolerance)
            ):
                element = int(np.abs(actual - expected).argmax())
                values = format_distinctly(expected.item(element), actual.item(element))
                message = (
                    f"two fresh optimizers with one seed differ after step {step}: element "
                    f"{element} of p{key} is {values[0]} in the first and {values[1]} in the second"
                )
                scenario = edits.truncate_scenario(first.scenario, step)
                runs = {
                    "expected": Run(context.spec, scenario, key),
                    "actual": Run(twin, scenario, key),
                }
                assertion = Assertion(predicates.is_close, runs | {"tolerance": float(tolerance)})
                locate = partial(locate_divergence, context.spec, scenario, scenario, ulp)
                return Violation(message, assertion, scenario, step, locate=locate)
    return None


def _interleave_optimizer(context: Context, scenario: Scenario) -> Iterator[Derived]:
    for step in dict.fromkeys([scenario.step_count, min(2, scenario.step_count)]):
        scenario = edits.insert_operations(scenario, step, StepOther())
    yield Derived(scenario, "beside another optimizer")


_INTERFERENCE = Relation(
    "another optimizer, built and stepped meanwhile, changes the run",
    _interleave_optimizer,
    "alone",
    same_draws=True,
    locate=locate_lost_state,
)
_PROPERTIES = (
    Property(
        "repetition", _evaluate_repetition, list_examples=list_long_scenario, meets_pairs=False
    ),
    Property("interference", _INTERFERENCE, family="repetition", meets_pairs=False),
)

CHECK = ScenarioCheck(
    "repeatable",
    "state on the class, in a global or in a default argument; or an unseeded generator",
    lambda context: _PROPERTIES,
)
