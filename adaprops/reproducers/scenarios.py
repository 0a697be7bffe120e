"""A scenario's failure as a script: each run is the trace of the real interpreter."""

import ast
import copy
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from textwrap import indent
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, Trainer, build_trainer, isolate, widen
from adaprops.objectives import Objective
from adaprops.reproducers.backends import BackendTracer, Draft
from adaprops.reproducers.folding import Function, fold_loops, merge_functions
from adaprops.reproducers.literals import NoScript
from adaprops.reproducers.namespace import Namespace, format_call
from adaprops.reproducers.objectives import define_objective
from adaprops.reproducers.program import find_variables, render, simplify
from adaprops.reproducers.proxy import Proxy
from adaprops.reproducers.tracer import Tracer, patch_globals
from adaprops.scenarios import arrays, assertions, interpreter
from adaprops.scenarios.assertions import Assertion, Observation, Run
from adaprops.scenarios.model import ExplicitValues, Minimize, Restore, Step, Values


def write_runs(draft: Draft, assertion: Assertion) -> tuple[list[str], dict[str, str]]:
    """Return the functions that repeat the runs, and an expression for each argument."""
    runs = {name: run for name, run in assertion.arguments.items() if isinstance(run, Run)}
    traces = {name: _trace_run(draft, run) for name, run in runs.items()}
    expressions = {
        name: _refer_to_argument(draft.namespace, name, value, runs.values())
        for name, value in assertion.arguments.items()
        if name not in runs
    }
    taken = set(draft.namespace.globals)
    blocks = {
        name: ast.parse(render(tracer.block, tracer.variables, taken)).body
        for name, tracer in traces.items()
    }
    nodes = (node for block in blocks.values() for part in block for node in ast.walk(part))
    taken |= {node.id for node in nodes if isinstance(node, ast.Name)}
    definitions = []
    for function in _merge_runs([Function(b, {name: {}}) for name, b in blocks.items()], taken):
        name = draft.namespace.reserve("train")
        definitions.append(_format_function(name, function, taken))
        for run, arguments in function.calls.items():
            expressions[run] = format_call(name, [], arguments, str)
    return definitions, {name: expressions[name] for name in assertion.arguments}


def _refer_to_argument(namespace: Namespace, name: str, value: Any, runs: Iterable[Run]) -> str:
    """An array that is one of the runs' gradients is generated as they are, and not listed."""
    if isinstance(value, Objective):
        return define_objective(namespace, value)
    for run in runs if isinstance(value, np.ndarray) else ():
        for step, parameter in product(run.scenario.operations, run.scenario.parameters):
            if isinstance(step, Step) and isinstance(values := step.gradient, Values):
                generated = arrays.materialize_array(values, parameter)
                if np.array_equal(generated, value):
                    arguments = arrays.compute_seed(values, parameter.key), parameter.shape
                    call = f"{namespace.refer(arrays.PATTERNS[values.pattern])}{arguments}"
                    return call if values.scale == 1 else f"({values.scale} * {call})"
    return namespace.refer(value, name)


def _merge_runs(functions: list[Function], taken: set[str]) -> list[Function]:
    """Merge neighbours, pair by pair, wherever that is shorter."""
    if len(functions) < 2:
        return functions
    middle = (len(functions) + 1) // 2
    parts = _merge_runs(functions[:middle], taken) + _merge_runs(functions[middle:], taken)
    if len(parts) != 2 or (merged := merge_functions(parts[0], parts[1], taken)) is None:
        return parts
    lengths = [_format_function("train", one, taken).count("\n") + 2 for one in (merged, *parts)]
    return [merged] if lengths[0] < sum(lengths[1:]) else parts


def _format_function(name: str, function: Function, taken: set[str]) -> str:
    block = fold_loops(copy.deepcopy(function.block), taken)
    body = "\n".join(map(ast.unparse, block)).replace("\n\n", "\n")
    return f"def {name}({', '.join(function.parameters)}):\n{indent(body, '    ')}"


def _trace_run(draft: Draft, run: Run, *, asserts_shapes: bool = False) -> Tracer:
    # This also fills the spec's caches, whose trial runs must not be traced.
    real_error = interpreter.run_scenario(run.spec, run.scenario).error
    spec = interpreter.configure_spec(run.spec, run.scenario)
    traced = _TracedRun(backend := BackendTracer(draft, spec), run)
    with backend.install() as tracer, traced.install():
        if asserts_shapes:
            tracer.static_attributes.remove("shape")
        backend.emit_settings(spec)
        trajectory = traced.run()
        is_from_statement = tracer.settle_errors(trajectory.error)
        if trajectory.error is None:
            with patch_globals(assertions, get_trajectory=lambda *_: trajectory):
                tracer.emit("return {}", run.observe())
            if not find_variables(tracer.block[-1].source):
                raise NoScript("its result could not be traced")
        elif not is_from_statement and real_error is None:
            raise NoScript(f"its trainer could not be traced: {trajectory.error}")
        elif (
            asserts_shapes and tracer.last_condition is not None
        ):  # the guard raised, after the last condition that it tested
            template = "assert not {}, {}" if tracer.last_condition else "assert {}, {}"
            tracer.emit(template, tracer.last_condition, str(real_error))
    if trajectory.error and not is_from_statement and not asserts_shapes:
        return _trace_run(draft, run, asserts_shapes=True)
    simplify(tracer.block, tracer.variables)
    return tracer


