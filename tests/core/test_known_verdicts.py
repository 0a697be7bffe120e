"""Real optimizers, unmodified, whose verdicts follow from their source."""

import pytest

import adaprops
from tests.sampling import mark_slow_except
from tests.zoo.verdicts import CORE

KNOWN = {
    "torch.optim:SGD": ("pass", "pass", "pass"),
    "torch.optim:SGD(momentum=0.9)": ("pass", "pass", "pass"),
    "torch.optim:Adagrad": ("pass", "pass", "pass"),
    "torch.optim:Adagrad(lr_decay=0.01)": (None, "pass", "fail"),
    "torch.optim:RMSprop": ("pass", "fail", "fail"),
    "torch.optim:Adam": ("pass", "fail", "fail"),
    # PyTorch takes the maximum before the bias correction, and optax after it.
    "torch.optim:Adam(amsgrad=True)": ("pass", "fail", "pass"),
    "optax:amsgrad": (None, "pass", "pass"),
    "torch.optim:Adamax": (None, "fail", None),
    "torch.optim:Adadelta": (None, "fail", None),
    "optax:lion": ("pass", "undefined", "undefined"),
    "optax:sign_sgd": ("fail", None, None),
    "optax:adagrad": ("pass", "pass", "pass"),
    "optax:sgd": ("pass", "pass", "pass"),
    "optax:adam": (None, "fail", None),
    "optax:rmsprop": (None, "fail", None),
}


@pytest.mark.parametrize(
    "target", mark_slow_except({name: name for name in KNOWN}, ["torch.optim:Adamax"])
)
def test_known_verdicts(target, project):
    known = {check: verdict for check, verdict in zip(CORE, KNOWN[target], strict=True) if verdict}
    report = adaprops.check(target, checks=list(known))
    assert {result.check: result.verdict for result in report.results} == known, str(report)
