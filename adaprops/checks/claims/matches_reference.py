"""On the same gradients, the optimizer takes the same steps as a reference."""

from collections.abc import Iterator
from dataclasses import replace

from adaprops.backends import OptimizerSpec, accepts_shapes, choose_shape
from adaprops.backends.signatures import LR_NAMES
from adaprops.base.errors import OptimizerError, UnsupportedInputError, UsageError
from adaprops.checks.contract.properties import (
    Context,
    Outcome,
    Property,
    ScenarioCheck,
    describe_failed_run,
)
from adaprops.checks.contract.relations import Derived, Relation
from adaprops.measure.first_step import take_first_step
from adaprops.scenarios import edits
from adaprops.scenarios.interpreter import Trajectory
from adaprops.scenarios.model import Options, Scenario, View
from adaprops.scenarios.screening import is_rejection
from adaprops.scenarios.shapes import choose_initial_values

# The scales of two steps and of the next ten. A jump shows which step's statistics are used, and
# small gradients show where eps is added.
_SCALES = ((1, 1), (1, 128), (128, 1), (2**-13, 2**-13), (2**-27, 2**-27), (1, 0), (0, 1))
_OTHER_SHAPES = ((), (3, 2), (2, 3, 4), (3, 2, 2, 2))


def _list_properties(context: Context) -> list[Property]:
    try:
        take_first_step(_get_reference(context))
    except OptimizerError as error:
        raise UsageError(f"the reference cannot take a step: {error}") from None
    return [Property("reference", _evaluate, list_examples=_list_examples, takes_failed_runs=True)]


def _get_reference(context: Context) -> OptimizerSpec:
    if (reference := context.config.reference) is None:
        raise UsageError(
            "matches_reference needs an optimizer to compare with: pass reference=, or "
            "--reference TARGET on the command line"
        )
    return reference.with_options(_translate_options(reference, context.spec.options))


def _translate_options(reference: OptimizerSpec, options: Options) -> Options:
    lr_name = next((name for name in LR_NAMES if name in reference.parameters), LR_NAMES[0])
    translated = {lr_name if name in LR_NAMES else name: value for name, value in options.items()}
    if unknown := translated.keys() - reference.parameters.keys():
        raise UnsupportedInputError(f"the reference has no option {min(unknown)!r}")
    return translated


def _list_examples(context: Context) -> Iterator[Scenario]:
    spec, initial = context.spec, choose_initial_values(context.spec.dtype)
    has_shapes = accepts_shapes(spec) and accepts_shapes(_get_reference(context))
    shapes = [choose_shape(spec, size) for size in (2, 6)]
    for options in ({}, *(configuration.options for configuration in context.configurations)):
        for shape in (*shapes, *(_OTHER_SHAPES if has_shapes else ())):
            for first, later in _SCALES if shape in shapes else _SCALES[:1]:
                steps = edits.make_steps(2, scale=first), edits.make_steps(10, scale=later, index=3)
                yield edits.make_scenario([shape], *steps, options=options, initial=initial)
        long_run = edits.make_steps(context.config.profile.steps)
        yield edits.make_scenario(shapes[1:], long_run, options=options, initial=initial)


def _use_reference(context: Context, scenario: Scenario) -> Iterator[Derived]:
    reference = _get_reference(context)
    scenario = replace(scenario, options=_translate_options(reference, scenario.options))
    [parameter] = scenario.parameters
    if not (accepts_shapes(context.spec) and accepts_shapes(reference)):
        shape = choose_shape(reference, parameter.size)
        if shape != parameter.shape:
            scenario = edits.update_parameters(scenario, view=View("reshape", (shape,)))
    yield Derived(scenario, "in the reference", spec=reference)


def _evaluate(context: Context, run: Trajectory) -> Outcome:
    if run.is_complete:
        return _RELATION(context, run)
    [derived] = _use_reference(context, run.scenario)
    replace(context, spec=derived.spec or context.spec).run(derived.scenario)
    return None if is_rejection(context.spec, run) else describe_failed_run(context.spec, run)


# Not required: a reference that does not run leaves nothing to compare with.
_RELATION = Relation(
    "it differs from the reference", _use_reference, "here", required=False, same_draws=True
)

CHECK = ScenarioCheck(
    "matches_reference",
    "another formula or default, such as where eps is added or when a moment is updated",
    _list_properties,
    is_claim=True,
)
