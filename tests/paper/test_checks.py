import tracemalloc
from functools import partial

import autograd.numpy as anp
import numpy as np
import pytest

import adaprops
from adaprops import AdaDiag, AdaFull, AdaNorm
from adaprops.checks import SETS
from adaprops.measure.paper.metered_run import CHUNK
from adaprops.objectives import Curved, Objective, Wells, factorization, from_function
from adaprops.report import render_html
from adaprops.report.provenance import collect_provenance
from tests.zoo.against_paper import AGAINST_PAPER
from tests.zoo.base import Diagonal, Full, Hidden
from tests.zoo.misdeclared import OmitsTheRate
from tests.zoo.sound import SOUND, DropsOnce, HeavyBall

pytestmark = pytest.mark.usefixtures("project")

ON_GAMMA = [name for name in SETS["paper"] if name != "summable_gradients"]
AT_SADDLE = ["escape_rate", "small_remainder"]
FAULTS = [
    pytest.param(check, fault, marks=pytest.mark.slow if check == "summable_gradients" else ())
    for check, faults in AGAINST_PAPER.items()
    for fault in faults
]


def quick(optimizer, checks="paper", **options):
    return adaprops.check(optimizer, checks, profile="quick", **options).results


def assert_all(results, verdict, saying=""):
    assert results
    for result in results:
        assert (result.verdict, saying in result.message) == (verdict, True), str(result)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AdaNorm, AdaDiag, AdaFull])
def test_the_built_ins_pass(kind):
    results = adaprops.check(kind, "paper").results
    assert [result.check for result in results] == list(SETS["paper"])
    assert_all(results, "pass")
    assert "s²/T" in results[0].message
    assert "lr/(δ0 + 2Δ/lr) held" in results[1].message


@pytest.mark.parametrize(("check", "fault"), FAULTS)
def test_each_fault_fails_its_check(check, fault):
    assert_all(adaprops.check(fault, check).results, "fail")


@pytest.mark.parametrize("check", ON_GAMMA)
def test_faults_fail_with_gamma_measured(check):
    for fault in AGAINST_PAPER[check][:2]:
        assert_all(adaprops.check(partial(Hidden, fault), check).results, "fail", "Γ: measured")


@pytest.mark.parametrize("check", SETS["paper"])
def test_a_counterexample_replays_until_the_fault_is_fixed(check):
    fault = AGAINST_PAPER[check][1]
    (found,) = adaprops.check(fault, check).results
    file = found.replay.split()[-1]
    assert_all(adaprops.check(fault, replay=file).results, "fail", found.message.splitlines()[0])
    assert_all(adaprops.check(AdaDiag, replay=file).results, "pass")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["float32_throughout", "eps_outside_root", "lagged", "settles_like_root_t"]
)
def test_sound_optimizers_pass(name):
    assert_all(quick(SOUND[name]), "pass")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Diagonal, Full])
def test_a_hidden_gamma_is_measured(kind):
    assert_all(quick(partial(Hidden, kind), ON_GAMMA), "pass", "Γ: measured")


@pytest.mark.slow
def test_a_gradient_that_underflows_is_no_fault():
    assert_all(adaprops.check(SOUND["float32_full_state"], "local_diffeomorphism").results, "pass")


@pytest.mark.slow
def test_a_swing_at_the_edge_of_stability_is_no_fault():
    report = adaprops.check(SOUND["float32_full_state"], "summable_gradients", seed=1)
    assert_all(report.results, "pass")


def test_a_schedule_owes_no_floor():
    (result,) = adaprops.check(DropsOnce, "preconditioner_bound").results
    assert result.verdict == "pass"


class BeginsLate(Diagonal):
    def rate(self, grad):
        return np.clip(self.t / 200 - 1, 0, 1)


@pytest.mark.slow
def test_a_rate_that_begins_at_zero_is_waited_for():
    assert_all(quick(BeginsLate, AT_SADDLE), "pass")


def test_a_wrong_declaration_fails():
    assert_all(quick(OmitsTheRate, ON_GAMMA), "fail", "the declared Γ is not the one")


class Decays(Diagonal):
    def move(self, grad):
        return super().move(grad) + 1e-6 * self.x


class OutrunsL(Full):
    def inverse_root(self):
        return 1.5 * np.eye(self.objective.dim) / self.objective.smoothness


class Fades(Diagonal):
    def rate(self, grad):
        return self.t**-0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "checks", "premise"),
    [
        (HeavyBall, ON_GAMMA, "momentum"),
        (Decays, "paper", "weight decay"),
        (OutrunsL, ON_GAMMA, "‖Γ‖·L < 1"),
        (Fades, AT_SADDLE, "Γ settles"),
    ],
)
def test_a_premise_that_does_not_hold_is_named(optimizer, checks, premise):
    assert_all(quick(optimizer, checks), "undefined", premise)


def test_half_precision_is_undefined():
    assert_all(quick(AdaDiag, dtype="float16"), "undefined", "float16")


def quartic(x):
    return (x[0] ** 2 - 1) ** 2 / 4 + anp.sum(x[1:] ** 2) / 2


@pytest.mark.slow
def test_a_users_objective():
    objective = from_function(quartic, saddles=[[0, 0]])
    assert_all(quick(AdaNorm, objectives=objective), "pass", "in 2 dimensions")


def test_an_objective_whose_smoothness_is_local():
    assert_all(quick(AdaDiag, objectives=factorization([3, 2, 1], rank=1)), "pass")


def test_too_low_a_smoothness_is_not_the_optimizers_fault():
    objective = from_function(quartic, saddles=[[0, 0]], smoothness=1.0)
    assert_all(quick(AdaNorm, "preconditioner_bound", objectives=objective), "pass")


@pytest.mark.slow
def test_a_diagonal_gamma_is_not_held_as_a_matrix_at_every_step():
    dim = 200
    wide = Objective(Wells([1] * dim, [2] + [0] * (dim - 1)))
    tracemalloc.start()
    try:
        assert_all(quick(AdaDiag, "preconditioner_bound", objectives=wide), "pass")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < CHUNK * dim**2 * 8


def test_the_report_draws_the_manifold_and_every_series():
    bent = Objective(Curved([1, 1], [2, 0], axis=0, wave=[0, 1], bend=0.5))
    report = adaprops.check(AdaDiag, "paper", profile="quick", objectives=bent)
    evidence = {result.check: result.evidence for result in report.results}
    heights = np.array(evidence.pop("escape_rate")["trajectories"]["manifold"])[:, 1]
    assert len(heights) == 8
    assert np.ptp(heights) > 0.1
    assert all(found["series"]["lines"][0]["y"] for found in evidence.values())
    assert "stable manifold" in render_html(
        report.to_json() | {"provenance": collect_provenance("adaprops")}
    )
