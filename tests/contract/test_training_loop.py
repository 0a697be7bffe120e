"""Faults behind an option, a real size or a habit of training loops, found from the bare class."""

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import optax
import pytest
import torch
from torch.optim import lr_scheduler

from adaprops import from_torch
from adaprops.backends import make_spec
from adaprops.base.profiles import PROFILES
from adaprops.checks import select
from adaprops.engine.runner import applies
from tests.contract import everyday as e
from tests.contract.verdicts import assert_verdict, result_of

CONTRACT = [check.name for check in select("contract") if applies(check, make_spec(e.Sound))]
FAULTS = [
    (e.LosesMomentum, "follows_settings", "signs of earlier gradients"),
    (e.IgnoresDecay, "follows_settings", "weight_decay=0 take the same steps"),
    (e.DecaysByAConstant, "follows_settings", "makes x larger"),
    (e.IgnoresItsScheduler, "follows_settings", "ignored it"),
    (e.DividesByItsRate, "follows_settings", "lr=0: after step 1"),
    (e.MovesAtRateZero, "follows_settings", "while lr is 0"),
    (e.ForeachHasNoMomentum, "implementations_agree", "momentum=0.9"),
    (e.DecaysOnceForEachDtype, "implementations_agree", "float32"),
    (e.ForeachDropsTheMaximum, "implementations_agree", "foreach=True"),
    (e.ClosureWithoutGradients, "implementations_agree", "gradients off"),
    (e.LosesTheLoss, "implementations_agree", "does not return"),
    (e.SparseGoesUphill, "implementations_agree", "do not lead downhill"),
    (e.SparseKeepsOneOfTwins, "implementations_agree", "repeats an index"),
    (e.FactoredWronglyWhenTall, "any_shape", "transpose"),
    (e.QuantizerRaises, "any_shape", "shape '[7]' is invalid"),
    (e.WidensItsParameters, "any_shape", "bfloat16 parameter into float32"),
    (e.LeavesTheLastBlock, "descends", "do not follow their gradient"),
    (e.RealPathForgets, "resumes", "(5, 4)"),
    (e.NumpyInItsGroups, "resumes", "torch.load refuses"),
    (e.DecaysFrozenParameters, "late_gradient", "although its gradient is None"),
    (e.EpsInTheRoot, "scale_invariant", "times as large"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("factory", "check", "words"), FAULTS)
def test_a_fault_is_found_with_no_flag(factory, check, words):
    assert_verdict("fail", factory, check, words)


@pytest.mark.slow
@pytest.mark.parametrize("check", [*CONTRACT, "scale_invariant"])
def test_the_sound_one_passes(check):
    assert_verdict("pass", e.Sound, check)


@pytest.mark.parametrize(
    ("factory", "check", "words"),
    [
        (e.Factored, "any_shape", ""),
        (e.FallsBack, "follows_settings", "momentum"),
        (e.Quantizes, "any_shape", "it was run in float32"),
        (e.Quantizes, "resumes", "it was run in float32"),
    ],
)
def test_the_mended_ones_pass(factory, check, words):
    assert_verdict("pass", factory, check, words)


class CrashesOnDoubleMatrices(e.Sound):
    def direction(self, p, grad, group):
        return grad @ torch.eye(p.shape[1], dtype=torch.float32) if p.ndim == 2 else grad


@pytest.mark.slow
@pytest.mark.parametrize("factory", [e.RealPathRaises, CrashesOnDoubleMatrices])
def test_a_crash_on_matrices_is_reported_once_and_hollows_out_no_pass(factory):
    subject = make_spec(factory)
    results = {check: result_of(subject, check) for check in CONTRACT}
    assert len(results.pop("any_shape").failures) == 1
    assert {result.verdict for result in results.values()} == {"undefined"}
    assert all("see any_shape" in result.message for result in results.values())


def test_a_crash_on_a_list_of_groups_is_reported_once():
    class CountsEntries(torch.optim.Adamax):
        def __init__(self, params):
            super().__init__(params := list(params))
            self.entries = sum(p.numel() for p in params)

    checks = ("resumes", "late_gradient", "respects_groups")
    verdicts = [result_of(make_spec(CountsEntries), check).verdict for check in checks]
    assert verdicts == ["pass", "pass", "fail"]


def test_a_crash_in_float64_is_not_blamed_on_mixing_dtypes():
    class SinglePrecisionOnly(e.Sound):
        def dense(self, p):
            return (super().dense(p)[..., None] @ torch.ones(1, 1, dtype=torch.float32))[..., 0]

    subject = make_spec(SinglePrecisionOnly).with_dtype("float32")
    assert result_of(subject, "implementations_agree").verdict == "pass"


@pytest.mark.slow
def test_a_core_check_says_that_it_may_have_judged_a_fallback():
    class From32(e.Sound):
        def move(self, p, direction, rate):
            if p.numel() > 32:
                rate /= 2
            super().move(p, direction, rate)

    quick = PROFILES["quick"]
    assert_verdict("pass", From32, "loewner_monotone", "may be a fallback", profile=quick)
    assert "fallback" not in result_of(e.Sound, "loewner_monotone", profile=quick).message


@pytest.mark.slow
def test_a_users_own_shape_is_tried():
    class FailsAt77(e.Sound):
        def dense(self, p):
            return p.grad / (p.shape != (7, 11))

    assert_verdict("pass", FailsAt77, "any_shape")
    assert_verdict("fail", FailsAt77, "any_shape", "(7, 11)", shapes=((7, 11),))


def test_complex_parameters():
    assert_verdict("pass", e.Sound, "stays_finite", dtype="complex64")
    assert_verdict("fail", e.SquaresComplexNumbers, "stays_finite", "nan", dtype="complex64")


@pytest.mark.slow
def test_the_thorough_profile_compiles():
    profile = replace(PROFILES["thorough"], examples=104, steps=16)
    check = partial(result_of, check="implementations_agree", profile=profile, vary_options=False)
    assert "differs with torch.compile" in check(e.OtherWhenCompiled).message
    assert "torch.compile" in (sound := check(e.Sound)).message and sound.verdict == "pass"


def with_loss(read):
    def update(grads, state, params=None, *, value, **extra):
        return optax.tree.scale(-0.1 / (1 + jnp.abs(read(value))), grads), state

    return optax.GradientTransformationExtraArgs(lambda params: (), update)


@pytest.mark.slow
def test_optax_is_given_its_loss_as_a_python_float_too():
    faulty = with_loss(lambda value: value.astype(float))
    assert_verdict("fail", faulty, "implementations_agree", "astype")
    assert_verdict("pass", with_loss(jnp.asarray), "implementations_agree")


@pytest.mark.slow
def test_a_refused_dtype_is_no_error():
    words = "it refuses float16 parameters"
    assert_verdict("undefined", partial(optax.adam, 0.01), "descends", words, dtype="float16")


@pytest.mark.parametrize(
    ("check", "scheduler", "keywords"),
    [
        ("late_gradient", partial(lr_scheduler.LambdaLR, lr_lambda=lambda t: 0.99**t), {}),
        ("late_gradient", partial(lr_scheduler.CyclicLR, base_lr=1e-3, max_lr=0.1), {}),
        ("stays_finite", partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=100), {}),
        ("resumes", partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=100), {}),
        ("repeatable", partial(lr_scheduler.ExponentialLR, gamma=0.9), {"lr": torch.tensor(0.1)}),
    ],
)
def test_a_scheduler_raises_no_false_alarm(check, scheduler, keywords):
    factory = from_torch(partial(torch.optim.Adam, **keywords), scheduler=scheduler)
    assert_verdict("pass", factory, check, vary_options=False)


