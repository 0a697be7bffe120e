import gc
import weakref

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st

import adaprops
from adaprops import AdaDiag, AdaNorm, UsageError, define_check
from adaprops.backends import cache_per_spec, make_spec
from adaprops.strategies import objectives
from adaprops.targets.memory import evict_other_caches

pytestmark = pytest.mark.usefixtures("workspace")


def run_single_check(check, optimizer=AdaDiag, **keywords):
    [result] = adaprops.check(optimizer, checks=[check], **keywords).results
    return result


def test_a_report_is_ok_only_as_expected():
    assert adaprops.check("opts:Descent").ok
    assert not adaprops.check("opts:Uphill").ok
    assert adaprops.check("opts:Uphill", expected={"downhill": ("fail", "known")}).ok
    assert adaprops.check("opts:Uphill", name="up", expected={"up": {"downhill": "fail"}}).ok
    assert not adaprops.check("opts:Descent", expected={"downhill": "fail"}).ok
    assert not adaprops.check("opts:Descent", checks=[]).ok


@pytest.mark.parametrize(
    ("keywords", "hint"),
    [
        ({"checks": ["cor"]}, "did you mean 'core'"),
        ({"checks": [len]}, "define_check"),
        ({"checks": ["core", "matches_reference"]}, "reference="),
        ({"seed": "1"}, "give an integer"),
        ({"expected": {"downhil": "fail"}}, "did you mean 'downhill'"),
        ({"expected": ["downhill"]}, "by check"),
        ({"options": {"lr": 0.1}}, "st.just"),
        ({"objectives": [1]}, "strategy"),
    ],
)
def test_a_wrong_call_names_the_fix(keywords, hint):
    with pytest.raises(UsageError, match=hint):
        adaprops.check(AdaNorm, **keywords)


@cache_per_spec
def get_cached_list(spec):
    return []


def test_only_the_latest_optimizers_runs_are_kept():
    first, second = make_spec(AdaNorm), make_spec(AdaDiag)
    for spec in (first, second):
        get_cached_list(spec).append("runs")
        adaprops.check(spec)
    assert (get_cached_list(first), get_cached_list(second)) == ([], ["runs"])


@pytest.mark.slow
def test_cycles_are_collected_between_optax_optimizers():
    import optax

    def compiled_code(): ...

    first, compiled_code.cycle = make_spec(optax.sgd(0.1)), compiled_code
    evict_other_caches(first)
    get_cached_list(first).append(compiled_code)
    left = weakref.ref(compiled_code)
    del compiled_code
    gc.collect()  # ages it, as a run would
    evict_other_caches(make_spec(optax.sgd(0.2)))
    assert left() is None


@pytest.mark.slow
def test_an_own_failure_is_shrunk_and_replays_from_python(workspace):
    result = run_single_check("downhill", "opts:Uphill", profile="thorough")
    assert result.counterexample == {"slope": 10}
    assert "assert optimizer.step" in result.message and "mine.py" in result.message
    [path] = workspace.path.glob(".adaprops/*")
    assert not adaprops.check("opts:Uphill", replay=path).ok
    assert adaprops.check("opts:Descent", replay=path).ok


def test_a_problem_is_drawn_from_the_given_objectives_and_fitted():
    lengths = []

    @define_check
    def record_problem(optimizer, problem):
        assert problem.objective.dim == 3
        lengths.append(problem.objective.length)

    objectives_3d = objectives(min_dim=3, max_dim=3)
    assert run_single_check(record_problem, "adadiag(lr=1e-4)", objectives=objectives_3d).ok
    assert lengths and max(lengths) < 0.1


def test_a_factory_that_takes_the_objective_gets_the_problems():
    given = []

    @define_check
    def same(optimizer, problem):
        optimizer.step(problem.starts[0], problem.starts[0])
        assert given[-1] is problem.objective

    assert run_single_check(same, lambda objective: given.append(objective) or AdaNorm()).ok


def test_options_are_drawn_for_an_own_check():
    result = run_single_check("downhill", "opts:Descent", options={"lr": st.sampled_from([1, -1])})
    assert result.counterexample["options"] == {"lr": -1}


def test_one_check_serves_every_framework():
    @define_check(grad=st.floats(1, 9))
    def check_accumulation(factory, preconditioners, grad):
        first, second = factory(), factory()
        first.step([0], [grad])
        assert first.step([0], [grad]) > second.step([0], [grad])
        gammas = preconditioners([[grad], [grad]])
        assert np.all(gammas[1] < gammas[0])

    for optimizer in ["adadiag", "torch.optim:Adagrad"]:
        assert run_single_check(check_accumulation, optimizer).ok
    assert run_single_check(check_accumulation, "torch.optim:SGD").verdict == "fail"


def test_a_torch_lambda_is_pointed_to_its_adapter():
    import torch

    def build(p):
        return torch.optim.Adagrad(p)

    result = run_single_check("rests", build)
    assert result.verdict == "error" and "adaprops.from_torch" in result.message
    assert run_single_check("rests", adaprops.from_torch(build)).ok
    filled = run_single_check("rests", lambda p: 1 / p, options={"p": st.just(0)})
    assert filled.verdict == "error" and "from_torch" not in filled.message


def test_a_closure_sees_a_loss_that_agrees_with_the_given_gradient():
    assert run_single_check("downhill", "torch.optim:LBFGS").ok


def test_a_reference_brings_its_check_and_its_set_runs_without_one():
    def list_check_names(*checks, **keywords):
        return [result.check for result in adaprops.check(AdaDiag, *checks, **keywords).results]

    assert list_check_names(reference=AdaDiag) == ["downhill", "rests", "matches_reference"]
    assert list_check_names("claims") == ["scale_invariant"]


def test_writing_to_an_argument_does_not_change_the_counterexample():
    @define_check(values=st.just(3).map(np.ones))
    def overwrite_argument(optimizer, values):
        values += 1
        assert values[0] == 1

    assert run_single_check(overwrite_argument).counterexample["values"]["values"] == [1, 1, 1]


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (lambda optimizer: np.float64(1) < 2, "pass"),
        (lambda optimizer: np.float64(1) > 2, "fail"),
        (lambda optimizer: pytest.fail("no"), "fail"),
        (lambda optimizer: (yield), "error"),
        (lambda optimizer: 1 / 0, "error"),
        (lambda optimizer: optimizer.step([0, 0], [1]), "error"),
        (lambda optimizer: assume(False), "undefined"),
    ],
)
def test_no_way_of_ending_passes_by_accident(body, verdict):
    assert run_single_check(define_check(name="own")(body)).verdict == verdict


@pytest.mark.parametrize(
    ("keywords", "function", "hint"),
    [
        ({"name": "core"}, lambda optimizer: None, "taken"),
        ({"name": "own"}, lambda problem: None, "never sees"),
        ({"name": "own"}, lambda optimizer, x: None, "nothing fills in"),
        ({"name": "own", "x": 1}, lambda optimizer, x: None, "st.just"),
        ({"name": "own", "grd": st.none()}, lambda optimizer, grad: None, "did you mean 'grad'"),
    ],
)
def test_a_wrong_definition_names_the_fix(keywords, function, hint):
    with pytest.raises(UsageError, match=hint):
        define_check(**keywords)(function)
