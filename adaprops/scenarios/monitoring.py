"""Line events from chosen modules alone, so that all other code runs at its full speed."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from sys import monitoring
from types import CodeType
from typing import NamedTuple

OnLine = Callable[[CodeType, int], object]

_TOOLS = (4, 3, 5, 2, 1, 0)  # first those that no debugger, profiler or coverage.py expects


class _Listener(NamedTuple):
    wants: Callable[[str | None], bool]  # a module, by its name
    on_line: OnLine


class _Monitor:
    """Learns of each function as it first starts. Only the innermost listener hears its lines."""

    def __init__(self) -> None:
        self.tool = next(tool for tool in _TOOLS if monitoring.get_tool(tool) is None)
        self.listeners: list[_Listener] = []
        self._started = defaultdict[str | None, list[CodeType]](list)
        self._heard: list[CodeType] = []
        monitoring.use_tool_id(self.tool, "adaprops")
        monitoring.register_callback(self.tool, monitoring.events.PY_START, self._on_start)
        monitoring.restart_events()  # an earlier monitor has switched them off, one by one
        monitoring.set_events(self.tool, monitoring.events.PY_START)

    def attend(self) -> None:
        """After the listeners have changed. Lines that were switched off are heard again."""
        while self._heard:
            monitoring.set_local_events(self.tool, self._heard.pop(), 0)
        for wants, on_line in self.listeners[-1:]:
            monitoring.register_callback(self.tool, monitoring.events.LINE, on_line)
            for code in [
                c for name in list(self._started) if wants(name) for c in self._started[name]
            ]:
                self._hear(code)

    def _on_start(self, code: CodeType, offset: int) -> object:
        module = sys._getframe(1).f_globals.get("__name__")
        self._started[module].append(code)
        if self.listeners and self.listeners[-1].wants(module):
            self._hear(code)
        return monitoring.DISABLE

    def _hear(self, code: CodeType) -> None:
        self._heard.append(code)
        monitoring.set_local_events(self.tool, code, monitoring.events.LINE)


_monitor: _Monitor | None = None
_holders = 0


@contextmanager
def monitor_kept() -> Iterator[None]:
    """Starting a monitor makes Python prepare all code anew, so one serves many listeners."""
    global _monitor, _holders
    _holders += 1
    try:
        yield
    finally:
        _holders -= 1
        if _monitor and not _holders:
            monitoring.set_events(_monitor.tool, 0)
            monitoring.free_tool_id(_monitor.tool)
            _monitor = None


@contextmanager
def listening(wants: Callable[[str | None], bool], on_line: OnLine) -> Iterator[None]:
    global _monitor
    with monitor_kept():
        monitor = _monitor = _monitor or _Monitor()
        monitor.listeners.append(_Listener(wants, on_line))
        try:
            monitor.attend()
            yield
        finally:
            monitor.listeners.pop()
            monitor.attend()
