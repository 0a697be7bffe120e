import ast
import html
import re

import pytest

from tests.released.test_schema1 import COUNTEREXAMPLES, released  # noqa: F401

QUICK = ("--profile=quick", "--no-vary-options", "--check=descends")
WITHOUT = ("downhill", "bound", "remainder", "diffeomorphism", "escape_rate", "summable")


def saved_by(project, *words):
    assert project.check(*words).status == 1
    [saved] = (project.path / ".adaprops").glob("*.json")
    return saved


@pytest.mark.parametrize(
    "path",
    [path for path in COUNTEREXAMPLES if not any(name in path.name for name in WITHOUT)],
    ids=lambda path: path.stem,
)
def test_a_released_counterexample_gives_a_script_that_fails(released, path):  # noqa: F811
    outcome = released.run("replay", path, "--script")
    assert (outcome.status, outcome.err) == (0, "")
    assert isinstance(ast.parse(outcome.out).body[-1], ast.Assert)


def test_a_check_with_no_script_says_so(released):  # noqa: F811
    [path] = (path for path in COUNTEREXAMPLES if "downhill" in path.name)
    outcome = released.run("replay", path, "--script")
    assert (outcome.status, outcome.out) == (2, "")
    assert "this failure of downhill has no script" in outcome.err


def test_a_mended_fault_has_no_script(project):
    saved = saved_by(project, "in_numpy:Climbs", *QUICK)
    project.replace("in_numpy.py", "FAULTY = True", "FAULTY = False")
    outcome = project.run("replay", saved, "--script")
    assert (outcome.status, outcome.out) == (2, "")
    assert "no longer fails" in outcome.err


def test_a_script_that_does_not_show_the_fault_is_owned_up_to(project):
    caller = "__import__('sys')._getframe(3).f_globals['__name__']"
    project.replace("in_numpy.py", "return -1.0", f"return -1.0 if 'adaprops' in {caller} else 1.0")
    outcome = project.run("replay", saved_by(project, "in_numpy:Climbs", *QUICK), "--script")
    assert outcome.status == 1
    assert "did not show the failure" in outcome.err


@pytest.mark.parametrize("file", ["some-folder/my-opt.py", "start.py", "folder/opt.py"])
def test_a_script_finds_any_file(project, plain, file):
    project.write(file, project.read_text("in_numpy.py"))
    outcome = project.run("replay", saved_by(project, f"{file}:Climbs", *QUICK), "--script")
    assert plain.run(outcome.out, project.path).ending == "assertion"


def test_the_html_report_offers_the_script(project):
    saved = saved_by(project, "in_numpy:Climbs", *QUICK, "--html=r.html")
    [offered] = re.findall(r'script"><pre[^>]*>(.*?)</pre>', project.read_text("r.html"), re.DOTALL)
    assert html.unescape(offered) == project.run("replay", saved, "--script").out
