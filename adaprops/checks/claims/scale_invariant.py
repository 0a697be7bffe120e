"""Multiplying every gradient by one number leaves the updates as they were."""

from collections.abc import Iterator

from adaprops.backends import choose_shape
from adaprops.checks.contract.properties import Context, Exemption, Property, ScenarioCheck
from adaprops.checks.contract.relations import Derived, Relation
from adaprops.scenarios import edits
from adaprops.scenarios.model import Scenario
from adaprops.scenarios.shapes import choose_initial_values

_FACTORS = (10.0, 0.1, 1000.0)
_TOLERANCE = 0.01  # of the distance moved: room for an eps, which matters only to small gradients
# On gradients this many times its size, an eps outside the root changes the steps by under half.
_EPS_MULTIPLE, _EPS_TOLERANCE = 1e3, 0.5
_MIN_FACTOR, _MAX_EPS = 1e-6, 1e-4
_STEP_COUNT = 12
_FAILURE = "the scale of the gradients changes the run"


def _list_examples(context: Context) -> Iterator[Scenario]:
    spec, initial = context.spec, choose_initial_values(context.spec.dtype)
    runs = [(choose_shape(spec, size), context.config.profile.steps // 8) for size in (2, 6)]
    for options in ({}, *(configuration.options for configuration in context.configurations)):
        for shape, count in (*runs, (context.usual_shapes[0], _STEP_COUNT)):
            yield edits.make_scenario(
                [shape], edits.make_steps(count), options=options, initial=initial
            )


def _scale(scenario: Scenario, factor: float) -> Derived:
    return Derived(
        edits.scale_gradients(scenario, factor), f"with gradients {factor:g} times as large"
    )


def _scale_widely(context: Context, scenario: Scenario) -> Iterator[Derived]:
    return (_scale(scenario, f) for f in _FACTORS[: 2 if context.spec.dtype == "float16" else None])


def _scale_toward_eps(context: Context, scenario: Scenario) -> Iterator[Derived]:
    arguments = context.spec.varied(scenario.options).arguments
    eps = arguments.get("eps", arguments.get("epsilon"))
    if isinstance(eps, float) and eps < _MAX_EPS and context.spec.dtype != "float16":
        yield _scale(scenario, max(_MIN_FACTOR, _EPS_MULTIPLE * eps))


def _find_eps_option(context: Context, scenario: Scenario, key: int) -> Exemption | None:
    arguments = context.spec.varied(scenario.options).arguments
    flips = (
        edits.add_options(scenario, {k: not on})
        for k, on in arguments.items()
        if isinstance(on, bool)
    )
    is_chosen = any(_NEAR_EPS.holds_on_probes(context, [flipped], key) for flipped in flips)
    return Exemption.EPS_CHOSEN if is_chosen else None


def _select_short(context: Context, scenario: Scenario) -> Scenario:
    return edits.truncate_scenario(scenario, _STEP_COUNT)


_WIDE = Relation(
    _FAILURE, _scale_widely, "as given", same_draws=True, relative_tolerance=_TOLERANCE
)
_NEAR_EPS = Relation(
    _FAILURE,
    _scale_toward_eps,
    "as given",
    find_exemption=_find_eps_option,
    same_draws=True,
    relative_tolerance=_EPS_TOLERANCE,
    cause="an eps inside the root",
)
_PROPERTIES = (
    Property("scale", _WIDE, list_examples=_list_examples),
    Property("scale near eps", _NEAR_EPS, _select_short, _list_examples, family="scale"),
)

CHECK = ScenarioCheck(
    "scale_invariant",
    "a wrong power of the gradient, or an eps, a δ0 or a clip as large as the gradients",
    lambda context: _PROPERTIES,
    is_claim=True,
)
