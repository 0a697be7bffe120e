"""Files that commit 8a6bf24 wrote for the optimizers in schema2/. They are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from tests.interfaces.conftest import keep_modules, workspace  # noqa: F401

STORED = Path(__file__).parent / "schema2"
BASELINE = json.loads((STORED / "baseline.json").read_bytes())
UPGRADE_NOTE = "the upgrade may be the cause"


def make_parameter(value, name):
    """Optax, Keras and torch.compile take seconds for each case."""
    is_slow = any(word in name for word in ("optax", "keras", "compiled"))
    return pytest.param(value, id=name, marks=[pytest.mark.slow] * is_slow)


@pytest.fixture
def released(workspace):  # noqa: F811
    shutil.copytree(STORED, workspace.path, dirs_exist_ok=True)
    return workspace


@pytest.mark.parametrize(
    "path", [make_parameter(path, path.stem) for path in sorted(STORED.glob("counterexamples/*"))]
)
def test_counterexample_fails_until_the_fault_is_fixed(released, path):
    saved, outcome = json.loads(path.read_bytes()), released.run("replay", path)
    assert outcome.status == 1, outcome
    assert f"{saved['optimizer']}: {saved['check']} failed" in outcome.out

    released.replace("faulty.py", "FAULTY = True", "FAULTY = False")
    outcome = released.run("replay", path)
    assert outcome.status == 0, outcome


@pytest.mark.parametrize("target", [make_parameter(name, name[:48]) for name in BASELINE["steps"]])
def test_recorded_steps_match_until_the_update_changes(released, target):
    arguments = target.removesuffix("[float32]"), "--check=same_steps"
    outcome = released.check(*arguments)
    assert outcome.status == 0, outcome

    released.replace("faulty.py", "x - self.lr *", "x - 0.99 * self.lr *")
    released.replace("faulty_torch.py", "param.sub_(update)", "param.sub_(0.99 * update)")
    released.replace("faulty_optax.py", "return update\n", "return 0.99 * update\n")
    outcome = released.check(*arguments)
    assert outcome.status == 1, outcome
    assert f"{target}: same_steps failed" in outcome.out


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(name, id=name[:48], marks=[pytest.mark.slow] * name.startswith("faulty_"))
        for name in BASELINE["failures"]
    ],
)
def test_known_failures_are_excused_until_they_are_fixed(released, target):
    arguments = [target, *(f"--check={check}" for check in BASELINE["failures"][target])]
    outcome = released.check(*arguments)
    assert outcome.status == 0, outcome

    released.replace("faulty.py", "FAULTY = True", "FAULTY = False")
    outcome = released.check(*arguments)
    assert outcome.status == 1, outcome


def test_new_failure_is_not_excused(released):
    released.replace("faulty.py", 'self.fault == "clip_in_place"', "True")
    outcome = released.check("faulty:AdaGrad(fault='')", "--check=keeps_gradient")
    assert outcome.status == 1, outcome
    assert "keeps_gradient failed, but pass was expected" in outcome.out


def test_further_failure_fails_and_names_the_upgrade(released):
    arguments = "faulty:AdaGrad(fault='no_eps')", "--check=stays_finite"
    outcome = released.check(*arguments)
    assert outcome.status == 0, outcome
    assert UPGRADE_NOTE not in outcome.out

    crash = "self.step_count += [1][int(np.abs(grad).max() > 100)]"
    released.replace("faulty.py", "self.step_count += 1", crash)
    outcome = released.check(*arguments)
    assert outcome.status == 1, outcome
    assert "IndexError" in outcome.out and UPGRADE_NOTE in outcome.out

    assert released.check(*arguments, "--update").status == 0
    assert released.check(*arguments).status == 0


@pytest.mark.slow
def test_new_check_waits_for_an_update(released):
    released.replace("pyproject.toml", '"contract", ', '"contract", "definition", ')
    target = "faulty:AdaGrad(fault='no_eps')"
    outcome = released.check(target)
    assert outcome.status == 0, outcome
    assert "would add to the baseline: the check matches_definition" in outcome.out
    assert released.read_json("baseline.json") == BASELINE

    assert released.check(target, "--update").status == 0
    verdicts = released.read_json("baseline.json")["verdicts"][target]
    assert verdicts.keys() - BASELINE["verdicts"][target].keys() == {"matches_definition"}
