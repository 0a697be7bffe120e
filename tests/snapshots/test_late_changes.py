"""Changes that no short run at the defaults shows: late work, half precision and signatures."""

import pytest

from adaprops.base.results import Verdict
from adaprops.checks.base import RunConfig
from adaprops.snapshots.same_steps import compare_steps, record_steps
from tests.snapshots.optimizers import KAHAN, RMSPROP, built
from tests.snapshots.test_same_steps import compare_edit, record_source

OPT_IN = KAHAN.replace("kahan=True", "kahan=False")
COMPENSATION = "error.add_(before - p)"
LATE = RMSPROP.replace('"plain"):', '"plain", limit=None, late=False):\n        self.late = late')
LATE = LATE.replace("self.t += 1", "self.t += 1\n        WORK")


@pytest.mark.parametrize(
    ("source", "old", "new", "words"),
    [
        (KAHAN, COMPENSATION, "error.zero_()", "only with bfloat16"),
        (KAHAN, ".to(wide)", ".to(p.dtype)", "only with bfloat16"),
        (KAHAN, "2 * update", "-2 * update", "restart=True, only from step 32"),
        pytest.param(OPT_IN, COMPENSATION, "error.zero_()", "kahan=True", marks=pytest.mark.slow),
    ],
    ids=["compensation", "state dtype", "periodic work", "optional compensation"],
)
def test_a_change_that_takes_many_steps_is_red(source, old, new, words):
    result = compare_edit(source, old, new)
    assert result.verdict == Verdict.FAIL
    assert words in result.message


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (COMPENSATION, "error.sub_(p.float() - before.float())"),
        ('mul_(group["beta"]).add_(g * g, alpha=', "lerp_(g.to(wide) ** 2, "),
    ],
)
def test_other_rounding_in_a_long_half_precision_run_is_green(old, new):
    result = compare_edit(KAHAN, old, new)
    assert result.verdict == Verdict.PASS, result.message


def test_an_options_run_reaches_its_last_new_line():
    source = LATE.replace("WORK", "if self.late and self.t == 700:\n            grad = 2 * grad")
    assert "late=True" in compare_edit(source, "2 * grad", "3 * grad").message


def test_a_late_cast_to_float32_widens_the_tolerance():
    source = LATE.replace("WORK", "if self.t > 50: grad = (grad / 3).astype('float32') * 3")
    noisy = "(grad / 3).astype('float32') * np.float32(3 + 4e-6)"
    assert compare_edit(source, "(grad / 3).astype('float32') * 3", noisy).verdict == Verdict.PASS
    assert compare_edit(source, "') * 3", "') * 3.1").verdict == Verdict.FAIL


@pytest.mark.slow
def test_a_late_float32_operation_in_torch_widens_the_tolerance():
    source = KAHAN.replace("2 * update", "update * torch.full_like(update, 1.1).to(torch.float32)")
    source = source.replace('group["restart"] and t % 50 == 0', "t > 25 and not p.is_complex()")
    assert compare_edit(source, "1.1)", "1.100004)").verdict == Verdict.PASS


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("limit=None", "limit=2000", "the default of limit was None, and is 2000"),
        ("decay=0.9", "decay=None", "the default of decay was 0.9, and is None"),
        ("eps=1e-8", "eps=np.float64(1e-8).item", "the default of eps was 1e-08, and is object"),
        ("limit=None, late=False", "late=False, limit=None", "limit is no longer at position 5"),
        ("limit=None", "new=None, limit=None", "limit is no longer at position 5"),
        ("late=False", "*, late=False", "late is no longer at position 6"),
        ("late=False", "*, late", "late is now required"),
    ],
)
def test_a_changed_signature_is_red(old, new, words):
    result = compare_edit(LATE.replace("WORK", "pass"), old, new)
    assert result.verdict == Verdict.FAIL
    assert words in result.message


@pytest.mark.parametrize(
    ("default", "work", "expected"),
    [
        ("1500", "if self.t == self.new: self.v = 0", Verdict.FAIL),
        ("(3000, 9000)", "if self.t in self.new: self.v = 0", Verdict.FAIL),
        ("1e12", "grad = grad.clip(-self.new, self.new)", Verdict.FAIL),
        ("0", "if self.t == self.new: self.v = 0", Verdict.PASS),
        ("2", "grad = grad * self.new / 2", Verdict.PASS),
    ],
)
def test_a_new_argument_is_red_if_its_default_may_act_later(default, work, expected):
    added = f"late=False, new={default}):\n        self.new = new"
    spec = built(LATE.replace("WORK", work), "late=False):", added)
    assert compare_steps(spec, record_source(LATE.replace("WORK", "pass"))).verdict == expected


def test_a_default_behind_keyword_arguments_is_held():
    source = LATE.replace("WORK", "pass")
    source = source.replace("late=False):", "late=False, **kwargs):\n        kwargs.get('n', 5000)")
    record = record_steps(built(source), RunConfig())
    assert "was 5000, and is 6000" in compare_steps(built(source, "5000", "6000"), record).message


def test_eps_is_compared_after_an_accumulators_initial_value_has_decayed():
    source = RMSPROP.replace("mode, 0.0, 0", "mode, 1e-3, 0").replace("+ self.eps", "+ 1e-10")
    assert "tiny gradients" in compare_edit(source, "+ 1e-10", "+ 2e-10").message