class ReadsNames(e.Sound):
    def rate(self, group):
        return group["lr"] * all("weight" in name for name in group["param_names"])


class RefusesNoGradient(e.Sound):
    def root(self, p, grad, group):
        if not self.state and not (grad.float() ** 4).any():
            raise ValueError("the first gradient must not be zero")
        return super().root(p, grad, group)


class KeepsFloat8(e.Sound):
    def root(self, p, grad, group):
        self.state[p]["extra"] = {"codes": grad.sign().to(torch.float8_e4m3fn)}
        return super().root(p, grad, group)


class DecayAgainstThePeak(e.Sound):
    def decay(self, params, group):
        for p in params:
            p.mul_(1 - group["weight_decay"] * group["lr"] ** 2 / self.defaults["lr"])


class DecayAtTheConstructorsRate(e.Sound):
    def decay(self, params, group):
        super().decay(params, group | {"lr": self.defaults["lr"]})


class NeedsARateOnceFixed(e.Sound):
    def __init__(self, params, lr: float | None = None, relative=True, shapes=None):
        super().__init__(params, lr)
        self.relative, self.shapes = relative, [*(shapes or ())]

    def rate(self, group):
        if self.relative:
            return 0.1
        return group["lr"]


class RejectsAChoiceLate(e.FallsBack):
    def __init__(self, params, norm="max", mode="plain"):
        super().__init__(params)
        self.norm, self.mode = norm, mode

    def normalized(self, matrix):
        if self.mode == "strict":
            assert self.norm == "max", f"no such norm here: {self.norm}"
        return matrix / 2 if self.norm == "half" else super().normalized(matrix)


class SmoothsByItsBetas(e.Sound):
    def __init__(self, params, lr=0.1, betas=(0.5, 0.99)):
        super().__init__(params, lr)
        self.beta = betas[0]

    def root(self, p, grad, group):
        return self.buffer(p, "sum").lerp_(grad**2, 1 - self.beta).sqrt() + group["eps"]


