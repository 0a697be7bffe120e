"""Running one check on a named optimizer, and the script of its failure."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from adaprops.backends import Group, build_trainer, isolate, make_spec
from adaprops.base.profiles import PROFILES
from adaprops.checks import check_named
from adaprops.checks.base import RunConfig
from adaprops.engine.runner import run_check
from adaprops.reproducers import write_reproducer
from adaprops.snapshots import same_steps
from adaprops.targets import load_target

BRIEF = replace(PROFILES["quick"], steps=64, examples=4)
ROOT = Path(__file__).parents[2]


def result_of(spec, check, vary_options=False):
    setup = RunConfig(BRIEF, vary_options=vary_options)
    return run_check(spec, load_target(spec, root=ROOT).subject, check_named(check), setup)


def assert_found(spec, check, says, *, vary_options=False):
    """It fails, and so does its script. With `Sound` in the optimizer's place, that passes."""
    result = result_of(spec, check, vary_options)
    assert result.verdict == "fail" and says in result.message, result.message
    target = load_target(spec, root=ROOT)
    script = write_reproducer(
        target, check_named(check), RunConfig(BRIEF), result.counterexample, None
    )
    assert script.shows_failure, script.text
    assert "import adaprops" not in script.text
    name = spec.partition(":")[2].partition("(")[0]
    with isolate(target.subject, 0):
        exec(script.text.replace(f".{name}(", ".Sound("), {})


def assert_gate_sees(spec, changed):
    """The recorded steps hold for the optimizer itself, and not for the changed one."""
    first, again, other = (load_target(one, root=ROOT).subject for one in (spec, spec, changed))
    recording = same_steps.record_steps(first, RunConfig())
    assert same_steps.compare_steps(again, recording).verdict == "pass"
    assert same_steps.compare_steps(other, recording).verdict == "fail"


def assert_all_go_downhill(factories):
    for name, factory in factories.items():
        subject = make_spec(factory)
        with isolate(subject, 0):
            trainer = build_trainer(subject, [Group([np.zeros((2, 3))])])
            trainer.step([np.ones((2, 3))])
            [x] = trainer.values()
        assert x.dtype == np.float32 and (x < 0).all(), name
