"""The gate reuses a result only while nothing that it depended on has changed."""

import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import adaprops
from adaprops.targets import load_target
from tests.interfaces.editable_package import BREAKING_EDITS, FILES, UNRELATED_EDITS, Edit

BOTH = {"lib:Scaled", "lib:Sibling"}


@pytest.fixture
def package(workspace):
    for name, text in FILES.items():
        workspace.write(name, text)
    return workspace


@contextmanager
def apply_edits(project, *edits):
    """Undo them on exit. An edit whose text an earlier one removed is skipped."""
    originals = {}
    with pytest.MonkeyPatch.context() as patch:
        for name, old, new in edits:
            if name.startswith("$"):
                patch.setenv(name[1:], new)
                continue
            text = project.read_text(name) if (project.path / name).exists() else None
            originals.setdefault(name, text)
            project.write(name, text.replace(old, new) if old else (text or "") + new)
        yield
    for name, text in originals.items():
        if text is None:
            (project.path / name).unlink()
        else:
            project.write(name, text)


def run_gate(project, *arguments):
    """Return the exit status, and the optimizers that have a result from the cache."""
    project.unload_modules()
    status = project.check("--json=out.json", *arguments).status
    results = project.read_json("out.json")["results"]
    return status, {result["optimizer"] for result in results if result["cached"]}


def run_command(project, *arguments, **environment):
    """Run the gate in a new interpreter, and return the status, cached optimizers and notes."""
    command = [sys.executable, "-m", "adaprops", "check", "--jobs=1", "--json=out.json"]
    process = subprocess.run([*command, *arguments], env=os.environ | environment, check=False)
    report = project.read_json("out.json")
    cached = {result["optimizer"] for result in report["results"] if result["cached"]}
    return process.returncode, cached, report["notes"]


def test_an_unchanged_gate_gives_the_same_results_and_says_so(package):
    def get_results():
        return [
            row | {"seconds": 0, "cached": 0} for row in package.read_json("out.json")["results"]
        ]

    with apply_edits(package, BREAKING_EDITS["step"]):
        assert run_gate(package, "--update") == (0, set())
        assert run_gate(package, "--no-cache") == (0, set())
        uncached = get_results()
        assert run_gate(package) == (0, BOTH)
        assert get_results() == uncached
        assert "4 of 4 results are from an earlier run" in package.read_json("out.json")["notes"][0]
        assert run_gate(package, "--seed=1") == (0, set())
        assert run_gate(package, "--no-baseline") == (1, set())
        package.append("pyproject.toml", "cache = false")
        assert run_gate(package, "--seed=1") == (0, set())


@pytest.mark.slow
def test_each_kind_of_edit_reruns_every_check_that_it_breaks(package):
    assert run_gate(package, "--update") == (0, set())
    shutil.copytree(".adaprops/cache", "warm")
    for name, edit in BREAKING_EDITS.items():
        shutil.copytree("warm", ".adaprops/cache", dirs_exist_ok=True)
        assert run_gate(package, "lib:Scaled") == (0, {"lib:Scaled"}), name
        with apply_edits(package, edit):
            run_gate(package, "lib:Scaled")
        assert set(package.read_verdicts().values()) == {"fail"}, name


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_after_random_edits_a_green_cached_gate_is_green_without_the_cache(package, seed):
    generator = random.Random(seed)
    assert run_gate(package, "--update") == (0, set())
    for _ in range(8):
        edits = generator.sample(list(UNRELATED_EDITS.values()), generator.randint(0, 2))
        edits += generator.sample(list(BREAKING_EDITS.values()), generator.choice([0, 1, 1, 2]))
        checks = generator.choice([[], ["--check=first"], ["--check=second"]])
        assert run_gate(package)[0] == 0
        with apply_edits(package, *edits):
            assert run_gate(package, *checks)[0] == run_gate(package, *checks, "--no-cache")[0], (
                edits
            )


