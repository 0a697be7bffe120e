"""The search of a check that applies its properties to generated scenarios."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from adaprops.backends import OptimizerSpec, cache_per_spec
from adaprops.base.errors import Undefined, UnsupportedInputError, describe_exception
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.cases import decode, fingerprint, show
from adaprops.cases.drawing import draw_examples
from adaprops.checks import check_named
from adaprops.checks.base import CaseResult, RunConfig
from adaprops.checks.contract.properties import (
    Context,
    Exemption,
    Property,
    ScenarioCheck,
    Violation,
)
from adaprops.checks.fallback import choose_real_size_dtype, note_dtype, require_matrices
from adaprops.engine.failures import Failures
from adaprops.engine.options import list_user_values, required_options
from adaprops.engine.scenario_case import (
    RUNS,
    ScenarioCase,
    describe_failure,
    evaluate_property,
    find_violation,
    is_base_failure,
    shrink_failure,
    simplify_values,
)
from adaprops.scenarios import edits
from adaprops.scenarios.assertions import get_trajectory, keep_trajectories
from adaprops.scenarios.description import summarize_scenario
from adaprops.scenarios.exploration import Configuration
from adaprops.scenarios.features import (
    Feature,
    FeatureKind,
    Trigger,
    avoid_triggers,
    find_features,
    make_trigger,
)
from adaprops.scenarios.model import Options, Scenario
from adaprops.scenarios.planning import (
    PLAIN_SCENARIO_COUNT,
    Plan,
    SearchSpace,
    list_option_values,
    make_plan,
)
from adaprops.scenarios.screening import Screen, lacks_resource
from adaprops.strategies import scenarios

# A crash or a NaN in a generated scenario is reported once, by the check for the first of these
# features that its shrunk scenario has.
_REPORTING_CHECKS = {
    FeatureKind.ADDED_GROUP: "late_gradient",
    FeatureKind.MISSING_GRADIENT: "late_gradient",
    FeatureKind.GROUPS: "respects_groups",
    FeatureKind.HYPERPARAMETER: "follows_settings",
    FeatureKind.MIXED_DTYPES: "implementations_agree",
    FeatureKind.SHAPE: "any_shape",
}
_DEFAULT_REPORTING_CHECK = "stays_finite"
_MAX_LISTED_REJECTION_COUNT = 8


def search_scenarios(
    spec: OptimizerSpec, check: ScenarioCheck, config: RunConfig, known: Sequence[dict[str, Any]]
) -> list[CaseResult]:
    """Return the failures, or else one result for the whole search."""
    required = required_options(spec, config)
    built = choose_real_size_dtype(spec.with_options(required))
    space = SearchSpace(
        list_user_values(
            spec, replace(config, vary_options=check.is_claim and config.vary_options)
        ),
        varies_options=not check.is_claim and config.vary_options is not False,
        shapes=config.shapes,
        covers_pairs=config.profile.covers_pairs,
    )
    if check.is_claim:
        singles = [Configuration(options) for options in list_option_values(built, space)]
        plan = Plan(Screen(built), [], singles, 0)
    else:
        plan = _get_plan(built, space, config)
    search = _Search(Context(built, config, plan.configurations), check, required, spec.dtype)
    try:
        for stored in known:
            search.replay(stored)
        results = search.run(plan)
    except Undefined as reason:
        results = search.failures or [CaseResult(Verdict.UNDEFINED, str(reason))]
    results = [note_dtype(spec.dtype, built.dtype, result) for result in results]
    # A crash on matrices is any_shape's own to report.
    is_exempt = check.name == _REPORTING_CHECKS[FeatureKind.SHAPE]
    return results if is_exempt else [require_matrices(built, result) for result in results]


def replay_scenario(
    spec: OptimizerSpec, check: ScenarioCheck, config: RunConfig, stored: dict[str, Any]
) -> CaseResult | None:
    """Return the failure of a stored counterexample, if it still fails."""
    case = ScenarioCase.load(decode(stored))
    required = {k: v for k, v in case.scenario.options.items() if k in spec.required}
    built = spec.with_options(required).with_dtype(case.default_dtype or spec.dtype)
    search = _Search(Context(built, config, is_confirming=True), check, required, spec.dtype)
    try:
        search.replay(stored)
    except Undefined as reason:
        return CaseResult(Verdict.UNDEFINED, str(reason))
    return next(iter(search.failures), None)


def _get_plan(spec: OptimizerSpec, space: SearchSpace, config: RunConfig) -> Plan:
    """Return the plan that all the contract checks share, with the seed's random draws."""
    plans, key = _get_plans(spec), (fingerprint(vars(space)), config.seed, config.profile)
    if key not in plans:
        plan = make_plan(spec, space)
        options = [c.options for c in plan.configurations if c.shape is None]
        strategy = scenarios(spec, options=options)
        for drawn in draw_examples(strategy, config.profile.examples // 4, config.seed):
            plan.add(edits.remove_checkpoints(drawn))  # resumes inserts its own
        keep_trajectories(spec, plan.runs)
        plans[key] = plan
    return plans[key]


@cache_per_spec
def _get_plans(spec: OptimizerSpec) -> dict[object, Plan]:
    return {}


class _Search:
    def __init__(
        self, context: Context, check: ScenarioCheck, required: Options, dtype: str
    ) -> None:
        self._context, self._check, self._required = context, check, required
        self._confirming = replace(context, is_confirming=True)
        self._default_dtype = None if context.spec.dtype == dtype else context.spec.dtype
        self._properties = check.list_properties(context)
        self._triggers = defaultdict[str, list[Trigger]](list)
        self._evaluated = defaultdict[str, set[Scenario]](set)
        self._held = defaultdict[str, list[Scenario]](list)  # where x moved, by property
        self._met_features = defaultdict[str, set[Feature]](set)
        self._exemptions: set[Exemption] = set()
        self._inert_scenarios: dict[Scenario, str] = {}
        self.failures = Failures()

    def replay(self, stored: dict[str, Any]) -> None:
        case = ScenarioCase.load(decode(stored))
        scenario = edits.remove_options(
            case.scenario,
            [k for k, v in self._required.items() if case.scenario.options.get(k) == v],
        )
        for checked in (RUNS, *self._properties):
            if case.property_name in (None, checked.name) and self._report(checked, scenario):
                self._add_trigger(checked, scenario)
                return

    def run(self, plan: Plan) -> list[CaseResult]:
        context = self._context
        stress = plan.screen.branch()
        for scenario in self._check.list_stress_scenarios(context):
            if (run := stress.admit(scenario)) and run.has_moved:
                self._held[RUNS.name].append(run.scenario)
        own = (s for s in plan.screen.failures if self._find_reporting_check(s) == self._check.name)
        for scenario in (*own, *stress.failures):
            self._report(RUNS, simplify_values(context, RUNS, scenario))
        for checked, scenario in self._list_cases(plan):
            self._search_property(checked, scenario)
        first, *others = self.failures or [self._summarize(plan, stress)]
        return [replace(first, notes=self._list_unexercised(plan)), *others]

    def _list_unexercised(self, plan: Plan) -> list[str]:
        """Return a note on each smallest set of options under which no step could be evaluated."""
        spec, reasons = self._context.spec, dict(self._inert_scenarios)
        for run in (get_trajectory(spec, scenario) for scenario in plan.screen.rejections):
            if run.error and lacks_resource(spec, run):
                cause = describe_exception(run.error.__cause__ or run.error).partition("\n")[0]
                reasons[run.scenario] = f"this machine cannot run it ({cause})"
        notes = (
            f"not exercised: {show(dict(scenario.options))}, since {reason}"
            for scenario, reason in reasons.items()
            if not any(other.options.keys() < scenario.options.keys() for other in reasons)
        )
        return list(dict.fromkeys(notes))

    def _list_cases(self, plan: Plan) -> Iterator[tuple[Property, Scenario]]:
        features = {run.scenario: self._find_features(run.scenario) for run in plan.runs}
        richest = sorted(features, key=lambda one: -len(features[one]))
        for checked in self._properties:
            if checked.uses_plan and checked.meets_pairs:
                yield from ((checked, scenario) for scenario in features)
            elif checked.uses_plan:
                met = self._met_features[checked.name]
                yield from ((checked, s) for s in [*features][:PLAIN_SCENARIO_COUNT])
                yield from ((checked, s) for s in richest if not (met and features[s] <= met))
            yield from ((checked, example) for example in checked.list_examples(self._context))

    def _find_features(self, scenario: Scenario) -> set[Feature]:
        return set(find_features(scenario, self._context.usual_shapes))

    def _search_property(self, checked: Property, scenario: Scenario) -> None:
        """Evaluate the property, again without each failure's trigger, until it holds."""
        context, triggers = self._context, self._triggers[checked.family or checked.name]
        while repaired := avoid_triggers(scenario, triggers, context.usual_shapes):
            try:
                selected = checked.select(context, scenario := repaired)
                if selected is None or selected in self._evaluated[checked.name]:
                    return
                self._evaluated[checked.name].add(selected)
                outcome = evaluate_property(context, checked, scenario)
            except UnsupportedInputError:
                return
            if outcome is Exemption.OUTSIDE_STEP:
                self._inert_scenarios[selected] = outcome
                return
            if not isinstance(outcome, Violation):
                self._exemptions |= {outcome} if outcome else set()
                if get_trajectory(context.spec, selected).has_moved:
                    self._held[checked.name].append(selected)
                    if not checked.meets_pairs:
                        self._met_features[checked.name] |= self._find_features(scenario)
                return
            shrunk = shrink_failure(context, checked, scenario, outcome)
            if not self._report(checked, simplify_values(context, checked, shrunk)):
                shrunk = scenario  # shrinking may have led from a bug to amplified rounding
                if not self._report(checked, shrunk):
                    return
            self._add_trigger(checked, shrunk)

    def _add_trigger(self, checked: Property, scenario: Scenario) -> None:
        trigger = make_trigger(scenario, self._context.usual_shapes)
        self._triggers[checked.family or checked.name].append(trigger)

    def _report(self, checked: Property, scenario: Scenario) -> bool:
        """Add the failure, and return True, if it is confirmed."""
        if (violation := find_violation(self._confirming, checked, scenario)) is None:
            return False
        if is_base_failure(self._context, checked, scenario):
            self._exemptions.add(Exemption.BASE)
            return True
        scenario = replace(scenario, options={**self._required, **scenario.options})
        case = ScenarioCase(scenario, checked.name, self._default_dtype)
        self.failures.add(describe_failure(case, violation))
        return True

    def _find_reporting_check(self, scenario: Scenario) -> str:
        spec = self._context.spec
        if scenario.options and scenario.options.keys() <= self._context.config.options.keys():
            return self._check.name  # no check may pass over a value that the user asked for
        kinds = {feature.kind for feature in self._find_features(scenario)}
        checks = (check_named(name) for kind, name in _REPORTING_CHECKS.items() if kind in kinds)
        applying = (c.name for c in checks if c.needs in spec.capabilities and c.fits(spec))
        return next(applying, _DEFAULT_REPORTING_CHECK)

    def _summarize(self, plan: Plan, stress: Screen) -> CaseResult:
        usual_shapes, held = self._context.usual_shapes, self._held
        if self._check.name == _DEFAULT_REPORTING_CHECK:
            held[RUNS.name] += [run.scenario for run in plan.runs if run.has_moved]
        rejections = (*plan.screen.rejections, *stress.rejections)
        rejected = list(dict.fromkeys(summarize_scenario(one, usual_shapes) for one in rejections))
        if len(rejected) > (limit := _MAX_LISTED_REJECTION_COUNT):
            rejected[limit:] = [f"{len(rejected) - limit} more"]
        notes: list[str] = sorted(self._exemptions)
        if rejected:
            notes.append(f"it rejects: {'; '.join(rejected)}")
        if others := sorted(set(map(self._find_reporting_check, plan.screen.failures))):
            notes.append(
                f"scenarios that crash or are not finite were left out: see {', '.join(others)}"
            )
        scenarios = {scenario for passed in held.values() for scenario in passed}
        if not scenarios:
            reason = "the optimizer has nothing that this check could vary, or rejects it"
            if not self._check.is_claim and not any(run.has_moved for run in plan.runs):
                reason = "x never moved to a finite point, so there was nothing to evaluate"
            return CaseResult(Verdict.UNDEFINED, "\n".join([reason, *notes]))
        option_count = len({repr(one.options) for one in scenarios if one.options})
        under = f", under {format_count(option_count, 'set')} of options" if option_count else ""
        names = ", ".join(name for name, passed in held.items() if passed)
        summary = f"held in {format_count(len(scenarios), 'scenario')}{under}: {names}"
        return CaseResult(Verdict.PASS, "\n".join([summary, *notes]))
