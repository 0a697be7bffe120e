"""Digests of bytecode, files, directories and installed packages."""

import dis
import hashlib
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, SourceFileLoader
from inspect import CO_HAS_DOCSTRING
from itertools import pairwise
from pathlib import Path
from types import CodeType

from adaprops.tracking.origins import UntrackedInputError, is_installed

# The compiler stores these in each class. They change when a method's body or position does.
_COMPILER_ATTRIBUTES = ("__firstlineno__", "__static_attributes__")
# Larger installed files are identified by their size: hashing a framework's would take seconds.
_MAX_HASHED_BINARY_BYTES = 2**22
_GENERATED_DIRECTORIES = frozenset({"__pycache__", ".adaprops"})


def digest_value(value: object) -> str:
    """Digest a value whose `repr` is the same in every process."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and every code object that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


def digest_code(code: CodeType) -> str:
    """Digest one code object, excluding its line numbers and the bodies of nested functions."""
    if "__firstlineno__" in code.co_names:
        body: object = [
            (current.opname, current.arg if current.jump_target else _describe(current.argval))
            for current, following in pairwise(dis.get_instructions(code))
            if following.argval not in _COMPILER_ATTRIBUTES
        ]
    else:
        body = code.co_code, _describe(code.co_consts), code.co_names, code.co_varnames
    closure = code.co_freevars, code.co_cellvars
    return digest_value([_describe(code), body, closure, code.co_exceptiontable])


def digest_line_numbers(code: CodeType) -> str:
    return digest_value([code.co_firstlineno, code.co_linetable])


def digest_nested_code(code: CodeType) -> str:
    return digest_value([(digest_code(one), digest_line_numbers(one)) for one in walk_code(code)])


def load_module_code(path: str) -> CodeType | None:
    """Return the code that importing `path` would run, which a stale .pyc file may supply."""
    try:
        return SourceFileLoader("module", path).get_code("module")
    except OSError, SyntaxError, ValueError, EOFError:
        return None


def get_file_type(path: str) -> int | None:
    """Return the file type bits of its mode, or None if `path` does not exist."""
    try:
        return stat.S_IFMT(Path(path).stat().st_mode)
    except OSError, ValueError:
        return None


def digest_file(path: str) -> str:
    if (file_type := get_file_type(path)) in (None, stat.S_IFDIR):
        return str(file_type)
    if file_type != stat.S_IFREG:  # reading a pipe or a device would consume its data
        raise UntrackedInputError(f"it reads {path}, which is not a regular file")
    try:
        if is_installed(path) and (size := Path(path).stat().st_size) > _MAX_HASHED_BINARY_BYTES:
            return f"{size} bytes"
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return str(error.errno)


def digest_directory(path: str) -> str:
    try:
        names = {entry.name for entry in Path(path).iterdir()}
    except OSError as error:
        return str(error.errno)
    return digest_value(sorted(names - _GENERATED_DIRECTORIES))


def find_module(name: str, search_path: Sequence[str] | None = None) -> ModuleSpec | None:
    """Locate a module. Unlike `importlib.util.find_spec`, this imports no parent package."""
    specs = (finder.find_spec(name, search_path) for finder in list(sys.meta_path))
    return next(filter(None, specs), None)


def digest_package(name: str) -> str:
    """Digest the files of the top-level package `name`, since a version may not have changed."""
    spec = find_module(name)
    if spec is None or not spec.submodule_search_locations:
        return digest_file(spec.origin) if spec and spec.origin else "missing"
    return digest_value(list(map(_digest_package_directory, spec.submodule_search_locations)))


@cache
def _digest_package_directory(root: str) -> str:
    digest = hashlib.sha256()
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        subdirectories[:] = sorted(set(subdirectories) - _GENERATED_DIRECTORIES)
        for name in sorted(name for name in names if name.endswith((".py", *EXTENSION_SUFFIXES))):
            path = Path(directory, name)
            with suppress(OSError):  # nothing can import it either
                size = path.stat().st_size
                digest.update(f"{name!a} {size}".encode())
                if size <= _MAX_HASHED_BINARY_BYTES:
                    digest.update(path.read_bytes())
    return digest.hexdigest()


def _describe(constant: object) -> object:
    """Reduce code to what introspection sees of it, and put a set's elements in a fixed order."""
    if isinstance(constant, CodeType):
        code = constant
        argument_count = code.co_argcount + code.co_kwonlyargcount
        counts = code.co_argcount, code.co_posonlyargcount, code.co_flags
        docstring = code.co_consts[0] if code.co_flags & CO_HAS_DOCSTRING else None
        return code.co_qualname, counts, code.co_varnames[:argument_count], docstring
    if isinstance(constant, frozenset):
        return "frozenset", sorted(map(ascii, constant))
    return list(map(_describe, constant)) if isinstance(constant, tuple) else ascii(constant)