def test_only_the_optimizer_that_executed_the_changed_code_runs_again(package):
    run_command(package, "--update")
    unrelated = dict(UNRELATED_EDITS)
    sibling = unrelated.pop("sibling")
    with apply_edits(package, *unrelated.values()):
        assert run_command(package)[:2] == (0, BOTH)
    with apply_edits(
        package, BREAKING_EDITS["inherited method"], BREAKING_EDITS["nested function"]
    ):
        assert run_command(package)[:2] == (1, {"lib:Sibling"})
    run_command(package)
    with apply_edits(package, sibling):
        assert run_command(package)[:2] == (0, {"lib:Scaled"})


def test_a_failure_runs_again_when_its_lines_move(package):
    with apply_edits(package, Edit("lib/base.py", "return 1  # inherited", "return 2")):
        run_command(package, "--update")
        with apply_edits(package, UNRELATED_EDITS["comment"]):
            assert run_command(package)[:2] == (0, {"lib:Sibling"})


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("__import__('time').time()", "Sibling.step in optimizer.py calls time()"),
        ("os.stat('import.txt')", "calls stat()"),
        ("dict(os.environ)", "reads the whole environment"),
        ("os.system('')", "uses os.system"),
        ("open(os.devnull).close()", "is not a regular file"),
    ],
)
def test_an_input_without_a_digest_is_named(package, expression, reason):
    package.replace("lib/optimizer.py", "return x - grad  #", f"{expression}; return x - grad  #")
    run_gate(package, "--update")
    assert run_gate(package) == (0, {"lib:Scaled"})
    note = package.read_json("out.json")["notes"][1]
    assert note.startswith("2 of 4 results cannot be cached: ")
    assert reason in note


def test_python_callers_are_told_what_has_no_name(package):
    sibling = load_target("lib:Sibling").subject.factory
    report = adaprops.check(lambda: sibling(), name="own", baseline="own.json", update=True)
    assert "has no importable name" in report.notes[0]


def check_in_python(**keywords):
    report = adaprops.check("lib:Scaled", **keywords)
    return report.ok, any(result.cached for result in report.results)


@pytest.mark.slow
def test_modules_that_were_imported_earlier_count_with_their_values(package, monkeypatch):
    package.append("lib/__init__.py", "from . import dynamic, late\n")
    assert check_in_python(update=True) == (True, False)
    check_in_python()  # the first run filled the package's own caches
    assert check_in_python() == (True, True)
    for target in ("lib.Scaled.attribute", "lib.helper.CONSTANT", "lib.late.LATE_FACTOR"):
        with monkeypatch.context() as patch:
            patch.setattr(target, 2)
            assert check_in_python() == (False, False)
        check_in_python()
    with monkeypatch.context() as patch:
        patch.setattr("numpy.prod", lambda factors: 2)
        assert check_in_python() == (False, False)
    check_in_python()
    with apply_edits(package, BREAKING_EDITS["deleted registration"]):
        assert check_in_python() == (False, False)


