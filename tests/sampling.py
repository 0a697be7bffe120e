"""Marking slow cases, and a pytest plugin that runs a seeded sample within a time budget."""

import hashlib
import time
from collections import Counter

import pytest

START_TIME = pytest.StashKey[float]()


def mark_slow_except(cases, fast_ids):
    """Parameters for `cases`, a mapping by test id. Those not in `fast_ids` are marked slow."""
    assert cases.keys() >= set(fast_ids), f"fast_ids={fast_ids} names a case that does not exist"
    return [
        pytest.param(case, id=name, marks=() if name in fast_ids else pytest.mark.slow)
        for name, case in cases.items()
    ]


def pytest_addoption(parser):
    group = parser.getgroup("sampling")
    group.addoption("--sample-seed", metavar="TEXT", help="run the tests in this seed's order")
    group.addoption(
        "--time-budget",
        type=float,
        metavar="SECONDS",
        help="skip the tests that have not started after this much wall time",
    )


def pytest_configure(config):
    config.stash[START_TIME] = time.monotonic()


def pytest_report_header(config):
    if (seed := config.getoption("sample_seed")) is not None:
        return f"sample: --sample-seed={seed}"
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Shuffle, with one case of every test function before a second case of any."""
    if (seed := config.getoption("sample_seed")) is None:
        return
    items.sort(key=lambda item: hashlib.sha256(f"{seed} {item.nodeid}".encode()).digest())
    case_counts, ranks = Counter(), {}
    for item in items:
        function_id = item.nodeid.partition("[")[0]
        ranks[item] = case_counts[function_id]
        case_counts[function_id] += 1
    items.sort(key=ranks.get)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    budget = item.config.getoption("time_budget")
    if budget is not None and time.monotonic() - item.config.stash[START_TIME] > budget:
        pytest.skip(f"--time-budget={budget:g} is used up")
