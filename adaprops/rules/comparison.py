"""How two identified optimizers differ, and the arguments that make their steps agree."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adaprops.rules.arguments import SWITCHES, make_options
from adaprops.rules.identification import Identification
from adaprops.rules.model import Part
from adaprops.rules.probes import format_options, run_probe
from adaprops.scenarios.model import Options

# Negligible beside the smallest probe's g², which is 1e-19, and still a normal float32.
_NEGLIGIBLE_EPS = 1e-30
# Tried in order, until the steps agree.
_CONCESSIONS: tuple[dict[str, float], ...] = (
    {},
    {"eps": _NEGLIGIBLE_EPS},
    {"weight_decay": 0.0},
    {"eps": _NEGLIGIBLE_EPS, "weight_decay": 0.0},
)


def list_rule_differences(first: Identification, second: Identification) -> Iterator[str]:
    """Yield each part, boolean option and hyperparameter in which two exact matches differ."""
    results = first, second
    rules = [result.match.rule for result in results]
    if rules[0].algorithm is not rules[1].algorithm:
        yield f"the first is {rules[0].algorithm.name}, and the second {rules[1].algorithm.name}"
    parts = {type(d) for rule in rules for d in rule.deviations if isinstance(d, Part)}
    for part in (
        sorted(parts, key=str) if rules[0].algorithm.step is rules[1].algorithm.step else ()
    ):
        one, other = (rule.variants.get(part, next(iter(part))) for rule in rules)
        if one is not other:
            yield f"in the first, {one.description}; in the second, {other.description}"
    values = [result.match.rule.resolve_values(result.prober.values) for result in results]
    for name in (name for name in values[0] if values[0][name] != values[1].get(name, 0)):
        if name in SWITCHES:
            which = "first" if values[0][name] else "second"
            yield f"only in the {which}, {SWITCHES[name].describe_value(True)}"
        elif name in values[1]:
            labels = (result.prober.binding.get(name, name) for result in results)
            yield ", against ".join(
                f"{label}={v[name]:g}" for label, v in zip(labels, values, strict=True)
            )


def find_agreeing_options(
    first: Identification, second: Identification
) -> tuple[Options, Options] | None:
    """Return options for each under which they were run and agreed. The first's are few."""
    given = [r.match.rule.resolve_values(r.prober.values) for r in (first, second)]
    is_settable = {name for name, one in second.prober.binding.items() if one.is_settable}
    shared = given[0] | {name: v for name, v in given[1].items() if name not in is_settable}
    shared = given[1] | shared
    for concession in _CONCESSIONS:
        one, other = (
            make_options(
                r.prober.spec,
                {name: a for name, a in r.prober.binding.items() if a.is_settable},
                shared | concession,
            )
            for r in (first, second)
        )
        if _steps_agree(first, one, second, other):
            return one, other
    return None


def _steps_agree(
    first: Identification, options: Options, second: Identification, other_options: Options
) -> bool:
    probes = min(first, second, key=lambda result: len(result.prober.shape)).probes
    for scenario in dict.fromkeys(replace(probe.scenario, options={}) for probe in probes):
        one = run_probe(first.prober.spec, replace(scenario, options=options))
        other = run_probe(second.prober.spec, replace(scenario, options=other_options))
        if one is None or other is None or one.path.shape != other.path.shape:
            return False
        tolerances = sum(replace(p, values=first.prober.values).tolerances for p in (one, other))
        errors = np.abs(one.path - other.path)[1:].reshape(len(one.gradients), -1).max(axis=1)
        if not (errors <= np.cumsum(tolerances)).all():
            return False
    return True


def describe_comparison(first: Identification, second: Identification) -> list[str]:
    if not (first.is_exact and second.is_exact):
        return ["not compared, since both rules have to be identified"]
    lines = [*list_rule_differences(first, second)] or ["they follow the same rule"]
    match find_agreeing_options(first, second):
        case None:
            return [*lines, "no arguments were found that make their steps agree"]
        case options:
            pairs = zip(options, ("first", "second"), strict=True)
            changes = [f"{format_options(one)} for the {which}" for one, which in pairs if one]
            condition = f"with {', and '.join(changes)}" if changes else "as they are"
            return [*lines, f"their steps agree {condition}"]
