"""Messages that say which step changed, and what the changed scenarios have in common."""

from collections.abc import Collection, Iterator, Sequence

from adaprops.backends import Capability, OptimizerSpec
from adaprops.base.formatting import format_count
from adaprops.scenarios import edits
from adaprops.scenarios.description import describe_scenario
from adaprops.scenarios.interpreter import list_lr_factors
from adaprops.scenarios.model import (
    AddGroup,
    Assign,
    ImportState,
    Minimize,
    Operation,
    Options,
    Parameter,
    Restore,
    Scenario,
    SetHyperparameter,
    Step,
    Values,
)
from adaprops.scenarios.numbers import is_amount
from adaprops.snapshots.notation import format_value
from adaprops.snapshots.traces import NOT_FINITE, Difference, Failure, Trace

_TINY_SCALE, _HUGE_SCALE = 2.0**-10, 2.0**6
_LARGE_SIZE = 1000  # elements of a parameter
_MAX_CAUSE_COUNT = 4
_EVENT_LABELS: dict[type, str] = {
    AddGroup: "a group added later",
    Assign: "parameters written from outside",
    Minimize: "an objective whose Hessian is not diagonal",
    Restore: "a save and load",
    ImportState: "the recorded checkpoint",
}


def sort_by_complexity(
    spec: OptimizerSpec, differences: Sequence[Difference], default: Scenario
) -> list[Difference]:
    def measure_complexity(difference: Difference) -> tuple[bool, int, bool]:
        scenario = truncate_at_difference(spec, difference)
        return _resumes(difference.trace), len(_list_causes(scenario, default)), scenario.widened

    return sorted(differences, key=measure_complexity)


def describe_difference(spec: OptimizerSpec, difference: Difference) -> str:
    trace, outcome, step = difference.trace, difference.outcome, difference.step
    if difference.means is None:
        before, after = (_describe_result(f, step) for f in (trace.failure, outcome.failure))
        subject = f"step {step}" if step else "the constructor"
        if step == 1 and _resumes(trace):
            subject = "resuming from the recorded checkpoint"
        lines = [f"{subject} {before} when recorded, and now {after}"]
        lines += [str(outcome.error)] if outcome.error else []
    else:
        (old, new), first = difference.means, difference.last_agreed_step + 1
        subject = f"step {step}" if first == step else f"steps {first} to {step}"
        digits = next(n for n in range(4, 19) if f"{old.mean:.{n - 1}g}" != f"{new:.{n - 1}g}")
        lines = [
            f"{subject} moved x by {old.mean:.{digits}g} when recorded, and now by "
            f"{new:.{digits}g} (a weighted sum; rounding explains {old.tolerance:.1g})"
        ]
    lines.append(describe_scenario(truncate_at_difference(spec, difference)))
    lines += [
        f"trainer option: {label}" for label in _label_options(trace.scenario.trainer_options)
    ]
    return "\n".join(lines + ["computing in float64 throughout"] * trace.scenario.widened)


def describe_extent(
    spec: OptimizerSpec,
    differences: Sequence[Difference],
    traces: Sequence[Trace],
    needed_options: Collection[str] | None,
) -> str:
    """Return what the changed scenarios share, as far as it distinguishes them from the others.

    Where `needed_options` is known, it names no other option.
    """
    default, changed_keys = traces[0].scenario, {one.trace.key for one in differences}
    # A resumed run has no first step, and it changes whenever its source does.
    differences = [one for one in differences if not _resumes(one.trace)] or differences
    earliest = min(differences, key=lambda one: (one.step, -one.last_agreed_step))
    first_step = earliest.last_agreed_step + 1
    changed = [truncate_at_difference(spec, one) for one in differences]
    unchanged = [
        _list_labels(trace.scenario, default)
        for trace in traces
        if trace.key not in changed_keys and trace.scenario.step_count >= first_step
    ]
    first, *others = (_list_labels(scenario, default) for scenario in changed)
    common = [label for label in first if all(label in labels for labels in others)]
    conditions: list[str] = []
    if needed_options is not None:
        for name in changed[0].options:
            # With its value, if the changed scenarios share that.
            own = [label for label in common if label.partition("=")[0] == name]
            conditions += own[:1] if name in needed_options else []
            common = [label for label in common if label not in own]
        unchanged = [labels for labels in unchanged if set(conditions) <= set(labels)]
    causes = [_list_causes(scenario, default) for scenario in changed]
    # One or two complex scenarios have much in common by chance.
    if min(map(len, causes)) <= _MAX_CAUSE_COUNT or len(changed) > 2:
        conditions += _choose_distinguishing(common, unchanged)
    parts = [f"only with {' and '.join(conditions)}"] if conditions else []
    parts += [f"only from step {first_step}"] if first_step > 1 else []
    if not parts and traces[0].key not in changed_keys:
        single = [*dict.fromkeys(labels[0] for labels in causes if len(labels) == 1)]
        parts = ["not at the defaults"]
        parts += [f"but with {' or '.join(single[:_MAX_CAUSE_COUNT])}"] if single else []
    total = format_count(len(traces), "scenario")
    return ", ".join([f"{len(changed_keys)} of {total} changed", *parts])


