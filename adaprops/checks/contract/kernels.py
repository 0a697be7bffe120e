"""For any_shape: a method that treats one convolution kernel as a matrix treats all as matrices."""

from collections.abc import Iterator

from adaprops.checks.contract.properties import Context, Exemption, Property
from adaprops.checks.contract.relations import Derived, Relation, locate_broken_symmetry
from adaprops.scenarios import edits
from adaprops.scenarios.model import Scenario, Shape, View

# They have one size, so that no limit on it tells them apart. The probe is wide in its first two
# axes, in its last two and as a matrix. Each other kernel is tall in one of those ways.
_PROBE_SHAPE = (3, 4, 2, 3)
_KERNEL_SHAPES = ((12, 2, 1, 3), (4, 3, 3, 2))
_STEP_COUNT = 3


def _make_kernel_scenario(like: Scenario, shape: Shape) -> Scenario:
    return edits.make_scenario([shape], edits.make_steps(_STEP_COUNT), options=like.options)


def _list_examples(context: Context) -> Iterator[Scenario]:
    """Yield each kernel under the defaults, and under each option that runs other code."""
    distinct = (c.options for c in context.configurations if c.runs_new_lines)
    for options in ({}, *distinct):
        like = edits.make_scenario([], options=options)
        yield from (_make_kernel_scenario(like, shape) for shape in _KERNEL_SHAPES)


def _select_kernel(context: Context, scenario: Scenario) -> Scenario | None:
    return scenario if [len(p.shape) for p in scenario.parameters] == [4] else None


def _flatten_kernel(context: Context, scenario: Scenario) -> Iterator[Derived]:
    view = View("reshape", ((scenario.parameters[0].shape[0], -1),))
    yield Derived(edits.update_parameters(scenario, view=view), "as a matrix")


def _find_rank_dependence(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    probe = _make_kernel_scenario(scenario, _PROBE_SHAPE)
    return None if _FLATTENING.holds_on_probes(context, [probe], 0) else Exemption.RANK


_FLATTENING = Relation(
    f"a kernel of shape {_PROBE_SHAPE} takes the steps of its matrix, but this one does not",
    _flatten_kernel,
    "as a kernel",
    required=False,
    find_exemption=_find_rank_dependence,
    must_recur=True,
    cause="a scale that is computed from the kernel's axes, and not from the matrix's",
    locate=locate_broken_symmetry,
)
KERNEL = Property("kernel", _FLATTENING, _select_kernel, _list_examples, uses_plan=False)
