"""The plots of real results show the reason for their verdicts."""

import re

import numpy as np
import pytest
import torch

import adaprops
from adaprops.objectives import Objective, Wells
from adaprops.report import charts
from tests.zoo.against_paper import BacksUpOnce, Jitters, PadsSmallGradients
from tests.zoo.unsettled import LosesACoordinate, SlowHyperbolicDecay

WELL = Objective(Wells([1, 1], [2, 0]))


def run_check(optimizer, check, verdict):
    [result] = adaprops.check(optimizer, check, profile="quick", objectives=WELL).results
    assert result.verdict == verdict
    return result.message, charts.build_evidence_charts(result.evidence)[-1]


def test_the_theory_of_escape_is_drawn_only_where_it_holds(project):
    _, chart = run_check(adaprops.AdaDiag, "avoids_saddles", "pass")
    theory, measured = chart.lines
    np.testing.assert_allclose(measured.y, theory.y, atol=1)
    _, chart = run_check(torch.optim.Adagrad, "avoids_saddles", "pass")
    assert [line.label for line in chart.lines] == ["measured"]
    assert "is constant" in chart.caption


@pytest.mark.slow
def test_an_unsettled_preconditioner_is_marked_where_its_message_points(project):
    message, chart = run_check(SlowHyperbolicDecay, "positive_limit", "fail")
    assert "three doublings up to step 16384" in message
    assert chart.annotation.x == [2048, 4096, 8192, 16384]
    _, chart = run_check(LosesACoordinate, "positive_limit", "fail")
    smallest = chart.lines[0]
    assert chart.annotation.x == [smallest.x[np.argmax(smallest.y == 0)]] != [16384]


@pytest.mark.parametrize("optimizer", [adaprops.AdaDiag, BacksUpOnce, PadsSmallGradients])
def test_a_line_is_under_its_bound_only_if_the_bound_is_broken(project, optimizer):
    verdict = "pass" if optimizer is adaprops.AdaDiag else "fail"
    message, chart = run_check(optimizer, "preconditioner_bound", verdict)
    measured, bound = (np.array(line.y) for line in chart.lines)
    assert chart.caption and np.abs(measured).min() > 1e-6
    if verdict == "pass":
        assert (measured >= bound).all()
    else:
        at = chart.lines[0].x.index(int(re.search(r"step (\d+)", message)[1]))
        assert measured[at] <= bound[at]


@pytest.mark.slow
def test_a_sum_that_does_not_converge_shows_gains_that_rise(project):
    gains, rounding = run_check(Jitters, "summable_gradients", "fail")[1].lines
    assert gains.y[-1] > gains.y[-2] > gains.y[-3] > 10 * rounding.y[-3]
    gains, rounding = run_check(adaprops.AdaDiag, "summable_gradients", "pass")[1].lines
    assert gains.y[-1] == rounding.y[-1] and min(gains.y) > 1e-30
