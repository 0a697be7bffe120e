"""Every code path, memory layout, dtype and way to call a step gives the same update."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from adaprops.backends import Capability, Variant, list_variants
from adaprops.checks.contract.calls import CLOSURE, list_sparse_properties
from adaprops.checks.contract.independence import make_independence_relation
from adaprops.checks.contract.properties import Context, Exemption, Property, ScenarioCheck
from adaprops.checks.contract.relations import Derived, Relation, locate_differing_value
from adaprops.scenarios import edits
from adaprops.scenarios.events import renumber_steps
from adaprops.scenarios.model import Assign, Parameter, Pattern, Scenario, Values, View
from adaprops.scenarios.shapes import choose_initial_values, list_other_dtypes

_COLUMN_MAJOR, _CHANNELS_LAST = (1, 0), (0, 2, 3, 1)
_BATCH_SIZE = 3
# In a few steps, bfloat16 state leaves an update within this fraction of float32's.
_BFLOAT16_STEP_COUNT, _BFLOAT16_TOLERANCE = 3, 0.25


def _list_properties(context: Context) -> list[Property]:
    spec, capabilities = context.spec, context.spec.capabilities
    includes_slow = context.config.profile.exhaustive or context.is_confirming
    variants = [v for v in list_variants(spec) if includes_slow or not v.is_slow]
    properties = [
        _make_variant_property(variant, _changes_arithmetic(context, variant))
        for variant in variants
    ]
    if Capability.BATCHES in capabilities:
        properties.append(Property("batch", _BATCH, _select_batch))
    if Capability.LAYOUTS in capabilities:
        properties += [Property("memory layout", _LAYOUT), *list_sparse_properties(context)]
    if Capability.CLOSURES in capabilities:
        properties.append(CLOSURE)
    if Capability.GROUPS in capabilities:
        properties.append(Property("mixed dtypes", _MIXED_DTYPES))
    if "bfloat16" in list_other_dtypes(spec):
        properties.append(Property("bfloat16", _BFLOAT16, _select_float32, meets_pairs=False))
    return properties


def _changes_arithmetic(context: Context, variant: Variant) -> bool:
    """A call form, or an option that selects the default's code, gains little from pairs."""
    singles = [
        c
        for c in context.configurations
        if c.options.items() <= variant.options.items() and c.options
    ]
    is_default = bool(singles) and not any(single.is_distinct for single in singles)
    return bool(variant.options) and (variant.same_draws or not is_default)


def _make_variant_property(variant: Variant, meets_pairs: bool) -> Property:
    def select(context: Context, scenario: Scenario) -> Scenario | None:
        is_plain = not scenario.options and len(scenario.operations) == 1
        is_usual = tuple(p.shape for p in scenario.parameters) == context.usual_shapes
        if variant.is_slow and not (context.is_confirming or (is_plain and is_usual)):
            return None
        return edits.remove_options(scenario, variant.options.keys())

    def transform(context: Context, scenario: Scenario) -> Iterator[Derived]:
        derived = edits.add_options(scenario, variant.options)
        derived = replace(derived, trainer_options=variant.trainer_options)
        if variant.skips_overflow:
            overflow = edits.make_steps(1, Pattern.OVERFLOW)
            derived = edits.insert_operations(derived, min(2, derived.step_count), overflow)
        yield Derived(derived, f"with {variant.label}")

    relation = Relation(
        f"the result differs with {variant.label}",
        transform,
        same_draws=variant.same_draws,
        may_reject=variant.may_reject,
        locate=locate_differing_value,
    )
    return Property(variant.label, relation, select, meets_pairs=meets_pairs)


def _select_batch(context: Context, scenario: Scenario) -> Scenario | None:
    [parameter] = scenario.parameters
    if not isinstance(parameter.initial, Values):  # given arrays keep their shape
        return scenario if len(parameter.shape) == 2 else None
    return edits.update_parameters(scenario, shape=(_BATCH_SIZE, parameter.size))


