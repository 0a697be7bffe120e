import subprocess
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.real_fixes.comparison import Comparison, Failure, Report
from benchmarks.real_fixes.manifest import Fix, read_fixes

OPTIMIZER = """
class Descent:
    def step(self, x, grad):
        grad {operator} 0.1
        return x - 0.1 * grad
"""
CRASH, PROPERTY = Failure("resumes", "crash: KeyError"), Failure("resumes", "property")


def commit_optimizer(clone, operator):
    (clone / "descent.py").write_text(OPTIMIZER.format(operator=operator))
    git = ["git", "-C", clone, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Edit"]:
        subprocess.run([*git, *arguments], check=True, capture_output=True)


@pytest.mark.slow
def test_fault_in_the_parent_commit_is_caught(tmp_path):
    (clone := tmp_path / "owner" / "name").mkdir(parents=True)
    commit_optimizer(clone, "*=")
    commit_optimizer(clone, "= grad *")
    comparison = Comparison(f"{tmp_path}/{{owner}}/{{name}}", Path(__file__).parents[2], tmp_path)
    fix = Fix(1, "owner/name", "HEAD", ["descent.py"], "descent:Descent", "It scales grad.")
    resolved = comparison.find_resolved_failures(fix)
    assert {failure.check for failure in resolved} == {"keeps_gradient"}


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (Report({PROPERTY}, {"resumes"}), [CRASH]),
        (Report({CRASH, PROPERTY}, {"resumes"}), []),
        (Report({Failure("resumes", "error")}, set()), []),
    ],
)
def test_failure_is_resolved_only_if_its_check_still_ran(monkeypatch, after, expected):
    reports = {"before": Report({CRASH, PROPERTY}, {"resumes"}), "after": after}
    monkeypatch.setattr(Comparison, "check_revision", lambda self, fix, side, _: reports[side])
    assert Comparison("", Path(), Path()).find_resolved_failures(read_fixes()[0]) == expected


def test_manifest_has_distinct_commits_and_at_most_three_per_repository():
    fixes = read_fixes()
    assert len({fix.commit for fix in fixes}) == len(fixes)
    assert max(Counter(fix.repository for fix in fixes).values()) <= 3
    assert sum(fix.set_number == 1 for fix in fixes) == 20
