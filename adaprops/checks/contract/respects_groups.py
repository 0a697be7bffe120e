"""A group's hyperparameter acts as the constructor's, and stays in its group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from adaprops.backends import Capability, OptimizerSpec
from adaprops.checks.contract.independence import find_coupling, make_independence_relation
from adaprops.checks.contract.properties import Context, Exemption, Property, ScenarioCheck
from adaprops.checks.contract.relations import Derived, Relation, locate_differing_value
from adaprops.scenarios import edits
from adaprops.scenarios.events import SCHEDULED_HYPERPARAMETERS, get_group_defaults_or_empty
from adaprops.scenarios.model import (
    LEARNING_RATE,
    Options,
    ParameterGroup,
    Scenario,
    SetHyperparameter,
)
from adaprops.scenarios.numbers import is_number

_STEP_COUNT = 8
_WEIGHT_DECAY = "weight_decay"
_NEGLIGIBLE, _NOTICEABLE = 1e-5, 0.125  # a value below the first is replaced, and not halved


def _choose_other_value(value: Any) -> Any:
    """Return a value that differs enough to show and is likely to be valid, or None."""
    match value:
        case bool():
            return not value
        case float() | 0 if value < _NEGLIGIBLE:
            return _NOTICEABLE if value >= 0 else None
        case float() | 1:
            return value / 2
        case int() if value > 1:
            return value // 2
        case tuple() if value and all(isinstance(part, float) for part in value):
            return tuple(part / 2 for part in value)
    return None


def _list_settings(context: Context) -> Iterator[Options]:
    for name, value in get_group_defaults_or_empty(context.spec).items():
        if (other := _choose_other_value(value)) is not None and name in context.spec.arguments:
            yield {name: other}


def _make_two_groups(context: Context, settings: Options) -> Scenario:
    plain = context.make_plain_scenario(edits.make_scenario([]), _STEP_COUNT)
    [first] = plain.parameters
    groups = (ParameterGroup((first,), settings), ParameterGroup((replace(first, key=1),)))
    return replace(plain, groups=groups)


def _list_option_examples(context: Context) -> Iterator[Scenario]:
    """Each of a group's keys, including those that the user gave to the constructor."""
    for settings in _list_settings(context):
        yield edits.add_options(_make_two_groups(context, {}), settings)


def _list_leak_examples(context: Context) -> Iterator[Scenario]:
    for settings in _list_settings(context):
        scenario = _make_two_groups(context, settings)
        yield from (scenario, replace(scenario, groups=scenario.groups[::-1]))


def _select_with_lr(context: Context, scenario: Scenario) -> Scenario | None:
    """Any option may make the code read the default learning rate, so that is always moved."""
    lr = context.spec.arguments.get(LEARNING_RATE)
    if is_number(lr) and lr and LEARNING_RATE not in scenario.options:
        return edits.add_options(scenario, {LEARNING_RATE: lr / 2})
    return scenario if scenario.options else None


def _move_options(context: Context, scenario: Scenario) -> Iterator[Derived]:
    """Move each option that the constructor puts into its groups, with what it derives from it."""
    configured = context.spec.varied(scenario.options)
    given = get_group_defaults_or_empty(configured)
    names = [
        n for n in scenario.options if n in given and repr(given[n]) == repr(configured.options[n])
    ]
    remaining = edits.remove_options(scenario, names)
    plain = context.spec.varied(remaining.options)
    if not names or not (usual := get_group_defaults_or_empty(plain)):
        return
    settings = {
        name: value for name, value in given.items() if repr(value) != repr(usual.get(name))
    }
    moved = edits.map_groups(remaining, lambda g: replace(g, settings={**settings, **g.settings}))
    yield Derived(edits.scale_gradients(moved, configured.sign * plain.sign), "from the groups")


