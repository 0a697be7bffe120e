"""Parses, loads and formats TARGET strings."""

import ast
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from adaprops import optimizers
from adaprops.backends import frameworks
from adaprops.base.errors import MissingModuleError, UsageError, unknown
from adaprops.base.imports import load_module, load_object

BUILT_INS = {"adanorm": "AdaNorm", "adadiag": "AdaDiag", "adafull": "AdaFull"}

_TARGET_FORMS = "adanorm, adadiag, adafull, package.module:Name, path/file.py:Name or a bare module"
_SPEC_PATTERN = re.compile(
    r"(?:(?P<source>.+?)\s*:\s*)??(?P<name>[\w.]+)\s*(?P<arguments>\(.*\))?", flags=re.DOTALL
)


def is_bare_module(spec: str) -> bool:
    is_dotted_name = all(map(str.isidentifier, spec.split(".")))
    return spec.endswith(".py") or (is_dotted_name and spec not in BUILT_INS)


def get_parent_module(spec: str) -> str | None:
    """Return `module` for a spec of the form `module:Name`, and None for any other."""
    module, _, name = spec.rpartition(":")
    return module if module and name.isidentifier() else None


def strip_dtype_tag(name: str) -> str:
    """Return a target's name without its `[dtype]` suffix."""
    return re.sub(r"\[\w+\]$", "", name)


def load_bare_module(spec: str, root: Path) -> ModuleType:
    try:
        with _enter_import_contexts():
            return load_module(spec, root)
    except MissingModuleError as error:
        raise UsageError(_suggest_target(spec) or str(error)) from None


def load_factory(spec: str, root: Path) -> Any:
    """Return the factory that `spec` names, with its arguments bound. It is not called."""
    parts = _parse_spec(spec)
    source, name = parts["source"], parts["name"]
    with _enter_import_contexts():
        factory = (
            load_object(source, name, root) if source else getattr(optimizers, BUILT_INS[name])
        )
    if not parts["arguments"]:
        return factory
    if not callable(factory):
        raise UsageError(f"{name} cannot be called: leave out the arguments in {spec!r}")
    args, kwargs = _parse_arguments(parts["arguments"])
    return partial(factory, *args, **kwargs)


def split_spec(spec: str) -> tuple[str, str]:
    """Return the module or file, and the name in it. Raises UsageError if `spec` is malformed."""
    parts = _parse_spec(spec)
    source, name = parts["source"], parts["name"]
    return (source, name) if source else (optimizers.__name__, BUILT_INS[name])


def format_arguments(factory: partial[Any]) -> str | None:
    """Return the bound arguments as in a spec, or None if they are not all literals."""
    arguments = [*map(repr, factory.args), *(f"{k}={v!r}" for k, v in factory.keywords.items())]
    text = f"({', '.join(arguments)})"
    try:
        _parse_arguments(text)
    except UsageError:
        return None
    return text


def _parse_spec(spec: str) -> re.Match[str]:
    parts = _SPEC_PATTERN.fullmatch(spec.strip())
    if parts is None or not (parts["source"] or parts["name"] in BUILT_INS):
        raise UsageError(f"{spec!r} does not name one optimizer: a target is {_TARGET_FORMS}")
    return parts


@contextmanager
def _enter_import_contexts() -> Iterator[None]:
    with ExitStack() as stack:
        for framework in frameworks():
            stack.enter_context(framework.importing())
        yield


def _suggest_target(spec: str) -> str | None:
    """Return a correction for a `spec` that names no module, or None if there is no obvious one."""
    module, _, name = spec.rpartition(".")
    if module and name[0].isupper():
        return f"there is no module {spec!r}: did you mean '{module}:{name}'?"
    if spec.lower().startswith("ada") and not module:
        return f"{unknown('target', spec, BUILT_INS)} A target is {_TARGET_FORMS}."
    return None


def _parse_arguments(arguments: str) -> tuple[list[Any], dict[str, Any]]:
    try:
        match ast.parse(f"_{arguments}", mode="eval").body:
            case ast.Call(ast.Name(), args, keywords) if all(keyword.arg for keyword in keywords):
                kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                if len(kwargs) == len(keywords):
                    return [ast.literal_eval(arg) for arg in args], kwargs
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        pass
    raise UsageError(
        f"cannot read the arguments {arguments}: give each once, as a literal such as lr=0.1 or "
        "betas=(0.9, 0.99). For anything else, write a factory and name that"
    )
