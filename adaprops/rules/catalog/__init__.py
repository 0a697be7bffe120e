"""The published algorithms, by family. Of two that match equally well, the earlier is reported."""

import re

from adaprops.base.errors import unknown
from adaprops.rules.catalog import adagrad, adam, layerwise, matrix, momentum
from adaprops.rules.model import Algorithm

ALGORITHMS = tuple(
    member
    for family in (momentum, adagrad, adam, layerwise, matrix)
    for member in vars(family).values()
    if isinstance(member, Algorithm)
)


def find_algorithm(name: str) -> Algorithm | None:
    """Return the algorithm with this name or alias, ignoring case and punctuation."""
    for algorithm in ALGORITHMS:
        if _normalize(name) in map(_normalize, (algorithm.name, *algorithm.aliases)):
            return algorithm
    return None


def get_algorithm(name: str) -> Algorithm:
    """Like `find_algorithm`, but raises UsageError for a name that is not in the catalog."""
    if (algorithm := find_algorithm(name)) is None:
        raise unknown("algorithm", name, [algorithm.name for algorithm in ALGORITHMS])
    return algorithm


def _normalize(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
