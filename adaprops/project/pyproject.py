"""Finds the [tool.adaprops] table, and rejects misspellings, which would disable the gate."""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from adaprops.base.errors import UsageError
from adaprops.base.files import make_nesting_error, read_bytes, require_shallow

_TABLE_PATH = ("tool", "adaprops")
_MAX_BYTES = 2**20  # tomllib needs about a second for this much
# difflib ratios that match a typo of one character. "tool" is short, so its ratio falls further.
_SIMILARITY_CUTOFF = 0.8
_TOOL_SIMILARITY_CUTOFF = 0.7


def find_table() -> tuple[Path, Any] | None:
    """Return the path and table of the nearest pyproject.toml with one, within the repository."""
    working_directory = Path.cwd()
    for directory in (working_directory, *working_directory.parents):
        path = directory / "pyproject.toml"
        if path.is_file():
            data = _load_toml(path)
            for table_path in _find_similar_tables(data):
                if table_path != _TABLE_PATH:
                    raise UsageError(
                        f"{path} has [{'.'.join(table_path)}]: did you mean [tool.adaprops]?"
                    )
            if _TABLE_PATH in _find_similar_tables(data):
                return path, data["tool"]["adaprops"]
        if (directory / ".git").exists():
            break
    return None


def _load_toml(path: Path) -> dict[str, Any]:
    content = read_bytes(path, "settings file", _MAX_BYTES)
    try:
        data = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which TOML requires: re-encode it") from None
    except RecursionError:
        raise make_nesting_error(path) from None
    except ValueError as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    require_shallow(data, path)
    return data


def _find_similar_tables(data: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    """Yield the paths of tables named like ours. Elsewhere the name may be a dependency's."""
    for key, table in data.items():
        if isinstance(table, dict) and _is_similar(key, "adaprops", "tool.adaprops"):
            yield (key,)
        elif isinstance(table, dict) and _is_similar(key, "tool", cutoff=_TOOL_SIMILARITY_CUTOFF):
            similar_names = (name for name in table if _is_similar(name, "adaprops"))
            yield from ((key, name) for name in similar_names)
            if isinstance(pytest := table.get("pytest"), dict) and "adaprops" in pytest:
                yield key, "pytest", "adaprops"


def _is_similar(name: str, *candidates: str, cutoff: float = _SIMILARITY_CUTOFF) -> bool:
    return bool(difflib.get_close_matches(name.lower(), candidates, cutoff=cutoff))
