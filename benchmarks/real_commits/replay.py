"""Recording an optimizer at a commit's parent, and comparing it at the commit."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from adaprops.cli import main
from benchmarks.mutation.processes import Lost, in_child

_TIMEOUT_SECONDS = 600
_MAX_MESSAGE_LENGTH = 500


@dataclass(frozen=True)
class Commit:
    repository: str  # OWNER/NAME on GitHub
    paths: list[str]  # git pathspecs of the files that the target imports
    hash: str
    target: str
    expected: str  # "red" or "green"


def read_commits() -> list[Commit]:
    manifest = tomllib.loads(Path(__file__).with_name("commits.toml").read_text(encoding="utf-8"))
    return [
        Commit(repository, entry["paths"], *row)
        for repository, entry in manifest.items()
        for row in entry["commits"]
    ]


def replay_commit(commit: Commit, clone_pattern: str) -> tuple[str, str]:
    """Return "red", "green" or "not gated", and the gate's location and message."""
    owner, name = commit.repository.split("/")
    clone = clone_pattern.format(owner=owner, name=name)
    with TemporaryDirectory() as directory:
        baseline = f"--baseline={Path(directory, 'baseline.json')}"

        def run_gate(revision: str, *flags: str) -> tuple[str, str]:
            tree = Path(directory, "before" if flags else "after")
            archive = subprocess.check_output(
                ["git", "-C", clone, "archive", revision, *commit.paths]
            )
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(tree, filter="data")
            arguments = ["check", commit.target, "--check=same_steps", "--jobs=1", baseline, *flags]
            try:
                return in_child(_run_command, tree, arguments, limit=_TIMEOUT_SECONDS)
            except Lost as error:
                return "error", str(error)

        verdict, message = run_gate(f"{commit.hash}^", "--update")
        if verdict in ("pass", "undefined"):  # the record also holds where a run raises
            verdict, message = run_gate(commit.hash)
            actual = {"pass": "green", "fail": "red"}.get(verdict, "not gated")
        else:
            actual = "not gated"
    return actual, " ".join(message.replace("|", "/").split())[:_MAX_MESSAGE_LENGTH]


def _run_command(tree: Path, arguments: list[str]) -> tuple[str, str]:
    """Return the verdict, and the location followed by the message."""
    os.chdir(tree)
    sys.path.insert(0, str(tree))
    log, report = Path("output.txt"), Path("report.json")
    with log.open("w") as output, redirect_stdout(output), redirect_stderr(output):
        main([*arguments, f"--json={report}"])
    if not report.exists() or not (results := json.loads(report.read_bytes())["results"]):
        return "error", log.read_text()
    [result] = results
    return result["verdict"], f"{result.get('location') or ''} {result['message']}"
