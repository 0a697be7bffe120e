"""Messages and heartbeats for the supervisor, which distinguish a long run from a hang."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_longlong
from dataclasses import dataclass


@dataclass(frozen=True)
class WorkingOn:
    name: str | None


@dataclass(frozen=True)
class TimeLimit:
    seconds: float


@dataclass(frozen=True)
class FractionDone:
    fraction: float


type Message = WorkingOn | TimeLimit | FractionDone

# `report_to` replaces these two in a supervised process.
counter = c_longlong()
listener: Callable[[Message], None] | None = None

_is_working = False


def send_heartbeat() -> None:
    counter.value += 1


def tell(message: Message) -> None:
    """Send `message` to the supervisor, if there is one."""
    if listener is not None:
        listener(message)


def track_progress[T](items: Sequence[T]) -> Iterator[T]:
    """Yield `items`, and send the supervisor the fraction of them that is done."""
    for index, item in enumerate(items):
        tell(FractionDone(index / len(items)))
        yield item


@contextmanager
def working_on(name: str) -> Iterator[None]:
    """Mark the block as user code called `name`. The timeout applies only inside such blocks."""
    global _is_working
    if _is_working:
        yield
        return
    _is_working = True
    try:
        tell(WorkingOn(name))
        yield
    finally:
        _is_working = False
        tell(WorkingOn(None))


def report_to(send_message: Callable[[Message], None], heartbeat_counter: c_longlong) -> None:
    """Send messages through `send_message`, and count heartbeats in `heartbeat_counter`."""
    global listener, counter, _is_working
    listener, counter, _is_working = send_message, heartbeat_counter, False
