"""For implementations_agree: gradients that come from a closure, or as rows of an embedding."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from adaprops.base.errors import UnsupportedInputError
from adaprops.checks.contract.any_shape import list_symmetry_probes
from adaprops.checks.contract.properties import Context, Exemption, Outcome, Property, Violation
from adaprops.checks.contract.relations import Derived, Relation, locate_differing_value
from adaprops.locating import locate_call
from adaprops.scenarios import edits, predicates
from adaprops.scenarios.arrays import materialize_array
from adaprops.scenarios.assertions import Assertion, Observation, Run, get_trajectory
from adaprops.scenarios.interpreter import Trajectory, make_row_gradient
from adaprops.scenarios.model import Pattern, RowFormat, Scenario

_ROWS = (2, 0, 2)  # row 1 has no gradient, and row 2's comes in two parts
_DESCENT_STEP_COUNT = 8


def calls_closure(use: Any) -> bool:
    return bool(use.calls)


def enables_gradients(use: Any) -> bool:
    return bool(use.with_gradients)


def returns_loss(use: Any) -> bool:
    return bool(use.returned_loss)


_CLOSURE_RULES = {
    calls_closure: "never calls its closure",
    enables_gradients: "calls its closure with gradients off",
    returns_loss: "does not return its closure's loss",
}


def _use_closure(context: Context, scenario: Scenario) -> Iterator[Derived]:
    yield Derived(edits.update_steps(scenario, closure=True), "with a closure")


def _evaluate_closure(context: Context, run: Trajectory) -> Outcome:
    [derived] = _use_closure(context, run.scenario)
    uses = get_trajectory(context.spec, derived.scenario).closure_uses
    for step, use in enumerate(uses, 1):
        for predicate, fault in _CLOSURE_RULES.items():
            if not predicate(use):
                scenario = edits.truncate_scenario(derived.scenario, step)
                key = scenario.parameters[0].key
                observed = Run(context.spec, scenario, key, Observation.CLOSURE_USE)
                cause = "no `with torch.enable_grad(): loss = closure()` first, or no `return loss`"
                assertion = Assertion(predicate, {"use": observed})
                message = f"step(closure) {fault}"
                locate = partial(locate_call, context.spec, scenario, "closure")
                return Violation(message, assertion, scenario, step, cause, locate=locate)
    # One that calls it again, as a line search does, rightly takes other steps.
    if any(use.calls > 1 for use in uses):
        return None
    # So does one that follows the losses that it is given, once it has seen several.
    moving = [
        t for t in range(run.step_count) if any(run.get_updates(k)[t].any() for k in run.values)
    ]
    is_complete = get_trajectory(context.spec, derived.scenario).is_complete
    first = (
        edits.truncate_scenario(run.scenario, moving[0] + 1)
        if moving and is_complete
        else run.scenario
    )
    return _CLOSURE(context, context.run(first))


def list_sparse_properties(context: Context) -> Sequence[Property]:
    """Return none if sparse gradients raise, in any way: few optimizers are meant for them."""
    scenario = _select_sparse_descent(context, edits.make_scenario([]))
    is_accepted = scenario and get_trajectory(context.spec, scenario).error is None
    return _SPARSE_PROPERTIES if is_accepted else ()


def _select_rows(context: Context, scenario: Scenario) -> Scenario | None:
    keys = [p.key for p in scenario.parameters if p.shape[:1] > (max(_ROWS),)]
    if not keys:
        return None
    kept = edits.keep_parameters(scenario, keys)
    return edits.update_steps(kept, rows=_ROWS, row_format=RowFormat.COALESCED)


def _repeat_index(context: Context, scenario: Scenario) -> Iterator[Derived]:
    yield Derived(
        edits.update_steps(scenario, row_format=RowFormat.SPARSE), "with the index repeated"
    )


def _make_dense(context: Context, scenario: Scenario) -> Iterator[Derived]:
    yield Derived(edits.update_steps(scenario, row_format=RowFormat.DENSE), "when dense")


def _find_sparse_rule(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    return (
        None
        if _DENSE.holds_on_probes(context, list_symmetry_probes(scenario), key)
        else Exemption.SPARSE
    )


def _select_sparse_descent(context: Context, scenario: Scenario) -> Scenario | None:
    plain = context.make_plain_scenario(scenario, 1)
    constant = edits.make_steps(_DESCENT_STEP_COUNT, Pattern.CONSTANT)
    return _select_rows(context, edits.set_operations(plain, [constant]))


def _evaluate_sparse_descent(context: Context, run: Trajectory) -> Outcome:
    if run.error:
        raise UnsupportedInputError("it takes no sparse gradients")
    sparse, [step] = run.scenario, edits.list_steps(run.scenario)[:1]
    values = materialize_array(step.gradient, sparse.parameters[0])
    gradient = make_row_gradient(values, _ROWS, RowFormat.DENSE)

    def assert_downhill(scenario: Scenario) -> Assertion:
        backward = edits.scale_gradients(scenario, -1.0)
        return context.assert_values(
            predicates.is_downhill, 0, forward=scenario, backward=backward, gradient=gradient
        )

    dense = edits.update_steps(sparse, row_format=RowFormat.DENSE)
    if (assertion := assert_downhill(sparse)).holds() or context.spec.is_complex:
        return None
    context.run_both_signs(dense)
    if not assert_downhill(dense).holds():
        return None
    message = "it accepts sparse gradients, but its steps on them do not lead downhill"
    cause = "a sparse branch with the wrong sign, or one that skips the update"
    return Violation(message, assertion, sparse, cause=cause)


_CLOSURE = Relation(
    "the result differs when a closure gives the gradient",
    _use_closure,
    same_draws=True,
    cause="gradients that are read before the closure has run",
    locate=locate_differing_value,
)
_REPEATED_INDEX = Relation(
    "a sparse gradient that repeats an index acts differently from its sum",
    _repeat_index,
    "with the values summed",
    same_draws=True,
    cause="values that are squared or assigned before coalesce() has added them up",
)
_DENSE = Relation(
    "sparse and dense gradients act alike in plain steps, but not here",
    _make_dense,
    "when sparse",
    required=False,
    find_exemption=_find_sparse_rule,
    must_recur=True,
)

CLOSURE = Property("closure", _evaluate_closure, meets_pairs=False)
_SPARSE_PROPERTIES = (
    Property(
        "sparse descent", _evaluate_sparse_descent, _select_sparse_descent, takes_failed_runs=True
    ),
    Property("sparse index", _REPEATED_INDEX, _select_rows),
    Property("sparse and dense", _DENSE, _select_rows, family="sparse descent", meets_pairs=False),
)
