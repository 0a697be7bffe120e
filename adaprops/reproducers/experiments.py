"""A core check's failure as a script, in which the class `Stepper` is the trace of the real one."""

from contextlib import suppress
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec, build_stepper, isolate
from adaprops.base.errors import OptimizerError
from adaprops.checks.experiments import Experiment, ForkedRuns
from adaprops.reproducers.backends import BackendTracer, Draft
from adaprops.reproducers.classes import ClassWriter
from adaprops.reproducers.literals import NoScript
from adaprops.reproducers.namespace import format_call
from adaprops.reproducers.objectives import define_objective


def write_measurement(draft: Draft, spec: OptimizerSpec, experiment: Experiment) -> tuple[str, str]:
    """Return the statement that defines `runs`, and the call that measures them."""
    namespace, problem = draft.namespace, experiment.problem
    objective = define_objective(namespace, problem.objective)
    start = spec.rounded(problem.starts[0]).astype(float)
    arguments = _define_stepper(draft, spec, experiment), objective, namespace.refer(start, "start")
    runs = format_call(namespace.refer(experiment.runs), arguments, {}, str)
    name = namespace.reserve("runs")
    keywords = {key: namespace.refer(value, key) for key, value in experiment.arguments.items()}
    return f"{name} = {runs}", format_call(
        namespace.refer(experiment.measure), [name], keywords, str
    )


def _define_stepper(draft: Draft, spec: OptimizerSpec, experiment: Experiment) -> str:
    problem, backend = experiment.problem, BackendTracer(draft, spec)
    start = problem.starts[0]
    gradient, has_error = problem.objective.grad(start), True
    # This also fills the spec's caches, whose trial runs must not be traced.
    with isolate(spec, problem.seed), suppress(OptimizerError):
        build_stepper(spec, start, problem.objective).step(start, gradient)
        has_error = False
    writer, state = ClassWriter(backend.tracer), backend.tracer.state

    def construct(x: Any) -> None:
        backend.emit_settings(spec)
        backend.emit_seeding(problem.seed)
        objective: Any = backend.refer_to_objective(problem.objective)
        state.root = build_stepper(spec, x, objective)

    with isolate(spec, problem.seed), backend.install() as tracer:
        try:
            writer.trace_method("__init__", construct, x=start)
            stepper: Any = state.root
            writer.trace_method("step", stepper.step, x=np.array(start), gradient=gradient)
        except OptimizerError as error:
            if not (has_error and tracer.settle_errors(error)):
                raise NoScript(f"its trainer could not be traced: {error}") from error
        else:
            with suppress(OptimizerError):
                writer.trace_method("declared", stepper.declared)
            if experiment.runs is ForkedRuns:
                writer.trace_fork(stepper.fork)
                writer.trace_method("seed", backend.emit_seeding, seed=0)
    return draft.namespace.define_class("Stepper", writer.render_body({}))
