"""A known failure excuses only that failure."""

import json

import pytest

import adaprops

RMSPROP = """
class RMSprop:
    mean, steps = 1.0, 0

    def step(self, x, grad):
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * grad**2
        return x - 0.01 * grad / (self.mean**0.5 + 1e-8)
"""
UPHILL = "return x + grad if"
# The known counterexample has a slope of 10.
CRASHES = {
    "on the known case": f"1 / int(abs(grad).max() < 10); {UPHILL}",
    "beyond it": f"1 / int(abs(grad).max() < 100); {UPHILL}",
}
ARGUMENTS = ("opts:Uphill", "--check=downhill", "--baseline=b.json")


def read_failure_kinds(workspace):
    return [
        failure["kind"]
        for failure in workspace.read_json("b.json")["failures"]["opts:Uphill"]["downhill"]
    ]


@pytest.mark.parametrize("crash", CRASHES.values(), ids=CRASHES)
def test_a_new_crash_is_red_until_it_is_recorded(workspace, crash):
    assert workspace.check(*ARGUMENTS, "--update").status == 0
    assert read_failure_kinds(workspace) == ["property"]
    workspace.replace("opts.py", UPHILL, crash)
    outcome = workspace.check(*ARGUMENTS)
    assert outcome.status == 1
    assert "downhill failed in a new way (crash: ZeroDivisionError)" in outcome.out
    assert workspace.run(*outcome.out.partition("replay: adaprops ")[2].split()[:2]).status == 1
    assert workspace.check(*ARGUMENTS, "--update").status == 0
    assert "crash: ZeroDivisionError" in read_failure_kinds(workspace)
    assert workspace.check(*ARGUMENTS).status == 0
    workspace.replace("opts.py", "1 / int(", "{1: 0}[int(")
    workspace.replace("opts.py", "); return", ")]; return")
    assert "in a new way (crash: KeyError)" in workspace.check(*ARGUMENTS).out


def test_a_known_crash_may_move_and_excuses_none_at_another_line(workspace):
    known = f"1 / int(abs(grad).max() < 100); {UPHILL}"
    workspace.replace("opts.py", UPHILL, known)
    assert workspace.check(*ARGUMENTS, "--update").status == 0
    workspace.replace("opts.py", known, f"pass\n        {known}")
    assert workspace.check(*ARGUMENTS).status == 0
    workspace.replace(
        "opts.py", known, f"1 / int(not 10 <= abs(grad).max() < 100)\n        {known}"
    )
    assert "in a new way (crash: ZeroDivisionError)" in workspace.check(*ARGUMENTS).out
    assert "crash: ZeroDivisionError at 2 lines" in workspace.check(*ARGUMENTS, "--update").out
    assert workspace.check(*ARGUMENTS).status == 0


def test_a_late_crash_is_not_the_recorded_failure_of_a_long_run(workspace):
    workspace.write("opts.py", RMSPROP)
    run = ("opts:RMSprop", "--check=positive_limit", "--baseline=b.json")
    assert workspace.check(*run, "--update").status == 0
    assert workspace.check(*run).status == 0
    workspace.replace("opts.py", "self.steps += 1", "self.steps += 1; assert self.steps < 400")
    outcome = workspace.check(*run)
    assert (outcome.status, "crash: AssertionError" in outcome.out) == (1, True)


@pytest.mark.parametrize(
    ("expected", "ok"),
    [
        ("fail", False),
        ({"verdict": "fail", "kind": "crash"}, False),
        ({"verdict": "fail", "kind": ["property", "crash: KeyError"]}, False),
        ({"verdict": "fail", "kind": ["property", "crash"]}, True),
    ],
)
def test_an_expectation_excuses_a_crash_only_by_name(workspace, expected, ok):
    workspace.replace("opts.py", UPHILL, CRASHES["beyond it"].replace("100", "500"))
    assert adaprops.check("opts:Uphill", "downhill", expected={"downhill": expected}).ok == ok


def test_an_expected_failure_of_the_contract_may_be_a_crash(workspace):
    workspace.replace("opts.py", UPHILL, CRASHES["beyond it"])
    report = adaprops.check("opts:Uphill", "stays_finite", expected={"stays_finite": "fail"})
    assert (report.ok, report.results[0].kind) == (True, "crash: ZeroDivisionError")


def test_a_failure_in_schema_1_may_have_been_of_any_kind(workspace):
    verdicts = {"opts:Uphill": {"downhill": "fail"}}
    workspace.write(
        "b.json", json.dumps({"schema": 1, "verdicts": verdicts, "counterexamples": {}})
    )
    workspace.replace("opts.py", UPHILL, CRASHES["on the known case"])
    assert workspace.check(*ARGUMENTS).status == 0
    assert workspace.check(*ARGUMENTS, "--update").status == 0
    assert read_failure_kinds(workspace) == ["crash: ZeroDivisionError"]
