"""A traced run computes what the interpreter does, bit for bit."""

import ast
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaprops.backends import isolate, list_choices, list_variants
from adaprops.cases import decode, encode
from adaprops.cases.drawing import draw_cases
from adaprops.objectives import factorization, from_function, linear_network, saddle_chain
from adaprops.reproducers.backends import Draft
from adaprops.reproducers.folding import Function, fold_loops, merge_functions
from adaprops.reproducers.literals import format_comment, format_literal, format_source
from adaprops.reproducers.namespace import Namespace
from adaprops.reproducers.objectives import METHODS, define_objective
from adaprops.reproducers.scenarios import write_runs
from adaprops.scenarios.assertions import Assertion, Run
from adaprops.scenarios.interpreter import configure_spec, run_scenario
from adaprops.scenarios.model import (
    Parameter,
    ParameterGroup,
    Restore,
    Save,
    Scenario,
    Step,
    Values,
)
from adaprops.strategies import objectives, scenarios
from adaprops.targets import load_target
from tests.backends.using import ROOT

RESUMED = Scenario(
    (ParameterGroup((Parameter(0), Parameter(1, (3,)))),),
    (Step(count=3), Save(), Restore(), Step(Values(index=4), count=2)),
)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def assert_traced_alike(target, scenario, *, is_exact=False):
    trajectory = run_scenario(target.subject, scenario)
    if not trajectory.is_complete:
        return False
    draft, key = Draft(Namespace([target]), [target], is_exact), scenario.parameters[-1].key
    functions, calls = write_runs(draft, Assertion(None, {"x": Run(target.subject, scenario, key)}))
    script = draft.namespace.render("\n".join([*functions, f"x = {calls['x']}"]), {})
    scope = {"__name__": __name__}
    assert "adaprops" not in script, script
    with isolate(configure_spec(target.subject, scenario), 1):
        exec(script, scope)
    np.testing.assert_array_equal(scope["x"], trajectory.values[key][-1], script)
    return True


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("tests.reproducers.in_numpy:ForgetsWithMomentum", 10),
        ("tests.reproducers.in_adapter:momentum", 10),
        ("torch.optim:Adam", 4),
        slow("torch.optim:SGD", 20),
        slow("optax:adamw", 3),
        slow("keras.optimizers:Adam", 8),
        slow("mlx.optimizers:Adam", 15),
    ],
)
def test_any_scenario_is_traced_exactly(name, count):
    target, compared = load_target(name, root=ROOT), []

    @settings(max_examples=count, derandomize=True, database=None)
    @given(scenarios(target.subject))
    def compare(scenario):
        compared.append(assert_traced_alike(target, scenario, is_exact="optax" in name))

    compare()
    assert sum(compared) >= count // 2


@pytest.mark.parametrize(
    "name",
    [
        "torch.optim:SGD",
        "tests.reproducers.in_torch:Wraps",
        slow("torch.optim:LBFGS(max_iter=2)"),
        slow("optax:adamw"),
        slow("optax:lookahead(sync_period=2, slow_step_size=0.5)"),
        slow("keras.optimizers:SGD"),
        slow("keras.optimizers:LossScaleOptimizer"),
        slow("mlx.optimizers:MultiOptimizer"),
    ],
)
def test_each_call_form_and_each_base_is_traced_exactly(name):
    target = load_target(name, root=ROOT)
    forms = [
        replace(RESUMED, options=variant.options, trainer_options=variant.trainer_options)
        for variant in list_variants(target.subject)
        if not variant.is_slow
    ]
    choices = list_choices(target.subject).items()
    forms += [replace(RESUMED, options={key: value}) for key, values in choices for value in values]
    compared = [assert_traced_alike(target, form, is_exact="optax" in name) for form in forms]
    assert assert_traced_alike(target, RESUMED, is_exact="optax" in name) and any(compared)


def test_an_adapters_trainer_can_be_embedded_whole():
    target = load_target("tests.reproducers.in_adapter:momentum", root=ROOT)
    assert assert_traced_alike(target, RESUMED, is_exact=True)


def test_tracing_leaves_no_proxy_in_a_module():
    from adaprops.backends.pytorch import trainer

    before = dict(vars(trainer))
    assert assert_traced_alike(load_target("torch.optim:SGD", root=ROOT), RESUMED)
    assert vars(trainer).keys() == before.keys()
    assert all(vars(trainer)[name] is value for name, value in before.items())


def quartic(x):
    return (x[0] ** 2 - 1) ** 2 + x[1] ** 2


def test_each_objective_is_written_as_it_is():
    strategy = objectives().map(lambda objective: {"objective": objective})
    drawn = draw_cases(strategy, lambda case: [case["objective"].landscape.family], 12, 0)
    others = [factorization(), linear_network(), saddle_chain(), from_function(quartic, [[0, 0]])]
    for objective in [*(draw.case["objective"] for draw in drawn), *others]:
        objective, namespace, scope = decode(encode(objective)), Namespace(), {}
        name = define_objective(namespace, objective)
        exec(namespace.render(", ".join(f"{name}.{method}" for method in METHODS), {}), scope)
        x = np.random.default_rng(0).normal(size=objective.dim)
        for method in METHODS:
            actual, expected = (getattr(one, method)(x) for one in (scope[name], objective))
            np.testing.assert_allclose(actual, expected, rtol=1e-13)


def record_calls(block, **variables):
    calls = []
    scope = {name: lambda *values, name=name: calls.append((name, values)) for name in "fg"}
    exec("\n".join(map(ast.unparse, block)), scope | variables)
    return calls


CALLS = st.builds(
    "{}({}, {})".format,
    st.sampled_from("fg"),
    st.integers(0, 3),
    st.sampled_from(["0", "1.5", "-1.0 * 1.5", "(1, 2)", "f(1)"]),
)
BLOCKS = st.lists(CALLS, min_size=1, max_size=12).map(lambda lines: "\n".join(lines))


@given(BLOCKS, st.integers(1, 4))
def test_folding_keeps_every_call(source, repetitions):
    source = "\n".join([source] * repetitions)
    folded = fold_loops(ast.parse(source).body, set())
    assert record_calls(folded) == record_calls(ast.parse(source).body)
    assert repetitions < 3 or len(folded) < len(source.splitlines())


@given(BLOCKS, BLOCKS)
def test_a_merged_function_runs_as_either(first, second):
    sources = {"first": first, "second": second}
    functions = (Function(ast.parse(source).body, {name: {}}) for name, source in sources.items())
    merged = merge_functions(*functions, set())
    for name, source in sources.items():
        arguments = {key: eval(value) for key, value in merged.calls[name].items()}
        assert record_calls(merged.block, **arguments) == record_calls(ast.parse(source).body)


@given(
    st.text() | st.sampled_from(['"""\nf(1)', "a\rf(1)\x0c\x00", "coding: rot13", "\u202e\ud800"])
)
def test_users_text_stays_text(text):
    statement = format_source(ast.unparse(ast.parse(f"kept = [{format_literal(text)}] * 2")))
    source, scope = f"{format_comment(text)}\n{statement}", {}
    exec(source.encode(), {"f": pytest.fail}, scope)
    assert scope == {"kept": [text, text]}
    assert source.replace("\n", "").isprintable()
