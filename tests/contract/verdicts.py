import json

from adaprops.backends import make_spec
from adaprops.checks import check_named
from adaprops.checks.base import RunConfig
from adaprops.engine.runner import replay_check, run_check


def result_of(factory, check, *, dtype=None, reference=None, **setup):
    """One check's result. A failure must also fail again from its JSON."""
    subject, check = make_spec(factory, dtype=dtype), check_named(check)
    setup = RunConfig(reference=reference and make_spec(reference), **setup)
    result = run_check("it", subject, check, setup)
    if result.verdict == "fail":
        stored = json.loads(json.dumps(result.counterexample, allow_nan=False))
        replayed = replay_check("it", subject, check, RunConfig(reference=setup.reference), stored)
        assert replayed.verdict == "fail", replayed.message
    return result


def assert_verdict(verdict, factory, check, says="", **keywords):
    result = result_of(factory, check, **keywords)
    assert result.verdict == verdict, result.message
    assert says in result.message, result.message
    return result
