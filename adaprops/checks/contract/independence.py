"""The optional relation that one parameter's updates do not depend on the others."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from adaprops.backends import EPS
from adaprops.base.protocol import Array
from adaprops.checks.contract.properties import Context, Exemption
from adaprops.checks.contract.relations import Derived, Relation
from adaprops.scenarios import edits
from adaprops.scenarios.arrays import materialize_array
from adaprops.scenarios.assertions import get_trajectory
from adaprops.scenarios.model import (
    ExplicitValues,
    Operation,
    Parameter,
    Pattern,
    Scenario,
    Step,
    Values,
)

_STEADY_STEP_COUNT = 48  # an estimate of the distance to a minimum grows only on a steady gradient
_GROWING_STEP_COUNT = 8
_OTHER_ELEMENT_FACTOR = -16.0  # it changes the sign, and any maximum or norm of a block
_OTHER_GRADIENT_SCALES = (2.0**10, -(2.0**-7), 0.0)
_ULP_COUNT = 64  # by which the same arithmetic may differ, where arrays are aligned differently


def make_independence_relation(
    failure: str,
    label: str,
    original_label: str,
    change: Callable[[Scenario, int], Scenario],
    cause: str,
) -> Relation:
    """`change(scenario, key)` alters what happens to the parameters other than `key`."""

    def transform(context: Context, scenario: Scenario) -> Iterator[Derived]:
        keys_of: dict[Scenario, list[int]] = {}
        for parameter in (p for group in scenario.groups for p in group.parameters):
            if (changed := change(scenario, parameter.key)) != scenario:
                keys_of.setdefault(changed, []).append(parameter.key)
        return (Derived(changed, label, keys) for changed, keys in keys_of.items())

    return Relation(
        failure,
        transform,
        original_label,
        required=False,
        find_exemption=find_coupling,
        must_recur=True,
        shows_original=True,
        cause=cause,
    )


def find_coupling(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    """Return COUPLED if parameter `key` responds to the others even without any event."""
    plain = edits.remove_events(scenario)
    if len({parameter.dtype for parameter in plain.parameters}) > 1:
        plain = edits.update_parameters(plain, dtype=None)
    if len(plain.parameters) == 1:
        pair = (plain.parameters[0], replace(plain.parameters[0], key=(key + 1) % 2))
        plain = replace(plain, groups=(replace(plain.groups[0], parameters=pair),))
    steady = edits.set_operations(plain, [edits.make_steps(_STEADY_STEP_COUNT, Pattern.CONSTANT)])
    eps = EPS[plain.parameters[0].dtype or context.spec.dtype]
    # A branch on a growing norm is taken only from a start at 0.
    growing = edits.set_operations(plain, [edits.make_steps(_GROWING_STEP_COUNT)])
    growing = edits.update_parameters(growing, initial=Values(scale=0.0))
    # A shared ratio may be constant on steady gradients, and an option may hold it back.
    drifting = edits.set_operations(plain, [edits.make_steps(_STEADY_STEP_COUNT, Pattern.DRIFTING)])
    for probe in (plain, steady, growing, replace(drifting, options={})):
        if not (run := get_trajectory(context.spec, probe)).is_complete:
            continue
        tolerance = min(_ULP_COUNT * eps, eps**0.5) * np.abs(run.get_updates(key)).max()
        for other in _list_coupling_probes(probe, key):
            changed = get_trajectory(context.spec, other)
            if (
                changed.is_complete
                and np.abs(changed.values[key] - run.values[key]).max() > tolerance
            ):
                return Exemption.COUPLED
    return None


def is_elementwise(context: Context, scenario: Scenario, parameter: Parameter) -> bool:
    """Return True if no element of `parameter` responds to the gradients of its other elements."""
    expected = context.run(scenario).values[parameter.key]
    indices = np.arange(parameter.size).reshape(parameter.shape)
    masks = (indices % 2 == 0, indices < parameter.size // 2)
    for kept in (*masks, *map(np.logical_not, masks)):
        factors = np.where(kept, 1.0, _OTHER_ELEMENT_FACTOR)
        run = get_trajectory(context.spec, _scale_elements(scenario, parameter.key, factors))
        if not run.is_complete or (run.values[parameter.key] != expected)[:, kept].any():
            return False
    return True


def _scale_elements(scenario: Scenario, key: int, factors: Array) -> Scenario:
    def expand(step: Step) -> Iterator[Step]:
        for repetition in range(step.count):
            gradients = {
                p.key: materialize_array(step.gradient, p, repetition) for p in scenario.parameters
            }
            gradients[key] = gradients[key] * factors
            yield replace(step, gradient=ExplicitValues(gradients), count=1)

    operations: list[Operation] = []
    for operation in scenario.operations:
        if isinstance(operation, Step) and not operation.is_skipped:
            operations += expand(operation)
        else:
            operations.append(operation)
    return edits.set_operations(scenario, operations)


def _list_coupling_probes(scenario: Scenario, key: int) -> Iterator[Scenario]:
    for scale in _OTHER_GRADIENT_SCALES:

        def scale_other(parameter: Parameter, scale: float = scale) -> Parameter:
            return parameter if parameter.key == key else replace(parameter, gradient_scale=scale)

        yield edits.map_parameters(scenario, scale_other)
    yield edits.keep_parameters(scenario, [key])
