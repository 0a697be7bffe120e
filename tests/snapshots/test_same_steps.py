"""A change to the steps is red and well described. A change to their rounding is green."""

import json
from functools import cache, partial

import pytest
from hypothesis import strategies as st

from adaprops.backends import make_spec
from adaprops.base.results import Verdict
from adaprops.cases import decode, encode
from adaprops.checks.base import RunConfig
from adaprops.scenarios.arrays import make_drifting
from adaprops.scenarios.events import Event, build_scenario
from adaprops.snapshots.recording import read_record
from adaprops.snapshots.same_steps import compare_steps, record_steps
from adaprops.snapshots.tolerances import trace_scenario
from tests.snapshots.optimizers import ADAM, HUTCHINSON, MATRIX, OPTAX, RMSPROP, WRAPPER, built

MOMENTUM = 'state["m"].mul_(b1).add_(g, alpha=1 - b1)'
ROOT = '((v / (1 - b2**t)).sqrt() + group["eps"])'


@cache
def record_source(source):
    return record_steps(built(source), RunConfig())


def compare_edit(source, old="", new=""):
    return compare_steps(built(source, old, new), record_source(source))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (ROOT, '(v / (1 - b2**t) + group["eps"]).sqrt()', "operations: "),
        (" / (1 - b1**t)", "", "step 1 moved x by 0.001"),
        ("(b1, b2), lr", "(b2, b1), lr", "only from step 2"),
        ("1 - decay *", "1 + decay *", "only with weight_decay"),
        ("(1.0 if", "(2.0 if", "fixed_decay=True"),
        ("g + decay * p", "g - decay * p", "decouple=False"),
        ("+ 0.5)", "+ 0.6)", "only with norm='unit'"),
        ("m * g > 0", "m * g < 0", "only with cautious=True"),
        (', out=state["top"]', "", "only with amsgrad=True"),
        ("1.5, 1.5", "1.5, 1.6", "only with large parameters"),
        ("mul_(0.25)", "mul_(0.5)", "only with restart"),
        ("continue", "break", "only with a missing gradient"),
        ('group["lr"],', 'self.defaults["lr"],', "a change of lr"),
        ('group["eps"]', 'self.defaults["eps"]', "in a group with"),
        ("p.sub_(lr *", "p.sub_((1 + (t > 5)) * lr *", "only from step 6"),
        ("p.sub_(lr *", "p.sub_((1 + (t > 1000)) * lr *", "only from step 993"),
        ("p.sub_(lr *", "assert t != 7; p.sub_(lr *", "ran when recorded, and now raised Asser"),
        (' + group["eps"])', ")", "not at the defaults, but with eps or tiny gradients"),
        ("closure is not None", "closure is None", "a step now raises without a closure"),
        ("                closure()", "                pass", "only with a closure"),
        ("lr=1e-3", "lr=1e-2", "the default of lr was 0.001, and is 0.01"),
        ("restart=5000", "restart=6000", "the default of restart was 5000, and is 6000"),
        ("decouple=True", "decouple=False", "only with weight_decay"),
    ],
)
def test_a_slip_is_red(old, new, words):
    result = compare_edit(ADAM, old, new)
    assert result.verdict == Verdict.FAIL
    assert words in result.message


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "continue",
            'if group["amsgrad"]: break\n                    continue',
            "amsgrad=True and a missing gradient",
        ),
        (
            "g + decay * p",
            'g + decay * p * (1 + group["amsgrad"] * self.cautious)',
            "decouple=False and amsgrad=True and cautious=True and weight_decay",
        ),
        ("g + decay * p", "g + decay * p * (decay > 1e-3)", "decouple=False and weight_decay"),
        ("+ 0.5)", "+ 0.5 + (p.ndim == 4))", "norm='unit'"),
        ("+ 0.5)", "+ 0.5 + p.is_complex())", "norm='unit'"),
    ],
)
def test_a_change_under_several_conditions_names_only_the_options_it_needs(old, new, expected):
    result = compare_edit(ADAM, old, new)
    assert result.verdict == Verdict.FAIL
    conditions = result.message.rpartition("only with ")[2].partition(", ")[0]
    assert sorted(conditions.split(" and ")) == sorted(expected.split(" and "))


def compare_edits(source, *edits):
    edited = source
    for old, new in edits:
        assert edited.count(old) == 1, old
        edited = edited.replace(old, new)
    return compare_steps(built(edited), record_source(source))


REWRITE = (MOMENTUM, 'state["m"].lerp_(g, 1 - b1)')  # it runs in every scenario
NEW_HELPER = ("import torch\n", "import torch\ndef negate(x):\n    return -x\n")


