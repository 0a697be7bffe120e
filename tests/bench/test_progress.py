"""A benchmark reports what is running, and estimates the remaining time."""

import re

import pytest

from adaprops.bench.progress import BenchTask, ProgressTracker
from adaprops.cli import main, progress

TASKS = [BenchTask(name, measurement) for name in "ab" for measurement in ("compare", "noise")]


def build_tracker(*clock_readings):
    """Return a tracker that expects 100 s for each task, and the list of what it shows."""
    shown, clock = [], iter([0.0, *clock_readings]).__next__
    tracker = ProgressTracker(dict.fromkeys(TASKS, 100.0), lambda *args: shown.append(args), clock)
    return tracker, shown


def test_the_estimate_follows_the_speed_before_any_task_has_finished():
    tracker, shown = build_tracker(0.0, 500.0)
    tracker.update({TASKS[0]: 0.0})
    tracker.update({TASKS[0]: 0.5})
    assert shown == [
        ("compare on a", 0, 400),
        ("compare on a", 0, pytest.approx(3500, rel=0.1)),
    ]


def test_estimate_excludes_tasks_of_a_failed_optimizer():
    tracker, shown = build_tracker(100.0)
    tracker.finish(TASKS[0], has_failed=True)
    tracker.update({TASKS[2]: 0.0})
    assert shown == [("compare on b", 2, 200)]


def test_a_log_gets_an_estimate_at_once_and_again_during_one_task(project, monkeypatch, capfd):
    monkeypatch.setattr(progress, "_FIRST_LOG_INTERVAL", 0)
    assert main(["bench", "adanorm", "--part=compare", "--profile=quick"]) == 0
    _, first, *later = capfd.readouterr().out.splitlines()
    assert re.fullmatch(r"0 of 1 done; running compare on adanorm; about \d+ s left", first)
    assert sum(line.startswith("0 of 1 done; running compare") for line in later) > 1
