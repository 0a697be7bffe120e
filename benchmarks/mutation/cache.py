"""Answers kept between runs, for these versions of the libraries and of the oracle."""

import ast
import hashlib
import json
import platform
from importlib.metadata import version
from pathlib import Path

_PACKAGES = ("numpy", "torch", "pytorch_optimizer", "torch_optimizer", "jax", "optax")
_DECIDING = "cases drawing edits in_optax in_torch judging libraries options oracle slips"


def versions():
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


class Cache:
    def __init__(self, root):
        sources = [
            Path(__file__).with_name(f"{name}.py").read_bytes() for name in _DECIDING.split()
        ]
        self.folder = root / _digest([versions(), [ast.dump(ast.parse(s)) for s in sources]])
        self.folder.mkdir(parents=True, exist_ok=True)

    def get(self, key, compute, *arguments):
        if not self._path(key).exists():
            self.put(key, compute(*arguments))
        return self.peek(key)

    def peek(self, key):
        path = self._path(key)
        return json.loads(path.read_bytes()) if path.exists() else None

    def put(self, key, value):
        draft = self._path(key).with_suffix(".part")
        draft.write_text(json.dumps(value), encoding="utf-8")
        draft.replace(self._path(key))

    def _path(self, key):
        return self.folder / f"{_digest(key)}.json"


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