@pytest.mark.parametrize(
    ("edits", "expected_code"),
    [
        ([("1 - b1)", "b1)")], "m = state['m'].mul_(b1).add_(g, alpha=b1)"),
        ([(">= 4096", ">= 16")], "if p.numel() >= 16:"),
        ([REWRITE, ("+ 0.5)", "+ 0.6)")], "g = g / (g.norm() + 0.6)"),
        ([NEW_HELPER, ("m * (m * g > 0)", "negate(m)")], "m = negate(m)"),
        ([("m = m * (m * g > 0)", f"k = m * g < 0\n{' ' * 20}m = m * k")], "k = m * g < 0"),
        ([REWRITE, ("b2**t", "b1**t")], None),
        ([REWRITE, ("if self.cautious:\n                    m = m * (m * g > 0)", "")], None),
        ([REWRITE, ("decouple=True", "decouple=False")], None),
    ],
    ids=["one", "header", "branch", "helper", "block", "two", "deleted", "default"],
)
def test_the_location_is_the_edited_statement_or_none(edits, expected_code):
    result = compare_edits(ADAM, *edits)
    assert result.verdict == Verdict.FAIL
    assert (result.location and result.location.code) == expected_code


def test_a_location_has_its_line_and_function_and_ignores_formatting():
    comment = ("self.t += 1", "# count\n        self.t+=1")
    location = compare_edits(RMSPROP, comment, ("scale.mean()", "scale.max()")).location
    assert location.line == RMSPROP.splitlines().index("            scale = scale.mean()") + 2
    assert location.function.endswith(":Optimizer.step")


@pytest.mark.slow
def test_a_compiled_optimizer_has_a_location():
    assert "nesterov=False" in compare_edit(OPTAX, "=nesterov", "=False").location.code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        (MOMENTUM, 'state["m"].lerp_(g, 1 - b1)'),
        (ROOT, '(v.sqrt() / (1 - b2**t) ** 0.5 + group["eps"])'),
        ("restart=5000,", "restart=5000, new=0.5,"),
        ("unknown norm", "no such norm"),
    ],
)
def test_a_rewrite_that_takes_the_same_steps_is_green(old, new):
    assert compare_edit(ADAM, old, new).verdict == Verdict.PASS


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["sign", "orthogonal", "whitened", "noisy"])
def test_rough_methods_allow_rounding_and_no_more(direction):
    source = MATRIX.replace("DIRECTION", direction)
    momentum = 'mul_(group["beta"]).add_(p.grad.to_dense(), alpha=1 - group["beta"])'
    rewritten = compare_edit(source, momentum, 'lerp_(p.grad.to_dense(), 1 - group["beta"])')
    assert rewritten.verdict == Verdict.PASS, rewritten.message
    longer = compare_edit(source, f"{direction}(m) if", f"1.001 * {direction}(m) if")
    assert longer.verdict == Verdict.FAIL


@pytest.mark.slow
def test_bfloat16_hides_no_small_slip_and_may_round_otherwise():
    source = MATRIX.replace("DIRECTION", "orthogonal")
    assert compare_edit(source, "(x @ x.T) @ x", "(x @ (x.T @ x))").verdict == Verdict.PASS
    assert compare_edit(source, "m.bfloat16()", "m.to(torch.bfloat16)").verdict == Verdict.PASS
    assert compare_edit(source, "x = x / (x.norm()", "x /= (x.norm()").verdict == Verdict.PASS
    assert compare_edit(source, "1.5 * x", "1.501 * x").verdict == Verdict.FAIL


