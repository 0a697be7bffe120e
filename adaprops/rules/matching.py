"""Searching an algorithm's variants for the rule that predicts every step of some probes."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from adaprops.backends import EPS
from adaprops.base.protocol import Array
from adaprops.rules.arguments import SWITCHES, Binding
from adaprops.rules.model import (
    Algorithm,
    Deviation,
    Hyperparameters,
    Part,
    Rule,
    State,
    Status,
    Usage,
)
from adaprops.rules.parts import take_step
from adaprops.rules.probes import Probe

# A convention costs 1. A rule has at most two other deviations.
_UNCONVENTIONAL_COST = 10
_MAX_COST = 3 * _UNCONVENTIONAL_COST - 1
_MAX_RULE_COUNT = 250  # bounds the time of a search that finds nothing
_PERTURBATION_COUNT = 8  # a tie then flips at least once, with probability above 0.99
_NOISE_MARGIN = 8


@dataclass(frozen=True)
class Mismatch:
    """The first step that a rule does not predict."""

    probe: Probe
    step: int  # from 1
    expected: Array  # x after that step
    matched_step_count: int  # over all probes

    @property
    def error(self) -> float:
        return float(np.abs(self.expected - self.probe.path[self.step]).max())

    @property
    def relative_error(self) -> float:
        expected_size = np.abs(self.expected - self.probe.path[self.step - 1]).max()
        size = float(max(self.probe.update_sizes[self.step - 1], expected_size))
        error = self.error / size if size else math.inf
        return error if math.isfinite(error) else math.inf


@dataclass(frozen=True)
class Match:
    """The simplest rule that predicts the probes or, with a `mismatch`, the nearest one."""

    rule: Rule
    cost: int
    mismatch: Mismatch | None

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is nearer. A convention has to halve the error to be preferred."""
        if self.mismatch is None:
            return -math.inf, self.cost
        return -self.mismatch.matched_step_count, math.log2(
            self.mismatch.relative_error
        ) + self.cost


def get_usage(rule: Rule, deviation: Deviation, binding: Binding) -> Usage:
    if isinstance(deviation, Part):
        return rule.algorithm.usages.get(deviation, deviation.usage)
    if deviation in binding:  # the argument may have another meaning than its name suggests
        return Status.DESIGN
    return rule.algorithm.usages.get(deviation, SWITCHES[deviation].usage)


def predict_steps(rule: Rule, probe: Probe, state: State | None = None) -> Iterator[Array]:
    """Yield each next x from the optimizer's actual x, so that rounding does not accumulate."""
    state = state or State(rule.variants, probe.path.shape[1:])
    state.x_initial = probe.path[0]
    hyperparameters = Hyperparameters(**rule.resolve_values(probe.values))
    for x, gradient in zip(probe.path, probe.gradients, strict=False):
        state.t += 1
        try:
            yield take_step(rule.algorithm, state, hyperparameters, x, gradient)
        except ArithmeticError, np.linalg.LinAlgError:
            yield np.full_like(x, np.nan)


@np.errstate(all="ignore")
def find_mismatch(rule: Rule, probes: Sequence[Probe]) -> tuple[Mismatch | None, list[type[Part]]]:
    """Also return the parts that the failing run read: no other part can remove the mismatch."""
    matched_step_count = 0
    for probe in probes:
        state = State(rule.variants, probe.path.shape[1:])
        for step, expected in enumerate(predict_steps(rule, probe, state), 1):
            if not np.abs(expected - probe.path[step]).max() <= probe.tolerances[step - 1]:
                return Mismatch(probe, step, expected, matched_step_count), list(state.parts_read)
            matched_step_count += 1
    return None, []


def search_rules(
    start: Rule, probes: Sequence[Probe], binding: Binding, max_count: int = _MAX_RULE_COUNT
) -> Match:
    """Try `start`, then the rules made of conventions alone, and then any of the algorithm's."""
    matches = [Match(start, compute_cost(start, binding), find_mismatch(start, probes)[0])]
    for max_cost in (_UNCONVENTIONAL_COST - 1, _MAX_COST):
        if matches[-1].mismatch:
            matches += islice(_walk_rules(start.algorithm, probes, binding, max_cost), max_count)
    return min(matches, key=lambda match: match.rank)


def _walk_rules(
    algorithm: Algorithm, probes: Sequence[Probe], binding: Binding, max_cost: int
) -> Iterator[Match]:
    """Add deviations first to the rule that predicts the most steps. Ends with a match, if any."""
    order, queued = count(), {Rule(algorithm)}
    queue: list[tuple[tuple[int, ...], Rule, Mismatch | None]] = [((), Rule(algorithm), None)]
    while queue:
        _, rule, parent_mismatch = heapq.heappop(queue)
        mismatch, parts = find_mismatch(rule, probes)
        yield Match(rule, compute_cost(rule, binding), mismatch)
        if mismatch is None:
            return
        if parent_mismatch and not _may_be_progress(mismatch, parent_mismatch):
            continue
        for neighbor in list_neighbors(rule, parts[::-1]):  # an algorithm's own parts first
            if neighbor not in queued and (cost := compute_cost(neighbor, binding)) <= max_cost:
                queued.add(neighbor)
                priority = -mismatch.matched_step_count, len(neighbor.deviations), cost, next(order)
                heapq.heappush(queue, (priority, neighbor, mismatch))


def _may_be_progress(new: Mismatch, old: Mismatch) -> bool:
    """Return False if a deviation broke an earlier step, or left the failing one unchanged."""
    if new.matched_step_count != old.matched_step_count:
        return new.matched_step_count > old.matched_step_count
    return not np.abs(new.expected - old.expected).max() <= old.probe.tolerances[old.step - 1] / 2


def compute_cost(rule: Rule, binding: Binding) -> int:
    usages = (get_usage(rule, deviation, binding) for deviation in rule.deviations)
    return sum(_UNCONVENTIONAL_COST if isinstance(usage, Status) else 1 for usage in usages)


def list_neighbors(rule: Rule, parts: Sequence[type[Part]]) -> Iterator[Rule]:
    """Yield the rules with one more deviation, in a boolean option or in one of `parts`."""
    varied, variants = {type(deviation) for deviation in rule.deviations}, rule.variants
    deviations: list[Deviation] = [name for name in rule.algorithm.defaults if name in SWITCHES]
    for part in (part for part in parts if part not in varied):
        deviations += [v for v in part if v is not variants.get(part, next(iter(part)))]
    return (replace(rule, deviations=rule.deviations | {deviation}) for deviation in deviations)


@np.errstate(all="ignore")
def is_ill_conditioned(rule: Rule, mismatch: Mismatch) -> bool:
    """Return whether rounding the rule's own inputs changes its step as much as the mismatch."""
    probe, rng = mismatch.probe.truncate(mismatch.step), np.random.default_rng(0)
    if not np.isfinite(probe.path).all():
        return not np.isfinite(mismatch.expected).all()
    for _ in range(_PERTURBATION_COUNT):
        noise = probe.working_eps * rng.uniform(-1, 1, probe.gradients.shape)
        values = {
            name: value * (1 + EPS["float32"] * rng.uniform(-1, 1))
            if type(value) is float
            else value
            for name, value in probe.values.items()
        }
        perturbed = replace(probe, values=values, gradients=probe.gradients * (1 + noise))
        *_, expected = predict_steps(rule, perturbed)
        if _NOISE_MARGIN * np.abs(expected - mismatch.expected).max() >= mismatch.error:
            return True
    return False
