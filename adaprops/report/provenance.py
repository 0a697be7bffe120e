"""The command, versions and hardware of a run. It identifies no user and no host."""

import os
import platform
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from adaprops.base.paths import shorten_paths

_REQUIRED_PACKAGES = ("adaprops", "numpy", "hypothesis")
_OPTIONAL_PACKAGES = ("autograd", "jax", "keras", "mlx", "optax", "pytest_benchmark", "torch")
_WORD_START = r"""(?<![^\s='"])"""


def collect_provenance(command: str) -> dict[str, Any]:
    return {
        "command": shorten_paths(command),
        "versions": _collect_versions(command),
        "hardware": {
            "processor": _get_processor_name(),
            "cores": count_available_cores(),
            "system": f"{platform.system()} {platform.machine()}",
        },
    }


def _collect_versions(command: str) -> dict[str, str]:
    # A target's own library, such as pytorch_optimizer, is a loaded module that the command names.
    words = re.findall(rf"{_WORD_START}[A-Za-z]\w*", command)
    loaded = [name for name in (*_OPTIONAL_PACKAGES, *words) if name in sys.modules]
    versions = {"python": platform.python_version()}
    for name in dict.fromkeys((*_REQUIRED_PACKAGES, *loaded)):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _get_processor_name() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def count_available_cores() -> int:
    # In a container, the cores that the process may use are fewer than the host's.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
