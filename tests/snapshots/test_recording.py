"""The lines of a recording: what they hold, and what a damaged one does."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaprops.base.errors import UsageError
from adaprops.base.results import Verdict
from adaprops.cases import Named
from adaprops.project.migrations import read_steps
from adaprops.scenarios.edits import make_steps
from adaprops.scenarios.model import Parameter, ParameterGroup, Pattern, Scenario
from adaprops.snapshots.notation import format_value, parse_value
from adaprops.snapshots.recording import Record, read_record, write_record
from adaprops.snapshots.same_steps import compare_steps
from adaprops.snapshots.signature import Signature
from adaprops.snapshots.traces import Failure, Fingerprint, Trace
from tests.snapshots import optimizers

STORED = {
    (path.stem, name): lines
    for path in sorted(Path(__file__).parent.glob("format*.json"))
    for name, lines in json.loads(path.read_bytes()).items()
}

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.just(Named("bfloat16")),
    lambda items: st.lists(items, max_size=3) | st.lists(items, max_size=3).map(tuple),
    max_leaves=4,
)
options = st.dictionaries(st.sampled_from(["lr", "β", "mode", "lambda"]), values)


@given(options, options, options, st.integers(-(2**23), 2**23 - 1), st.integers(-160, 95))
def test_lines_are_ascii_and_read_back(own, settings, more, mantissa, exponent):
    group = ParameterGroup((Parameter(0, (2, 3)), Parameter(1, (), "bfloat16")), settings)
    scenario = Scenario((group,), (make_steps(2, Pattern.DRIFTING),), own, widened=True)
    failure = Failure("KeyError", 2, mantissa > 0)
    traces = [
        Trace(scenario, (1, 2), (Fingerprint(mantissa, exponent),), failure),
        Trace(Scenario((group,), (), more), (), (), Failure("ValueError", 0)),
    ]
    record = Record(traces, Signature(own, ["params"], more), ["a closure"], ["a note"])
    lines = write_record(record)
    assert all((key + text).isascii() and (key + text).isprintable() for key, text in lines.items())
    assert read_record(lines) == record


def test_an_array_is_an_option_too():
    assert parse_value(format_value({"mask": np.arange(3.0)}))["mask"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("text", ["print(1)", "View('save')", "array('O',(1,),'AAAAAAAAAAA=')"])
def test_parsing_builds_nothing_but_data(text):
    with pytest.raises(ValueError):
        parse_value(text)


@given(st.data(), st.sampled_from(["format1", "format2"]))
def test_a_changed_character_is_refused(data, version):
    lines = dict(STORED[version, "RMSPROP"])
    key = data.draw(st.sampled_from(list(lines)))
    text, index = lines[key], data.draw(st.integers(0, len(lines[key]) - 1))
    lines[key] = text[:index] + ("B" if text[index] == "A" else "A") + text[index + 1 :]
    with pytest.raises(UsageError, match="--update"):
        read_steps(optimizers.built(optimizers.RMSPROP), lines)


@pytest.mark.parametrize(
    ("version", "removed"), [("format1", "format"), ("format1", "options"), ("format2", "terms")]
)
def test_a_missing_header_line_is_refused(version, removed):
    lines = {key: text for key, text in STORED[version, "RMSPROP"].items() if key != removed}
    with pytest.raises(UsageError, match="missing"):
        read_steps(optimizers.built(optimizers.RMSPROP), lines)


@pytest.mark.parametrize(
    ("version", "name"),
    [pytest.param(*key, marks=[pytest.mark.slow] * (key[1] == "OPTAX")) for key in STORED],
)
def test_stored_records_still_match(version, name):
    """If this fails, an input, a field or the loss has changed, and users' gates would go red."""
    spec = optimizers.built(getattr(optimizers, name))
    result = compare_steps(spec, read_steps(spec, STORED[version, name]))
    assert result.verdict == Verdict.PASS, result.message
