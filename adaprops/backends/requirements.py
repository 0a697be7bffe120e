"""Finding out by trial what an optimizer needs besides parameters and gradients."""

import math
import re
import traceback

import numpy as np

from adaprops.backends.capabilities import Capability
from adaprops.backends.guard import GuardedTrainer
from adaprops.backends.isolation import isolate
from adaprops.backends.spec import OptimizerSpec, Requirement, Requirements, cache_per_spec
from adaprops.backends.trainer import Group
from adaprops.base.errors import OptimizerError
from adaprops.base.shapes import Layout, Shapes, count_elements

MATRIX = Requirement("parameters of rank 2")

_TRIAL_STEPS = 12  # some optimizers ask for a Hessian only at every tenth step


def search_requirements(spec: OptimizerSpec) -> Requirements:
    """Add one candidate at a time, and keep it if it gets the optimizer past its error."""
    found: Requirements = frozenset()
    steps, error = _run_trial(spec, found)
    while error is not None:
        for candidate in (*spec.backend.infer_requirements(spec, error), MATRIX):
            if candidate in found:
                continue
            new_steps, new_error = _run_trial(spec, found | {candidate})
            if new_steps > steps or (
                new_steps == steps and _is_next_error(error, new_error, candidate)
            ):
                found, steps, error = found | {candidate}, new_steps, new_error
                break
        else:
            break
    return found


def choose_shape(spec: OptimizerSpec, size: int) -> tuple[int, ...]:
    """The shape of a parameter with `size` elements: a matrix, if the optimizer takes one."""
    if Capability.SHAPES not in spec.capabilities and MATRIX not in spec.requirements:
        return (size,)
    rows = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
    if MATRIX in spec.requirements or (rows > 1 and _accepts_matrices(spec)):
        return (rows, size // rows)
    return (size,)


def takes_plain_steps(spec: OptimizerSpec) -> bool:
    """Whether it runs on a vector and on a matrix, with no requirements."""
    return all(_run_trial(spec, frozenset(extra))[1] is None for extra in ([], [MATRIX]))


def choose_shapes(spec: OptimizerSpec, layout: Layout) -> Shapes:
    """The shapes in which the optimizer receives `layout`: its own, in a rank that it takes."""
    if isinstance(layout, int) or not accepts_shapes(spec):
        return (choose_shape(spec, count_elements(layout)),)
    if MATRIX in spec.requirements:
        rows = (shape[0] if len(shape) > 1 else 1 for shape in layout)
        return tuple((n, math.prod(shape) // n) for n, shape in zip(rows, layout, strict=True))
    if Capability.SHAPES in spec.capabilities and not _accepts_matrices(spec):
        return tuple((math.prod(shape),) for shape in layout)
    return layout


@cache_per_spec
def accepts_shapes(spec: OptimizerSpec) -> bool:
    """False for a NumPy optimizer that is written for flat vectors."""
    return spec.backend.accepts_shapes(spec)


@cache_per_spec
def _accepts_matrices(spec: OptimizerSpec) -> bool:
    return _run_trial(spec, spec.requirements | {MATRIX}, steps=1)[1] is None


def _run_trial(
    spec: OptimizerSpec, requirements: Requirements, steps: int = _TRIAL_STEPS
) -> tuple[int, BaseException | None]:
    """How many steps succeed, counting the construction as one, and the error that ends them."""
    start = np.array([[1.0, -0.5], [0.25, 2.0]] if MATRIX in requirements else [1.0, -0.5])
    step = 0
    with isolate(spec, 0):
        try:
            trainer = GuardedTrainer(spec, [Group([start])], requirements)
            for step in range(1, steps + 1):
                trainer.step([start / step])
                trainer.values()
        except OptimizerError as error:
            return step, error.__cause__ or error
    return step + 1, None


def _is_next_error(old: BaseException, new: BaseException | None, added: Requirement) -> bool:
    """Whether `new` is a further demand, and not a complaint about `added` itself."""
    is_unexpected_argument = isinstance(new, TypeError) and re.search(
        "unexpected keyword|takes .* positional", str(new)
    )
    if new is None or is_unexpected_argument or not added.is_additive:
        return False
    return _get_origin(old) != _get_origin(new)


def _get_origin(error: BaseException) -> tuple[type, list[tuple[str, int]]]:
    frames = [(at.f_code.co_filename, line) for at, line in traceback.walk_tb(error.__traceback__)]
    return type(error), frames[-1:]