def _take_rows(context: Context, scenario: Scenario) -> Iterator[Derived]:
    for row in (0, _BATCH_SIZE - 1):
        yield Derived(edits.update_parameters(scenario, view=View("take", (row, 0))), "alone")


def _change_layouts(context: Context, scenario: Scenario) -> Iterator[Derived]:
    def reorder(parameter: Parameter, *, only_gradient: bool) -> Parameter:
        orders = (
            order for order in (_COLUMN_MAJOR, _CHANNELS_LAST) if len(order) == len(parameter.shape)
        )
        order = next(orders, ())
        if only_gradient:  # as the gradient of a transposed matrix is
            return replace(parameter, gradient_axis_order=order if order == _COLUMN_MAJOR else ())
        return replace(parameter, axis_order=order, gradient_axis_order=order)

    for label, only_gradient in (
        ("with a column-major gradient", True),
        ("with a column-major or channels-last parameter", False),
    ):
        changed = edits.map_parameters(scenario, partial(reorder, only_gradient=only_gradient))
        if changed != scenario:
            yield Derived(changed, label)


def _unify_dtypes(scenario: Scenario, key: int) -> Scenario:
    dtype = next(parameter.dtype for parameter in scenario.parameters if parameter.key == key)
    return edits.update_parameters(scenario, dtype=dtype)


def _select_float32(context: Context, scenario: Scenario) -> Scenario:
    """The inputs are exact in bfloat16, and x is small enough for its updates to show."""
    dtype = None if context.spec.dtype == "float32" else "float32"
    scenario = edits.remove_operations(scenario, lambda op: isinstance(op, Assign))
    scenario = edits.truncate_scenario(scenario, _BFLOAT16_STEP_COUNT)
    ordinary = edits.update_steps(scenario, gradient=Values())
    scenario = edits.set_operations(scenario, renumber_steps(ordinary.operations))
    return edits.update_parameters(scenario, dtype=dtype, initial=choose_initial_values("bfloat16"))


def _use_bfloat16(context: Context, scenario: Scenario) -> Iterator[Derived]:
    yield Derived(edits.update_parameters(scenario, dtype="bfloat16"), "in bfloat16")


def _use_float64(context: Context, scenario: Scenario) -> Iterator[Derived]:
    yield Derived(edits.update_parameters(scenario, dtype=None), "in float64")


def _find_rounding_dependence(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    """float32 is a reference for bfloat16 only where it agrees with float64 itself."""
    if context.spec.dtype != "float64":
        return None
    relation = replace(_BFLOAT16, transform=_use_float64)
    return None if relation.holds_on_probes(context, [scenario], key) else Exemption.ROUNDING


_BATCH = Relation("the result differs with rows in a batch", _take_rows, "in the batch")
_LAYOUT = Relation(
    "the result depends on the memory layout",
    _change_layouts,
    "when row-major",
    cause="a kernel or a view that ignores strides",
    locate=locate_differing_value,
)
_MIXED_DTYPES = make_independence_relation(
    "another parameter's dtype changes this one",
    "with one dtype",
    "with mixed dtypes",
    _unify_dtypes,
    "work for the whole group that is repeated for each dtype",
)
# Not required to run: a crash in bfloat16 is stays_finite's to report.
_BFLOAT16 = Relation(
    "bfloat16 and float32 take different steps from the same inputs",
    _use_bfloat16,
    "in float32",
    required=False,
    find_exemption=_find_rounding_dependence,
    must_recur=True,
    relative_tolerance=_BFLOAT16_TOLERANCE,
    cause="a kernel for half precision, or a coefficient that rounds to 0 or 1",
    locate=locate_differing_value,
)

CHECK = ScenarioCheck(
    "implementations_agree",
    "a change that was made to one code path and not to the other",
    _list_properties,
    needs=Capability.IMPLEMENTATIONS,
)
