"""Whether a worker that takes no step is busy with something that is not the user's doing."""

import sys
import traceback
from itertools import takewhile
from types import CodeType, FrameType

from adaprops.backends.framework import Framework

_OUR_PACKAGES = {
    *("adaprops", "autograd", "hypothesis", "numpy"),
    *("pytest", "_pytest", "pluggy", "pytest_benchmark"),
    *sys.stdlib_module_names,
}


def is_excused(innermost: FrameType, outermost: CodeType) -> bool:
    """Whether the stack, as far out as that code, is inside a compiler or is all our own."""
    frames = (frame for frame, _ in traceback.walk_stack(innermost))
    inside = takewhile(lambda frame: frame.f_code is not outermost, frames)
    modules = [str(frame.f_globals.get("__name__")) for frame in inside]
    if any(name in modules for kind in Framework.defined for name in kind.compiler_modules):
        return True
    # A compiled step has no frame of its own, so the adapter that waits for it stands for it.
    ours = next((module for module in modules if module.startswith("adaprops.")), "")
    return not ours.startswith("adaprops.backends.") and all(
        module.partition(".")[0] in _OUR_PACKAGES for module in modules
    )
