"""Strategies for objectives from applications. They are not in the default draw."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from adaprops.objectives import Objective, factorization, linear_network, saddle_chain
from adaprops.objectives.chain import MAX_LINKS
from adaprops.objectives.validation import MAX_DIM, validate_integer
from adaprops.strategies.objective import BOOLEANS, SEEDS, sample_rotation

# Wider spectra have gaps so far below L that a run is inconclusive.
_SPECTRA = ((2, 1), (1, 0), (3, 2, 1), (2, 1, 0), (4, 3, 2, 1), (3, 2, 1, 0, 0, 0))
_NETWORK_SPECTRA = ((3, 2), (2, 0), (2,), (3, 2, 0), (4, 3, 2))


def factorizations(*, max_dim: int = 12) -> st.SearchStrategy[Objective]:
    """Return a strategy of low-rank factorizations, shrinking toward rank 1 of a 2×2 matrix.

    Args:
        max_dim: The largest dimension, from 2 to 1024. No example has more than 18.
    """
    validate_integer("max_dim", max_dim, 2, MAX_DIM)
    shapes = [
        (spectrum, rank)
        for spectrum in _SPECTRA
        for rank in range(1, np.count_nonzero(spectrum) + 1)
        if len(spectrum) * rank <= max_dim
    ]
    return _optionally_rotated_objectives([factorization(*shape) for shape in shapes])


def linear_networks(*, max_dim: int = 12) -> st.SearchStrategy[Objective]:
    """Return a strategy of two-layer linear networks, shrinking toward one weight per layer.

    Args:
        max_dim: The largest dimension, from 2 to 1024. No example has more than 18.
    """
    validate_integer("max_dim", max_dim, 2, MAX_DIM)
    shapes = [
        (spectrum, width)
        for spectrum in _NETWORK_SPECTRA
        for width in range(1, np.count_nonzero(spectrum) + 1)
        if 2 * len(spectrum) * width <= max_dim
    ]
    return _optionally_rotated_objectives([linear_network(*shape) for shape in shapes])


def saddle_chains(*, max_links: int = 3) -> st.SearchStrategy[Objective]:
    """Return a strategy of saddle chains, shrinking toward two saddles.

    Args:
        max_links: The largest number of saddles, from 2 to 16.
    """
    validate_integer("max_links", max_links, 2, MAX_LINKS)
    links = st.sampled_from(range(2, max_links + 1))
    return st.builds(saddle_chain, links, st.sampled_from((0.5, 1.0)))


def _optionally_rotated_objectives(objectives: list[Objective]) -> st.SearchStrategy[Objective]:
    def rotate(objective: Objective, is_rotated: bool, seed: int) -> Objective:
        if not is_rotated:
            return objective
        rotation = sample_rotation(objective.dim, np.random.default_rng(seed))
        return replace(objective, rotation=rotation)

    sorted_by_dim = sorted(objectives, key=lambda objective: objective.dim)
    return st.builds(rotate, st.sampled_from(sorted_by_dim), BOOLEANS, SEEDS)
