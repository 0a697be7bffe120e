import pytest

import adaprops

pytestmark = pytest.mark.usefixtures("project")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "checks", "verdict"),
    [
        ("torch.optim:Adagrad", "paper", "pass"),
        ("torch.optim:SGD", "summable_gradients", "pass"),
        ("torch.optim:RMSprop", "summable_gradients", "fail"),
        ("torch.optim:Adam", "summable_gradients", "fail"),
        ("torch.optim:Adam", "escape_rate", "undefined"),
        ("optax:adagrad(0.1)", "paper", "pass"),
    ],
)
def test_known_verdicts(target, checks, verdict):
    report = adaprops.check(target, checks, profile="quick")
    assert {result.verdict for result in report.results} == {verdict}, str(report)


def test_gradient_descent_is_not_taken_for_an_adagrad():
    (result,) = adaprops.check("torch.optim:SGD", "preconditioner_bound", profile="quick").results
    assert result.verdict == "pass"
    assert "no floor" in result.message