@pytest.mark.parametrize(
    ("source", "old", "new", "words"),
    [
        (RMSPROP, "scale.mean()", "scale.max()", "only with mode='shared'"),
        (RMSPROP, "+ self.eps", "+ 2 * self.eps", "operations: "),
        (RMSPROP, 'mode="plain"):', "):\n        mode = 'plain'", "the argument mode is gone"),
        pytest.param(
            OPTAX, "=nesterov", "=False", "only with nesterov=True", marks=pytest.mark.slow
        ),
        pytest.param(
            OPTAX,
            "(learning_rate))",
            "(learning_rate, flip_sign=type(learning_rate) is float))",
            "a change of lr",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["choice", "eps", "argument", "optax", "schedule"],
)
def test_other_frameworks(source, old, new, words):
    assert compare_edit(source).verdict == Verdict.PASS
    assert words in compare_edit(source, old, new).message


def test_a_wrapper_is_recorded_with_its_bases_options():
    assert compare_edit(WRAPPER).verdict == Verdict.PASS
    assert "momentum=0.79" in compare_edit(WRAPPER, "mul_(0.5)", "mul_(0.6)").message


@pytest.mark.slow
def test_a_hessian_probe_that_is_no_longer_random_is_red():
    assert compare_edit(HUTCHINSON).verdict == Verdict.PASS
    result = compare_edit(HUTCHINSON, "torch.randn(", "torch.ones(")
    assert "only with an objective whose Hessian is not diagonal" in result.message


def test_parameters_are_also_passed_as_an_iterator():
    result = compare_edit(ADAM, "self.cautious = ", "len(list(params)); self.cautious = ")
    assert "only with iterator=True" in result.message


def test_gaining_a_way_to_be_called_is_no_change():
    source = WRAPPER + "\n    def zero_grad(self):\n        self.optimizer.zero_grad()\n"
    extended = "zero_grad(self, set_to_none=True):"
    assert compare_edit(source, "zero_grad(self):", extended).verdict == Verdict.PASS


def test_a_recording_with_no_step_gives_the_constructors_error():
    result = compare_edit(ADAM.replace("params, lr=1e-3", "params, step_count, lr=1e-3"))
    assert result.verdict == Verdict.UNDEFINED
    assert "step_count" in result.message


def test_a_branch_that_one_rounding_takes_by_accident_is_no_change():
    first = float(make_drifting(10, (6,))[0])
    exactly, nearly = f"(grad[0] == {first})", f"(abs(grad[0] - {first}) < 1e-6)"
    assert compare_edit(RMSPROP, "return x -", f"return x + {exactly} -").verdict == Verdict.PASS
    assert compare_edit(RMSPROP, "return x -", f"return x + {nearly} -").verdict == Verdict.FAIL


@pytest.mark.slow
def test_a_scenario_may_be_truncated_before_its_added_group():
    spec = built(ADAM, "p.sub_(lr *", "p.sub_((1e15 * g.sum()).sin() ** (t > 1) * lr *")
    scenario = build_scenario(spec, [Event.SMALL_GRADIENTS, Event.ADDED_GROUP], [(3, 2)], {})
    [trace] = trace_scenario(spec, scenario)
    assert (trace.scenario.step_count, len(trace.scenario.parameters)) == (1, 1)


def test_a_crash_that_is_mended_is_a_change_too():
    crashes = RMSPROP.replace("self.t += 1", "self.t += 1; 1 / (self.t - 3)")
    assert compare_edit(crashes).verdict == Verdict.PASS
    message = compare_edit(crashes, "; 1 / (self.t - 3)", "").message
    assert "step 3 raised ZeroDivisionError when recorded, and now ran" in message


@pytest.mark.slow
def test_a_crash_may_change_its_type_and_a_refusal_may_not():
    crash, other, refusal = "1 / 0", "[][0]", "raise ValueError"
    sources = {
        how: RMSPROP.replace("self.t += 1", f"self.t += 1\n        if self.t == 3: {how}")
        for how in (crash, refusal)
    }
    assert compare_edit(sources[crash], crash, other).verdict == Verdict.PASS
    assert compare_edit(sources[crash], crash, refusal).verdict == Verdict.FAIL
    assert compare_edit(sources[refusal], refusal, crash).verdict == Verdict.FAIL


@pytest.mark.parametrize("step", ["x", "x - np.random.default_rng().normal(size=x.shape)", "x[99]"])
def test_a_recording_with_no_step_does_not_pass(step):
    source = RMSPROP.replace("x - self.lr * grad / scale", step)
    assert compare_edit(source).verdict == Verdict.UNDEFINED


def test_the_counterexample_replays_alone():
    slip = ("scale.mean()", "scale.max()")
    case = decode(json.loads(json.dumps(encode(compare_edit(RMSPROP, *slip).case))))
    record = read_record(case["recording"])
    assert len(record.traces) == 1
    assert compare_steps(built(RMSPROP, *slip), record).verdict == Verdict.FAIL
    assert compare_steps(built(RMSPROP), record).verdict == Verdict.PASS


@pytest.mark.parametrize(
    ("config", "condition"),
    [
        (RunConfig(options={"lr": st.just(7.0)}), "self.lr == 7"),
        (RunConfig(shapes=((17,),)), "len(x) == 17"),
    ],
)
def test_the_users_options_and_shapes_are_recorded(config, condition):
    slip = ("return x -", f"return x + ({condition}) -")
    assert compare_edit(RMSPROP, *slip).verdict == Verdict.PASS
    assert (
        compare_steps(built(RMSPROP, *slip), record_steps(built(RMSPROP), config)).verdict == "fail"
    )


def test_a_required_argument_comes_from_the_options():
    source = RMSPROP.replace("lr=0.01", "lr, size")
    config = RunConfig(options={"size": st.integers(1, 9)})
    recording = record_steps(built(source), config)
    assert compare_steps(built(source), recording).verdict == Verdict.PASS
    assert compare_steps(built(source, "mean()", "max()"), recording).verdict == Verdict.FAIL


def test_an_argument_that_the_user_gave_stays():
    spec = make_spec(partial(built(RMSPROP).factory, decay=0.5))
    lines = record_steps(spec, RunConfig()).lines
    assert [key for key, text in lines.items() if "decay" in key + text] == ["defaults"]


@pytest.mark.slow
def test_recording_again_gives_the_same_lines():
    lines = record_steps(built(ADAM), RunConfig()).lines
    assert list(lines.items()) == list(record_source(ADAM).lines.items())


def test_conditions_name_the_option_that_a_change_needs():
    assert compare_edit(RMSPROP, "scale.mean()", "scale.max()").conditions == ["mode=shared"]
