"""The checks can fail, and do not cry wolf. `python -m benchmarks.zoo` tries more seeds."""

import pytest

import adaprops
from tests.sampling import mark_slow_except
from tests.zoo.rising import BlipsOnce
from tests.zoo.verdicts import GROUPS

pytestmark = pytest.mark.usefixtures("project")


def parametrize_zoo(*groups, fast_ids):
    cases = {known.name: known for group in groups for known in GROUPS[group]}
    assert len(cases) == sum(len(GROUPS[group]) for group in groups)
    return pytest.mark.parametrize("known", mark_slow_except(cases, fast_ids))


def assert_verdicts(known, **settings):
    report = adaprops.check(known.factory, checks=known.checks, **settings)
    verdicts = {result.check: result.verdict for result in report.results}
    assert verdicts == dict.fromkeys(known.checks, known.verdict), str(report)


@parametrize_zoo("broken", "broken-hidden", fast_ids=["FullDecaysInOneDirection"])
def test_each_fault_fails_its_check(known):
    assert_verdicts(known)


@parametrize_zoo("sound", fast_ids=["diagonal"])
def test_sound_optimizers_pass(known):
    assert_verdicts(known)


@parametrize_zoo("sound-hidden", fast_ids=["diagonal-hidden"])
def test_sound_optimizers_pass_with_a_measured_preconditioner(known):
    assert_verdicts(known, profile="quick")


def test_a_rise_from_a_step_that_the_trace_did_not_keep_is_a_failure(project):
    [result] = adaprops.check(BlipsOnce, ["loewner_monotone"], seed=3).results
    assert result.verdict == "fail", result.message
