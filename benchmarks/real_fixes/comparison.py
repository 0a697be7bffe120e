"""Running the contract checks on one revision, and comparing two such runs."""

import io
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.real_fixes.manifest import Fix


class Failure(NamedTuple):
    check: str
    kind: str  # "error" if the optimizer could not take a step


@dataclass(frozen=True)
class Report:
    failures: set[Failure]
    decided_checks: set[str]  # those whose verdict is pass or fail


@dataclass(frozen=True)
class Comparison:
    clone_pattern: str
    checkout: Path
    output_directory: Path

    def find_resolved_failures(self, fix: Fix) -> list[Failure]:
        """The failures at the parent commit that are absent at the fix."""
        before = self.check_revision(fix, "before", ["contract"])
        if not before.failures:
            return []
        after = self.check_revision(fix, "after", {failure.check for failure in before.failures})
        absent = before.failures - after.failures
        return sorted(failure for failure in absent if failure.check in after.decided_checks)

    def check_revision(self, fix: Fix, side: str, checks: Iterable[str]) -> Report:
        """Reuses the JSON report in output_directory if there is one."""
        name = f"{fix.repository.replace('/', '-')}-{fix.commit[:8]}-{side}.json"
        report_path = (self.output_directory / name).resolve()
        if not report_path.exists():
            with TemporaryDirectory() as directory:
                self.export_revision(fix, fix.commit + "^" * (side == "before"), directory)
                self.run_checks(fix, checks, directory, report_path)
        return read_report(report_path)

    def export_revision(self, fix: Fix, revision: str, directory: str) -> None:
        owner, name = fix.repository.split("/")
        clone = self.clone_pattern.format(owner=owner, name=name)
        archive = subprocess.check_output(["git", "-C", clone, "archive", revision, *fix.paths])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(directory, filter="data")

    def run_checks(
        self, fix: Fix, checks: Iterable[str], directory: str, report_path: Path
    ) -> None:
        search_path = [str(self.checkout.resolve()), directory, os.environ.get("PYTHONPATH", "")]
        environment = os.environ | fix.environment | {"PYTHONPATH": os.pathsep.join(search_path)}
        command = [sys.executable, "-m", "adaprops", "check", fix.target, "--jobs=1"]
        command += [f"--json={report_path}", *(f"--check={check}" for check in sorted(checks))]
        process = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True
        )
        report_path.with_suffix(".log").write_text(process.stdout + process.stderr, "utf-8")
        if process.returncode not in (0, 1) or not report_path.exists():
            report_path.unlink(missing_ok=True)  # an interrupted run writes a partial report
            reason = process.stderr.strip().rpartition("\n")[2]
            raise ChildProcessError(f"adaprops exited with {process.returncode}: {reason}")


def read_report(path: Path) -> Report:
    report = Report(set(), set())
    for result in json.loads(path.read_bytes())["results"]:
        check, verdict = result["check"], result["verdict"]
        if verdict in ("pass", "fail"):
            report.decided_checks.add(check)
        if verdict == "fail":
            report.failures.update(Failure(check, one["kind"]) for one in [result, *result["also"]])
        if verdict == "error":
            report.failures.add(Failure(check, "error"))
    return report