class _TracedRun:
    """Replaces what the interpreter takes from outside: arrays, trainers and isolation."""

    def __init__(self, backend: BackendTracer, run: Run) -> None:
        self._backend, self._tracer, self._run = backend, backend.tracer, run
        self._index = [parameter.key for parameter in run.scenario.parameters].index(run.key)
        self._rows: dict[int, Any] = {}  # the observed parameter after each step
        self._path: Any = None  # the same, as a list in the script
        self._is_isolated = False

    @contextmanager
    def install(self) -> Iterator[None]:
        tracer, materialize = self._tracer, arrays.materialize_array

        def materialize_array(values: Any, *arguments: Any) -> Any:
            array = materialize(values, *arguments)
            return (
                Proxy(tracer, array, hint="given") if isinstance(values, ExplicitValues) else array
            )

        with (
            patch_globals(interpreter, build_trainer=self._build_trainer, isolate=self._isolate),
            patch_globals(interpreter, widen=self._widen_casts),
            patch_globals(
                arrays,
                PATTERNS={key: Proxy(tracer, make) for key, make in arrays.PATTERNS.items()},
                _generate_array=arrays._generate_array.__wrapped__,
                materialize_array=materialize_array,
            ),
        ):
            yield

    def run(self) -> interpreter.Trajectory:
        run, refer = self._run, self._backend.refer_to_objective
        operations = tuple(
            replace(op, objective=refer(op.objective)) if isinstance(op, Minimize) else op  # type: ignore[arg-type]
            for op in run.scenario.operations
        )
        scenario = replace(run.scenario, operations=operations)
        trajectory = interpreter.run_scenario(run.spec, scenario, observer=self._observe)
        # The trajectory stacks every step's value, which would keep each of them in a variable.
        values: Any = self._path
        if run.observation is Observation.VALUE and trajectory.step_count in self._rows:
            values = [self._promote(self._rows[trajectory.step_count])]
        elif values is not None:
            values = self._promote(Proxy(self._tracer, np, "np").array(values))
        return trajectory if values is None else replace(trajectory, values={run.key: values})

    def _promote(self, array: Any) -> Any:
        dtype = np.result_type(array._value, np.float64)
        return array if dtype == array._value.dtype else array.astype(dtype)

    def _observe(self, trainer: Any, step: int) -> None:
        if self._index < len(values := trainer.values()):
            self._rows[step] = values[self._index]
            if self._path is not None:
                self._path.append(self._rows[step])

    def _build_trainer(self, spec: OptimizerSpec, groups: Any) -> Any:
        tracer, run = self._tracer, self._run
        trainer = _CommittingTrainer(inner := build_trainer(spec, groups), tracer)
        if tracer.state.root is None:
            tracer.state.root = inner
            tracer.state.commit()
            self._observe(trainer, 0)
            is_undone = any(isinstance(op, Restore) for op in run.scenario.operations)
            if run.observation is Observation.PATH and self._rows and not is_undone:
                self._path = tracer.evaluate(lambda value: [value], "[{}]", self._rows[0])
                tracer.variables.hints[self._path._source] = "path"
        return trainer

    @contextmanager
    def _widen_casts(self, spec: OptimizerSpec) -> Iterator[None]:
        mode = widen(spec)
        stack = Proxy(self._tracer, ExitStack)()
        stack.enter_context(Proxy(self._tracer, type(mode))())
        try:
            yield
        finally:
            stack.close()

    @contextmanager
    def _isolate(self, spec: OptimizerSpec, seed: int) -> Iterator[None]:
        with self._tracer.suspend_for(isolate(spec, seed)), ExitStack() as stack:
            if self._is_isolated:
                stack.enter_context(self._backend.preserve_generators())
            else:
                self._backend.emit_seeding(seed)
            self._is_isolated = True
            yield


class _CommittingTrainer:
    """Commits the state after each call. A trainer that loads a checkpoint becomes the main one."""

    def __init__(self, trainer: Trainer, tracer: Tracer) -> None:
        self._trainer, self._state = trainer, tracer.state
        self._values: list[Any] | None = None

    def values(self) -> list[Any]:
        """Read the parameters once between two other calls."""
        self._values = self._values or self._trainer.values()
        return self._values

    def __getattr__(self, name: str) -> Any:
        if not callable(attribute := getattr(self._trainer, name)):
            return attribute

        def call(*arguments: Any) -> Any:
            result = attribute(*arguments)
            self._values = None
            if name == "load":
                self._state.root = self._trainer
            self._state.commit()
            return result

        return call
