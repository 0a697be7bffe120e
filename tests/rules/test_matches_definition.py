import json
from functools import partial
from pathlib import Path

import pytest

import adaprops
from adaprops.base.errors import UsageError
from adaprops.cli import main
from tests.contract.verdicts import assert_verdict
from tests.rules.optimizers import RootEps, Walker, make_adam

CHECK = "matches_definition"
ROOT = Path(__file__).parents[2]


def test_published_rule_passes():
    assert_verdict("pass", make_adam(), CHECK, says="it is Adam")


def test_convention_passes_and_is_named():
    says = "convention: eps is added before the bias correction"
    assert_verdict("pass", make_adam("eps before the correction"), CHECK, says=says)


@pytest.mark.parametrize(
    ("mutation", "news", "says"),
    [
        ("eps under the root", "defect", "eps is under the root"),
        ("uncorrected v", "defect", "the second moment has no bias correction"),
        ("no decay", "defect", "the weight decay has no effect"),
        ("no maximum", "design", "despite amsgrad=True"),
        ("wrong exponent", "design", "no known variant matches"),
        ("no update", "design", "by 0, and the rule"),
        ("infinity", "design", "inf, and the rule"),
        ("NaN", "design", "by nan, and the rule"),
        ("slightly long", "design", "step 1 changes"),
        ("late change", "design", "step 101 changes"),
    ],
)
def test_mutation_fails(mutation, news, says):
    assert assert_verdict("fail", make_adam(mutation), CHECK, says=says).news == news


def test_adamw_with_an_l2_penalty_is_a_defect():
    result = assert_verdict("fail", make_adam(name="AdamW"), CHECK, says="is not decoupled")
    assert result.news == "defect"


@pytest.mark.parametrize(
    "arguments",
    [
        {"lr": 1e-7},
        {"lr": 10},
        {"betas": (0.0, 0.999999)},
        {"eps": 0.0},
        {"eps": 1.0, "weight_decay": 0.1, "amsgrad": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_extreme_arguments_pass(arguments, dtype):
    assert_verdict("pass", partial(make_adam(), **arguments), CHECK, dtype=dtype)


def test_constants_in_the_code_are_fitted():
    class AdaGrad:
        def __init__(self, lr=1.0):
            self.lr, self.total = lr, 1.0

        def step(self, x, grad):
            self.total = self.total + grad**2
            return x - self.lr * grad / self.total**0.5

    assert_verdict("pass", AdaGrad, CHECK, says="with the fitted constants initial_v=1.0")


def test_options_are_not_varied_when_that_is_off():
    assert_verdict("pass", make_adam("no maximum"), CHECK, vary_options=False)


def test_unrecognized_arguments_leave_it_undecided():
    assert_verdict(
        "undecided", type("Lion", (Walker,), {}), CHECK, says="no argument is recognized"
    )


def test_only_a_name_in_the_catalog_gets_the_check():
    def list_checks(optimizer, **keywords):
        report = adaprops.check(optimizer, checks=["repeatable", CHECK], **keywords)
        return [result.check for result in report.results]

    assert list_checks(RootEps) == ["repeatable"]
    assert list_checks(RootEps, algorithm="adam") == ["repeatable", CHECK]


def test_unknown_algorithm_is_rejected():
    with pytest.raises(UsageError, match="Adamm"):
        adaprops.check(RootEps, algorithm="Adamm")


def test_setting_reaches_the_worker_the_replay_and_the_script(project, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT)
    target = "tests.rules.optimizers:RootEps"
    Path("pyproject.toml").write_text(f'[tool.adaprops.target."{target}"]\nalgorithm = "Adam"\n')
    assert main(["check", target, "--check", CHECK, "--json", "report.json"]) == 1
    [result] = json.loads(Path("report.json").read_text(encoding="utf-8"))["results"]
    counterexample = result["replay"].split()[-1]
    Path("pyproject.toml").unlink()
    assert main(["replay", counterexample]) == 1
    capsys.readouterr()
    assert main(["replay", counterexample, "--script"]) == 0
    with pytest.raises(AssertionError):
        exec(capsys.readouterr().out, {"__name__": "__main__"})


@pytest.mark.slow
def test_mistake_on_one_code_path_fails():
    torch = pytest.importorskip("torch")

    class AdamW(torch.optim.AdamW):
        def __init__(self, params, lr=1e-3, betas=(0.9, 0.99), weight_decay=0.01, foreach=False):
            super().__init__(params, lr, betas, weight_decay=0 if foreach else weight_decay)

    assert_verdict("fail", AdamW, CHECK, says="under foreach=True, the weight decay has no effect")
