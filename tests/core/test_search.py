"""How far the core checks look."""

import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import adaprops
from adaprops.backends import make_spec
from adaprops.measure.saddles.escape import Fate
from adaprops.measure.saddles.escape_run import EscapeRun
from adaprops.objectives import Objective, Problem, Wells
from tests.zoo.base import Diagonal
from tests.zoo.published import schedules
from tests.zoo.sound import SOUND

pytestmark = pytest.mark.usefixtures("project")


class SubtractsVeryLate(Diagonal):
    """Invisible on a run that has converged by then."""

    def accumulate(self, grad):
        self.total = self.total + grad**2 * (1 if self.t < 15000 else -0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "check", "verdict"),
    [
        (schedules.RestartedAdaGrad, "loewner_monotone", "fail"),
        (SubtractsVeryLate, "loewner_monotone", "fail"),
        (schedules.StepDecay, "positive_limit", "fail"),
        (schedules.InverseRootAfterAPlateau, "positive_limit", "fail"),
        (schedules.Milestones, "positive_limit", "pass"),
        (schedules.StableThenDecay, "avoids_saddles", "fail"),
    ],
)
def test_the_default_profile_sees_what_begins_late(factory, check, verdict):
    [result] = adaprops.check(factory, check).results
    assert result.verdict == verdict, str(result)


class TopSpeed:
    """Its steps are in proportion to |x|, up to a cap, as LAMB's are."""

    def step(self, x, grad):
        return x - 1e-3 * min(np.linalg.norm(x), 10) * grad / np.linalg.norm(grad)


def test_a_run_that_leaves_at_its_top_speed_is_not_trapped():
    well = Objective(Wells([1.0, 1.0], [2.0, 0.0]), length=1.26e4)
    problem = Problem(well, np.array([[3e-3, 0.0]]))
    runs = EscapeRun(make_spec(TopSpeed), problem).to(32768, final=True)
    assert runs.fates == [Fate.LEAVING]


@pytest.mark.slow
@pytest.mark.parametrize(("reach", "verdict"), [(0.0, "fail"), (1.0, "undecided")])
def test_a_run_that_keeps_leaving_between_our_looks_is_not_trapped(reach, verdict):
    class Darts:
        """It stands still, but for a trip out at one step in 100 and back at the next."""

        def __init__(self, objective):
            self.t, self.trip = 0, reach * objective.length

        def step(self, x, grad):
            self.t += 1
            return x + self.trip * {1: 1, 2: -1}.get(self.t % 100, 0)

    [result] = adaprops.check(Darts, "avoids_saddles", profile="quick").results
    assert result.verdict == verdict, str(result)


def costing(operations, base=torch.optim.SGD):
    class Costly(base):
        steps = 0

        def step(self):
            Costly.steps += 1
            for _ in range(operations):
                self.param_groups[0]["params"][0].detach()
            super().step()

    return Costly


@pytest.mark.slow
def test_the_costliest_get_one_set_of_options_with_every_switch_turned():
    class Costliest(costing(1100)):
        def __init__(self, params, lr=0.1, one=False, other=False):
            super().__init__(params, lr=float("inf") if one and other else lr)

    [result] = adaprops.check(Costliest, "stays_finite", profile="quick").results
    assert result.counterexample["options"] == {"one": True, "other": True}


def test_the_search_does_not_depend_on_the_cost_of_a_step():
    classes = costing(0), costing(160)
    cheap, costly = (adaprops.check(k, "loewner_monotone", profile="quick") for k in classes)
    assert cheap.ok and costly.results[0].message == cheap.results[0].message
    assert classes[0].steps == classes[1].steps


@pytest.mark.slow
@pytest.mark.parametrize(("reset_step", "relative_cost"), [(3000, 25), (16000, 7)])
def test_a_late_reset_fails_in_a_costly_optimizer(reset_step, relative_cost):
    class ResetsLate(costing(13 * relative_cost, torch.optim.Adagrad)):  # Adam has 13 operations
        def step(self):
            [state] = self.state.values()
            if state["step"] == reset_step:
                state["sum"].zero_()
            super().step()

    [result] = adaprops.check(ResetsLate, "loewner_monotone").results
    assert result.verdict == "fail" and result.evidence["failure"]["step"] > reset_step, str(result)


class StopsInSixDimensions(Diagonal):
    def move(self, grad):
        return 0 * grad if len(grad) == 6 and self.near_saddle(grad, 1e-4) else super().move(grad)


@pytest.mark.slow
def test_a_trap_on_a_later_problem_is_found():
    [result] = adaprops.check(StopsInSixDimensions, "avoids_saddles").results
    assert result.verdict == "fail" and "6 dimensions" in result.message


class NeverSettles(Diagonal):
    """Its rate has a limit, and nears it too slowly for a run to tell."""

    def rate(self, grad):
        return 0.5 + 0.01 * self.t**-0.2


class FreezesOnFaintGradients(NeverSettles):
    """Only the eased form of a later problem has gradients this small."""

    def rate(self, grad):
        return 0.0 if self.objective.scale < 1e-5 and len(grad) > 2 else super().rate(grad)


@pytest.mark.slow
def test_an_undecided_problem_does_not_stop_the_easing_of_later_ones():
    [result] = adaprops.check(FreezesOnFaintGradients, "positive_limit").results
    assert result.verdict == "fail", str(result)


@pytest.mark.slow
def test_an_undecided_result_does_not_depend_on_earlier_checks():
    alone, after = (
        adaprops.check(NeverSettles, checks, profile="quick").results[-1]
        for checks in (["positive_limit"], ["loewner_monotone", "positive_limit"])
    )
    assert alone.verdict == "undecided"
    assert (alone.verdict, alone.message) == (after.verdict, after.message)


class LeaksFromTheThirdCoordinate(Diagonal):
    def accumulate(self, grad):
        super().accumulate(grad)
        self.total[2:] *= 0.99


def test_the_hosts_use_of_hypothesis_changes_no_failure(monkeypatch):
    def message():
        report = adaprops.check(LeaksFromTheThirdCoordinate, "loewner_monotone", profile="quick")
        assert report.results[0].verdict == "fail"
        return report.results[0].message

    @settings(deadline=None, derandomize=False)
    @given(st.just(message()))
    def nested(usual):
        assert message() == usual

    monkeypatch.setattr(hypothesis.core, "global_force_seed", 1)  # as --hypothesis-seed does
    nested()
    assert hypothesis.core.global_force_seed == 1


@pytest.mark.slow
def test_a_sum_that_adds_only_rounding_has_settled_at_any_horizon():
    [result] = adaprops.check(SOUND["sum_of_magnitudes"], "positive_limit", seed=15).results
    assert result.verdict == "pass", str(result)
