"""The pytest entry point. Every pytest run loads it, so it does nothing until a flag asks."""

from contextlib import ExitStack
from typing import Any

import pytest

from adaprops.api.flags import ACTIVE, PytestState, parse_seed


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("adaprops", "property-based checks of optimizers").addoption
    add(
        "--adaprops",
        action="append",
        nargs="?",
        metavar="TARGET",
        help="check this optimizer; repeatable. Bare, it means the targets in pyproject.toml",
    )
    add("--adaprops-check", action="append", metavar="NAME", help="a check or a set; repeatable")
    add("--adaprops-profile", metavar="NAME", help="quick, default or thorough")
    add("--adaprops-seed", type=parse_seed, metavar="N", help="a number, or 'random'")
    add("--adaprops-objectives", metavar="module:name", help="your objective, or a strategy")
    add("--adaprops-dtype", metavar="NAME", help="the dtype of the parameters, such as float32")
    add("--adaprops-device", metavar="NAME", help="the device of the parameters, such as cuda")
    add("--adaprops-shape", action="append", metavar="64x32", help="try this shape; repeatable")
    vary: dict[str, Any] = {"dest": "adaprops_vary_options", "action": "store_const"}
    add("--adaprops-vary-options", const=True, help="vary the options in every check", **vary)
    add("--adaprops-no-vary-options", const=False, help="vary them in none", **vary)
    add("--adaprops-baseline", metavar="FILE", help="hold the verdicts against this file")
    add("--adaprops-bench", action="store_true", default=None, help="run the benchmarks")
    add("--adaprops-replay", metavar="FILE", help="judge a saved counterexample again")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Track what conftest files import too, so that the cache knows it by function."""
    if early_config.known_args_namespace.adaprops:
        from adaprops.tracking.tracker import track_dependencies

        cleanup = ExitStack()
        cleanup.enter_context(track_dependencies())
        early_config.add_cleanup(cleanup.close)


def pytest_configure(config: pytest.Config) -> None:
    ACTIVE.append(PytestState(config.rootpath))
    config.add_cleanup(ACTIVE.pop)  # type: ignore[arg-type]
    options = vars(config.option)
    if any(name.startswith("adaprops") and options[name] is not None for name in options):
        from adaprops.plugin.run import PytestRun

        config.pluginmanager.register(PytestRun(config, ACTIVE[-1]), "adaprops-run")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for note in dict.fromkeys(ACTIVE[-1].notes):
        from adaprops.base.results import printable

        terminalreporter.line(printable(f"adaprops: {note}"), yellow=True)
