"""Global state during a run: Python's, NumPy's and the framework's."""

import random
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from numpy.random import mtrand

from adaprops.backends.spec import OptimizerSpec

_NO_CONTEXT = nullcontext()
_depth = 0


def isolate(spec: OptimizerSpec, seed: int) -> AbstractContextManager[None]:
    """`isolated`, and whatever global state the framework of `spec` has besides."""
    return isolated(seed, spec.backend.isolate_run(spec, seed))


@contextmanager
def isolated(seed: int, inner: AbstractContextManager[Any] = _NO_CONTEXT) -> Iterator[None]:
    """Seed every global random generator, silence warnings, and restore all afterwards."""
    global _depth
    python_state, outer = random.getstate(), mtrand.get_bit_generator()
    # Swapping generators is far quicker than copying a state, but drops a spare normal draw.
    host_state = None if _depth else np.random.get_state(legacy=False)
    _depth += 1
    try:
        mtrand.set_bit_generator(_get_generator(_depth))
        random.seed(seed)
        np.random.seed(seed % 2**32)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), inner:
            yield
    finally:
        _depth -= 1
        random.setstate(python_state)
        mtrand.set_bit_generator(outer)
        if host_state and host_state["has_gauss"]:
            np.random.set_state(host_state)


@cache
def _get_generator(depth: int) -> np.random.MT19937:
    return np.random.MT19937(0)
