"""The benchmark's own machinery, on an optimizer whose slips are known."""

import ast
import random
import sys
import time
from importlib import import_module

import pytest

from benchmarks.mutation import gate, report
from benchmarks.mutation.drawing import draw, slips_in
from benchmarks.mutation.judging import Trial
from benchmarks.mutation.oracle import Change, Oracle
from benchmarks.mutation.processes import Lost, in_child
from benchmarks.mutation.slips import Slip, applied, source_of

SOURCE = """\
import torch


class Toy(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, decay=0.0):
        if lr < 0:
            raise ValueError("a negative rate")
        super().__init__(params, {"lr": lr, "decay": decay, "count": 0})

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            group["count"] += 1
            rate = group["lr"] / 3 if group["count"] > 1000 else group["lr"]
            for p in group["params"]:
                if p.grad is not None:
                    p.mul_(1 - group["decay"] * rate)
                    p.sub_(p.grad * rate)
"""
MODULE = "toy_to_slip"


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    (folder / f"{MODULE}.py").write_text(SOURCE, encoding="utf-8", newline="")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield import_module(MODULE).Toy
    del sys.modules[MODULE]
    source_of.cache_clear()


@pytest.fixture(scope="module")
def oracle(toy):
    return Oracle(toy)


def slip(old, new):
    start = SOURCE.index(old)
    line = SOURCE.count("\n", 0, start) + 1
    function = "Toy.__init__" if line == 5 else "Toy.step"
    return Slip(MODULE, function, line, start, start + len(old), new, "test", line == 5)


@pytest.mark.parametrize(
    ("old", "new", "case", "what"),
    [
        ("lr=0.1", "lr=0.1001", "the defaults", "step 1,"),
        ("1 - group", "1 + group", "decay=0.1", "step 1,"),
        ("> 1000", ">= 1000", "shapes ((4, 6),), steps 1100", "step 1000,"),
        ("p.grad is not None", "True", "event missing_gradient", "step 1 raises TypeError"),
        ("p.sub_(p.grad * rate)", "while True: pass", "the defaults", "it hangs"),
    ],
)
def test_the_oracle_names_the_first_change(oracle, old, new, case, what):
    change = oracle.change(slip(old, new), limit=0.2 if "while" in new else 30)
    assert change.case == case
    assert change.what.startswith(what)


def test_other_rounding_is_no_change(oracle):
    assert oracle.change(slip("p.grad * rate", "p.grad / 7 * rate * 7"), limit=30) is None


def test_a_slip_is_undone(toy):
    with applied(slip("lr=0.1", "lr=0.5")):
        assert toy.__init__.__defaults__ == (0.5, 0.0)
    assert toy.__init__.__defaults__ == (0.1, 0.0)


def test_every_slip_is_another_program_and_spares_validation(oracle):
    slips = list(slips_in(MODULE, {line for _, line in oracle.lines}))
    assert {5, 13, 14, 17, 18} <= {each.line for each in slips}
    assert not {6, 7} & {each.line for each in slips}
    assert ast.dump(ast.parse(SOURCE)) not in {ast.dump(ast.parse(s.source())) for s in slips}
    first, again, other = (draw(slips, 8, random.Random(seed)) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_slip_is_in_force_in_the_gate_and_only_there(toy):
    trials = [
        Trial(f"{MODULE}:Toy", slip("p.sub_", new), None) for new in ("p.add_", "p.subtract_")
    ]
    gate.score(trials, limit=60, check="descends")
    assert [trial.red for trial in trials] == [True, False]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_hangs_is_stopped():
    with pytest.raises(Lost, match="no answer"):
        in_child(time.sleep, 60, limit=0.05)


def test_a_gate_with_no_verdict_is_a_miss(toy):
    change = Change("the defaults", "step 1 differs", silent=True)
    trials = [Trial("toy:Toy", slip("p.sub_", "p.add_"), change, red) for red in (True, None)]
    text = report.markdown([*trials, Trial("toy:Toy", slip("> 1000", "> 1e3"), None, True)], "")
    assert "| all | 1 | 3 | 2 | 1 of 2 (50.0%) | 1 of 2 (50.0%) | 1 of 1 |" in text
    assert text.count("+ p.add_(p.grad * rate)") == 1
