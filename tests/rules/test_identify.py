from pathlib import Path

import pytest

from adaprops.backends import make_spec
from adaprops.cli import main
from adaprops.rules.description import describe_identification, format_formula
from adaprops.rules.identification import identify_rule
from tests.rules.optimizers import EarlyEps, SignedAdam, Walker

MODULE = "tests.rules.optimizers"


@pytest.fixture
def run_identify(project, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda *targets: (main(["identify", *targets]), capsys.readouterr().out)


def test_formula_uses_the_names_of_the_arguments():
    assert format_formula(identify_rule(make_spec(EarlyEps))) == [
        "g = g + weight_decay * x",
        "m = betas[0] * m + (1 - betas[0]) * g",
        "v = betas[1] * v + (1 - betas[1]) * g**2",
        "d = (sqrt(v) + eps) / (1 - betas[1]**t)**0.5",
        "x = x - lr * m / (1 - betas[0]**t) / d",
    ]


def test_unusual_argument_names_are_found_by_their_values():
    result = identify_rule(make_spec(Walker))
    assert (result.is_exact, result.match.rule.algorithm.name) == (True, "RMSprop")
    assert format_formula(result) == [
        "v = horizon * v + (1 - horizon) * g**2",
        "u = g / sqrt(v + fuzz)",
        "x = x - speed * u",
    ]


def test_near_match_is_not_reported_as_a_match():
    result = identify_rule(make_spec(SignedAdam))
    heading, *_, difference = describe_identification(result)
    assert not result.is_exact
    assert heading.startswith("no rule in the catalog matches. The nearest is")
    assert difference.startswith("  first difference: step ")


def test_command_identifies_the_built_in_optimizers(run_identify):
    status, output = run_identify("adanorm", "adadiag", "adafull")
    headings = [line.partition(" (")[0] for line in output.splitlines() if line[0] != " "]
    assert status == 0
    assert headings == ["adanorm: AdaGrad-Norm", "adadiag: AdaGrad", "adafull: full-matrix AdaGrad"]


def test_command_exits_with_1_if_nothing_matches(run_identify):
    assert run_identify(f"{MODULE}:SignedAdam")[0] == 1


@pytest.mark.parametrize(
    ("second", "difference", "agreement"),
    [
        ("Adam", "they follow the same rule", "as they are"),
        ("Adam(lr=0.1)", "lr=0.001, against lr=0.1", "with lr=0.001 for the second"),
        ("EarlyEps", "in the second, eps is added before", "with eps=1e-30 for the first, and"),
    ],
)
def test_command_compares_two_targets(run_identify, second, difference, agreement):
    status, output = run_identify(f"{MODULE}:Adam()", f"{MODULE}:{second}")
    assert status == 0
    assert difference in output
    assert f"their steps agree {agreement}" in output
