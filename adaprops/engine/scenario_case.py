"""One property on one scenario: evaluating it, shrinking its failure, and storing it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from adaprops.backends import OptimizerSpec, list_choices
from adaprops.backends.choices import get_base_spec
from adaprops.backends.raising import get_crash_site
from adaprops.base.errors import UnsupportedInputError
from adaprops.base.locations import Location
from adaprops.base.results import PROPERTY, Verdict, crash_kind
from adaprops.cases import Case
from adaprops.checks.base import CaseResult
from adaprops.checks.contract.properties import (
    Context,
    Outcome,
    Property,
    Violation,
    describe_failed_run,
)
from adaprops.engine.options import smallest_options
from adaprops.scenarios import edits
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.description import describe_scenario
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import Options, Scenario
from adaprops.scenarios.screening import get_failure_signature, is_rejection
from adaprops.scenarios.serialization import dump_scenario, load_scenario
from adaprops.scenarios.shrinking import shrink_scenario

_USUAL_DECAY_RATE = 0.9


def _evaluate_run(context: Context, run: Trajectory) -> Outcome:
    has_failed = get_failure_signature(context.spec, run) and not is_rejection(context.spec, run)
    return describe_failed_run(context.spec, run) if has_failed else None


# The invariant of every check: a scenario runs to its end, or is rejected.
RUNS = Property("finite", _evaluate_run, takes_failed_runs=True)


@dataclass(frozen=True)
class ScenarioCase:
    """A counterexample as files hold it."""

    scenario: Scenario  # before the property's `select`
    property_name: str | None = None  # None for any of the check's
    default_dtype: str | None = None  # that the search used, if not the optimizer's own

    def dump(self) -> Case:
        """The options come first and apart, since users and baselines read them."""
        data = {
            "options": dict(self.scenario.options),
            "property": self.property_name,
            "dtype": self.default_dtype,
            "scenario": dump_scenario(replace(self.scenario, options={})),
        }
        return {key: value for key, value in data.items() if value}

    @classmethod
    def load(cls, data: Case) -> Self:
        scenario = replace(load_scenario(data["scenario"]), options=data.get("options", {}))
        return cls(scenario, data.get("property"), data.get("dtype"))


def evaluate_property(context: Context, checked: Property, scenario: Scenario) -> Outcome:
    """Return the outcome. Raises UnsupportedInputError if the property does not apply."""
    if (selected := checked.select(context, scenario)) is None:
        raise UnsupportedInputError(f"{checked.name} does not apply")
    run = (
        get_trajectory(context.spec, selected)
        if checked.takes_failed_runs
        else context.run(selected)
    )
    return checked.evaluate(context, run)


def find_violation(context: Context, checked: Property, scenario: Scenario) -> Violation | None:
    try:
        outcome = evaluate_property(context, checked, scenario)
    except UnsupportedInputError:
        return None
    return outcome if isinstance(outcome, Violation) else None


def is_base_failure(context: Context, checked: Property, scenario: Scenario) -> bool:
    """Return True if the base that a wrapper was given violates the property without it."""
    if "base" not in scenario.options.keys() & list_choices(context.spec).keys():
        return False
    base = Context(get_base_spec(context.spec, scenario.options["base"]), context.config)
    return find_violation(base, checked, replace(scenario, options={})) is not None


def shrink_failure(
    context: Context, checked: Property, scenario: Scenario, violation: Violation
) -> Scenario:
    """Return a scenario with a subset of the features, which fails in the same way."""

    def fails(smaller: Scenario) -> bool:
        other = find_violation(context, checked, smaller)
        return other is not None and _get_site(other) == _get_site(violation)

    def truncate(longer: Scenario) -> Scenario:
        step = (find_violation(context, checked, longer) or violation).step
        shorter = edits.truncate_scenario(longer, step) if step else longer
        return shorter if shorter != longer and fails(shorter) else longer

    if not checked.is_shrinkable:
        return scenario
    return truncate(shrink_scenario(truncate(scenario), context.usual_shapes, fails))


def simplify_values(context: Context, checked: Property, scenario: Scenario) -> Scenario:
    """Return the failing scenario with conventional values, where those fail too."""
    violation = find_violation(context, checked, scenario)

    def fails(other: Scenario) -> bool:
        again = find_violation(context, checked, other)
        return bool(violation and again and _get_site(again) == _get_site(violation))

    if any(parameter.dtype == "bfloat16" for parameter in scenario.parameters):
        single = None if context.spec.dtype == "float32" else "float32"
        wider = edits.map_parameters(scenario, lambda p: replace(p, dtype=p.dtype and single))
        scenario = wider if fails(wider) else scenario
    for name, value in scenario.options.items():
        rounded = edits.add_options(scenario, {name: _round_option(context.spec, name, value)})
        if name not in context.config.options and rounded != scenario and fails(rounded):
            scenario = rounded
    if not scenario.options.keys() & context.config.options.keys():
        return scenario

    def fails_with(options: Options) -> bool:
        return fails(replace(scenario, options=options))

    options = smallest_options(context.spec, context.config, dict(scenario.options), fails_with)
    return replace(scenario, options=options)


def describe_failure(case: ScenarioCase, violation: Violation) -> CaseResult:
    """The kind names a dtype that the failure needs, so that it excuses none in another."""
    kind = f"{PROPERTY}: {violation.name or case.property_name}"
    dtypes = sorted({p.dtype for p in case.scenario.parameters if p.dtype})
    if violation.error:
        kind = crash_kind(violation.error)
    elif dtypes:
        kind += f" in {' and '.join(dtypes)}"
    headline, *traceback = violation.message.splitlines()
    return CaseResult(
        Verdict.FAIL,
        "\n".join([headline, describe_scenario(violation.scenario), *traceback]),
        case.dump(),
        violation.cause,
        step=violation.step,
        assertion=violation.assertion,
        kind=kind,
        site=_get_site(violation),
        location=_locate(violation),
        conditions=dtypes,
    )


def _locate(violation: Violation) -> Location | None:
    """Tracing reads the optimizer's half-updated objects, which may raise. No verdict needs it."""
    with suppress(Exception):
        return violation.locate()
    return None


def _get_site(violation: Violation) -> str | None:
    return get_crash_site(violation.error) if violation.error else None


def _round_option(spec: OptimizerSpec, name: str, value: Any) -> Any:
    if not isinstance(value, float) or _USUAL_DECAY_RATE < value < 1.5:
        return value
    is_decay_rate = 0.5 < value < 1 and not spec.arguments.get(name)
    return _USUAL_DECAY_RATE if is_decay_rate else float(f"{value:.1g}")
