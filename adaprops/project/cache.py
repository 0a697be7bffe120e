"""Stores each check's last result, and reuses it while nothing that it depended on has changed."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from adaprops.base.errors import UsageError
from adaprops.base.files import OUTPUT_DIRECTORY, read_bytes, write_text
from adaprops.base.formatting import format_count
from adaprops.base.locations import Location
from adaprops.base.results import Result, Verdict
from adaprops.cases.checksums import hash_json
from adaprops.tracking.digests import digest_value
from adaprops.tracking.tracker import Dependency, Kind, Tracker

CACHE_NOTE = (
    "results are from an earlier run of the same code and settings: --no-cache, or "
    "cache = false in pyproject.toml, runs them again"
)

# The frameworks' compiled code reads these environment variables, where no tracker sees it.
_FRAMEWORK_VARIABLE = re.compile(
    r"(ATEN|CUBLAS|CUDA|DNNL|JAX|KERAS|MKL|MLX|NPY|NVIDIA|ONEDNN|OPENBLAS|(PY)?TORCH\w*|TRITON|XLA)"
    r"_(?!NUM_THREADS|PLATFORMS|VISIBLE_DEVICES)"  # workers set these, and the device is a setting
)


@dataclass(frozen=True)
class CacheEntry:
    """The file for one check's last result on one optimizer."""

    path: Path
    key: str  # of the settings and the import phase
    tracker: Tracker

    @classmethod
    def locate(
        cls, tracker: Tracker, names: Sequence[object], settings: object, roots: Iterable[object]
    ) -> Self:
        """`names` select the file, and `settings` must be equal for a hit.

        Raises UntrackedInputError.
        """
        variables = sorted(
            item for item in os.environ.items() if _FRAMEWORK_VARIABLE.match(item[0])
        )
        key = digest_value([names, settings, sys.version, variables, tracker.finish_imports(roots)])
        label = re.sub(r"\W+", "-", f"{names[0]}-{names[1]}", flags=re.ASCII)[-100:]
        return cls(OUTPUT_DIRECTORY / "cache" / f"{label}-{hash_json(names)}.json", key, tracker)

    def read(self) -> Result | None:
        """Return None if the file is missing, stale or damaged."""
        with suppress(Exception):  # a damaged file may hold values of any type
            data = json.loads(read_bytes(self.path, "cache entry"))
            dependencies = [Dependency(Kind(kind), *names) for kind, *names in data["dependencies"]]
            digests = list(map(self.tracker.compute_digest, dependencies))
            if data["checksum"] == hash_json([self.key, dependencies, digests, data["result"]]):
                return _decode_result(data["result"])
        return None

    def write(self, result: Result) -> None:
        """Store `result`, unless the directory is read-only. Raises UntrackedInputError."""
        quotes_lines = result.verdict != Verdict.PASS or bool(result.lines)
        dependencies = self.tracker.get_dependencies(line_numbers=quotes_lines)
        sorted_dependencies, encoded = sorted(dependencies), _encode_result(result)
        checksum = hash_json(
            [
                self.key,
                sorted_dependencies,
                [dependencies[dependency] for dependency in sorted_dependencies],
                encoded,
            ]
        )
        data = {"checksum": checksum, "dependencies": sorted_dependencies, "result": encoded}
        with suppress(UsageError):  # a read-only directory must not abort the run
            write_text(self.path, json.dumps(data))


def summarize_cache_use(results: Sequence[Result]) -> list[str]:
    """Return a note on the results that were reused, and one for each reason against caching."""
    hit_count = sum(result.cached for result in results)
    reasons = Counter(result.uncached_reason for result in results if result.uncached_reason)
    notes = [f"{hit_count} of {len(results)} {CACHE_NOTE}"] if hit_count else []
    for reason, count in reasons.items():
        notes.append(
            f"{count} of {format_count(len(results), 'result')} cannot be cached: {reason}"
        )
    return notes


def _encode_result(result: Result) -> dict[str, Any]:
    lines = [[*line, ran] for line, ran in result.lines.items()]
    also, location = list(map(_encode_result, result.also)), result.location
    return vars(result) | {"also": also, "lines": lines, "location": location and vars(location)}


def _decode_result(data: dict[str, Any]) -> Result:
    return replace(
        Result(**data),
        verdict=Verdict(data["verdict"]),
        expected=Verdict(data["expected"]),
        also=tuple(map(_decode_result, data["also"])),
        location=data["location"] and Location(**data["location"]),
        lines={(file, number): ran for file, number, ran in data["lines"]},
        seconds=0.0,
        cached=True,
    )
