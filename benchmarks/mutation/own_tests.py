"""What pytorch_optimizer's own tests make of the same slips."""

import inspect
import os
import re
import sys

import pytest
from _pytest.runner import runtestprotocol

from benchmarks.mutation.libraries import load
from benchmarks.mutation.processes import Lost, in_child
from benchmarks.mutation.slips import apply

LIBRARY = "pytorch_optimizer"
WALL_LIMIT = 300


def failures(checkout, trials):
    """For each trial, whether a relevant test that passes without the slip fails with it."""
    return in_child(_session, checkout, trials)


def _session(checkout, trials):
    runner = _Runner(trials)
    os.chdir(checkout)
    sys.path.insert(0, str(checkout))  # for its `tests`: the library is loaded already
    for name in [name for name in sys.modules if name.partition(".")[0] == "tests"]:
        del sys.modules[name]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    words = ["tests", "-qq", "-s", "-o", "addopts=", "-p", "no:cacheprovider", "--tb=no"]
    words += ["--disable-warnings", "--continue-on-collection-errors", "-k", "not compile"]
    pytest.main(words, plugins=[runner])
    return runner.answers


class _Runner:
    """Collects once, and forks for each slip."""

    def __init__(self, trials):
        self._trials, self.answers = trials, []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        texts = {
            item: f"{item.nodeid} {inspect.getsource(item.function)}" for item in session.items
        }
        passes = {}
        for trial in self._trials:
            relevant = [item for item, text in texts.items() if _is_relevant(trial, item, text)]
            if new := [item for item in relevant if item not in passes]:
                passes.update(zip(new, in_child(_outcomes, new), strict=True))
            sound = [item for item in relevant if passes[item]]
            if not sound:
                raise LookupError(f"no passing test is relevant to {trial.target}")
            try:
                self.answers.append(in_child(_any_fails, trial.slip, sound, limit=WALL_LIMIT))
            except Lost:
                self.answers.append(True)
        return True


def _is_relevant(trial, item, text):
    """It names the optimizer, is in its module's test file, or names the slipped helper."""
    optimizer = load(trial.target)
    if item.path.stem == f"test_{optimizer.__module__.rpartition('.')[2]}":
        return True
    names = [optimizer.__name__]
    if not trial.slip.function.startswith(f"{optimizer.__name__}."):
        names += [part for part in trial.slip.function.split(".") if part not in _COMMON]
    # The source of a parametrized test is shared by its runs on other optimizers.
    shared = any("optimizer" in name for name in getattr(item, "fixturenames", ()))
    pattern = rf"(?<![a-z0-9])({'|'.join(names)})(?![a-z0-9])"
    return bool(re.search(pattern, item.nodeid if shared else text, re.IGNORECASE))


_COMMON = ("BaseOptimizer", "__init__", "step")


def _passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False))


def _outcomes(items):
    return [_passes(item) for item in items]


def _any_fails(slip, items):
    apply(slip)
    return not all(map(_passes, items))