def truncate_at_difference(spec: OptimizerSpec, difference: Difference) -> Scenario:
    scenario = difference.trace.scenario
    if difference.step > scenario.step_count:
        return scenario
    truncated = edits.truncate_scenario(scenario, difference.step)
    if Capability.RATE not in spec.capabilities and not list_lr_factors(truncated):
        # A later change of the learning rate makes the constructor get a schedule.
        later = scenario.operations[len(truncated.operations) :]
        changes = [op for op in later if isinstance(op, SetHyperparameter)]
        return edits.append_operations(truncated, *changes[:1])
    return truncated


def _choose_distinguishing(common: Sequence[str], unchanged: Sequence[list[str]]) -> list[str]:
    """Return few `common` labels that the fewest `unchanged` scenarios have all at once."""
    chosen: list[str] = []
    while common and unchanged:
        rarest = min(common, key=lambda label: sum(label in labels for labels in unchanged))
        remaining = [labels for labels in unchanged if rarest in labels]
        if len(remaining) == len(unchanged):
            break
        # Choices that were recorded only together cannot be told apart.
        tied = (c for c in common if "=" in c and remaining == [u for u in unchanged if c in u])
        chosen += dict.fromkeys([rarest, *tied])
        unchanged = remaining
    return chosen


def _resumes(trace: Trace) -> bool:
    return any(isinstance(operation, ImportState) for operation in trace.scenario.operations)


def _list_causes(scenario: Scenario, default: Scenario) -> list[str]:
    """Return one label for each way in which `scenario` differs from `default`."""
    labels = [label for operation in scenario.operations for label in _label_operation(operation)]
    labels += ["a second group"] * (len(scenario.groups) > 1)
    settings = (group.settings for group in scenario.groups)
    for options in (scenario.options, scenario.trainer_options, *settings):
        labels += _label_options(options)
    for parameter in scenario.parameters:
        labels += _label_parameter(parameter, default)
    return list(dict.fromkeys(labels))


def _list_labels(scenario: Scenario, default: Scenario) -> list[str]:
    """Also name each option without its value, which scenarios with different values share."""
    return [*_list_causes(scenario, default), *scenario.options]


def _label_options(options: Options) -> list[str]:
    return [k if is_amount(v) else f"{k}={format_value(v)}" for k, v in options.items()]


def _label_operation(operation: Operation) -> Iterator[str]:
    if isinstance(operation, SetHyperparameter):
        yield f"a change of {operation.name}"
    elif isinstance(operation, Step):
        scale = abs(operation.gradient.scale) if isinstance(operation.gradient, Values) else 1
        conditions = {
            "a missing gradient": operation.missing,
            "a closure": operation.closure,
            "a reused gradient buffer": operation.overwrite is not None,
            "sparse gradients": operation.rows,
            "gradients orthogonal to x": operation.orthogonal,
            "a zero gradient": scale == 0,
            "tiny gradients": 0 < scale <= _TINY_SCALE,
            "huge gradients": scale >= _HUGE_SCALE,
        }
        yield from (label for label, holds in conditions.items() if holds)
    elif type(operation) in _EVENT_LABELS:
        yield _EVENT_LABELS[type(operation)]


def _label_parameter(parameter: Parameter, default: Scenario) -> Iterator[str]:
    if parameter.dtype:
        yield parameter.dtype
    if parameter.size > _LARGE_SIZE:
        yield "large parameters"
    elif all(parameter.shape != usual.shape for usual in default.parameters):
        yield f"shape {parameter.shape}"
    if isinstance(parameter.initial, Values) and not parameter.dtype:
        scale = parameter.initial.scale
        if scale <= _TINY_SCALE or scale >= _HUGE_SCALE:
            yield f"parameters of size {scale:.2g}"


def _describe_result(failure: Failure | None, step: int) -> str:
    if failure is None or failure.step > step:
        return "ran"
    return "gave NaN or infinity" if failure.kind == NOT_FINITE else f"raised {failure.kind}"
