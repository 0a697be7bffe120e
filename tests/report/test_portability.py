"""A report is of use on another machine, which has the optimizer but no .adaprops directory."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from adaprops.base.paths import shorten_paths
from adaprops.cli import main
from adaprops.project.replay import inline_counterexample
from adaprops.report import markdown, render_html
from adaprops.report.portable import remove_absolute_paths
from tests.report.samples import build_report, build_result

OPTIMIZER = """
class Leaky:
    batched, squares = True, 1.0

    def step(self, x, grad):
        self.squares = 0.99 * self.squares + grad**2
        return x - self.preconditioner() * grad

    def preconditioner(self):
        return self.squares**-0.5
"""
CRASHING_OPTIMIZER = """
class Crashes:
    count = 0

    def step(self, x, grad):
        self.count += 1
        if self.count == 3:
            print("state is in", __file__)
            raise FileNotFoundError(2, "no state", __file__ + ".state")
        return x - 0.1 * grad
"""


def run_python(directory, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8")


@pytest.fixture
def crash_reports(project, tmp_path_factory):
    """Return the directory of an optimizer outside the project, after a run on it."""
    directory = tmp_path_factory.mktemp("author")
    (directory / f"{directory.name}.py").write_text(CRASHING_OPTIMIZER)
    options = "--check stays_finite --profile quick --jobs 1 --json r.json --html r.html"
    target = f"{directory / directory.name}.py:Crashes"
    assert main(["check", target, *options.split(), "--markdown", str(project / "r.md")]) == 1
    return directory


def test_a_copied_command_and_script_reproduce_the_failure(open_page, project, tmp_path_factory):
    (project / "leaky.py").write_text(OPTIMIZER)
    options = [
        "--check",
        "loewner_monotone",
        "--profile",
        "quick",
        "--jobs",
        "1",
        "--html",
        "out.html",
    ]
    target = f"{project / 'leaky.py'}:Leaky"
    assert run_python(project, "-m", "adaprops", "check", target, *options).returncode == 1
    html = (project / "out.html").read_text(encoding="utf-8")
    checkout = tmp_path_factory.mktemp("reader")
    (project / "leaky.py").rename(checkout / "leaky.py")

    page = open_page(html, permissions=["clipboard-read", "clipboard-write"])
    page.locator(".causes a").click()
    panel = page.get_by_role("dialog")
    step = re.search(r"at step \d+", panel.locator(".headline").inner_text())[0]
    expect(panel.get_by_role("img", name="Eigenvalues")).to_contain_text(f"violation {step}")
    panel.get_by_text("A plain script").click()
    copied = []
    for button in panel.locator(".copyable button").all():
        button.click()
        expect(button).to_have_text("Copied")
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    command, script = copied
    (checkout / "bug.py").write_text(script, encoding="utf-8")

    replayed = run_python(checkout, "-m", *shlex.split(command))
    assert replayed.returncode == 1 and step in replayed.stdout
    scripted = run_python(checkout, "bug.py")
    assert scripted.returncode == 1 and "it fails loewner_monotone" in scripted.stderr

    (checkout / "leaky.py").write_text(OPTIMIZER.replace("0.99 * ", ""))
    assert run_python(checkout, "-Bm", *shlex.split(command)).returncode == 0
    assert run_python(checkout, "-B", "bug.py").returncode == 0


def test_no_report_holds_an_absolute_path_or_needs_a_saved_file(crash_reports, project, capfd):
    data = json.loads((project / "r.json").read_bytes())
    name = data["results"][0]["optimizer"]
    assert name.startswith(str(crash_reports))  # as typed
    texts = [(project / file).read_text(encoding="utf-8") for file in ("r.html", "r.md")]
    for text in (*texts, json.dumps(data).replace(json.dumps(name), "")):
        assert "no state" in text and str(project.parent) not in text
    for path in project.glob(".adaprops/*.json"):
        path.unlink()
    for text in texts:
        capfd.readouterr()
        assert main(re.search(r"adaprops (replay [^\s<]+)", text)[1].split()) == 1
        assert "FileNotFoundError" in capfd.readouterr().out


def test_a_command_is_whole_or_absent_and_a_truncated_one_is_rejected(crash_reports, capfd):
    original = json.loads(Path("r.json").read_bytes())["results"][0]["replay"]
    command = inline_counterexample(original, max_length=10_000)
    assert inline_counterexample(original, max_length=len(command) - 1) is None
    argument = command.split()[-1]
    for damaged in (argument[:-1], argument[:-7], argument[:40] + argument[44:], "data:", "data:é"):
        assert main(["replay", damaged]) == 2
        assert "truncated or damaged" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/opt/env/lib/site-packages/torch/adam.py:3: Warning", "torch/adam.py:3: Warning"),
        ('File "/srv/some one/opt.py", line 3', 'File ".../opt.py", line 3'),
        ("(/srv/a/x.so, /srv/b/y.so)", "(.../x.so, .../y.so)"),
        ("lr / 2, lr/(δ0 + 2Δ/lr), a/b/c.py, ../a/b, https://example.org/a/b", None),
    ],
)
def test_only_absolute_paths_are_shortened(project, text, expected):
    assert shorten_paths(text) == (expected or text)


def test_optimizers_stay_distinct_when_their_paths_are_shortened():
    data = build_report([build_result("/srv/old/opt.py:A"), build_result("/srv/new/opt.py:A")])
    names = [one["optimizer"] for one in remove_absolute_paths(data, keep_names=False)["results"]]
    assert names == [".../opt.py:A", ".../opt.py:A (2)"]


@pytest.mark.parametrize(("render", "length"), [(markdown, 8000), (render_html, 100_000)])
def test_a_long_command_is_not_truncated(render, length):
    command = "adaprops replay data:".ljust(length, "A")
    assert command in render(build_report([build_result(verdict="fail", replay=command)]))
