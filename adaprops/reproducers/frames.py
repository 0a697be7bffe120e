"""What the traced code's frame shows: its names for values, and what it does with a result."""

import dis
import sys
from functools import cache
from itertools import takewhile
from types import CodeType, FrameType

import numpy as np

from adaprops.reproducers.proxy import unwrap

_VARIABLE_STORES = ("STORE_FAST", "STORE_DEREF")  # with their superinstructions


def is_result_discarded() -> bool:
    return _list_next_instructions()[0].opname == "POP_TOP"


def list_assigned_names() -> list[str]:
    """Return the local variables that get the result of the operation in progress."""
    stores = takewhile(lambda i: i.opname.startswith(_VARIABLE_STORES), _list_next_instructions())
    names: list[str] = []
    for store in stores:
        operands = store.argval if isinstance(store.argval, tuple) else (store.argval,)
        names += operands[: store.opname.count("STORE")]
    return names


def find_name(value: object) -> str:
    """Return the local variable or the attribute of `self` that holds `value`, or ""."""
    variables = _find_caller().f_locals
    attributes = getattr(unwrap(variables.get("self")), "__dict__", {})
    viewed = value.base if type(value) is np.ndarray and value.base is not None else value
    pairs = [*variables.items(), *attributes.items()]
    return next((name for name, other in pairs if other is value or other is viewed), "")


def _find_caller() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame


def _list_next_instructions() -> list[dis.Instruction]:
    frame = _find_caller()
    return _disassemble_after(frame.f_code, frame.f_lasti)


@cache
def _disassemble_after(code: CodeType, offset: int) -> list[dis.Instruction]:
    return [
        instruction for instruction in dis.get_instructions(code) if instruction.offset > offset
    ]
