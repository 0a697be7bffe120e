"""Imports the object that `package.module:Name` or `path/file.py:Name` names, and the inverse."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from adaprops.base import search_path
from adaprops.base.containment import contained
from adaprops.base.errors import MissingModuleError, UsageError, describe_exception, unknown
from adaprops.base.progress import working_on
from adaprops.base.results import with_output

# The top-level packages of the targets. The cache tracks them by function, even when installed.
TARGET_PACKAGES: set[str] = set()


@dataclass(frozen=True)
class Address:
    """The import spec of an object, from which another process can load it."""

    spec: str
    root: Path  # put on sys.path, and the base of relative file paths


def load_module(source: str, root: Path) -> ModuleType:
    """Import `source`, which is a module name or the path of a .py file relative to `root`."""
    if source.endswith(".py"):
        if not (root / source).is_file():
            raise UsageError(f"there is no file {source!r} in {root}")
    elif not all(part.isidentifier() for part in source.split(".")):
        raise UsageError(f"{source!r} is neither a module's name nor the path of a .py file")
    TARGET_PACKAGES.add(source.partition(".")[0])
    search_path.register_directory(root, first=True)
    importlib.invalidate_caches()
    with importing(source):
        if source.endswith(".py"):
            return _import_file((root / source).resolve())
        return importlib.import_module(source)


@contextmanager
def importing(source: str) -> Iterator[None]:
    """Convert any exception from importing `source` to UsageError.

    That includes pytest's Skipped, which would otherwise let the run succeed.
    """
    with working_on(f"importing {source}"), contained(keep_settings=True) as output:
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
                raise MissingModuleError(
                    f"there is no module {error.name!r}: install it, run from the directory that "
                    "holds it, or give path/file.py:Name"
                ) from None
            message = f"importing {source} raised {describe_exception(error)}"
            raise UsageError(with_output(message, output.text())) from None


def load_object(source: str, name: str, root: Path) -> Any:
    """Return the attribute `name`, which may be dotted, of the module or file `source`."""
    value: Any = load_module(source, root)
    for part in name.split("."):
        with importing(source):  # a module's __getattr__ may import lazily
            has_attribute = hasattr(value, part)
        if not has_attribute:
            public_names = [attribute for attribute in dir(value) if not attribute.startswith("_")]
            raise UsageError(f"in {source}, {unknown('name', part, public_names)}")
        value = getattr(value, part)
    return value


def find_address(value: Any, definition: Any) -> Address | None:
    """Return the Address of `value`, or None unless `definition`'s qualified name imports it."""
    module = sys.modules.get(getattr(definition, "__module__", ""))
    file, name = getattr(module, "__file__", None), getattr(definition, "__qualname__", "")
    # Importing a script would run it again.
    if module is None or file is None or module.__name__ == "__main__":
        return None
    resolved: Any = module
    for part in name.split("."):
        resolved = getattr(resolved, part, None)
    if resolved is not value:
        return None
    path, parts = Path(file), module.__name__.split(".")
    module_path = path.parent if path.stem == "__init__" else path.with_suffix("")
    if list(module_path.parts[-len(parts) :]) != parts or not all(map(str.isidentifier, parts)):
        return Address(f"{path.name}:{name}", path.parent)
    is_installed = path.is_relative_to(sys.prefix) and "site-packages" in path.parts
    root = Path.cwd() if is_installed else module_path.parents[len(parts) - 1]
    return Address(f"{module.__name__}:{name}", root)


def _import_file(path: Path) -> ModuleType:
    """Import `path` under its package name if that resolves to it, so relative imports work."""
    directory, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (directory / "__init__.py").is_file():
        directory, parts = directory.parent, [directory.name, *parts]
    search_path.register_directory(directory, first=False)
    if all(map(str.isidentifier, parts)):
        top_level_spec = importlib.util.find_spec(parts[0])
        expected_origin = directory / parts[0] / "__init__.py" if path.parent != directory else path
        if (
            top_level_spec
            and top_level_spec.origin
            and Path(top_level_spec.origin).resolve() == expected_origin
        ):
            return importlib.import_module(".".join(parts))
    name = f"adaprops_file_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
