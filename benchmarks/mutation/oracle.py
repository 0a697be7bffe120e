"""Whether a slip changes a step. Nothing here uses adaprops."""

import inspect
import sys
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.mutation import in_optax, in_torch
from benchmarks.mutation.cases import Problem, cases
from benchmarks.mutation.options import alternatives
from benchmarks.mutation.processes import OutOfTime, cpu_limit
from benchmarks.mutation.slips import applied, live_function

# A step has changed if an entry moves by this share of the tensor's largest, beyond rounding.
THRESHOLD = {"float64": 1e-6, "complex128": 1e-6, "float32": 1e-3, "bfloat16": 0.1}
EPSILON = {"float64": 2.0**-52, "complex128": 2.0**-52, "float32": 2.0**-23, "bfloat16": 2.0**-7}
ULPS = 4  # of the parameter are rounding, and so is
MARGIN = 30  # times what as many ulps in the inputs do to the steps up to that one


@dataclass(frozen=True)
class Change:
    case: str
    what: str
    silent: bool  # the values differ, and nothing raises or hangs


@dataclass(frozen=True)
class Run:
    path: list  # the parameters at the start and after each step
    error: str | None

    @cached_property
    def tensors(self):
        """For each parameter, a row of its entries at each time."""
        return [np.stack(x).reshape(len(x), -1) for x in zip(*self.path, strict=True)]


def run(factory, case, jitter=0.0):
    positions = (in_torch if inspect.isclass(factory) else in_optax).positions
    path = []
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            path.extend(positions(factory, case, Problem(case, jitter)))
        except Exception as error:
            return Run(path, type(error).__name__)
    return Run(path, None)


class Oracle:
    def __init__(self, factory):
        self._factory, self._runs = factory, []
        self.lines = set()  # of the optimizer's library, as (module, number)
        in_jax = not inspect.isclass(factory)
        for case in cases(alternatives(factory), mixtures=15 if in_jax else 200):
            if in_jax and case.event not in in_optax.EVENTS:
                continue
            in_optax.forget_traces()
            with _coverage(factory.__module__.partition(".")[0]) as lines:
                original = run(factory, case)
            if original.path[1:]:
                self._runs.append((case, original, lines))
                self.lines |= lines

    def __len__(self):
        return len(self._runs)

    def change(self, slip, limit):
        """The first change that the slip makes, or None."""
        first = live_function(slip.module, slip.function).__code__.co_firstlineno
        line = slip.module, first if slip.in_default else slip.line
        reaching = [(case, original) for case, original, lines in self._runs if line in lines]
        while suspect := self._suspect(slip, reaching, limit):
            case, original, slipped = suspect
            if slipped is None:
                return Change(str(case), "it hangs", silent=False)
            if len(slipped.path) < len(original.path):
                what = f"step {max(1, len(slipped.path))} raises {slipped.error}"
                return Change(str(case), what, silent=False)
            jittered = run(self._factory, case, ULPS * EPSILON[case.dtype])
            if what := difference(case, original, slipped, jittered):
                return Change(str(case), what, silent=True)
        return None

    def _suspect(self, slip, reaching, limit):
        """Use up `reaching` as far as the next case that differs."""
        try:
            with applied(slip):
                in_optax.forget_traces()
                while reaching:
                    case, original = reaching.pop(0)
                    with cpu_limit(limit):
                        slipped = run(self._factory, case)
                    stops = len(slipped.path) < len(original.path)
                    if stops or difference(case, original, slipped, original):
                        return case, original, slipped
        except OutOfTime:
            return case, original, None
        finally:
            in_optax.forget_traces()
        return None


@np.errstate(all="ignore")
def difference(case, original, slipped, jittered):
    """The first of the original's steps that `slipped` takes otherwise, in words."""
    found, count = [], min(len(original.path), len(jittered.path))
    for tensors in zip(original.tensors, slipped.tensors, jittered.tensors, strict=True):
        old, new, near = (np.diff(x[:count], axis=0) for x in tensors)
        size, gap = np.abs(old).max(axis=1), np.abs(new - old).max(axis=1)
        noise = np.maximum.accumulate(np.abs(near - old).max(axis=1))
        reach = np.abs(tensors[0][:count]).max(axis=1)
        ulp = EPSILON[case.dtype] * np.maximum(reach[1:], reach[:-1])
        allowed = THRESHOLD[case.dtype] * size + ULPS * ulp + MARGIN * noise
        finite = [np.isfinite(steps).all(axis=1) for steps in (old, new, near)]
        changed = (gap > allowed) | ((finite[0] != finite[1]) & (finite[0] == finite[2]))
        found += [(t, gap[t], size[t]) for t in np.flatnonzero(changed)[:1]]
    if not found:
        return None
    step, gap, size = min(found)
    return f"step {step + 1}, of size {size:.2g}, is off by {gap:.2g}"


@contextmanager
def _coverage(package):
    """The lines run in the package, with the first line of each function that is entered."""
    lines = set()

    def on_line(frame, event, argument):
        lines.add((frame.f_globals["__name__"], frame.f_lineno))
        return on_line

    def on_call(frame, event, argument):
        module = frame.f_globals.get("__name__") or ""
        if not module.startswith(prefix) or module == "torch.optim.optimizer":
            return None
        lines.add((module, frame.f_code.co_firstlineno))
        return on_line

    prefix = "torch.optim." if package == "torch" else package
    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield lines
    finally:
        sys.settrace(before)
