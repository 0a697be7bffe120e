"""A digest of the project modules that were imported before tracking began.

What they executed and read is unknown, and a test may have patched them since. So all of their code
counts, and so do the values that they now hold in memory.
"""

import gc
import hashlib
import inspect
import math
import re
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from adaprops.tracking.digests import (
    digest_file,
    digest_nested_code,
    digest_value,
    load_module_code,
)
from adaprops.tracking.origins import (
    Origin,
    UntrackedInputError,
    get_loaded_namespaces,
    get_origin,
)

Namespace = Mapping[str, Any]

_IMPORT_TIME: float = sys.modules["adaprops"]._IMPORT_TIME
_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes)
# Their instances refer to the state of the whole process, and hold no optimizer's settings.
_SKIPPED_PACKAGES = ("_io", "_pytest", "adaprops", "hypothesis", "logging", "os", "threading")
_INTERPRETER_CACHES = ("_abc_impl", "__slotnames__", "__annotat")
_MAX_OBJECT_COUNT = 200_000  # about a second of hashing


def digest_preloaded(namespaces: Sequence[Namespace], roots: Iterable[object]) -> str:
    """Digest the modules with these globals, and all project data that `roots` refer to."""
    files = [_digest_module_file(namespace) for namespace in namespaces]
    # A test module's values count only if something else refers to them.
    modules = [_get_members(names) for names in namespaces if "@pytest_ar" not in names]
    try:
        return digest_value([files, _digest_objects([*roots, modules, _find_library_patches()])])
    except Exception as error:  # `repr` and `tolist` run other packages' code
        raise UntrackedInputError(
            f"a module was imported before adaprops ran, and its data has no digest: {error}"
        ) from error


def _digest_module_file(namespace: Namespace) -> object:
    if not isinstance(file := namespace.get("__file__"), str) or not Path(file).is_file():
        return None
    status = Path(file).stat()
    digest = _digest_file_version(file, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    if status.st_mtime < _IMPORT_TIME:
        return digest
    # The file may be newer than the module, so the digest holds for this module object only.
    return digest, _IMPORT_TIME, id(namespace)


@cache
def _digest_file_version(file: str, *version: int) -> object:
    code = load_module_code(file) if file.endswith(".py") else None
    return digest_file(file), code and digest_nested_code(code)


def _find_library_patches() -> list[object]:
    return [
        (namespace["__name__"], name, value)
        for namespace in get_loaded_namespaces()
        if get_origin(namespace) in (Origin.LIBRARY, Origin.ADAPROPS)
        for name, value in list(namespace.items())
        if type(value) is FunctionType and _is_project_function(value)
    ]


def _digest_objects(roots: list[object]) -> str:
    digest, queue = hashlib.sha256(), deque(roots)
    visited: dict[int, tuple[int, object]] = {}  # keeps each object alive, so ids stay unique
    while queue:
        value = _unwrap_library_function(queue.popleft())
        if type(value) in _SCALAR_TYPES:
            token = ascii(value)
        elif id(value) in visited:
            token = f"reference {visited[id(value)][0]}"
        else:
            # Whether equal tuples are one object depends on how the module was compiled.
            if type(value) not in (tuple, frozenset):
                visited[id(value)] = len(visited), value
            queue.extend(parts := list(_get_parts(value)))
            token = f"{type(value).__name__!a} {len(parts)}"
        if len(visited) + len(queue) > _MAX_OBJECT_COUNT:
            raise ValueError(f"it holds over {_MAX_OBJECT_COUNT:,} objects")
        digest.update(f"{token}\n".encode())
    return digest.hexdigest()


def _get_parts(value: Any) -> Iterable[object]:
    value_type = type(value)
    if value_type in (tuple, list):
        return list(value)
    if value_type is dict:
        return list(value.items())
    if value_type in (set, frozenset):
        return sorted(value, key=_format_without_address)
    if value_type is CodeType:
        return [digest_nested_code(value)]
    if value_type is FunctionType:
        if not _is_project_function(value):
            return value.__module__, value.__code__
        defaults = value.__defaults__, value.__kwdefaults__
        module = sys.modules.get(value.__globals__.get("__name__"))
        return value.__code__, defaults, value.__closure__, vars(value), module
    if issubclass(value_type, ModuleType):
        namespace = object.__getattribute__(value, "__dict__")
        is_project = get_origin(namespace) is Origin.PROJECT
        return namespace.get("__name__"), is_project and _get_members(namespace)
    if issubclass(value_type, type):
        return _get_class_parts(value)
    return _get_instance_parts(value)


def _get_class_parts(cls: type) -> Iterable[object]:
    members = [item for item in vars(cls).items() if not item[0].startswith(_INTERPRETER_CACHES)]
    module = sys.modules.get(cls.__module__)
    # A class that was created at run time may name any module.
    is_exported = module is not None and vars(module).get(cls.__name__) is cls
    is_builtin = cls.__module__ == "builtins"
    if module and (is_exported or is_builtin) and get_origin(vars(module)) is not Origin.PROJECT:
        members = [m for m in members if type(m[1]) in _SCALAR_TYPES or _is_project_function(m[1])]
    return cls.__qualname__, module, cls.__bases__, members


def _get_instance_parts(value: Any) -> Iterable[object]:
    cls = type(value)
    if str(cls.__module__).partition(".")[0] in _SKIPPED_PACKAGES:
        return ()
    if hasattr(cls, "tolist"):  # an array of any framework
        if math.prod(getattr(value, "shape", ())) > _MAX_OBJECT_COUNT:
            raise ValueError(f"it holds an array of over {_MAX_OBJECT_COUNT:,} elements")
        return cls, str(getattr(value, "dtype", "")), _format_without_address(value.tolist())
    attributes = object.__getattribute__(value, "__dict__") if cls.__dictoffset__ else None
    referents = [referent for referent in gc.get_referents(value) if referent is not cls]
    is_leaf = issubclass(cls, _SCALAR_TYPES) or not (referents or attributes)
    return cls, attributes, referents, is_leaf and _format_without_address(value)


def _get_members(namespace: Namespace) -> list[tuple[str, object]]:
    return [(name, value) for name, value in namespace.items() if not name.startswith("__")]


def _unwrap_library_function(value: object) -> object:
    """PyTorch wraps a class's `step` when the first instance is built, which is no change."""
    if type(value) is not FunctionType:
        return value
    return inspect.unwrap(
        value, stop=lambda one: type(one) is not FunctionType or _is_defined_in_project(one)
    )


def _is_project_function(value: object) -> bool:
    function = _unwrap_library_function(value)
    return type(function) is FunctionType and _is_defined_in_project(function)


def _is_defined_in_project(function: FunctionType) -> bool:
    return get_origin(function.__globals__) is Origin.PROJECT


def _format_without_address(value: object) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