class Constrains(e.Sound):
    def __init__(self, params, lr=0.1, weight_decay=0.0, constraint=False, decay_mask=True):
        super().__init__(params, lr, weight_decay=weight_decay * decay_mask)
        self.constraint = constraint

    def decay(self, params, group):
        super().decay(params, group | {"weight_decay": 1.0} if self.constraint else group)


class TakesAMap(e.Sound):
    def __init__(self, params, shapes: dict[int, tuple[int, ...]] | None = None):
        super().__init__(params)
        self.shapes = dict((shapes or {}).items())


class HasAFloor(e.Sound):
    def __init__(self, params, lr=0.1, floor=0.0):
        super().__init__(params, lr)
        self.floor = floor

    def rate(self, group):
        return group["lr"] + self.floor / 100


class SetsItsOwnStart(e.Sound):
    def decay(self, params, group):
        for p in (p for p in params if not self.state[p]):
            p.fill_(-3)
        super().decay(params, group)


class HoldsSingles(e.Sound):
    def decay(self, params, group):
        for p in group["params"]:
            p.copy_(p.float())
        super().decay(params, group)


class CapsItsStep(e.Sound):
    def rate(self, group):
        return min(group["lr"], 0.01)


def whitens_in_float32():
    def update(grad, params):
        if grad.ndim != 2:
            return -0.1 * grad
        values, vectors = jnp.linalg.eigh((grad @ grad.T).astype(jnp.float32))
        return -0.1 * (vectors / (jnp.abs(values) + 1) ** 0.25) @ vectors.T @ grad

    return optax.stateless_with_tree_map(update)


class SignOfRounding(e.Sound):
    def direction(self, p, grad, group):
        average = self.buffer(p, "average").lerp_(p, 0.01)
        return grad.sign() + 0.1 * (p - average / (1 - 0.99)).sign()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "check"),
    [
        (RejectsAChoiceLate, "stays_finite"),
        (SmoothsByItsBetas, "follows_settings"),
        (Constrains, "follows_settings"),
        (TakesAMap, "stays_finite"),
        (HasAFloor, "follows_settings"),
        (SetsItsOwnStart, "follows_settings"),
        (HoldsSingles, "late_gradient"),
        (CapsItsStep, "follows_settings"),
        (optax.contrib.schedule_free, "follows_settings"),
        (whitens_in_float32(), "any_shape"),
        (SignOfRounding, "implementations_agree"),
        (ReadsNames, "repeatable"),
        (RefusesNoGradient, "descends"),
        (KeepsFloat8, "resumes"),
        (DecayAgainstThePeak, "respects_groups"),
        (NeedsARateOnceFixed, "stays_finite"),
    ],
)
def test_behaviour_that_is_meant_passes(factory, check):
    assert_verdict("pass", factory, check)


@pytest.mark.slow
def test_decay_must_follow_the_groups_rate():
    assert_verdict("fail", DecayAtTheConstructorsRate, "respects_groups", "acts differently")


@pytest.mark.slow
def test_steps_that_round_away_are_not_blamed_on_a_mask():
    class Relative(e.Sound):
        def move(self, p, direction, rate):
            p.sub_(1e-3 * p.abs() * direction.sign())

    assert_verdict("fail", Relative, "descends", "rounding to bfloat16", dtype="bfloat16")


def test_a_late_crash_names_its_step():
    class Stops(e.Sound):
        def rate(self, group):
            group["calls"] = group.get("calls", 0) + 1
            return group["lr"] * [1][group["calls"] > 2 * 797]

    assert_verdict("fail", Stops, "descends", "at step 798,")


def project(grad, rank=128, scale=1.0):
    return grad[:rank] * scale


@pytest.mark.slow
def test_a_path_behind_a_groups_keys_is_reached():
    class LowRank(e.Sound):
        def __init__(self, params, lr=0.1, **kwargs):
            super().__init__(params, lr)
            self.param_groups[0].update(kwargs)

        def direction(self, p, grad, group):
            if "rank" in group:
                grad = project(grad, rank=group["rank"], scale=group["scale"])
            return super().direction(p, grad, group)

    assert_verdict("fail", LowRank, "stays_finite", "must match the size")


@pytest.mark.slow
def test_a_switch_that_groups_cannot_turn_is_one_failure():
    class Fixed(e.Sound):
        def __init__(self, params, lr=0.1, halve=False):
            super().__init__(params, lr)
            self.halve = self.defaults["halve"] = halve
            for group in self.param_groups:
                group.setdefault("halve", halve)

        def rate(self, group):
            return group["lr"] / (2 if self.halve else 1)

    assert len(assert_verdict("fail", Fixed, "respects_groups", "halve=True").failures) == 1
