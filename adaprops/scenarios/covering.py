"""A greedy covering array: few rows in which every pair of levels occurs together."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations


@dataclass(frozen=True)
class Level[T]:
    value: T
    factors: tuple[Hashable, ...]  # a row has a limited number of levels of each


def cover_pairs[T](
    levels: Sequence[Level[T]],
    capacities: Mapping[Hashable, int],
    is_required: Callable[[T, T], bool],
    is_allowed: Callable[[list[T]], bool],
    run_row: Callable[[list[T]], Collection[T]],
) -> None:
    """Call `run_row` on rows of values, until every required and allowed pair has been run.

    A factor that is not in `capacities` has one level in a row. `run_row` returns the values that
    took part, so pairs that a failure or a rejection masked are tried again. `is_allowed` may
    become stricter meanwhile.
    """

    def fits(row: list[int]) -> bool:
        counts = Counter(factor for index in row for factor in levels[index].factors)
        has_room = all(count <= capacities.get(factor, 1) for factor, count in counts.items())
        return has_room and is_allowed([levels[index].value for index in row])

    partners = {index: set[int]() for index in range(len(levels))}  # not yet run with
    for first, second in combinations(partners, 2):
        if is_required(levels[first].value, levels[second].value) and fits([first, second]):
            partners[first].add(second)
            partners[second].add(first)
    while partners and partners[first := max(partners, key=lambda i: len(partners[i]))]:
        second = max(sorted(partners[first]), key=lambda index: len(partners[index]))
        row = [first, second]
        partners[first].discard(second)
        partners[second].discard(first)
        if not fits(row):
            continue
        candidates = [index for index in partners if index not in row]
        while candidates:
            best = max(
                candidates, key=lambda i: (len(partners[i].intersection(row)), len(partners[i]))
            )
            candidates.remove(best)
            if not partners[best].intersection(row):
                break
            if fits([*row, best]):
                row.append(best)
        took_part = run_row([levels[index].value for index in sorted(row)])
        covered = {index for index in row if levels[index].value in took_part}
        for index in covered:
            partners[index] -= covered
