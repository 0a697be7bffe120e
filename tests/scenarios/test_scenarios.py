"""Properties of the scenario strategy, the interpreter, the shrinker and the covering array."""

import json
from functools import partial
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import find, given, settings
from hypothesis import strategies as st

import adaprops
from adaprops import cases
from adaprops.backends import make_spec
from adaprops.base.errors import UsageError
from adaprops.scenarios import edits
from adaprops.scenarios.covering import Level, cover_pairs
from adaprops.scenarios.model import Restore, SetHyperparameter
from adaprops.scenarios.screening import Screen
from adaprops.scenarios.serialization import dump_scenario, load_scenario
from adaprops.scenarios.shrinking import shrink_scenario
from adaprops.strategies import scenarios

SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)
make_adam = partial(torch.optim.Adam, lr=0.01)


def has_operation(scenario, kind):
    return any(isinstance(operation, kind) for operation in scenario.operations)


@SEEDED
@given(scenarios(torch.optim.Adam))
def test_a_scenario_survives_json(scenario):
    text = json.dumps(cases.encode(dump_scenario(scenario)), allow_nan=False)
    assert load_scenario(cases.decode(json.loads(text))) == scenario


@SEEDED
@given(scenarios())
def test_two_implementations_take_the_same_steps(scenario):
    plain = adaprops.run_scenario(partial(make_adam, foreach=False), scenario)
    foreach = adaprops.run_scenario(partial(make_adam, foreach=True), scenario)
    assert plain.values.keys() == {parameter.key for parameter in scenario.parameters}
    for key, path in plain.values.items():
        assert len(path) == scenario.step_count + 1
        np.testing.assert_allclose(path, foreach.values[key], rtol=1e-12)


@SEEDED
@given(scenarios())
def test_a_numpy_optimizer_runs_any_scenario(scenario):
    trajectory = adaprops.run_scenario("adadiag", scenario)
    assert trajectory.is_complete
    assert trajectory.step_count == scenario.step_count


def test_hypothesis_shrinks_to_the_operations_that_matter():
    def fails(scenario):
        return has_operation(scenario, Restore) and has_operation(scenario, SetHyperparameter)

    smallest = find(scenarios(), fails, settings=settings(SEEDED, max_examples=200))
    assert len(smallest.parameters) == 1
    assert len(smallest.operations) <= 5


@SEEDED
@given(scenarios().filter(partial(has_operation, kind=Restore)))
def test_the_shrinker_keeps_the_failure_and_little_else(scenario):
    shrunk = shrink_scenario(scenario, [(5, 4)], partial(has_operation, kind=Restore))
    assert has_operation(shrunk, Restore)
    assert len(shrunk.operations) <= 4
    assert not has_operation(shrunk, SetHyperparameter)


@SEEDED
@given(st.lists(st.integers(1, 4), min_size=2, max_size=6))
def test_a_covering_array_holds_every_pair(value_counts):
    values = [(axis, value) for axis, count in enumerate(value_counts) for value in range(count)]
    rows = []

    def run_row(row):
        rows.append(set(row))
        return row

    cover_pairs(
        [Level(value, value[:1]) for value in values],
        dict.fromkeys(range(len(value_counts)), 1),
        lambda first, second: True,
        lambda row: True,
        run_row,
    )
    pairs = [set(pair) for pair in combinations(values, 2) if pair[0][0] != pair[1][0]]
    assert all(any(pair <= row for row in rows) for pair in pairs)
    assert all(len(dict(row)) == len(row) for row in rows)


def test_run_scenario_raises_the_optimizers_exception():
    class Crashes(torch.optim.SGD):
        def step(self, closure=None):
            raise KeyError("exp_avg")

    with pytest.raises(KeyError, match="exp_avg"):
        adaprops.run_scenario(Crashes, edits.make_scenario([(2,)], edits.make_steps(1)))


def test_run_scenario_names_an_argument_of_the_wrong_type():
    with pytest.raises(UsageError, match="scenario is a dict"):
        adaprops.run_scenario(make_adam, {})


@SEEDED
@given(scenarios(), st.integers(1, 3))
def test_screening_ends_whatever_makes_a_scenario_crash(scenario, divisor):
    class Crashes(torch.optim.SGD):
        def step(self, closure=None):
            parameters = [p for group in self.param_groups for p in group["params"]]
            if sum(p.numel() for p in parameters if p.grad is not None) % divisor == 0:
                raise KeyError("exp_avg")
            return super().step(closure)

    screen = Screen(make_spec(Crashes))
    trajectory = screen.admit(scenario)
    assert trajectory.is_complete if trajectory else screen.failures or screen.rejections
