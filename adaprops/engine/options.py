"""Varying a constructor's arguments: which sets to try, and the smallest set that fails."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from inspect import Parameter
from itertools import combinations, islice
from typing import Any

from hypothesis import strategies as st

from adaprops.backends import OptimizerSpec, list_choices
from adaprops.base.errors import UsageError, unknown
from adaprops.cases import Case, fingerprint
from adaprops.cases.drawing import Draw, draw_cases, shrink
from adaprops.checks.base import RunConfig

Options = dict[str, Any]

_BOOLEANS = st.booleans()


def required_options(subject: OptimizerSpec, setup: RunConfig) -> Options:
    """The simplest value for each option without which the optimizer cannot be built."""
    needed = subject.required if setup.options else []
    return {
        k: drawn[0].case["value"] for k, drawn in _values(subject, setup).items() if k in needed
    }


def list_user_values(subject: OptimizerSpec, setup: RunConfig) -> dict[str, list[Any]]:
    """Return the values to try for each option that the user asked to vary."""
    values = _values(subject, setup).items()
    return {name: [draw.case["value"] for draw in drawn] for name, drawn in values}


def with_options(subject: OptimizerSpec, setup: RunConfig, draws: Sequence[Draw]) -> Iterator[Draw]:
    """The cases as they are, then under each option alone, then under ever larger sets."""
    values = list_user_values(subject, setup)
    least, others = required_options(subject, setup), draws[1:]

    def under(options: Options, *chosen: Draw) -> Iterator[Draw]:
        extra = {"options": least | options} if least or options else {}
        return (Draw(draw.case | extra, draw.source) for draw in chosen)

    yield from under({}, *draws)
    for name, choices in values.items():
        # Every value meets the simplest case, and between them they meet all the others.
        for i, value in enumerate(choices):
            yield from under({name: value}, draws[0], *others[i :: len(choices)])
    subsets = (names for size in range(2, len(values)) for names in combinations(values, size))
    everything = [tuple(values)] * max(map(len, values.values())) if len(values) > 1 else []
    for i, names in enumerate([*islice(subsets, 4 * setup.profile.examples), *everything]):
        options = {name: values[name][i % len(values[name])] for name in names}
        yield from under(options, draws[0], *others[i % len(draws) :][:1])


def smallest_options(
    subject: OptimizerSpec, setup: RunConfig, options: Options, fails: Callable[[Options], bool]
) -> Options:
    """The options less each one that the failure does not need, and with simpler values."""
    needed = subject.required
    while spare := next(
        (name for name in options if name not in needed and fails(_without(options, name))), None
    ):
        options = _without(options, spare)
    for name, drawn in _values(subject, setup).items():
        if name in options and name in setup.options:
            draw = next((d for d in drawn if _same(d.case["value"], options[name])), drawn[0])

            def still_fails(case: Case, name: str = name, rest: Options = options) -> bool:
                return fails(rest | {name: case["value"]})

            simplest = shrink(_boxed(setup.options[name]), draw, still_fails, setup.profile.shrinks)
            options = options | {name: simplest["value"]}
    return options


def _values(subject: OptimizerSpec, setup: RunConfig) -> dict[str, list[Draw]]:
    """For each option, the values to try: the simplest first, and none that it has already."""
    strategies = dict(setup.options)
    _require_known(subject, strategies)
    if setup.vary_options:
        strategies = dict.fromkeys(_booleans(subject), _BOOLEANS) | strategies
    count, usual = max(4, setup.profile.examples // 3), subject.arguments
    values = {}
    for name, strategy in strategies.items():
        drawn = draw_cases(_boxed(strategy), _itself, count, setup.seed)
        if name in usual:
            drawn = [draw for draw in drawn if not _same(draw.case["value"], usual[name])]
        if strategy is _BOOLEANS and usual.get(name, 0) is None and name not in setup.options:
            drawn = [draw for draw in drawn if draw.case["value"]]
        if drawn:
            values[name] = drawn
    return values


def _booleans(subject: OptimizerSpec) -> list[str]:
    """The arguments that are True or False, or None with a boolean annotation."""
    return [
        name
        for name, parameter in subject.parameters.items()
        if isinstance(parameter.default, bool)
        or (parameter.default is None and _is_optional_bool(str(parameter.annotation)))
    ]


def _is_optional_bool(annotation: str) -> bool:
    return annotation.removeprefix("typing.") in ("bool | None", "None | bool", "Optional[bool]")


def _require_known(subject: OptimizerSpec, options: Mapping[str, Any]) -> None:
    if not (options := {k: v for k, v in options.items() if k not in list_choices(subject)}):
        return
    known = subject.parameters
    if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in known.values()):
        return
    names = [name for name in known if name not in ("params", "objective")]
    if not names:
        raise UsageError(
            "options= needs a factory that takes arguments: pass the class or the function "
            "itself, or a functools.partial of it"
        )
    for name in options:
        if name not in names:
            raise unknown("option", name, names)


@lru_cache(maxsize=256)
def _boxed(strategy: st.SearchStrategy[Any]) -> st.SearchStrategy[Case]:
    return st.fixed_dictionaries({"value": strategy})


def _itself(case: Case) -> tuple[Hashable]:
    return (fingerprint(case),)


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and repr(one) == repr(other)


def _without(options: Options, name: str) -> Options:
    return {key: value for key, value in options.items() if key != name}
