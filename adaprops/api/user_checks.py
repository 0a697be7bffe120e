"""`@adaprops.define_check`: a user's own property, run like any other."""

import copy
import inspect
import sys
import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, overload

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import UnsatisfiedAssumption

from adaprops.api.flat_optimizer import FlatOptimizer
from adaprops.api.preconditioners import preconditioners
from adaprops.backends import OptimizerSpec
from adaprops.backends.signatures import signature
from adaprops.base.errors import UnsupportedInputError, UsageError, unknown
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.cases import Case
from adaprops.checks import DEFINED, SETS
from adaprops.checks.base import CaseResult, Check, RunConfig
from adaprops.measure.calibration import fit
from adaprops.objectives import Objective, Problem
from adaprops.project.selection import UserCheck
from adaprops.strategies import problems

Function = Callable[..., Any]

_SUPPLIED = ("optimizer", "factory", "preconditioners")


@overload
def define_check(function: Function, /) -> Check: ...
@overload
def define_check(
    *, name: str | None = None, cause: str = "", **strategies: st.SearchStrategy[Any]
) -> Callable[[Function], Check]: ...
def define_check(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    cause: str = "",
    **strategies: st.SearchStrategy[Any],
) -> Check | Callable[[Function], Check]:
    """Make a check of a function that asserts something. Its arguments are filled in by name.

    `optimizer` is a fresh one, with `step(x, grad)` whatever its framework, and `factory()` makes
    more. `preconditioners(gradients)` gives its Γ_t. `problem` is drawn, and scaled to suit the
    optimizer. Any other argument is drawn from the strategy given here under its name.
    """
    if function is None:
        return lambda function: _define(function, name, cause, strategies)
    return _define(function, name, cause, strategies)


def _define(
    function: Function, name: str | None, cause: str, strategies: Mapping[str, Any]
) -> Check:
    if not inspect.isfunction(function):
        raise UsageError("define_check decorates a function, and takes its strategies by keyword")
    name = name or function.__name__
    parameters = signature(function).parameters
    _require_valid(name, parameters, strategies)
    supplied = [key for key in _SUPPLIED if key in parameters]
    fitted = "problem" in parameters and "problem" not in strategies
    drawn = {*strategies, *(["problem"] if fitted else [])}

    @lru_cache(maxsize=4)  # so that every optimizer gets the cases that were drawn for the first
    def cases(objectives: Any, max_dim: int) -> st.SearchStrategy[Case]:
        parts = dict(strategies)
        if fitted:
            parts = {"problem": problems(objectives, max_dim=max_dim)} | parts
        return st.fixed_dictionaries(parts)

    def evaluate(subject: OptimizerSpec, case: Case, setup: RunConfig) -> CaseResult:
        if set(case) - {"options", "scaled"} != drawn:
            raise TypeError(f"{name} draws {sorted(drawn)}, and the case holds {sorted(case)}")
        if fitted and "scaled" not in case:
            problem = fit(subject, case["problem"], allow_decay=True)
            case = case | {"problem": problem, "scaled": "to suit the optimizer"}
        # Cases are shared between optimizers, and the function may write to its arrays.
        arguments = copy.deepcopy({key: case[key] for key in drawn})
        factory = partial(FlatOptimizer, subject, _objective_among(case))
        views = {
            "optimizer": factory(),
            "factory": factory,
            "preconditioners": partial(preconditioners, subject),
        }
        failure = _failure(function, arguments | {key: views[key] for key in supplied})
        return CaseResult(Verdict.FAIL, failure, case) if failure else CaseResult(Verdict.PASS)

    DEFINED[name] = UserCheck(
        name,
        cases=lambda subject, setup: cases(setup.objectives, setup.profile.max_dim),
        evaluate=evaluate,
        summary=lambda found: f"it held on {format_count(len(found), 'example')}",
        cause=cause,
        examples=lambda profile: profile.problems if fitted else 4 * profile.examples,
        features=_features,
        function=function,
    )
    return DEFINED[name]


def _require_valid(
    name: str, parameters: Mapping[str, inspect.Parameter], strategies: Mapping[str, Any]
) -> None:
    if not __debug__:
        raise UsageError(f"python -O drops asserts, so {name} could not fail: run without it")
    if not name.isidentifier() or name in SETS or any(name in names for names in SETS.values()):
        raise UsageError(f"{name!r} is taken, or is no identifier: give the check another name=")
    if not set(parameters) & set(_SUPPLIED):
        raise UsageError(f"{name} never sees the optimizer: let it take `optimizer` or `factory`")
    for key, strategy in strategies.items():
        if key in (*_SUPPLIED, "options", "scaled"):
            raise UsageError(f"adaprops uses the name {key!r} itself: rename {name}'s argument")
        if key not in parameters:
            raise unknown(f"argument of {name}:", key, parameters)
        if not isinstance(strategy, st.SearchStrategy):
            raise UsageError(f"{key}= is not a Hypothesis strategy: for one value, use st.just")
    for key, parameter in parameters.items():
        if key not in (*_SUPPLIED, "problem", *strategies) and parameter.default is parameter.empty:
            raise UsageError(f"nothing fills in {name}'s {key!r}: use define_check({key}=strategy)")


def _failure(function: Function, arguments: Mapping[str, Any]) -> str | None:
    try:
        returned = function(**arguments)
    except UnsatisfiedAssumption:
        raise UnsupportedInputError("the check's assume() rejected the case") from None
    except _failures() as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = [frame for frame in frames if frame.filename == frames[1].filename][-1]
        lines = [
            str(error).strip(),
            frame.line or "assert",
            f"at {Path(frame.filename).name}:{frame.lineno}",
        ]
        return "\n".join(filter(None, lines))
    if returned is not None and not isinstance(returned, bool | np.bool_):
        raise TypeError(f"a check asserts, or returns a bool, not a {type(returned).__name__}")
    return None if returned is None or returned else f"{function.__name__} returned False"


def _failures() -> tuple[type[BaseException], ...]:
    """pytest is slow to import, and its failures can come only from a check that has done so."""
    pytest = sys.modules.get("pytest")
    return (AssertionError, pytest.fail.Exception) if pytest else (AssertionError,)


def _objective_among(case: Case) -> Objective | None:
    parts = (value.objective if isinstance(value, Problem) else value for value in case.values())
    return next((part for part in parts if isinstance(part, Objective)), None)


def _features(case: Case) -> Sequence[Hashable]:
    objective = _objective_among(case)
    return () if objective is None else (objective.dim, objective.landscape.family)
