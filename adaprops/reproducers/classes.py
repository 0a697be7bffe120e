"""Classes whose methods are traces of a real object's."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from adaprops.reproducers.program import DEFINITION, Statement, render, simplify
from adaprops.reproducers.tracer import Tracer


class ClassWriter:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._methods: list[Statement] = []

    def trace_method(self, name: str, function: Callable[..., Any], **arguments: Any) -> Any:
        """Call `function` on proxies of `arguments`, as the body of the method `name`."""
        tracer = self._tracer
        proxies = [tracer.create_variable(value, key) for key, value in arguments.items()]
        parameters = ", ".join(["self", *(proxy._source for proxy in proxies)])
        self._methods.append(method := Statement(name, parameters, True, DEFINITION))
        with tracer.write_to(method.body):
            result = function(*proxies)
            tracer.state.commit()
            if result is not None:
                tracer.emit("return {}", result)
        return result

    def trace_fork(self, fork: Callable[[], object]) -> None:
        """Write a shallow copy, with the attributes that the real `fork` replaces."""

        def copy_attributes() -> None:
            tracer = self._tracer
            changes = tracer.state.find_changes(fork())
            tracer.emit("twin = {}(self)", copy.copy)
            for variable, proxy in changes.items():
                tracer.block.append(Statement(f"twin.{variable}", proxy._source))
            tracer.emit("return twin")

        self.trace_method("fork", copy_attributes)

    def render_body(self, attributes: Mapping[str, Any]) -> str:
        namespace, variables = self._tracer.namespace, self._tracer.variables
        counts = Counter(v for method in self._methods for v in set(method.list_mentions()))
        variables.state |= {variable for variable, count in counts.items() if count > 1}
        simplify(self._methods, variables)
        lines = [f"{key} = {namespace.refer(value)}" for key, value in attributes.items()]
        methods = render(self._methods, variables, {*namespace.globals, "self", "twin"}, "self.")
        return "\n".join([*lines, methods.replace("twin.self.", "twin.")])
