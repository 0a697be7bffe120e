"""Estimating the hyperparameters that no known argument holds, by least squares on the steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, starmap

import numpy as np

from adaprops.base.protocol import Array
from adaprops.rules.arguments import DECAY_FACTORS, NUMBERS, Binding, list_arguments
from adaprops.rules.matching import compute_cost, find_mismatch, list_neighbors, predict_steps
from adaprops.rules.model import Rule, Values
from adaprops.rules.probes import Probe, Prober

_FITTED = ("lr", *DECAY_FACTORS, "eps", "weight_decay", "initial_v", "alpha", "trust")
_START_FOR_ZERO = {"momentum": 0.5, "beta1": 0.5}  # others start at `_SMALL_START`
_SMALL_START = 1e-3
_NEGLIGIBLE_CONSTANT = 5e-5  # a term that is off by default and fits below this stays off
_STRUCTURAL_OPTIONS = {"nesterov", "centered", "rectify"}  # they change the fit on any gradient
_STEP_COUNT = 6  # of each probe
_MAX_ITERATIONS = 40
_EPS_GRID = tuple(10.0**-exponent for exponent in range(2, 18, 2))
_DAMPINGS = (0.0, 1e-6, 1e-3, 0.1, 1.0)  # relative to the largest curvature, tried in order
_MIN_CONSTANT = 1e-30
_ROUNDING_WEIGHT = 50  # discounts a probe whose updates are near the rounding of x
_GOOD_LOSS = 1e-2  # on the first probe: errors of under 1% of the update
_MAX_LOG_STEP = 1.5
_DIFFERENCE_STEP = 1e-6
_MIN_PROGRESS = 0.02  # an iteration that lowers the loss by a smaller share ends the fit
_FINALIST_COUNT = 4  # algorithms whose variants are fitted too
_MAX_DIGITS = 6


@dataclass(frozen=True)
class _Fit:
    prober: Prober
    rule: Rule
    constants: Values
    loss: float


def list_unknowns(prober: Prober) -> list[str]:
    """Return the hyperparameters to fit. A decay factor whose default is 1 is only a cap."""
    defaults = prober.algorithm.defaults
    unknowns = [name for name in _FITTED if name in defaults and name not in prober.binding]
    return [name for name in unknowns if not (name in DECAY_FACTORS and defaults[name] == 1)]


def may_hide_constants(prober: Prober) -> bool:
    """Return False if the optimizer has two of the usual arguments that this algorithm lacks."""
    arguments = [a for a in list_arguments(prober.spec).values() if a.is_number]
    usual_names = {label for name in _FITTED for label in NUMBERS[name].names.split()}
    unexplained = [
        a for a in arguments if str(a) in usual_names and a not in prober.binding.values()
    ]
    return len(unexplained) < 2 and bool(list_unknowns(prober))


@np.errstate(all="ignore")
def fit_constants(probers: Sequence[Prober]) -> tuple[Prober, Values] | None:
    """Return the prober and the constants with which some rule predicts its probes."""
    for first in _list_finalists(probers):
        fit = _fit_rule(first.prober, first.rule, first.constants)
        probes = list(fit.prober.list_base_probes())
        while (constants := _round_constants(fit, probes)) is None:
            _, parts = find_mismatch(fit.rule, _set_constants(probes, fit.constants))
            rules = (r for r in list_neighbors(fit.rule, parts) if r != fit.rule)
            neighbors = [_fit_rule(fit.prober, rule, first.constants) for rule in rules]
            best = min(neighbors, key=lambda f: f.loss * (1 + compute_cost(f.rule, {})))
            if not best.loss < fit.loss / 2:
                break
            fit = best
        else:
            return fit.prober, constants
    return None


def bind_constants(prober: Prober, constants: Values) -> Binding:
    """Return the binding, with each constant bound to the only free argument that equals it."""
    binding = dict(prober.binding)
    for name, value in constants.items():
        free = (a for a in list_arguments(prober.spec).values() if a not in binding.values())
        if len(equal := [a for a in free if a.is_number and a.value == value]) == 1 and value:
            binding[name] = equal[0]
    return binding


def _set_constants(probes: Sequence[Probe], constants: Values) -> list[Probe]:
    return [replace(probe, values={**probe.values, **constants}) for probe in probes]


def _list_finalists(probers: Sequence[Prober]) -> Iterator[_Fit]:
    """Yield the best fits of the published rules, and then of those with one option inverted."""
    published = [(prober, Rule(prober.algorithm)) for prober in probers]
    inverted = [
        (prober, neighbor)
        for prober, rule in published
        for neighbor in list_neighbors(rule, [])
        if neighbor.deviations <= _STRUCTURAL_OPTIONS
    ]
    for candidates in (published, inverted):
        # Those that fit about as well keep the catalog's order, in which the simpler comes first.
        fits = starmap(_fit_first_probe, candidates)
        yield from sorted(fits, key=lambda fit: max(fit.loss, _GOOD_LOSS))[:_FINALIST_COUNT]


def _fit_first_probe(prober: Prober, rule: Rule) -> _Fit:
    """Fit the rule on gradients near 1, where a small eps has no effect."""
    defaults = prober.algorithm.defaults
    names = [name for name in list_unknowns(prober) if name != "eps"]
    start = {name: defaults[name] or _START_FOR_ZERO.get(name, _SMALL_START) for name in names}
    probes = list(islice(prober.list_base_probes(), 1))
    return _minimize_loss(prober, rule, probes, start)


def _fit_rule(prober: Prober, rule: Rule, start: Values) -> _Fit:
    """Fit every unknown on every probe, from the best eps on a grid."""
    probes = [probe.truncate(_STEP_COUNT) for probe in prober.list_base_probes()]
    defaults = rule.algorithm.defaults
    start = {k: v for k, v in start.items() if defaults[k] or v > _NEGLIGIBLE_CONSTANT}
    if "eps" in list_unknowns(prober):
        starts = [{**start, "eps": eps} for eps in _EPS_GRID]
        start = min(starts, key=lambda one: np.linalg.norm(_compute_residuals(rule, probes, one)))
    return _minimize_loss(prober, rule, probes, start)


def _compute_residuals(rule: Rule, probes: Sequence[Probe], constants: Values) -> Array:
    residuals = [np.zeros(1)]
    for probe in _set_constants(probes, constants):
        errors = np.array(list(predict_steps(rule, probe))) - probe.path[1:]
        scale = probe.update_sizes.max() + _ROUNDING_WEIGHT * probe.tolerances.max()
        residuals.append(np.arcsinh(errors.ravel() / scale))
    return np.nan_to_num(np.concatenate(residuals), nan=1e3, posinf=1e3, neginf=-1e3)


def _minimize_loss(prober: Prober, rule: Rule, probes: Sequence[Probe], start: Values) -> _Fit:
    """Run Levenberg–Marquardt on the logarithm of each constant, or of 1 − beta."""
    is_decay, first = np.array([name in DECAY_FACTORS for name in start], bool), [*start.values()]

    def decode(point: Array) -> Values:
        values = np.where(is_decay, 1 - np.exp(np.minimum(point, 0)), np.exp(point))
        return dict(zip(start, values.tolist(), strict=True))

    def evaluate(point: Array) -> Array:
        return _compute_residuals(rule, probes, decode(point))

    point = np.log(np.maximum(np.where(is_decay, 1 - np.array(first), first), _MIN_CONSTANT))
    residuals, identity = evaluate(point), np.eye(len(point))
    for _ in range(_MAX_ITERATIONS if start else 0):
        point = np.where(is_decay, np.minimum(point, -_DIFFERENCE_STEP), point)
        shifted = np.array([evaluate(point + _DIFFERENCE_STEP * axis) for axis in identity])
        transposed = (shifted - evaluate(point)) / _DIFFERENCE_STEP
        gram, gradient = transposed @ transposed.T, transposed @ residuals
        for damping in _DAMPINGS:
            step = np.linalg.lstsq(gram + damping * gram.max() * identity, -gradient)[0]
            trial = point + step / max(1, np.abs(step).max() / _MAX_LOG_STEP)
            new_residuals = evaluate(trial)
            if new_residuals @ new_residuals < (1 - _MIN_PROGRESS) * (residuals @ residuals):
                point, residuals = trial, new_residuals
                break
        else:
            break
    return _Fit(prober, rule, decode(point), float(residuals @ residuals))


def _round_constants(fit: _Fit, probes: Sequence[Probe]) -> Values | None:
    """Return the constants with the fewest digits that predict the probes, or None if none do."""
    constants = dict(fit.constants)
    if not probes or find_mismatch(fit.rule, _set_constants(probes, constants))[0]:
        return None
    for name, value in fit.constants.items():
        for rounded in (0.0, *(float(f"{value:.{digits}e}") for digits in range(_MAX_DIGITS))):
            if not find_mismatch(fit.rule, _set_constants(probes, constants | {name: rounded}))[0]:
                constants[name] = rounded
                break
    return constants
