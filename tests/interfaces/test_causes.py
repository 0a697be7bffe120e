"""Failures that share a line are one cause: in the output, in the reports and in pyproject.toml."""

import re
import shlex

import pytest

LIBRARY = """
def scale(grad):
    grad *= 0.1
    return grad


class First:
    def step(self, x, grad):
        return x - scale(grad)


class Second:
    def step(self, x, grad):
        return x - 2 * scale(grad)


class Aliasing:
    previous = 0.0

    def __init__(self, remembers=False):
        self.remembers = remembers

    def step(self, x, grad):
        print("chatter")
        update = scale(grad) + 0.5 * self.previous
        if self.remembers:
            self.previous = grad
        return x - update
"""
SETTINGS = """
[tool.adaprops]
targets = ["library"]
checks = ["keeps_gradient"]
profile = "quick"
"""
ACCEPTED = """
[[tool.adaprops.accept]]
check = "keeps_gradient"
function = "library:scale"
code = "grad *= 0.1"
reason = "documented"
"""


@pytest.fixture
def library(workspace, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    workspace.write("library.py", LIBRARY)
    workspace.write("pyproject.toml", SETTINGS)
    return workspace


def test_each_cause_is_one_entry_and_defects_come_first(library):
    outcome = library.check("--json=out.json", "--markdown=out.md")
    causes = library.read_json("out.json")["causes"]
    assert outcome.status == 1
    assert [(c["check"], c["location"], c["news"], sorted(c["optimizers"])) for c in causes] == [
        ("keeps_gradient", "library.py:27", "defect", ["library:Aliasing"]),
        (
            "keeps_gradient",
            "library.py:3",
            "design",
            ["library:Aliasing", "library:First", "library:Second"],
        ),
    ]
    defect, design = re.findall(r"(?m)^library\.py:.*", outcome.out)
    assert defect.startswith(
        "library.py:27: defect: library:Aliasing: keeps_gradient failed with remembers=True: "
    )
    assert design.startswith("library.py:3: design: ") and "library:Second" in design
    assert "chatter" not in outcome.out and "operations:" not in outcome.out
    assert library.read_text("out.md").count("`library.py:3`") == 1


def test_verbose_output_and_replay_give_the_details(library):
    short, verbose = library.check().out, library.check("-v").out
    _, *arguments = shlex.split(re.search("replay: (.*)", short)[1])
    for text in (verbose, library.run(*arguments).out):
        assert "operations:" in text and "chatter" in text
        assert "location: library.py:27: self.previous = grad" in text
    assert ACCEPTED.replace("documented", "") in verbose


def test_accepted_cause_covers_every_optimizer_and_survives_a_move(library):
    library.append("pyproject.toml", ACCEPTED)
    library.write("library.py", f"\n\n{LIBRARY}")
    assert library.check("library:First", "library:Second").status == 0
    outcome = library.check("--json=out.json")
    assert outcome.status == 1 and "design:" not in outcome.out
    assert [(c["news"], c["ok"]) for c in library.read_json("out.json")["causes"]] == [
        ("defect", False),
        ("design", True),
    ]
    library.replace("library.py", "grad *= 0.1", "grad *= 0.2")
    assert library.check("library:First").status == 1


def test_accepted_cause_does_not_excuse_a_change_from_the_baseline(library):
    library.append("pyproject.toml", ACCEPTED)
    library.replace("library.py", "x - scale(grad)", "x - 0.1 * grad")
    arguments = ["library:First", "--baseline=b.json", "--no-same-steps"]
    assert library.check(*arguments, "--update").status == 0
    library.write("library.py", LIBRARY)
    assert library.check(*arguments).status == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"documented"', '""', "entry 1 of accept needs reason"),
        ("function =", "functoin =", "did you mean 'function'"),
        ('check = "keeps_gradient"', 'check = "keep_gradient"', "did you mean 'keeps_gradient'"),
        ("[[tool.adaprops.accept]]", "[tool.adaprops.accept]", "accept must be a list"),
    ],
)
def test_invalid_accept_entry_is_rejected(library, old, new, message):
    library.append("pyproject.toml", ACCEPTED.replace(old, new))
    outcome = library.check()
    assert outcome.status == 2 and message in outcome.err


def test_update_shows_each_new_defect(library):
    arguments = ["--baseline=b.json", "--no-same-steps", "--update"]
    first, second = library.check(*arguments), library.check(*arguments)
    assert (first.status, second.status) == (0, 0)
    assert "library.py:27: defect:" in first.out and "library.py:27" not in second.out


def test_annotations_are_relative_to_the_workspace(library, monkeypatch):
    assert "::error" not in library.check().out
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(library.path.parent))
    annotations = re.findall(r"(?m)^::(\w+) file=(.*?),line=(\d+),", library.check().out)
    file = f"{library.path.name}/library.py"
    assert annotations == [("error", file, "27"), ("warning", file, "3")]


ABSTRACT = """
class Base:
    def step(self, x, grad):
        return x - self.compute_update(grad)
{}

class Concrete(Base):
    def compute_update(self, grad):
        return 0.1 * grad
"""
STUB = "    def compute_update(self, grad):\n        raise Exception('not implemented')"


@pytest.mark.parametrize("stub", [STUB, ""], ids=["raises", "missing"])
def test_abstract_base_class_is_no_target(library, stub):
    library.write("library.py", ABSTRACT.format(stub))
    assert library.check("--json=out.json").status == 0
    assert library.read_verdicts() == {("library:Concrete", "keeps_gradient"): "pass"}


def test_broken_base_class_is_still_a_target(library):
    library.write("library.py", ABSTRACT.format(STUB.replace("raise Exception", "return int")))
    library.check("--json=out.json")
    assert library.read_verdicts()["library:Base", "keeps_gradient"] == "error"


def test_constructor_error_gets_advice_on_a_factory(library):
    library.replace("library.py", "self.remembers = remembers", "raise KeyError('width')")
    out = library.check("library:Aliasing").out
    assert "library.py:21: library:Aliasing: keeps_gradient could not run" in out
    assert "write a factory" in out and "--record" not in out
