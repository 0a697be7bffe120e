"""An objective in a script: the trace of its own `value`, `grad` and `hessian`."""

import copy
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adaprops.objectives import Objective
from adaprops.objectives.function import Function
from adaprops.objectives.source import Source, make_flat_function, make_flat_grad, plant_saddle
from adaprops.objectives.wells import Wells
from adaprops.reproducers.classes import ClassWriter
from adaprops.reproducers.namespace import Namespace, format_call
from adaprops.reproducers.proxy import Proxy
from adaprops.reproducers.tracer import Tracer

METHODS = ("value", "grad", "hessian")
ATTRIBUTES = ("dim", "scale", "length", "smoothness", "infimum")


def define_objective(namespace: Namespace, objective: Objective) -> str:
    """Return the name of a global that has the `METHODS` and `ATTRIBUTES` of `objective`."""
    if name := namespace.find(objective):
        return name
    classes = [Objective, Wells, *type(objective.landscape).__mro__]  # others hold a Wells
    modules = {sys.modules[c.__module__] for c in classes if namespace.is_embedded(c)}
    writer = ClassWriter(tracer := Tracer(namespace, modules))
    traced = replace(objective, landscape=copy.copy(objective.landscape))
    if isinstance(traced.landscape, Function):
        landscape: Any = traced.landscape
        source = _define_derivatives(namespace, landscape._source)
        landscape._f = Proxy(tracer, landscape._f, source)
    with tracer.install():
        for method in METHODS:
            writer.trace_method(method, getattr(traced, method), x=np.ones(objective.dim))
    attributes = {name: getattr(objective, name) for name in ATTRIBUTES}
    class_name = namespace.define_class("Objective", writer.render_body(attributes))
    return namespace.define("objective", f"{class_name}()", objective)


class AutogradDerivatives:
    def __init__(self, function: Callable[..., Any]) -> None:
        import autograd

        self.value, self.grad = function, autograd.grad(function)
        self.hessian = autograd.hessian(function)


class GivenGradient:
    def __init__(self, function: Callable[..., Any], grad: Callable[..., Any]) -> None:
        self.value, self.grad = lambda x: float(function(x)), grad

    def hessian(self, x: Any) -> Any:
        steps = 1e-5 * (np.abs(x).max() or 1.0) * np.eye(len(x))
        return (
            np.array([self.grad(x + step) - self.grad(x - step) for step in steps])
            / steps.max()
            / 2
        )


def _define_derivatives(namespace: Namespace, source: Source) -> str:
    """Return the name of a global that differentiates a user's function."""
    function = namespace.refer(source.function)
    if source.shapes:
        arguments = [function, repr(source.shapes)]
        function = format_call(namespace.refer(make_flat_function), arguments, {}, str)
    if source.grad:
        arguments = [namespace.refer(source.grad), repr(source.shapes)]
        grad = format_call(namespace.refer(make_flat_grad), arguments, {}, str)
        class_name = namespace.refer(GivenGradient)
        return namespace.define("derivatives", f"{class_name}({function}, {grad})")
    if source.plant:
        plant = {key: namespace.refer(value) for key, value in source.plant.items()}
        function = format_call(namespace.refer(plant_saddle), [function], plant, str)
    return namespace.define("derivatives", f"{namespace.refer(AutogradDerivatives)}({function})")
