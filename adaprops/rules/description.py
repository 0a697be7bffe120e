"""An identification in words: its formula, its deviations and its first mismatch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import indent

import numpy as np

from adaprops.base.formatting import format_count
from adaprops.rules.arguments import SWITCHES, list_arguments
from adaprops.rules.formula import Symbol, TracingState
from adaprops.rules.identification import Identification
from adaprops.rules.matching import Match, Mismatch, get_usage
from adaprops.rules.model import Deviation, Hyperparameters, Part, Status, Value, Values
from adaprops.rules.parts import take_step
from adaprops.rules.probes import Probe, Prober, format_options


@dataclass(frozen=True)
class Difference:
    """One way in which the optimizer is not the published algorithm."""

    status: Status
    description: str
    match: Match  # that has it
    source: str = ""  # the libraries that share a convention, or the argument that asks for it
    deviation: Deviation | None = None  # None for an option, and where no variant matches
    probe: Probe | None = None  # the variation that shows it; None for the base probes

    def __str__(self) -> str:
        condition = f"under {self.probe.label}, " if self.probe else ""
        source = f"as in {self.source}" if self.status is Status.CONVENTION else self.source
        return f"{self.status}: {condition}{self.description}{f' ({source})' if source else ''}"


def format_formula(result: Identification) -> list[str]:
    """Return the rule's assignments, in the optimizer's own argument names."""
    prober, rule = result.prober, result.match.rule
    values: dict[str, Value] = rule.resolve_values(prober.decayed)
    for name, argument in prober.binding.items():
        if values[name] and isinstance(values[name], float):
            values[name] = Symbol(str(argument))
        elif values[name] and name not in SWITCHES:
            values[name] = prober.values[name]
    state = TracingState(rule.variants, prober.shape)
    state.x = take_step(rule.algorithm, state, Hyperparameters(**values), Symbol("x"), Symbol("g"))
    return list(state.lines)


def list_differences(result: Identification) -> list[Difference]:
    """Return each difference once, with the first variation that shows it."""
    prober, base = result.prober, result.match
    differences = [
        Difference(
            Status.OPTION, SWITCHES[name].describe_value(one.value), base, f"{one}={one.value}"
        )
        for name, one in prober.binding.items()
        if name in SWITCHES and one.value != prober.algorithm.defaults[name]
        if name not in base.rule.deviations
    ]
    seen: set[Deviation | None] = set()
    for probe, match in [(None, base), *result.variations]:
        found = list(_describe_match(match, prober, probe.values if probe else prober.values))
        differences += [replace(one, probe=probe) for one in found if one.deviation not in seen]
        seen.update(difference.deviation for difference in found)
    return differences


def _describe_match(match: Match, prober: Prober, values: Values) -> Iterator[Difference]:
    if match.mismatch:
        description = f"no known variant matches\n{describe_mismatch(match.mismatch)}"
        yield Difference(Status.DESIGN, description, match)
        return
    for deviation in sorted(match.rule.deviations, key=str):
        if isinstance(deviation, Part):
            description = deviation.description
        else:
            value = match.rule.resolve_values(values)[deviation]
            description = SWITCHES[deviation].describe_value(value)
            if deviation in prober.binding:
                description += f", despite {prober.binding[deviation]}={values[deviation]}"
        if isinstance(usage := get_usage(match.rule, deviation, prober.binding), Status):
            yield Difference(usage, description, match, deviation=deviation)
        else:
            yield Difference(Status.CONVENTION, description, match, usage, deviation)


def describe_mismatch(mismatch: Mismatch) -> str:
    probe, step = mismatch.probe, mismatch.step
    before, after = probe.path[step - 1].ravel(), probe.path[step].ravel()
    expected = mismatch.expected.ravel()
    index = int(np.abs(expected - after).argmax())
    options = format_options(probe.scenario.options)
    return (
        f"step {step} changes element {index} by {after[index] - before[index]:.6g}, and the rule "
        f"by {expected[index] - before[index]:.6g}, with {options or 'its own arguments'}, shape "
        f"{probe.path.shape[1:]} and gradients up to {np.abs(probe.gradients[step - 1]).max():.2g}"
    )


def describe_extent(result: Identification) -> str:
    """Return what a match rests on."""
    probes = [*result.probes, *(probe for probe, _ in result.variations)]
    text = (
        f"compared on {sum(len(probe.gradients) for probe in probes)} steps in "
        f"{format_count(len(probes), 'run')}"
    )
    constants = {
        k: v for k, v in result.prober.values.items() if v and k not in result.prober.binding
    }
    if constants:
        text += f", with the fitted constants {format_options(constants)}"
    if result.inconclusive_count:
        text += f", of which {result.inconclusive_count} ended at a step that rounding decides"
    if result.prober.skipped:
        text += f"; not compared under {'; '.join(result.prober.skipped)}"
    return text


def describe_identification(result: Identification) -> list[str]:
    """Return the lines that `adaprops identify` prints after a target's name."""
    algorithm, mismatch = result.match.rule.algorithm, result.match.mismatch
    title = f"{algorithm.name} ({algorithm.citation})"
    formula = [f"    {line}" for line in format_formula(result)]
    if mismatch:
        heading = f"no rule in the catalog matches. The nearest is {title}"
        return [heading, *formula, f"  first difference: {describe_mismatch(mismatch)}"]
    if not result.is_precise:
        title = f"its precision is too low to identify a rule. It is close to {title}"
    notes = [*map(str, list_differences(result))] or ["no difference from the published rule"]
    arguments, bound = list_arguments(result.prober.spec).values(), result.prober.binding.values()
    if others := [str(one) for one in arguments if one.is_number and one not in bound]:
        notes.append(f"not in the formula, and not varied: {', '.join(others)}")
    return [title, *formula, *(indent(note, "  ") for note in (*notes, describe_extent(result)))]
