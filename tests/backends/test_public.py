"""Adapters that users write, for a framework of their own."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt

import adaprops
from adaprops.backends import FRAMEWORKS, Capability, Variant
from adaprops.backends.plugins import registered
from adaprops.checks import select
from adaprops.engine.runner import applies
from adaprops.scenarios.settings import candidates
from tests.backends.runs import START, run_steps
from tests.backends.using import ROOT

ALWAYS = {"stays_finite", "descends", "repeatable", "any_shape"}


class Descent:
    def __init__(self, params, lr=0.1):
        self.groups = [{"lr": lr} | group for group in params]
        self.lr = lr

    def update(self, grads):
        grads = iter(grads)
        for group in self.groups:
            for param, grad in zip(group["params"], grads, strict=False):
                if grad is not None:
                    param -= self.rate(group) * grad

    def rate(self, group):
        return group["lr"]


class OneRateForAll(Descent):
    def rate(self, group):
        return self.groups[0]["lr"]


class Least(adaprops.Trainer):
    def __init__(self, build, groups, dtype):
        self.optimizer = build([{"params": group.values, **group.settings} for group in groups])

    def step(self, grads):
        self.optimizer.update(grads)

    def values(self):
        return [param for group in self.optimizer.groups for param in group["params"]]

    def assign(self, values):
        for param, value in zip(self.values(), values, strict=True):
            param[...] = value


class Grouped(Least):
    def add_group(self, group):
        self.optimizer.groups += [
            {"lr": self.optimizer.lr, "params": group.values, **group.settings}
        ]

    def group_settings(self):
        return {"lr": self.optimizer.groups[0]["lr"]}


def adapted(kind, optimizer=Descent, **members):
    return type("Mine", (adaprops.Framework,), {"trainer": kind, **members}).adapt(optimizer)


def verdicts(subject, *checks):
    report = adaprops.check(subject, checks=checks, profile="quick", vary_options=False)
    return {result.check: result.verdict for result in report.results}


def test_what_a_trainer_offers_decides_the_checks():
    def collected(kind):
        return {check.name for check in select("contract") if applies(check, adapted(kind))}

    assert collected(Least) == ALWAYS
    assert collected(Grouped) == ALWAYS | {"respects_groups", "late_gradient"}
    assert adapted(Least).dtype == "float32"


@pytest.mark.slow
def test_the_least_adapter_is_checked_and_gated_with_no_false_alarm(project):
    checks = ["contract", "loewner_monotone", "same_steps"]
    for update in (True, False):
        report = adaprops.check(
            adapted(Least),
            name="it",
            checks=checks,
            profile="quick",
            baseline="b.json",
            update=update,
        )
        assert {result.check for result in report.results} == ALWAYS | {*checks[1:]}
        assert {result.verdict for result in report.results} == {"pass"}


@pytest.mark.slow
def test_groups_are_held_to_their_contract(project):
    assert set(verdicts(adapted(Grouped), "respects_groups", "late_gradient").values()) == {"pass"}
    leaky = adapted(Grouped, OneRateForAll)
    assert verdicts(leaky, "respects_groups") == {"respects_groups": "fail"}


def test_an_adapters_own_variant_is_compared(project):
    class Doubling(Least):
        def __init__(self, build, groups, dtype, factor=1):
            super().__init__(build, groups, dtype)
            self.factor = factor

        def step(self, grads):
            super().step([self.factor * grad for grad in grads])

    for factor, expected in (1, "pass"), (2, "fail"):
        variants = [Variant("another path", trainer_options={"factor": factor})]
        spec = adapted(Doubling, list_variants=lambda self, spec, variants=variants: variants)
        assert verdicts(spec, "implementations_agree") == {"implementations_agree": expected}


def test_a_trainer_that_reads_the_loss_gets_one_that_fits_its_gradients(project):
    class Looking(Least):
        reads_loss = True

        def step(self, grads, objective):
            loss, [x] = adaprops.Loss(self.values(), grads, objective), self.values()
            super().step([loss.grad(x.ravel().astype(float)).reshape(x.shape)])

    report = adaprops.check(
        adapted(Looking), checks="matches_reference", reference=adapted(Least), profile="quick"
    )
    assert report.ok, report


@pytest.mark.parametrize(
    ("methods", "says"),
    [
        ({"assign": lambda self, values: None}, "the adapter is at fault"),
        ({"values": lambda self: [np.zeros((7, 2))]}, "now have shapes [(7, 2)]"),
        ({"step": lambda self, grads: {}["key"]}, "step() raised KeyError"),
    ],
)
def test_a_broken_trainer_gives_an_error_and_no_verdict(project, methods, says):
    [result] = adaprops.check(adapted(type("Broken", (Least,), methods)), checks="descends").results
    assert result.verdict == "error" and says in result.message


@pytest.mark.parametrize(
    ("kind", "members", "says"),
    [
        (type("Half", (Least,), {"save": lambda self: 0}), {}, "needs the methods load"),
        (adaprops.Trainer, {}, "assign, step, values"),
        (Descent, {}, "must be a subclass of adaprops.Trainer"),
        (Least, {"dtypes": ("float32", "f8")}, "must be a tuple of names"),
        (Least, {"dtypes": "float32"}, "must be a tuple of names"),
    ],
)
def test_an_unfinished_adapter_is_refused(kind, members, says):
    with pytest.raises(adaprops.UsageError, match=says):
        adapted(kind, **members)


def test_our_own_adapters_use_the_same_interface():
    assert all(isinstance(framework, adaprops.Framework) for framework in FRAMEWORKS)
    assert Capability.SAVES in adaprops.from_torch(lambda params: None).capabilities


def install(folder, target):
    (info := folder / "plug-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[adaprops.adapters]\ntoy = {target}\n")


@pytest.mark.slow
def test_an_entry_point_gives_whole_modules_and_plain_scripts(project):
    page = MarkdownIt().parse((ROOT / "docs" / "adapters.md").read_text(encoding="utf-8"))
    for block in (block for block in page if block.info == "python"):
        (project / block.content.split()[1]).write_text(block.content)
    with (project / "toy.py").open("a") as file:
        file.write("\ndef uphill(params, lr=0.1):\n    return Adagrad(params, -lr)\n")
    install(project, "toy_adapter:Toy")

    def run(*words):
        return subprocess.run([sys.executable, *words], capture_output=True, text=True)

    done = run("-m", "adaprops", "check", "toy", "--check=descends", "--profile=quick")
    assert "1 pass, 1 fail" in done.stdout and "toy:uphill: descends failed" in done.stdout
    [saved] = (project / ".adaprops").glob("*.json")
    script = run("-m", "adaprops", "replay", saved, "--script").stdout
    assert "optimizer.update(" in script and "import adaprops" not in script
    assert "AssertionError: it fails descends" in run("-c", script).stderr

    saved.unlink()
    (project / "mine.py").write_text("from toy_adapter import *\nup = Toy.adapt(toy.uphill)\n")
    run("-m", "adaprops", "check", "mine:up", "--check=descends", "--profile=quick")
    [saved] = (project / ".adaprops").glob("*.json")
    script = run("-m", "adaprops", "replay", saved, "--script").stdout
    assert "toy.uphill(" in script and "import mine" not in script


@pytest.mark.parametrize(
    ("target", "says"),
    [("no_such_module:Toy", "no module 'no_such_module'"), ("os:path", "not a subclass")],
)
def test_an_entry_point_that_does_not_load_is_named(project, monkeypatch, target, says):
    install(project, target)
    monkeypatch.syspath_prepend(project)
    with pytest.raises(adaprops.UsageError, match=f"'toy' does not load.*plug.*{says}"):
        registered.__wrapped__()


def test_an_unannotated_argument_gets_a_number_only_if_it_may_be_one():
    def build(params, coefficients=None, warmup_steps=None, eps=None, clip=None, skip=None):
        """skip: List of names."""

    names = [candidate.name for candidate in candidates(adapted(Least, build))]
    assert names == ["warmup_steps", "eps", "clip"]


def test_tinygrad_is_driven_through_an_adapter_of_its_own(monkeypatch):
    monkeypatch.setenv("DEV", "PYTHON")  # its other devices need a compiler
    optim = pytest.importorskip("tinygrad.nn.optim")
    from tests.backends.tinygrad_adapter import Tinygrad

    assert all(Tinygrad().discovers(name, getattr(optim, name), None) for name in ("SGD", "LAMB"))
    actual = run_steps(Tinygrad.adapt(optim.Adam))
    expected = run_steps(adaprops.from_torch(torch.optim.Adam))
    assert not np.allclose(expected, START)
    assert np.allclose(actual, expected, rtol=0, atol=1e-6)


@pytest.mark.slow
def test_a_trainer_may_keep_its_own_things_in_self_state():
    class WithState(Least):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.state = {}

    assert verdicts(adapted(WithState), "loewner_monotone") == {"loewner_monotone": "pass"}
