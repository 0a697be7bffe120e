"""The pytest items for --adaprops: one for each optimizer and check."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from adaprops.api.check import run_task, run_tracked_task
from adaprops.base.errors import UsageError
from adaprops.base.results import printable
from adaprops.bench.items import collect
from adaprops.project.gate import Gate
from adaprops.project.task import Task
from adaprops.targets import Target
from adaprops.tracking.tracker import get_tracker

COLLECTOR_ID = "adaprops"


@dataclass
class Work:
    """What the flags ask for, besides the project's own tests."""

    gate: Gate | None = None
    replay: Task | None = None
    timed: Sequence[Target] = ()

    def __bool__(self) -> bool:
        return bool(self.gate or self.replay or self.timed)


class OurItems(pytest.Collector):
    def __init__(self, *, work: Work, **node: Any) -> None:
        super().__init__(**node)
        self.work = work

    def collect(self) -> Iterator[pytest.Item]:
        if self.work.replay is not None:
            yield CheckItem.from_parent(self, task=self.work.replay)
        if (gate := self.work.gate) is not None:
            for task in gate.plan.tasks:
                yield CheckItem.from_parent(self, task=task, new=gate.complaint_if_new(task))
            if complaints := gate.complaints():
                yield BaselineItem.from_parent(self, name="baseline", complaints=complaints)
        yield from collect(self, self.work.timed)


def format_item_name(task: Task) -> str:
    """Escapes control characters, as pytest does in the ids of parameters."""
    return f"check[{'-'.join(task.key)}]".encode("unicode_escape").decode()


class CheckItem(pytest.Item):
    def __init__(self, *, task: Task, new: str | None = None, **node: Any) -> None:
        name = format_item_name(task)
        # Left to itself, pytest would not take the brackets for parameters, and --lf would miss.
        super().__init__(name=name, nodeid=f"{node['parent'].nodeid}::{name}", **node)
        self.task, self.new = task, new

    def runtest(self) -> None:
        try:
            result = (run_task if get_tracker() else run_tracked_task)(self.task)
        except UsageError as error:
            raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
        if _has_room_for_properties(self.config):
            self.user_properties += [("verdict", str(result.verdict)), ("message", result.message)]
        if self.new:
            pytest.fail(f"{printable(self.new)}\n{result}", pytrace=False)
        if not result.ok:
            pytest.fail(str(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name


def _has_room_for_properties(config: pytest.Config) -> bool:
    """The xunit2 schema allows none in a test case, and a strict reader refuses the whole file."""
    return not config.getoption("xmlpath", None) or config.getini("junit_family") != "xunit2"


class BaselineItem(pytest.Item):
    """An item, and not a hook, so that it also fails under xdist and shows in JUnit."""

    def __init__(self, *, complaints: list[str], **node: Any) -> None:
        super().__init__(**node)
        self.complaints = complaints

    def runtest(self) -> None:
        pytest.fail(printable("\n".join(self.complaints)), pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name
