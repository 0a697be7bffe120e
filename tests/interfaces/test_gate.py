import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import adaprops
from adaprops import Verdict
from adaprops.project.baseline import Baseline, Entry, KnownFailure, read_baseline, write_baseline

EXPECT = '[tool.adaprops.expectations."opts:Uphill"]\n'
CASES = st.none() | st.dictionaries(st.text(), st.integers() | st.floats(-1e300, 1e300))


@given(
    entries=st.dictionaries(
        st.tuples(st.text(), st.text()),
        st.builds(
            Entry,
            st.sampled_from(Verdict),
            st.lists(
                st.builds(KnownFailure, st.none() | st.text(), CASES), min_size=1, max_size=2
            ).map(tuple),
            st.integers(1, 3),
        ),
        max_size=4,
    )
)
def test_a_baseline_reads_back_and_ignores_the_order(tmp_path_factory, entries):
    path = tmp_path_factory.getbasetemp() / "baseline.json"
    write_baseline(path, baseline := Baseline(entries, {name: {} for name, _ in entries}))
    first = path.read_bytes()
    assert read_baseline(path) == baseline
    write_baseline(path, Baseline(dict(reversed(entries.items())), baseline.settings))
    assert path.read_bytes() == first


def test_update_makes_the_gate_green_and_does_not_churn(workspace):
    assert workspace.check("--baseline=b.json", "--update").status == 0
    first = workspace.read_text("b.json")
    assert '      "downhill": "fail",\n' in first
    assert workspace.check("--baseline=b.json").status == 0
    assert workspace.check("--baseline=b.json", "--update").status == 0
    assert workspace.read_text("b.json") == first


def test_a_changed_verdict_is_red_in_both_directions(gated):
    gated.replace("opts.py", "x + grad", "x - grad")
    gated.replace("opts.py", "x - self.lr", "x + self.lr")
    outcome = gated.check()
    assert outcome.status == 1
    assert "opts:Descent: downhill failed, but pass was expected" in outcome.out
    assert "opts:Uphill: downhill passed, but fail was expected" in outcome.out


@pytest.mark.slow
def test_a_known_failure_does_not_depend_on_the_draw(gated):
    gated.replace("mine.py", "st.integers(0, 1000)", "st.integers(0, 1)")
    assert adaprops.check("opts:Uphill").ok
    gated.replace("pyproject.toml", 'baseline = "b.json"', "")
    assert {result.verdict for result in adaprops.check("opts:Uphill").results} == {"pass"}


def test_a_known_failure_of_an_older_form_is_searched_for_again(gated):
    gated.replace("mine.py", "slope", "gradient")
    report = adaprops.check("opts:Uphill", "downhill")
    assert report.ok and "gradient" in report.results[0].counterexample


def test_a_rename_is_red_until_a_full_update_prunes(gated):
    gated.replace("opts.py", "Descent", "Plain")
    gated.replace("pyproject.toml", "Descent", "Plain")
    assert gated.check("--json=out.json").status == 1
    new, removed = gated.read_json("out.json")["problems"]
    assert new.startswith("opts:Plain (downhill, rests, same_steps): new")
    assert removed.startswith(
        "opts:Descent (downhill, rests, same_steps): in the baseline, but missing"
    )
    assert gated.check("--update").status == 0
    assert list(gated.read_json("b.json")["verdicts"]) == ["opts:Plain", "opts:Uphill"]


def test_a_check_that_has_gone_is_red(gated):
    gated.replace("pyproject.toml", ', "mine:rests"', "")
    outcome = gated.check("opts:Descent")
    assert outcome.status == 1
    assert "opts:Descent (rests): in the baseline, but missing" in outcome.out


def test_a_bare_module_answers_for_its_optimizers(gated):
    gated.replace("pyproject.toml", '"opts:Descent", "opts:Uphill"', '"opts"')
    gated.replace("opts.py", "Uphill", "_Uphill")
    outcome = gated.check("opts")
    assert (outcome.status, "opts:Uphill (downhill, rests, same_steps)" in outcome.out) == (1, True)


def test_a_partial_run_touches_only_what_it_selected(gated):
    before = read_baseline(gated.path / "b.json").entries
    assert gated.check("opts:Descent", "--check=rests").status == 0
    assert gated.check("adanorm", "--check=rests", "--update").status == 0
    added = {("adanorm", "rests"): Entry(Verdict.PASS)}
    assert read_baseline(gated.path / "b.json").entries == before | added


def test_comparing_nothing_is_red(gated):
    gated.write("b.json", '{"schema": 1, "verdicts": {}, "counterexamples": {}}')
    outcome = gated.check("opts:Descent")
    assert (outcome.status, "nothing was compared" in outcome.out) == (1, True)
    assert gated.check("opts:Descent", "--no-baseline").status == 0