def _find_shared_setting(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    """What schedulers change belongs to each group. Any other may belong to a shared statistic."""
    per_group = {LEARNING_RATE, *SCHEDULED_HYPERPARAMETERS}
    others = scenario.options.keys() - per_group
    if others and find_coupling(context, scenario, key):
        return Exemption.COUPLED
    return Exemption.PEAK_LR if _decays_against_peak(context, scenario, key) else None


def _decays_against_peak(context: Context, scenario: Scenario, key: int) -> bool:
    """Return True if only the decay differs, and that still follows the group's learning rate."""
    spec: OptimizerSpec = context.spec.varied(scenario.options)
    if LEARNING_RATE not in scenario.options or not spec.arguments.get(_WEIGHT_DECAY):
        return False
    undecayed = edits.add_options(scenario, {_WEIGHT_DECAY: 0.0})
    plain = edits.remove_events(scenario)
    stopped = edits.set_operations(plain, (SetHyperparameter(factor=0.0), *plain.operations))
    if not _SETTINGS.holds_on_probes(context, [undecayed], key) or context.run(stopped).has_moved:
        return False
    # Or the groups' weight decay is ignored, which the undecayed run cannot show.
    usual_lr = edits.remove_options(scenario, [LEARNING_RATE])
    return _SETTINGS.holds_on_probes(context, [usual_lr], key)


def _reset_other_groups(scenario: Scenario, key: int) -> Scenario:
    def reset(group: ParameterGroup) -> ParameterGroup:
        is_own = any(parameter.key == key for parameter in group.parameters)
        return group if is_own else replace(group, settings={})

    [index] = (i for i, g in enumerate(scenario.all_groups) if key in [p.key for p in g.parameters])
    return edits.remove_operations(
        edits.map_groups(scenario, reset),
        lambda op: isinstance(op, SetHyperparameter) and op.group_index not in (None, index),
    )


def _select_regroupable(context: Context, scenario: Scenario) -> Scenario | None:
    """A step count that a group shares may skip a step in which it has no gradient."""
    without_index = edits.remove_operations(
        scenario, lambda op: isinstance(op, SetHyperparameter) and op.group_index is not None
    )
    return edits.update_steps(without_index, missing=()) if len(scenario.parameters) > 1 else None


def _regroup(context: Context, scenario: Scenario) -> Iterator[Derived]:
    groups = [replace(g, parameters=(p,)) for g in scenario.groups for p in g.parameters]
    yield Derived(replace(scenario, groups=tuple(groups[::-1])), "in reversed groups of one")


def _find_order_dependence(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    if not _REGROUPING.holds_on_probes(context, [edits.remove_events(scenario)], key):
        return Exemption.ORDER
    # A shared statistic may take its hyperparameters from whichever group comes first.
    has_settings = any(group.settings for group in scenario.all_groups)
    return find_coupling(context, scenario, key) if has_settings else None


_SETTINGS = Relation(
    "a setting acts differently in the groups and in the constructor",
    _move_options,
    "from the constructor",
    find_exemption=_find_shared_setting,
    same_draws=True,
    cause="a setting that is read from self or from the defaults, and not from the group",
    locate=locate_differing_value,
)
_LEAK = make_independence_relation(
    "one group's setting leaks into another group",
    "without that setting",
    "with it",
    _reset_other_groups,
    "a value that is computed for one group and cached for all",
)
_REGROUPING = Relation(
    "splitting and reordering groups changes nothing in plain steps, but does here",
    _regroup,
    "as given",
    required=False,
    find_exemption=_find_order_dependence,
    must_recur=True,
)
_PROPERTIES = (
    Property("leak", _LEAK, list_examples=_list_leak_examples),
    Property("regrouping", _REGROUPING, _select_regroupable, family="leak", meets_pairs=False),
    Property("group setting", _SETTINGS, _select_with_lr, _list_option_examples),
)

CHECK = ScenarioCheck(
    "respects_groups",
    "a value that is computed for one group and cached for all",
    lambda context: _PROPERTIES,
    needs=Capability.GROUPS,
)