def test_a_stale_pyc_file_counts_as_the_code_that_runs(package, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
    run_command(package, "--update")
    for name in ("inherited method", "function of a late import"):
        path = package.path / BREAKING_EDITS[name].path
        status = path.stat()
        with apply_edits(package, BREAKING_EDITS[name]):
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            assert run_gate(package)[0] == 0
            os.utime(path, (0, 0))
            assert run_gate(package)[0] == 1
        run_gate(package)


def test_a_copied_cache_is_verified_against_its_own_checkout(package, monkeypatch, tmp_path):
    run_gate(package, "--update")
    package.unload_modules()
    package.path = shutil.copytree(package.path, tmp_path / "copy")
    monkeypatch.chdir(package.path)
    assert run_gate(package) == (0, BOTH)
    with apply_edits(package, BREAKING_EDITS["file read in a step"]):
        assert run_gate(package) == (1, {"lib:Sibling"})


def test_an_edited_baseline_is_still_compared_with_the_result(package):
    run_gate(package, "--update")
    package.replace("b.json", '"pass"', '"undefined"')
    assert run_gate(package) == (1, BOTH)


@pytest.mark.parametrize("damage", ["[]", "verdict", "dependencies"])
def test_a_damaged_cache_only_costs_time(package, damage):
    run_gate(package, "--update")
    for path in (package.path / ".adaprops/cache").iterdir():
        data = json.loads(path.read_text())
        damaged = {
            "[]": [],
            "verdict": data | {"result": data["result"] | {"verdict": "fail"}},
            "dependencies": data | {"dependencies": data["dependencies"][1:]},
        }
        path.write_text(json.dumps(damaged[damage]))
    assert run_gate(package) == (0, set())
    assert run_gate(package) == (0, BOTH)


def test_runs_with_and_without_a_report_each_keep_their_results(package):
    run_gate(package, "--update")
    package.unload_modules()
    assert "earlier run" not in package.check().out
    assert run_gate(package) == (0, BOTH)


@pytest.mark.slow
def test_pytest_uses_the_cache_too(package, pytester):
    package.write("conftest.py", "import lib\n")
    run_gate(package, "--update")
    pytester.runpytest_subprocess("--adaprops").assert_outcomes(passed=4)
    with apply_edits(package, UNRELATED_EDITS["dead code"]):
        result = pytester.runpytest_subprocess("--adaprops")
    result.assert_outcomes(passed=4)
    assert "some results are from an earlier run" in result.stdout.str()
    with apply_edits(package, BREAKING_EDITS["memo"]):
        pytester.runpytest_subprocess("--adaprops").assert_outcomes(passed=2, failed=2)


@pytest.mark.slow
def test_installed_packages_count_by_content_and_not_by_version(package, tmp_path):
    site = tmp_path / "site-packages"
    site.mkdir()
    package.append("lib/late.py", "from installed_helper import LATE_FACTOR\n")
    (site / "installed_helper.py").write_text("LATE_FACTOR = 1\n")
    shutil.move("lib", site)
    search_path = os.pathsep.join([str(site), *sys.path])
    run_command(package, "--update", PYTHONPATH=search_path)
    for path, old, new in [
        (site / "installed_helper.py", "1", "2"),
        (site / "lib/base.py", "1  # inherited", "2"),
    ]:
        path.write_text((original := path.read_text()).replace(old, new))
        assert run_command(package, PYTHONPATH=search_path)[:2] == (1, {"lib:Sibling"})
        path.write_text(original)
        assert run_command(package, PYTHONPATH=search_path)[0] == 0


TORCH_LIBRARY = """
import enum

import torch
import triton
import triton.language as tl


class Mode(enum.Enum):
    PLAIN = 1


torch.serialization.add_safe_globals([Mode])


@triton.jit
def update_kernel(pointer):
    tl.store(pointer, 1.0)


class Plain(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr, "mode": Mode.PLAIN})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.is_cuda:
                    update_kernel[(1,)](p)
                elif p.grad is not None:
                    p -= group["lr"] * p.grad


class Halved(Plain):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    p -= group["lr"] * p.grad / 2
"""


@pytest.mark.slow
def test_a_torch_library_with_a_triton_kernel_and_a_registration(workspace):
    pytest.importorskip("triton")
    workspace.write("kernels.py", TORCH_LIBRARY)
    workspace.write("pyproject.toml", "[tool.adaprops]\nvary_options = false\nsame_steps = false\n")
    gate = ("kernels", "--check=resumes", "--profile=quick", "--baseline=b.json")
    assert run_command(workspace, *gate, "--update") == (0, set(), [])
    workspace.replace("kernels.py", "p.grad / 2", "p.grad / 4")
    assert run_command(workspace, *gate)[:2] == (0, {"kernels:Plain"})
    workspace.replace("kernels.py", "pointer, 1.0", "pointer, 2.0")
    assert run_command(workspace, *gate)[:2] == (0, set())
    workspace.replace("kernels.py", "torch.serialization.add_safe_globals([Mode])", "")
    assert run_command(workspace, *gate)[:2] == (1, set())
