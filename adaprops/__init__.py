"""Property-based tests and benchmarks for adaptive optimizers.

pytest imports this file in every run through the plugin, so each name loads on first use.
"""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adaprops.api.check import check as check
    from adaprops.api.manifold import stable_manifold as stable_manifold
    from adaprops.api.parametrize import parametrize_with_checks as parametrize_with_checks
    from adaprops.api.preconditioners import preconditioners as preconditioners
    from adaprops.api.scenario import run_scenario as run_scenario
    from adaprops.api.user_checks import define_check as define_check
    from adaprops.backends import from_optax as from_optax
    from adaprops.backends import from_torch as from_torch
    from adaprops.backends.framework import Framework as Framework
    from adaprops.backends.loss import Loss as Loss
    from adaprops.backends.trainer import Trainer as Trainer
    from adaprops.base.errors import Undefined as Undefined
    from adaprops.base.errors import UsageError as UsageError
    from adaprops.base.protocol import Optimizer as Optimizer
    from adaprops.base.results import Report as Report
    from adaprops.base.results import Result as Result
    from adaprops.base.results import Verdict as Verdict
    from adaprops.bench.training.task import TrainingTask as TrainingTask
    from adaprops.optimizers import AdaDiag as AdaDiag
    from adaprops.optimizers import AdaFull as AdaFull
    from adaprops.optimizers import AdaNorm as AdaNorm

# For the cache: a file that was modified before this has not changed since a test imported it.
_IMPORT_TIME = time.time()

_EXPORTS = {
    "backends": "from_optax from_torch",
    "backends.framework": "Framework",
    "backends.loss": "Loss",
    "backends.trainer": "Trainer",
    "api.check": "check",
    "api.manifold": "stable_manifold",
    "api.parametrize": "parametrize_with_checks",
    "api.preconditioners": "preconditioners",
    "api.scenario": "run_scenario",
    "api.user_checks": "define_check",
    "base.errors": "Undefined UsageError",
    "base.protocol": "Optimizer",
    "base.results": "Report Result Verdict",
    "bench.training.task": "TrainingTask",
    "optimizers": "AdaDiag AdaFull AdaNorm",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'adaprops' has no attribute {name!r}")
    return getattr(import_module(f"adaprops.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
