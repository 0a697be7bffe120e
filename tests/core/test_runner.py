import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import adaprops
from adaprops.backends import make_spec
from adaprops.base.profiles import PROFILES
from adaprops.cases import decode, encode, fingerprint
from adaprops.cases.drawing import draw_cases
from adaprops.checks import check_named
from adaprops.checks.base import RunConfig
from adaprops.checks.problems import problem_cases, problem_features
from adaprops.engine.runner import replay_check, run_check
from tests.zoo import misdeclared, rising, trapped, unsettled
from tests.zoo.base import Diagonal

QUICK = RunConfig(PROFILES["quick"])

values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | arrays(float, array_shapes(min_dims=0)),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["type", "x", 1]), inner)
    ),
    max_leaves=5,
)


@given(values)
def test_cases_survive_strict_json(value):
    restored = decode(json.loads(json.dumps(encode(value), allow_nan=False)))
    assert repr(restored) == repr(value)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_draw_covers_dimensions_scales_and_paces(seed):
    draws = draw_cases(problem_cases(make_spec(Diagonal), RunConfig()), problem_features, 10, seed)
    objectives = [draw.case["problem"].objective for draw in draws]
    assert {2, 8} <= {objective.dim for objective in objectives}
    assert {1e-4, 1e-2, 1, 1e2, 1e3} == {objective.scale for objective in objectives}
    assert {draw.case["pace"] for draw in draws} == {None, "slow", "abrupt", "long"}


def test_the_thorough_draw_reaches_64_dimensions():
    setup = RunConfig(PROFILES["thorough"])
    draws = draw_cases(
        problem_cases(make_spec(Diagonal), setup), problem_features, setup.profile.problems, 0
    )
    assert max(draw.case["problem"].objective.dim for draw in draws) == 64


@pytest.mark.slow
def test_draws_ignore_the_host_project(project):
    (project / "constants.py").write_text(f"VALUES = {[i + 0.5 for i in range(999)]}")
    script = """
import constants, hypothesis
hypothesis.settings.register_profile("host", phases=["explicit"], derandomize=True)
hypothesis.settings.load_profile("host")
from adaprops.cases.drawing import draw_cases
print([draw.case for draw in draw_cases(hypothesis.strategies.floats(0, 999), lambda c: (), 50, 7)])
"""
    there = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    here = [draw.case for draw in draw_cases(st.floats(0, 999), lambda case: (), 50, 7)]
    assert there.stdout.strip() == str(here), there.stderr


@pytest.mark.slow
def test_a_failure_shrinks_to_the_smallest_dimension_that_shows_it():
    subject = make_spec(rising.LeaksInHighDimensions)
    result = run_check("leaky", subject, check_named("loewner_monotone"), RunConfig())
    problem = decode(result.counterexample)["problem"]
    assert (problem.starts.shape, problem.objective.rotation) == ((1, 8), None)


@pytest.mark.parametrize(
    ("broken", "name"),
    [
        (trapped.NeverMoves, "avoids_saddles"),
        (rising.BlipsOnce, "loewner_monotone"),
        (unsettled.SlowPowerDecay, "positive_limit"),
        (misdeclared.OmitsTheRate, "positive_limit"),
    ],
)
def test_a_counterexample_replays_until_the_fault_is_mended(broken, name):
    check = check_named(name)
    found = run_check("it", make_spec(broken), check, QUICK)
    saved = json.loads(json.dumps(found.counterexample))
    again = replay_check("it", make_spec(broken), check, QUICK, saved)
    assert (again.verdict, again.message) == ("fail", found.message)
    assert replay_check("it", make_spec(Diagonal), check, QUICK, saved).verdict == "pass"


@pytest.mark.slow
def test_shared_runs_do_not_change_a_result():
    names = ["loewner_monotone", "positive_limit"]

    def results(order):
        subject = make_spec(rising.Leaky)
        return {name: run_check("it", subject, check_named(name), QUICK) for name in order}

    forward, backward = results(names), results(names[::-1])
    assert forward == backward
    assert fingerprint(forward[names[0]].evidence) == fingerprint(backward[names[0]].evidence)


def test_an_exception_on_a_drawn_input_fails_with_the_users_frames_only(project):
    class Fragile(Diagonal):
        def rate(self, grad):
            return 1 / (self.t - 50) ** 2 * (self.t - 50) ** 2

    (result,) = adaprops.check(Fragile, "avoids_saddles", profile="quick").results
    assert result.verdict == "fail"
    assert "ZeroDivisionError" in result.message
    assert "in rate" in result.message
    assert "plain.py" not in result.message


def test_the_global_random_state_is_left_alone(project):
    np.random.seed(5)
    adaprops.check(rising.Leaky, "loewner_monotone", profile="quick")
    assert np.random.random() == np.random.RandomState(5).random()
