"""This project's Hypothesis profiles and shared fixtures."""

import os

# Small matrices gain nothing from threads, and the tests run in several processes.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A process has one back end. The tests of the other start a process of their own.
os.environ["KERAS_BACKEND"] = "torch"

import pytest
from hypothesis import HealthCheck, settings

from tests.modules import unload_modules

pytest_plugins = ["tests.sampling"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("deep", deadline=None, max_examples=1000)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder to work in, as a user's project would be."""
    monkeypatch.chdir(tmp_path)
    # pytest-benchmark would take a pytest that a test starts for one of this run's workers.
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    yield tmp_path
    unload_modules(tmp_path)
