"""Each script fails on its optimizer and passes on the mended one, with no adaprops."""

import pytest

import adaprops
from adaprops.checks import SETS

CORE = [
    ("in_numpy:Stops", "avoids_saddles", "trapped"),
    ("in_numpy:Breaks", "loewner_monotone", "stopped being finite"),
    ("in_numpy:Raises", "loewner_monotone", "ZeroDivisionError"),
    ("in_numpy:Forgets", "loewner_monotone", "step/gradient"),
    ("in_numpy:ForgetsWithMomentum", "loewner_monotone", "flipping"),
    ("in_numpy:ForgetsWithCoupledDecay", "loewner_monotone", "cancel"),
    ("in_numpy:ForgetsMatrix", "loewner_monotone", "faint gradients"),
    ("in_numpy:ForgetsByChance", "loewner_monotone", "grew"),
    ("in_numpy:Climbs", "loewner_monotone", "not positive semidefinite"),
    ("in_numpy:Misdeclares", "loewner_monotone", "not the one"),
    ("in_numpy:Fades", "positive_limit", "tends to zero"),
    ("in_numpy:RunsOut", "positive_limit", "not positive definite"),
    ("in_torch:Searches", "loewner_monotone", "grew"),
    ("in_adapter:forgets", "loewner_monotone", "grew"),
    ("in_optax:averages", "loewner_monotone", "grew"),
]
CONTRACT = [
    ("in_numpy:Divides", "stays_finite"),
    ("in_numpy:Raises", "stays_finite"),
    ("in_numpy:Climbs", "descends"),
    ("in_numpy:Masks", "descends"),
    ("in_numpy:Unseeded", "repeatable"),
    ("in_numpy:Shares", "repeatable"),
    ("in_numpy:NoisyAndForgetful", "resumes"),
    ("in_numpy:MixesRows", "implementations_agree"),
    ("in_numpy:Signs", "scale_invariant"),
    ("in_numpy:DriftsLate", "matches_reference"),
    ("in_torch:SGD(fault='size')", "descends"),
    ("in_torch:bound", "resumes"),
    ("in_torch:SGD(fault='in place')", "keeps_gradient"),
    ("in_torch:Wraps", "keeps_gradient"),
    ("in_torch:SGD(fault='axis')", "any_shape"),
    ("in_torch:SGD(fault='dtype')", "any_shape"),
    ("in_torch:SGD(fault='rate')", "respects_groups"),
    ("in_torch:SGD(fault='idle')", "late_gradient"),
    ("in_torch:SGD(fault='foreach')", "implementations_agree"),
    ("in_torch:SGD(fault='strides')", "implementations_agree"),
    ("in_torch:SGD(fault='closure')", "implementations_agree"),
    ("in_torch:SGD(fault='sparse')", "implementations_agree"),
    ("in_torch:SGD(fault='rate')", "follows_settings"),
    ("in_torch:SGD(fault='zero')", "follows_settings"),
    ("in_torch:SGD(fault='momentum')", "follows_settings"),
    ("in_torch:SGD(fault='decay', weight_decay=0.1)", "follows_settings"),
    ("in_numpy:ReturnsNothing", "stays_finite"),
    ("in_adapter:counts", "resumes"),
    ("in_optax:divides", "stays_finite"),
    ("in_optax:knows_jit", "implementations_agree"),
    ("in_optax:reads_rate_once", "follows_settings"),
]


LONG_SCRIPTS = {  # with a closure, four runs, an objective or a schedule
    "in_torch:SGD(fault='closure')": 90,
    "in_torch:SGD(fault='axis')": 65,
    "in_numpy:Masks": 65,
    "in_optax:reads_rate_once": 65,
}
QUICK = {
    "in_numpy:Forgets",
    "in_numpy:Stops",
    "in_numpy:Divides",
    "in_adapter:counts",
    "in_torch:bound",
}


def mark_slow(rows):
    return [pytest.param(*row, marks=[] if row[0] in QUICK else pytest.mark.slow) for row in rows]


def assert_shows(project, plain, file, max_line_count=75):
    outcome = project.run("replay", file, "--script")
    assert (outcome.status, outcome.err) == (0, ""), outcome.out
    script = outcome.out
    assert len(script.splitlines()) <= max_line_count, script
    faulty, mended = (plain.run(script, project.path / folder) for folder in (".", "mended"))
    assert faulty.ending == "assertion", script + faulty.output
    assert mended.ending == "passed", script + mended.output
    assert (
        faulty.output.partition("Traceback")[0] or "error is None" in script or "inspect" in script
    )
    return script


def find_failure(target, check):
    reference = {"reference": "in_numpy:reference"} if check == "matches_reference" else {}
    report = adaprops.check(
        target, checks=[check], profile="quick", vary_options=False, **reference
    )
    [result] = report.results
    assert result.verdict == "fail", result.message
    return result


@pytest.mark.parametrize(("target", "check", "says"), mark_slow(CORE))
def test_a_core_script_fails_until_the_fault_is_mended(project, plain, target, check, says):
    result = find_failure(target, check)
    assert says in result.message
    assert_shows(project, plain, result.replay.split()[-1], max_line_count=200)


@pytest.mark.parametrize(("target", "check"), mark_slow(CONTRACT))
def test_a_contract_script_fails_until_the_fault_is_mended(project, plain, target, check):
    max_line_count = LONG_SCRIPTS.get(target, 45)
    assert_shows(project, plain, find_failure(target, check).replay.split()[-1], max_line_count)


@pytest.mark.slow
def test_two_runs_are_one_training_loop_with_a_parameter(project):
    result = find_failure("in_torch:SGD(fault='foreach')", "implementations_agree")
    script = project.run("replay", result.replay.split()[-1], "--script").out
    for text in ("def train(", "torch.nn.Parameter(", "foreach=True)"):
        assert script.count(text) == 1
    assert "optimizer.step()" in script and "class " not in script
    assert len(script.splitlines()) <= 40


def test_every_core_contract_and_claims_check_is_tried():
    tried = {check for _, check, *_ in CORE + CONTRACT}
    expected = {name for key in ("core", "contract", "claims") for name in SETS[key]}
    assert expected - tried == {"follows_features"}  # which is Keras's, and is tried with it


@pytest.mark.parametrize(
    ("target", "old", "new"),
    [
        ("in_numpy:DriftsLate", "< 200", "< 5"),
        ("in_numpy:Raises", "(200 -", "(3 -"),
        ("in_numpy:AdaGrad", "lr=1.0", "lr=0.5"),
        ("in_torch:SGD(fault='counter')", "", ""),
    ],
)
def test_a_script_shows_a_changed_step(project, plain, target, old, new):
    file, gate = (
        f"{target.partition(':')[0]}.py",
        (target, "--check=same_steps", "--baseline=b.json"),
    )
    changed = project.read_text(file).replace(old, new)
    project.write(file, project.read_text(f"mended/{file}"))
    assert project.check(*gate, "--update").status == 0
    project.write(file, changed)
    assert project.check(*gate).status == 1
    [saved] = (project.path / ".adaprops").glob("*.json")
    assert_shows(project, plain, saved)
