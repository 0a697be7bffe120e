"""The rule that an optimizer follows: under its own arguments, each option and each code path."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from adaprops.backends import EPS, OptimizerSpec, reads_loss
from adaprops.backends.signatures import get_factory_target
from adaprops.base.errors import UnsupportedInputError
from adaprops.rules.arguments import NUMBERS, Binding, bind_arguments, read_values
from adaprops.rules.catalog import ALGORITHMS, find_algorithm
from adaprops.rules.fitting import bind_constants, fit_constants, list_unknowns, may_hide_constants
from adaprops.rules.matching import Match, is_ill_conditioned, search_rules
from adaprops.rules.model import Algorithm, Rule, Values
from adaprops.rules.probes import Probe, Prober, prepare_spec

_SCREENING_RULE_COUNT = 50  # enough for each single deviation
_FINALIST_COUNT = 3  # of the algorithms that are nearest on the first probe


@dataclass(frozen=True)
class Identification:
    prober: Prober
    match: Match
    probes: Sequence[Probe]
    inconclusive_count: int = 0  # of probes that ended early, at a step that rounding decides
    variations: Sequence[tuple[Probe, Match]] = field(default=())

    @property
    def is_precise(self) -> bool:
        """Whether the optimizer computes precisely enough for a match to exclude other rules."""
        return all(probe.working_eps <= EPS["float32"] for probe in self.probes)

    @property
    def is_exact(self) -> bool:
        return self.match.mismatch is None and self.is_precise


def find_named_algorithm(spec: OptimizerSpec) -> Algorithm | None:
    """Return the algorithm that the settings name, or else the optimizer's class or function."""
    return find_algorithm(
        spec.algorithm or getattr(get_factory_target(spec.factory), "__name__", "")
    )


def compare_with_algorithm(
    spec: OptimizerSpec, algorithm: Algorithm, *, may_vary: bool = True
) -> Identification:
    """Match the optimizer against one algorithm. Raises UnsupportedInputError if it cannot run."""
    return _match_variations(_match_algorithm(_make_prober(spec, algorithm, may_vary=may_vary)))


def identify_rule(spec: OptimizerSpec) -> Identification:
    """Match it against the whole catalog. Raises UnsupportedInputError if it cannot run."""
    named = find_named_algorithm(spec)
    results = [_match_algorithm(_make_prober(spec, named))] if named else []
    if not results or results[0].match.mismatch:
        probers = [_make_prober(spec, algorithm) for algorithm in ALGORITHMS]
        probers = [p for p in probers if len(p.shape) == 2 or not p.algorithm.needs_matrix]
        results += map(_match_base, _screen_algorithms(probers))
        if all(result.match.mismatch for result in results):
            results += filter(None, [_match_fitted(list(filter(may_hide_constants, probers)))])
    best = min(results, key=_get_rank)
    return _match_variations(results[0] if named and best.match.mismatch else best)


def _get_rank(result: Identification) -> tuple[float, float]:
    """An algorithm is better if it explains more arguments, and assumes fewer constants."""
    defaults, binding = result.prober.algorithm.defaults, result.prober.binding
    assumed_count = sum(
        bool(defaults[name]) for name in defaults.keys() - binding.keys() if name in NUMBERS
    )
    step_rank, cost = result.match.rank
    return step_rank, cost + assumed_count - len(binding) / 2


def _make_prober(spec: OptimizerSpec, algorithm: Algorithm, *, may_vary: bool = True) -> Prober:
    spec = prepare_spec(spec)
    if reads_loss(spec):
        raise UnsupportedInputError("its step evaluates the loss, and no rule in the catalog does")
    binding = bind_arguments(spec, algorithm)
    if not may_vary:
        binding = {name: replace(one, is_settable=False) for name, one in binding.items()}
    prober = Prober(spec, algorithm, binding, read_values(algorithm, binding))
    if prober.accepts(prober.values):
        return prober
    binding = {name: one for name, one in binding.items() if isinstance(one.value, int | float)}
    return Prober(spec, algorithm, binding, read_values(algorithm, binding))


def _screen_algorithms(probers: Sequence[Prober]) -> list[Prober]:
    """Return those that predict their first probe, or else the nearest few."""
    ranked = []
    for prober in probers:
        if probe := next(prober.list_base_probes(), None):
            match = search_rules(
                Rule(prober.algorithm), [probe], prober.binding, _SCREENING_RULE_COUNT
            )
            ranked.append(Identification(prober, match, [probe]))
    ranked.sort(key=_get_rank)
    matching = [result for result in ranked if result.match.mismatch is None]
    return [result.prober for result in matching or ranked[:_FINALIST_COUNT]] or list(probers[:1])


def _match_algorithm(prober: Prober) -> Identification:
    result = _match_base(prober)
    if result.match.mismatch and list_unknowns(prober):
        return _match_fitted([prober]) or result
    return result


def _match_base(prober: Prober) -> Identification:
    probes = list(prober.list_base_probes())
    if not probes:
        raise UnsupportedInputError("it raises in every run")
    if prober.algorithm.needs_matrix and len(prober.shape) != 2:
        raise UnsupportedInputError(f"{prober.algorithm.name} is defined on matrices")
    inconclusive_count = 0
    while True:
        match = search_rules(Rule(prober.algorithm), probes, prober.binding)
        mismatch = match.mismatch
        if not (mismatch or any(probe.update_sizes.any() for probe in probes)):
            raise UnsupportedInputError("its learning rate is 0, and cannot be changed")
        if (
            not mismatch
            or mismatch.probe is probes[0]
            or not is_ill_conditioned(match.rule, mismatch)
        ):
            return Identification(prober, match, probes, inconclusive_count)
        inconclusive_count += 1
        probes = [p.truncate(mismatch.step - 1) if p is mismatch.probe else p for p in probes]
        probes = [probe for probe in probes if len(probe.gradients)]


def _match_fitted(probers: Sequence[Prober]) -> Identification | None:
    """Return a match with fitted constants, as arguments where some have those values."""
    if (fitted := fit_constants(probers)) is None:
        return None
    prober, constants = fitted
    values: Values = {**prober.values, **constants}
    binding: Binding = bind_constants(prober, constants)
    for candidate in (binding, prober.binding):
        result = _match_base(Prober(prober.spec, prober.algorithm, candidate, values))
        if result.match.mismatch is None:
            return result
    return None


def _match_variations(result: Identification) -> Identification:
    if result.match.mismatch:
        return result
    variations = []
    for probe in result.prober.list_variations():
        match = search_rules(result.match.rule, [probe], result.prober.binding)
        if match.mismatch and is_ill_conditioned(match.rule, match.mismatch):
            result.prober.skipped.append(probe.label)
        else:
            variations.append((probe, match))
    return replace(result, variations=variations)
