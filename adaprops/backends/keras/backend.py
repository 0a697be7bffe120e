"""Keras does not import without its back end, which is TensorFlow unless it is told otherwise."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_VARIABLE = "KERAS_BACKEND"


class _BackendSelector(MetaPathFinder):
    """Waits for Keras's import, since until then a module may make its own choice."""

    chosen: str | None = None

    def find_spec(self, name: str, *rest: Any, **named: Any) -> None:
        if name == "keras.src" and (backend := _choose_fallback_backend()):
            self.chosen = os.environ[_VARIABLE] = backend


@contextmanager
def usable_backend() -> Iterator[None]:
    """Name an installed back end for an import that would otherwise fail."""
    sys.meta_path.insert(0, finder := _BackendSelector())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if finder.chosen:
            os.environ.pop(_VARIABLE, None)


def _choose_fallback_backend() -> str | None:
    if (
        os.environ.get(_VARIABLE)
        or _read_configured_backend() != "tensorflow"
        or _is_installed("tensorflow")
    ):
        return None
    return next(filter(_is_installed, ("jax", "torch")), None)


def _read_configured_backend() -> object:
    home = Path(os.environ.get("KERAS_HOME", "~/.keras"))
    with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
        return json.loads((home.expanduser() / "keras.json").read_bytes())["backend"]
    return "tensorflow"


def _is_installed(package: str) -> bool:
    return sys.modules.get(package) is not None or find_spec(package) is not None
