"""The values to try for each of a constructor's arguments."""

import re
from dataclasses import dataclass
from enum import Enum
from functools import partial
from inspect import Parameter
from typing import Any

from adaprops.backends import EPS, OptimizerSpec, cache_per_spec, list_choices
from adaprops.cases import Named
from adaprops.scenarios.numbers import is_number, moved
from adaprops.scenarios.source import documented, keywords, optional_keys, string_choices

_NO_NUMBER = re.compile(r"mask|_fn$|device|dimension_numbers|^name$")
_CONTAINER = re.compile(r"(?i)\b(dict|mapping|list|sequence|tuple|set|callable)\[.*\]")
_NO_NUMBER_TYPE = re.compile(r"(?i)\W*(optional\W+|an? )*(str|list|dict|callable|function)")
# A plural names several things, unless it is what a number counts.
_PLURAL = re.compile(r"(?<![sui])(?<!ep|ia)(?<!step|iter|tion|poch)(?<!dim|bit)s$")


@dataclass(frozen=True)
class Candidate:
    name: str
    values: tuple[Any, ...]  # never the default; the likeliest to matter first
    numeric: bool = False  # it sets an amount, where the others choose between paths


@cache_per_spec
def candidates(subject: OptimizerSpec) -> list[Candidate]:
    """In the signature's order. Arguments that the user gave are left out."""
    factory = subject.factory
    given = {
        "params",
        "objective",
        "model",
        *subject.options,
        *(factory.keywords if isinstance(factory, partial) else ()),
    }
    found = (
        _candidate(subject, parameter)
        for name, parameter in keywords(subject).items()
        if name not in given and parameter.kind is not Parameter.POSITIONAL_ONLY
    )
    own = (
        Candidate(k, values[1:]) for k, values in list_choices(subject).items() if k not in given
    )
    return [candidate for candidate in (*found, *own) if candidate.values]


def key_sets(subject: OptimizerSpec) -> list[dict[str, Any]]:
    """Keys that turn a path on only together, as a low-rank projection's do."""

    def chosen(key: str, default: Any) -> Any:
        return moved(key, default, "")[0] if default is None or is_number(default) else default

    given = subject.arguments.keys()
    sets = (keys for keys in optional_keys(subject) if keys and not keys.keys() & given)
    return [{key: chosen(key, default) for key, default in keys.items()} for keys in sets]


def has_guessed_type(spec: OptimizerSpec, name: str) -> bool:
    """Return True if nothing shows the argument's type, so that our value may cause a crash."""
    argument = keywords(spec).get(name)
    is_typed = re.search(
        r"\b(bool|int|float|str|Literal)\b", str(getattr(argument, "annotation", ""))
    )
    return argument is not None and argument.default is None and not is_typed


def plain(value: Any) -> Any:
    """The value, or its name if it is a dtype or a member of an enum."""
    if isinstance(value, Enum):
        return Named(value.name)
    name = str(getattr(value, "__name__", value)).removeprefix("torch.")
    return Named(name) if name in EPS and not isinstance(value, str) else value


def _candidate(subject: OptimizerSpec, parameter: Parameter) -> Candidate:
    name, default = parameter.name, parameter.default
    annotation = "" if parameter.annotation is Parameter.empty else str(parameter.annotation)
    # JAX's scalars are annotated with a long union, in which only float says what is meant.
    kinds = {"float"} if "jax" in annotation else {"bool", "int", "float", "str"}
    kinds &= set(re.findall(r"\w+", _CONTAINER.sub("", annotation)))
    is_optional = re.search(r"None|Optional", _CONTAINER.sub("", annotation))
    off = [None] if default is not None and is_optional else []
    numeric = bool(kinds) and kinds <= {"int", "float"} and not _NO_NUMBER.search(name)
    numeric = numeric and "Literal" not in annotation
    values: list[Any] = []
    if isinstance(default, bool):
        values = [not default]
    elif isinstance(default, Enum):
        values = [plain(member) for member in type(default)]
    elif isinstance(plain(default), Named) or (default is None and "dtype" in name):
        values = [Named("float32"), Named("bfloat16"), Named("float64")]
    elif is_number(default) or isinstance(default, tuple | list) or (default is None and numeric):
        default = tuple(default) if isinstance(default, list) else default
        return Candidate(name, (*moved(name, default, annotation), *off), numeric=True)
    elif default is None and kinds == {"bool"}:
        values = [True, False]
    elif default is None or isinstance(default, str):
        literals = re.findall(r"Literal\[(.*?)\]", annotation)
        values = re.findall(r"['\"](.*?)['\"]", "".join(literals)) + string_choices(subject, name)
        may_be_number = kinds & {"int", "float"} or annotation in (
            "",
            "typing.Optional[typing.Any]",
        )
        if not annotation and _holds_no_number(subject, name):
            may_be_number = False
        if default is None and not values and may_be_number and not _NO_NUMBER.search(name):
            return Candidate(name, tuple(moved(name, None, annotation)), numeric=True)
        values += off
    return Candidate(name, tuple(v for v in dict.fromkeys(values) if v != plain(default)))


def _holds_no_number(subject: OptimizerSpec, name: str) -> bool:
    """For an argument with no annotation. A number in the wrong place would crash it unfairly."""
    if words := documented(subject, name):
        return bool(_NO_NUMBER_TYPE.match(words))
    return bool(_PLURAL.search(name)) and not re.search(r"^(n|num|max|min)_", name)
