"""The speed gate, with its clock replaced."""

import json

import pytest

GATE = ("--baseline", "speed.json")


@pytest.fixture
def baseline_path(bench, project):
    assert bench("mine:Mine", *GATE, "--update")[0] == 0
    return project / "speed.json"


def test_unchanged_optimizer_passes_with_bom_and_crlf_baseline(bench, baseline_path):
    baseline_path.write_bytes(b"\xef\xbb\xbf" + baseline_path.read_bytes().replace(b"\n", b"\r\n"))
    assert bench("mine:Mine", *GATE)[0] == 0


@pytest.mark.slow
def test_slowdown_fails_only_if_reproduced(bench, baseline_path, slowdown_factors):
    slowdown_factors += [1, 3, 3, 3]
    status, output = bench("mine:Mine", *GATE)
    assert status == 1 and "mine:Mine: a step at d = 16 now takes 3.0 times as long" in output
    slowdown_factors += [3, 3, 1, 0.2]
    assert bench("mine:Mine", *GATE)[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("lr", "count"), [(0.316, "takes"), (0, "takes over 5,000")])
def test_more_steps_fail_even_if_refitting_would_hide_them(
    bench, baseline_path, write_optimizers, lr, count
):
    write_optimizers(lr)
    status, output = bench("mine:Mine", *GATE)
    assert status == 1 and f"mine:Mine: {count}" in output and "steps to escape" in output


@pytest.mark.slow
def test_renamed_optimizer_is_reported_as_new_and_missing(bench, baseline_path, project):
    (project / "pyproject.toml").write_text('[tool.adaprops]\ntargets = ["mine:Mine(lr=1)"]\n')
    status, output = bench(*GATE)
    assert status == 1
    assert "mine:Mine(lr=1): not in the baseline" in output
    assert "mine:Mine: in the baseline, but not in this run" in output


@pytest.mark.slow
def test_a_partial_update_keeps_the_rest_and_a_full_one_prunes(
    bench, baseline_path, project, read_json
):
    before = read_json("speed.json")["optimizers"]["mine:Mine"]
    assert bench("adanorm", "mine:Broken", *GATE, "--update")[0] == 1
    assert list(read_json("speed.json")["optimizers"]) == ["adanorm", "mine:Mine"]
    assert read_json("speed.json")["optimizers"]["mine:Mine"] == before
    assert bench("adanorm", *GATE)[0] == 0
    (project / "pyproject.toml").write_text('[tool.adaprops]\ntargets = ["adanorm"]\n')
    assert bench(*GATE, "--update")[0] == 0
    assert list(read_json("speed.json")["optimizers"]) == ["adanorm"]


@pytest.mark.slow
def test_missing_or_empty_baseline_requires_update(bench, project):
    status, output = bench("mine:Mine", *GATE)
    assert status == 2 and "--update" in output
    (project / "speed.json").touch()
    assert bench("mine:Mine", *GATE)[0] == 2
    assert bench("mine:Mine", *GATE, "--update")[0] == 0


@pytest.mark.slow
def test_invalid_baseline_is_rejected_and_not_overwritten(bench, baseline_path, read_json):
    data = read_json("speed.json")

    def modify_entry(**changes):
        return data | {"optimizers": {"mine:Mine": data["optimizers"]["mine:Mine"] | changes}}

    for content, message in [
        (data | {"schema": 2}, "upgrade"),
        ({"schema": 1, "results": []}, "not a speed baseline"),
        (data | {"optimizers": {}}, "no optimizers"),
        (data | {"optimizers": {"mine:Mine": []}}, "damaged"),
        (modify_entry(length=0), "damaged"),
        (modify_entry(steps={}), "damaged"),
        (modify_entry(steps={"escape": "many", "converge": 1}), "damaged"),
        (modify_entry(time_ratios={}), "damaged"),
        (modify_entry(time_ratios={"4": "1 1"}), "damaged"),
        (modify_entry(time_ratios={"4": "nan " * 21}), "damaged"),
        (modify_entry(time_ratios={"4000000000": "1 " * 21}), "damaged"),
        (modify_entry(counts_waits="yes"), "damaged"),
        (modify_entry(long_run={"dim": 4, "steps": 10**9, "ratios": "1 " * 21}), "damaged"),
        ("some notes", "damaged"),
    ]:
        baseline_path.write_text(json.dumps(content))
        for update in ((), ("--update",)):
            status, output = bench("mine:Mine", *GATE, *update)
            assert status == 2 and message in output
        assert read_json("speed.json") == content
