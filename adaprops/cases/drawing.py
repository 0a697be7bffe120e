"""Drawing and shrinking cases with Hypothesis, the same way in every host project.

Hypothesis's own generator mixes in constants from whatever modules are loaded, and spends a short
run on near copies of the simplest example. So strategies are fed seeded bytes through its fuzzing
interface, and a few varied cases are picked from many. Its shrinker takes over from those bytes.
"""

import gc
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations
from random import Random
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, control, core, given, settings
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.strategies import SearchStrategy, just

from adaprops.base.errors import UsageError
from adaprops.cases import Case, fingerprint

_BUFFER_BYTES = 8192  # random input per example; a strategy that needs more gives no example
_CANDIDATES_PER_CASE = 8  # drawing is cheap compared with evaluating a case


@dataclass(frozen=True)
class Draw:
    case: Case
    source: bytes  # the input from which the strategy generated it


class _CaseFailedError(Exception):
    pass


@contextmanager
def _isolate_hypothesis() -> Iterator[None]:
    """Clear the host's forced seed, which disables shrinking, and its enclosing @given context."""
    seed, core.global_force_seed = core.global_force_seed, None
    try:
        with control._current_build_context.with_value(None):
            yield
    finally:
        core.global_force_seed = seed


@lru_cache(maxsize=64)
@_isolate_hypothesis()
def draw_cases(
    strategy: SearchStrategy[Case],
    features: Callable[[Case], Sequence[Hashable]],
    count: int,
    seed: int,
) -> list[Draw]:
    """Return up to `count` distinct cases: the simplest, then those that add the most coverage.

    Args:
        strategy: Generates the candidates.
        features: Maps a case to a fixed-length sequence. Its values and their pairs are covered.
        count: At least 1.
        seed: Determines the candidates.
    """
    pool: list[Draw] = []
    for draw in _feed_bytes(strategy, count * _CANDIDATES_PER_CASE, seed):
        pool.append(draw)
        if len(pool) >= 2 * count and not features(pool[0].case):
            break
    if not pool:
        raise UsageError(f"{strategy!r} gave no example: loosen its filters, or draw less data")
    return _select_diverse(pool, features, count)


@_isolate_hypothesis()
def draw_examples[T](strategy: SearchStrategy[T], count: int, seed: int) -> list[T]:
    """Return up to `count` random examples."""
    boxed = strategy.map(lambda example: {"example": example})
    return [draw.case["example"] for draw in _feed_bytes(boxed, count + 1, seed)][1:]


def _feed_bytes(strategy: SearchStrategy[Case], attempt_count: int, seed: int) -> Iterator[Draw]:
    """Yield the simplest case, and then random ones."""
    start_hypothesis()
    drawn: list[Case] = []
    feed = _make_test(strategy, drawn.append).hypothesis.fuzz_one_input
    rng, source = Random(seed), bytes(_BUFFER_BYTES)
    for _ in range(attempt_count):
        feed(source)
        if drawn:
            yield Draw(drawn.pop(), source)
        source = rng.randbytes(_BUFFER_BYTES)


@_isolate_hypothesis()
def shrink(
    strategy: SearchStrategy[Case], failing: Draw, fails: Callable[[Case], bool], tries: int
) -> Case:
    """Return the simplest case for which `fails` is True, calling it at most `tries` times."""
    outcomes = {fingerprint(failing.case): True}
    smallest = failing.case

    def evaluate_case(case: Case) -> None:
        nonlocal smallest
        key = fingerprint(case)
        if key not in outcomes and len(outcomes) <= tries:
            outcomes[key] = fails(case)
        if outcomes.get(key):
            smallest = case  # Hypothesis ends by running its best case again
            raise _CaseFailedError

    test = _make_test(strategy, evaluate_case)
    with suppress(_CaseFailedError):
        test.hypothesis.fuzz_one_input(failing.source)
    with suppress(_CaseFailedError):
        test()
    return smallest


@cache
@_isolate_hypothesis()
def start_hypothesis() -> None:
    """Run a first example with the heap frozen.

    It scans every live object twice, which takes 0.2 s once a framework is loaded.
    """
    if gc.get_freeze_count():  # the host's own freeze must not be undone
        return
    gc.freeze()
    try:
        with warnings.catch_warnings(action="ignore"):
            _make_test(just({}), lambda case: None).hypothesis.fuzz_one_input(b"")
    finally:
        gc.unfreeze()


def _make_test(strategy: SearchStrategy[Case], body: Callable[[Case], None]) -> Any:
    @settings(
        settings.get_profile("default"),
        database=InMemoryExampleDatabase(),
        derandomize=False,
        deadline=None,
        phases=(Phase.reuse, Phase.shrink),
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        backend="hypothesis",
    )
    @hypothesis.seed(0)  # below @settings, since it would switch the database off
    @given(strategy)
    def run_body(case: Case) -> None:
        body(case)

    return run_body


def _select_diverse(
    pool: list[Draw], features: Callable[[Case], Sequence[Hashable]], count: int
) -> list[Draw]:
    """Greedily select `count` cases by the number of new feature values, then of new pairs."""
    new_values = [set(enumerate(features(draw.case))) for draw in pool]
    new_pairs = [{frozenset(pair) for pair in combinations(values, 2)} for values in new_values]
    chosen: dict[str, Draw] = {}
    remaining = list(range(len(pool)))
    best_index = 0
    while True:
        chosen.setdefault(fingerprint(pool[best_index].case), pool[best_index])
        remaining.remove(best_index)
        if len(chosen) == count or not remaining:
            return list(chosen.values())
        for i in remaining:
            new_values[i] -= new_values[best_index]
            new_pairs[i] -= new_pairs[best_index]
        best_index = max(remaining, key=lambda i: (len(new_values[i]), len(new_pairs[i])))
