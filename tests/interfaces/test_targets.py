import functools
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import adaprops
from adaprops import UsageError
from adaprops.targets import find_targets, load_target, make_target

literals = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner, inner),
    max_leaves=3,
)


@given(literals, literals)
def test_literal_arguments_survive_the_spec(first, second):
    spec = make_target(functools.partial(adaprops.AdaNorm, first, lr=second)).spec
    factory = load_target(spec).subject.factory
    assert factory.func is adaprops.AdaNorm
    assert (factory.args, factory.keywords) == ((), {"delta0": first, "lr": second})


def test_every_form_keeps_its_name_as_typed(workspace):
    specs = ["adanorm", "adadiag(lr=2)", "opts:Descent", "opts.py:Descent(0.1)", "./opts.py:Uphill"]
    assert [target.name for target in find_targets([*specs, "adanorm"]).targets] == specs


def test_a_bare_module_lists_what_it_cannot_build(workspace):
    workspace.append("opts.py", "class Needy(Descent):\n    def __init__(self, table): ...\n")
    found = find_targets(["opts"])
    assert [target.name for target in found.targets] == ["opts:Descent", "opts:Uphill"]
    assert "table" in found.unbuilt["opts:Needy"]


def test_files_of_one_name_stay_apart_and_can_be_pickled(workspace):
    for directory, lr in [("a", 1), ("b", 2)]:
        workspace.write(
            f"{directory}/json.py", f"class It:\n    lr = {lr}\n    def step(s, x, g): ..."
        )
    made = [load_target(f"{directory}/json.py:It").subject.factory() for directory in "ab"]
    assert [pickle.loads(pickle.dumps(one)).lr for one in made] == [1, 2]


def test_a_file_in_a_package_can_import_its_neighbours(workspace):
    workspace.write("pack/__init__.py", "")
    workspace.write("pack/rates.py", "RATE = 3")
    workspace.write("pack/it.py", "from .rates import RATE\nclass It:\n    lr = RATE")
    assert load_target("pack/it.py:It").subject.factory.lr == 3


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("adanrom", "did you mean 'adanorm'"),
        ("nowhere:It", "no module 'nowhere'"),
        ("nowhere.py:It", "no file 'nowhere.py'"),
        ("opts:Decent", "did you mean 'Descent'"),
        ("opts.Descent", "did you mean 'opts:Descent'"),
        ("opts:Descent(lr=open('ran', 'w'))", "literal"),
        ("opts:Descent(**{'lr': 1})", "literal"),
        ("opts:Descent(lr=1, lr=2)", "give each once"),
        ("opts:Descent(1)(2)", "literal"),
        ("opts:Descent(lr=1", "does not name one optimizer"),
        ("opts:", "does not name one optimizer"),
        ("", "does not name one optimizer"),
        ("opts:__name__", "pass its class"),
        ("math", "found no optimizer"),
    ],
)
def test_a_bad_target_names_the_fix(workspace, spec, hint):
    with pytest.raises(UsageError) as caught:
        find_targets([spec])
    assert hint in str(caught.value)
    assert not (workspace.path / "ran").exists()


@pytest.mark.parametrize("line", ["1 / 0", "import nowhere", "raise SystemExit", "def ("])
def test_a_module_that_does_not_import_shows_only_its_own_frames(workspace, line):
    workspace.write("broken.py", line)
    outcome = workspace.check("broken:It")
    assert outcome.status == 2
    assert "broken.py" in outcome.err
    assert "imports.py" not in outcome.err and "importlib" not in outcome.err


def test_only_an_importable_factory_has_a_spec():
    assert make_target(adaprops.AdaDiag).spec.endswith(":AdaDiag")
    assert make_target(lambda: adaprops.AdaDiag()).spec is None
    assert make_target(functools.partial(adaprops.AdaDiag, lr=object())).spec is None


LAZY_IMPORTS = {
    "statement": "lazy from {module} import Fast",
    "__getattr__": "__all__ = ['Fast']\ndef __getattr__(name):\n    if name == 'Fast':\n"
    "        import {module}\n    raise AttributeError(name)",
}


@pytest.mark.parametrize("form", LAZY_IMPORTS)
@pytest.mark.parametrize(("module", "status"), [("absent_extra", 0), ("lazily.absent", 2)])
def test_a_lazy_import_of_an_absent_optional_package_is_skipped(workspace, form, module, status):
    if form == "statement" and sys.version_info < (3, 15):
        pytest.skip("the statement is new in Python 3.15")
    statement = LAZY_IMPORTS[form].format(module=module)
    workspace.write("lazily/__init__.py", f"{statement}\n{workspace.read_text('opts.py')}")
    gate = ("lazily", "--check=rests", "--baseline=b.json")
    assert workspace.check(*gate, "--update").status == status
    if status == 0:
        workspace.unload_modules()
        assert "2 of 2 results are from an earlier run" in workspace.check(*gate).out