def test_an_error_is_recorded_only_when_asked(gated):
    gated.replace("opts.py", "return x - self.lr * grad", "return None")
    before = gated.read_text("b.json")
    outcome = gated.check("opts:Descent", "--update")
    assert (outcome.status, "--record error" in outcome.out) == (1, True)
    assert gated.read_text("b.json") == before
    assert gated.check("opts:Descent", "--update", "--record=error").status == 0
    assert gated.read_json("b.json")["verdicts"]["opts:Descent"]["rests"] == "error"


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-20],
        lambda text: "<<<<<<< HEAD\n" + text,
        lambda text: json.dumps(json.loads(text) | {"schema": json.loads(text)["schema"] + 1}),
        lambda text: text.replace('"rests": "pass"', '"rests": "error", "rests": "pass"'),
        lambda text: text.replace('"failures": {', '"failures": {}, "others": {'),
        lambda text: text.replace('"same_steps": "pass"', '"same_steps": "fail"'),
        lambda text: text.replace('"steps": {', '"steps": {}, "others": {'),
        lambda text: text.replace('"settings": {', '"settings": {}, "others": {'),
        lambda text: text.replace('"revision": ', '"revision": -'),
        lambda text: text.replace('"pass"', '"pas"'),
        lambda text: text.replace('"pass"', "[]"),
        lambda text: text.replace('"slope": ', '"slope": -'),
        lambda text: json.dumps({"schema": 1, "results": []}),
    ],
)
@pytest.mark.parametrize("arguments", [[], ["--update"]])
def test_a_damaged_baseline_is_refused_and_left_alone(gated, damage, arguments):
    text = damage(gated.read_text("b.json"))
    gated.write("b.json", text)
    outcome = gated.check(*arguments)
    assert (outcome.status, "b.json" in outcome.err) == (2, True)
    assert gated.read_text("b.json") == text


def test_a_missing_or_empty_baseline_is_refused(workspace):
    assert workspace.check("--baseline=b.json").status == 2
    workspace.write("b.json", "")
    assert workspace.check("--baseline=b.json").status == 2


def test_files_saved_on_windows_read_the_same_from_a_subfolder(gated, monkeypatch):
    for name in ("b.json", "pyproject.toml"):
        (gated.path / name).write_text(gated.read_text(name), encoding="utf-8-sig", newline="\r\n")
    gated.write("sub/empty.txt", "")
    monkeypatch.chdir("sub")
    outcome = gated.check()
    assert (outcome.status, "fail (expected)" in outcome.out) == (0, True)


def test_the_keyword_wins_over_the_settings_and_they_over_the_baseline(gated):
    def expected(**keywords):
        return adaprops.check("opts:Uphill", "downhill", **keywords).results[0].expected

    assert expected() == "fail"
    gated.append("pyproject.toml", EXPECT + 'downhill = ["undefined", "why not"]')
    assert expected() == "undefined"
    assert expected(expected={"downhill": "pass"}) == "pass"


def test_update_does_not_overrule_an_expectation(gated):
    gated.append("pyproject.toml", EXPECT + 'rests = "fail"')
    assert gated.check("--update").status == 1


def test_a_partial_run_accepts_expectations_for_the_rest(workspace):
    workspace.append("pyproject.toml", EXPECT + 'downhill = "fail"')
    assert workspace.check("opts:Descent", "opts:Uphill", "--check=rests").status == 0
    assert workspace.check("opts:Descent").status == 0


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ('baselin = "b.json"', "did you mean 'baseline'"),
        ("baseline = 3", "in quotes"),
        ("timeout = true", "seconds"),
        ("expectations = []", "by optimizer"),
        ("[oops", "cannot read"),
        (EXPECT + 'downhil = "fail"', "did you mean 'downhill'"),
        (EXPECT + 'downhill = "fial"', "did you mean 'fail'"),
        (EXPECT + "downhill = true", "a verdict and a reason"),
        (EXPECT + 'avoids_saddles = "fail"', "matches nothing"),
        (EXPECT.replace("Uphill", "Uphil") + 'downhill = "fail"', "did you mean 'opts:Uphill'"),
    ],
)
@pytest.mark.parametrize("targets", [[], ["opts:Uphill"]])
def test_a_wrong_setting_names_the_fix(workspace, text, hint, targets):
    workspace.append("pyproject.toml", text)
    outcome = workspace.check(*targets)
    assert (outcome.status, hint in outcome.err) == (2, True)


def test_a_speed_baseline_is_not_called_damaged(workspace):
    workspace.write("speed.json", '{"schema": 1, "kind": "speed baseline", "optimizers": {}}')
    outcome = workspace.check("--baseline=speed.json")
    assert (outcome.status, "is a speed baseline" in outcome.err) == (2, True)
