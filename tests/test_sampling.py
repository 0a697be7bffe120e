import re

import pytest

from tests import sampling
from tests.interfaces.conftest import keep_modules  # noqa: F401

pytestmark = pytest.mark.usefixtures("keep_modules")

TESTS = """
import pytest

@pytest.mark.parametrize("index", range(12))
def test_many(index):
    pass

def test_single():
    pass
"""


def run_tests(pytester, *arguments):
    return pytester.runpytest_inprocess("-v", "-p", "no:benchmark", *arguments, plugins=[sampling])


def get_order(pytester, seed):
    output = run_tests(pytester, f"--sample-seed={seed}").stdout.str()
    return re.findall(r"::(\S+) PASSED", output)


def test_order_depends_only_on_the_seed_and_starts_with_every_function(pytester):
    pytester.makepyfile(TESTS)
    first, repeated, other = (get_order(pytester, seed) for seed in ("a", "a", "b"))
    assert first == repeated != other
    assert len(first) == 13 and sorted(first) == sorted(other)
    assert "test_single" in first[:2] and "test_single" in other[:2]


def test_tests_after_the_budget_are_skipped_and_earlier_failures_count(pytester):
    pytester.makepyfile(
        """
        from tests.sampling import START_TIME

        def test_takes_an_hour(pytestconfig):
            pytestconfig.stash[START_TIME] -= 3600
            assert False

        def test_late():
            pass
        """
    )
    result = run_tests(pytester, "--time-budget=600")
    result.assert_outcomes(failed=1, skipped=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
